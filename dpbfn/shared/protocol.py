"""The JSON lines between the plugin and a worker, which does one job at a time.

To the worker go a request, then perhaps a `Stop`. Back come events, then a result or a `Failure`.
"""

import dataclasses
import json
import typing
from typing import Any

from . import errors
from .events import Event
from .operation import Request
from .serial import from_plain


@dataclasses.dataclass(frozen=True)
class Stop:
    """With `keep`, training ends as if its time were up."""

    keep: bool = False


@dataclasses.dataclass(frozen=True)
class Failure:
    kind: str
    message: str
    details: str = ""

    def as_error(self) -> errors.DpbfnError:
        error: errors.DpbfnError = getattr(errors, self.kind)(self.message)
        error.details = self.details
        return error


def encode(message: Any) -> bytes:
    if message is None:
        return b'{"kind": null}\n'
    plain = {"kind": type(message).__name__, "fields": dataclasses.asdict(message)}
    # numpy's numbers know how to become Python's.
    return json.dumps(plain, default=lambda number: number.item()).encode() + b"\n"


def decode_order(line: bytes) -> Any:
    """What a worker receives: a request or a `Stop`."""
    return _decode(line, Stop, *Request.kinds.values())


def decode_reply(line: bytes, request: Request[Any]) -> Any:
    """What a worker sends: an event, a `Failure` or the request's result."""
    return _decode(line, Failure, request.result_type(), *typing.get_args(Event))


def _decode(line: bytes, *kinds: type) -> Any:
    plain = json.loads(line)
    named = {kind.__name__: kind for kind in kinds}
    return plain["kind"] and from_plain(named[plain["kind"]], plain["fields"])
