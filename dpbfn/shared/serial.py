"""Rebuilds dataclasses from the JSON that `dataclasses.asdict` gives, and checks it on the way."""

import dataclasses
import functools
import reprlib
import sys
import types
import typing
from typing import Any, Literal, TypeVar, Union

T = TypeVar("T")

#: `X | None` has an origin of its own, from Python 3.10 on.
_UNIONS = (Union, getattr(types, "UnionType", Union))
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    type(None): "null",
}
_hints = functools.cache(typing.get_type_hints)


def from_plain(kind: type[T], value: Any, place: str = "") -> T:
    """Follow the annotations of `kind`. A whole number passes for a float, and so does NaN.

    A wrong type raises TypeError. An unknown or missing key, a tuple of the wrong length or a
    value outside a `Literal` raises ValueError. The message names the place, such as `runs[0].id`.
    """
    return typing.cast(T, _build(kind, value, place))


def _build(kind: Any, value: Any, place: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin in _UNIONS:
        return _first_fit(arguments, value, place)
    if origin is Literal:
        if not any(type(value) is type(one) and value == one for one in arguments):
            raise ValueError(_must_be(" or ".join(map(repr, arguments)), value, place))
        return value
    if origin in (tuple, list):
        return origin(_items(arguments if origin is tuple else (*arguments, ...), value, place))
    if origin is dict:
        return {
            _build(arguments[0], key, place): _build(arguments[1], item, _inside(place, key))
            for key, item in _table(value, place).items()
        }
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return _record(kind, _table(value, place), place)
    whole = kind is float and type(value) is int and abs(value) <= sys.float_info.max
    if type(value) is not kind and not whole:
        raise TypeError(_must_be(_WORDS.get(kind, str(kind)), value, place))
    return value


def _first_fit(kinds: tuple[Any, ...], value: Any, place: str) -> Any:
    if value is None and type(None) in kinds:
        return None
    *others, last = (kind for kind in kinds if kind is not type(None))
    for kind in others:
        try:
            return _build(kind, value, place)
        except (TypeError, ValueError):
            continue
    return _build(last, value, place)


def _items(kinds: tuple[Any, ...], value: Any, place: str) -> list[Any]:
    if not isinstance(value, (list, tuple)):
        raise TypeError(_must_be("a list", value, place))
    if kinds[-1] is ...:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise ValueError(_must_be(f"a list of {len(kinds)}", value, place))
    return [_build(kinds[n], item, f"{place}[{n}]") for n, item in enumerate(value)]


def _record(kind: Any, table: dict[str, Any], place: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in table:
        if name not in fields:
            raise ValueError(f"{reprlib.repr(_inside(place, name))} is not a known key")
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{_inside(place, name)} is missing")
    hints = _hints(kind)
    return kind(**{key: _build(hints[key], one, _inside(place, key)) for key, one in table.items()})


def _table(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TypeError(_must_be("a table of keys and values", value, place))
    return value


def _inside(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key


def _must_be(wanted: str, value: Any, place: str) -> str:
    return f"{place or 'the content'} must be {wanted}, not {reprlib.repr(value)}"
