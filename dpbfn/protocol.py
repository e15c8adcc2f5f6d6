"""The JSON lines between the plugin and a worker, which does one job at a time.

To the worker go a request, then perhaps a `Stop`. Back come events, then a result or a `Failure`.

Standard library only, Python 3.9: the QGIS plugin imports this module too.
"""

import dataclasses
import json
from typing import Any

from . import errors, events, requests, results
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


_KINDS = {
    kind.__name__: kind
    for module in (events, requests, results)
    for kind in (*vars(module).values(), Stop, Failure)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind)
}


def encode(message: Any) -> bytes:
    if message is None:
        return b'{"kind": null}\n'
    plain = {"kind": type(message).__name__, "fields": dataclasses.asdict(message)}
    # numpy's numbers know how to become Python's.
    return json.dumps(plain, default=lambda number: number.item()).encode() + b"\n"


def decode(line: bytes) -> Any:
    plain = json.loads(line)
    return plain["kind"] and from_plain(_KINDS[plain["kind"]], plain["fields"])
