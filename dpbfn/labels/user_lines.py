"""The user's own road lines with their attributes, from the corrections or any line file."""

from __future__ import annotations

import re
from collections.abc import Iterable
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
#: A `layer` outside this range is a number of another kind, such as a CAD layer.
OSM_LAYERS = range(-5, 6)
NO = {"", "no", "n", "f", "false", "0"}

Values = dict[str, Any]


class UserLines(NamedTuple):
    """Single lines in a grid's CRS. `fields` has the types of the user's own fields."""

    lines: Array
    values: list[Values]
    in_mask: Array
    #: Which lines are from a network of ours that is fed back in.
    fed_back: Array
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


def user_lines(
    geometries: Array, fields: dict[str, Array], types: dict[str, Any], osm_levels: bool = False
) -> UserLines:
    """From a layer's features. With `osm_levels`, OpenStreetMap's fields stand in for `level`."""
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
    ours[layout.LEVEL] = levels_of(fields, count, osm_levels)
    given = table.get(names.get(layout.LEVEL, ""), [])
    # A field of that name with other values means something else, and is kept.
    if all(value is None or _whole(value) is not None for value in given):
        take(layout.LEVEL)
    in_mask = np.array([value is None or bool(value) for value in take(layout.IN_MASK)], bool)
    ours[editing.CONFIDENCE], ours[editing.BRIDGED] = [1.0] * count, [False] * count
    if fed_back := names.keys() >= DERIVED_FIELDS:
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
    return UserLines(lines, values, in_mask[owner], np.full(len(lines), fed_back), own_fields)


def together(first: UserLines, second: UserLines) -> UserLines:
    """A field of both keeps one name if it has one type."""
    fields, renamed = dict(first.fields), {}
    for name, kind in second.fields.items():
        renamed[name] = name if fields.get(name) == kind else columns.unused_name(name, fields)
        fields[renamed[name]] = kind
    values = [{renamed.get(name, name): one for name, one in row.items()} for row in second.values]
    return UserLines(
        np.append(first.lines, second.lines),
        first.values + values,
        np.append(first.in_mask, second.in_mask),
        np.append(first.fed_back, second.fed_back),
        fields,
    )


def _free_names(names: Iterable[str]) -> dict[str, str]:
    ours = {*NETWORK_FIELDS, *RESERVED}
    free: dict[str, str] = {}
    # Those that need no new name choose first.
    for name in sorted(names, key=lambda one: one.lower() in ours):
        wanted = CLASH_PREFIX * (name.lower() in ours) + name
        free[name] = columns.unused_name(wanted, free.values())
    return free


def levels_of(fields: dict[str, Array], count: int, osm_levels: bool = True) -> list[int]:
    """The field `level`, but not the tag of that name, which is the floor of a building."""
    given = next(
        (one for name, one in fields.items() if name.lower() == layout.LEVEL), [None] * count
    )
    implied = _osm_levels(fields, count) if osm_levels else [0] * count
    pairs = zip(map(_whole, given), implied, strict=True)
    return [otherwise if level is None else level for level, otherwise in pairs]


def _osm_levels(fields: dict[str, Array], count: int) -> list[int]:
    """`layer`, or else 1 for a bridge and -1 for a tunnel."""
    found = (column_of(fields, name) for name in ("layer", "bridge", "tunnel"))
    levels = []
    for layer, bridge, tunnel in zip(
        *([None] * count if one is None else one for one in found), strict=True
    ):
        implied = (text_of(bridge).lower() not in NO) - (text_of(tunnel).lower() in IN_TUNNEL)
        level = _whole(layer)
        levels.append(level if level is not None and level in OSM_LAYERS else implied)
    return levels


def _whole(value: Any) -> int | None:
    text = text_of(value)
    return int(text) if re.fullmatch(r"[+-]?\d{1,9}", text) else None


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else text_of(value)
