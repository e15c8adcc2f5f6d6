"""Rebuilds dataclasses from the JSON that `dataclasses.asdict` gives."""

import dataclasses
import typing
from typing import Any, TypeVar

T = TypeVar("T")


def from_plain(kind: type[T], value: Any) -> T:
    """Follow the annotations of `kind` through nested dataclasses, tuples and optionals."""
    return typing.cast(T, _build(kind, value))


def _build(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{name: _build(hints[name], item) for name, item in value.items()})
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) is tuple:
        return tuple(_build(arguments[0], item) for item in value)
    if type(None) in arguments:
        return _build(arguments[0], value)
    return value
