"""The user's own road lines with their attributes, from the corrections or any line file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..geo import columns
from ..geo.grid import Array
from ..inputs import DEFAULT_WIDTH_M, FEATURE_ID_FIELD
from ..shared import corrections_format as layout
from ..shared import editing
from . import widths
from .classes import IN_TUNNEL, column_of, text_of

#: The fields that every road network has, in order. The user's own follow them.
NETWORK_FIELDS: dict[str, Any] = {
    editing.LENGTH: float,
    editing.WIDTH: float,
    editing.CONFIDENCE: float,
    editing.BRIDGED: bool,
    editing.SOURCE: object,
    editing.FROM_NODE: int,
    editing.TO_NODE: int,
    layout.NAME: object,
    layout.CLASS: object,
    layout.SURFACE: object,
    layout.LEVEL: int,
    layout.ONEWAY: object,
}
TEXT_FIELDS = (layout.NAME, layout.CLASS, layout.SURFACE, layout.ONEWAY)
#: What a network that is fed back in has. These are worked out again, and not kept twice.
DERIVED_FIELDS = {editing.LENGTH, editing.SOURCE, editing.FROM_NODE, editing.TO_NODE}
#: Columns that a GeoPackage has already.
RESERVED = ("fid", "geom")
#: Put before the name of a user's field that has another meaning in the network.
CLASH_PREFIX = "user_"
NO = {"", "no", "n", "f", "false", "0"}

Values = dict[str, Any]


class UserLines(NamedTuple):
    """Single lines in a grid's CRS. `fields` has the types of the user's own fields."""

    lines: Array
    values: list[Values]
    in_mask: Array
    fields: dict[str, Any]

    def column(self, name: str) -> Array:
        return np.array([values[name] for values in self.values])


def single_lines(geometries: Array) -> tuple[Array, Array]:
    """The lines with any length in geometries of any kind, and the geometry that each is from."""
    members, owner = shapely.get_parts(geometries, return_index=True)
    parts, member = shapely.get_parts(members, return_index=True)
    # A line on the far side of the globe may have no place in the grid's CRS.
    usable = (shapely.get_dimensions(parts) == 1) & np.isfinite(shapely.bounds(parts)).all(1)
    usable[usable] = shapely.length(parts[usable]) > 0
    return shapely.remove_repeated_points(parts[usable]), owner[member][usable]


def user_lines(geometries: Array, fields: dict[str, Array], types: dict[str, Any]) -> UserLines:
    """From a layer's features."""
    count = len(geometries)
    table = {name: columns.plain(column, types[name]) for name, column in fields.items()}
    table.pop(FEATURE_ID_FIELD, None)
    names = {name.lower(): name for name in sorted(table)}

    def take(name: str) -> list[Any]:
        return table.pop(names.get(name, ""), [None] * count)

    ours: dict[str, list[Any]] = {
        name: [_text(value) for value in take(name)] for name in TEXT_FIELDS
    }
    ours[layout.WIDTH] = [
        widths.width_m(text_of(one)) or DEFAULT_WIDTH_M for one in take(layout.WIDTH)
    ]
    ours[layout.LEVEL] = levels_of(fields, count)
    if all(
        value is None or _whole(value) is not None
        for value in table.get(names.get(layout.LEVEL, ""), ())
    ):
        take(layout.LEVEL)
    in_mask = np.array([value is None or bool(value) for value in take(layout.IN_MASK)], bool)
    ours[editing.CONFIDENCE], ours[editing.BRIDGED] = [1.0] * count, [False] * count
    if names.keys() >= DERIVED_FIELDS:
        for name in DERIVED_FIELDS:
            take(name)
        for name, kinds in ((editing.CONFIDENCE, (float,)), (editing.BRIDGED, (bool, int))):
            if types.get(names.get(name, "")) in kinds:
                ours[name] = [value if value is None else kinds[0](value) for value in take(name)]
    renamed = _free_names(table)
    ours |= {renamed[name]: column for name, column in table.items()}
    lines, owner = single_lines(geometries)
    rows = list(zip(*ours.values(), strict=True))
    values = [dict(zip(ours, rows[number], strict=True)) for number in owner]
    own_fields = {renamed[name]: types[name] for name in table}
    return UserLines(lines, values, in_mask[owner], own_fields)


def together(first: UserLines, second: UserLines) -> UserLines:
    """A field of both keeps one name if it has one type."""
    fields, renamed = dict(first.fields), {}
    for name, kind in second.fields.items():
        renamed[name] = name if fields.get(name) == kind else columns.unused_name(name, fields)
        fields[renamed[name]] = kind
    values = [{renamed.get(name, name): one for name, one in row.items()} for row in second.values]
    lines, in_mask = np.append(first.lines, second.lines), np.append(first.in_mask, second.in_mask)
    return UserLines(lines, first.values + values, in_mask, fields)


def _free_names(names: Iterable[str]) -> dict[str, str]:
    ours = {*NETWORK_FIELDS, *RESERVED}
    free: dict[str, str] = {}
    # Those that need no new name choose first.
    for name in sorted(names, key=lambda one: one.lower() in ours):
        wanted = CLASH_PREFIX * (name.lower() in ours) + name
        free[name] = columns.unused_name(wanted, free.values())
    return free


def levels_of(fields: dict[str, Array], count: int) -> list[int]:
    """`level`; or else OpenStreetMap's `layer`; or else 1 for a bridge and -1 for a tunnel."""

    def column(name: str) -> Sequence[Any]:
        found = column_of(fields, name)
        return [None] * count if found is None else list(found)

    # As a tag, `level` is the floor of a building.
    given = column(layout.LEVEL) if layout.LEVEL in map(str.lower, fields) else [None] * count
    levels = []
    for level, layer, bridge, tunnel in zip(
        given, *map(column, ("layer", "bridge", "tunnel")), strict=True
    ):
        implied = (text_of(bridge).lower() not in NO) - (text_of(tunnel).lower() in IN_TUNNEL)
        levels.append(
            next(one for one in (_whole(level), _whole(layer), implied) if one is not None)
        )
    return levels


def _whole(value: Any) -> int | None:
    try:
        number = float(text_of(value))
    except ValueError:
        return None
    return (
        int(number)
        if math.isfinite(number) and number.is_integer() and abs(number) < 2**31
        else None
    )


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else text_of(value)
