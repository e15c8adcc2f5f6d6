"""Centrelines as they are stored: map coordinates, metres and attributes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely

from ..geo import columns, ground, vectors
from ..geo.grid import Array, Grid
from ..labels.user_lines import NETWORK_FIELDS, Values
from ..shared.corrections_format import LEVEL
from ..shared.editing import (
    BRIDGED,
    BY_MODEL,
    CONFIDENCE,
    FROM_NODE,
    LENGTH,
    SOURCE,
    TO_NODE,
    WIDTH,
)
from ..shared.outputs import CENTRELINES_LAYER
from .noding import ends_of, lines_of, untangled
from .pieces import Piece

SIMPLIFY_PX = 0.2
#: JSON and Shapefiles hold whole numbers of this size exactly.
NODE_BITS = 53


class Rows(NamedTuple):
    """Lines, each with its values by field name. A value that is missing is null."""

    lines: Array
    values: list[Values]

    @classmethod
    def of(cls, *batches: Rows) -> Rows:
        lines = np.concatenate([np.empty(0, object), *(batch.lines for batch in batches)])
        return cls(lines, [values for batch in batches for values in batch.values])

    def where(self, chosen: Array) -> Rows:
        numbers = np.arange(len(self.lines))[chosen]
        return Rows(self.lines[numbers], [self.values[number] for number in numbers])

    def column(self, name: str, kind: Any = float) -> Array:
        return np.array([values.get(name) for values in self.values], kind)


def in_pixels(pieces: Sequence[Piece]) -> Array:
    lines = lines_of([piece.points for piece in pieces])
    rings = shapely.is_closed(lines)  # which plain simplifying may collapse
    lines[rings] = shapely.simplify(lines[rings], SIMPLIFY_PX)
    lines[~rings] = shapely.simplify(lines[~rings], SIMPLIFY_PX, preserve_topology=False)
    return lines


def found_rows(pieces: Sequence[Piece], grid: Grid) -> Rows:
    """On the map, with a node wherever two cross, as there would be if they were the user's."""
    pieces = [piece for piece in pieces if piece.length > 0]
    side_m = pixel_side_m(grid)
    values = [found_values(one.width_px * side_m, one.confidence, one.bridged) for one in pieces]
    lines, piece = untangled(in_pixels(pieces))
    return Rows(grid.to_map(lines), [values[number] for number in piece])


def found_values(width_m: float, confidence: float, bridged: bool) -> Values:
    return {
        WIDTH: round(float(width_m), 1),
        CONFIDENCE: round(float(confidence), 3),
        BRIDGED: bool(bridged),
        SOURCE: BY_MODEL,
        LEVEL: 0,
    }


def blended(values: Sequence[Values], origins: Sequence[tuple[int, float]]) -> Values:
    """The values of a found line that is made of these lengths of others."""
    if len(origins) == 1:
        return values[origins[0][0]]
    table = [[values[line][name] for name in (WIDTH, CONFIDENCE, BRIDGED)] for line, _ in origins]
    width_m, confidence, bridged = np.average(table, 0, [length for _, length in origins])
    return found_values(width_m, confidence, bridged > 0.5)


def measured(rows: Rows, grid: Grid) -> Rows:
    """Lines on the map, with their lengths and nodes added."""
    if not len(rows.lines):
        return rows
    if grid.crs is not None and ground.on_earth(grid.crs):
        length_m = ground.lengths_m(rows.lines, grid.crs)
    else:
        length_m = shapely.length(grid.to_metres(rows.lines))
    extra = zip(length_m.round(2).tolist(), node_ids(ends_of(rows.lines)).tolist(), strict=True)
    values = [
        values | {LENGTH: length, FROM_NODE: start, TO_NODE: end}
        for values, (length, (start, end)) in zip(rows.values, extra, strict=True)
    ]
    return Rows(rows.lines, values)


def node_ids(places: Array) -> Array:
    """A hash of each exact position, so that an id does not depend on the rest of the network."""
    bits = np.ascontiguousarray(places + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    mixed = _scrambled(_scrambled(bits[..., 0]) ^ bits[..., 1])
    return np.maximum(mixed >> np.uint64(64 - NODE_BITS), 1).astype(np.int64)


def _scrambled(bits: Array) -> Array:
    """SplitMix64's mixing step."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def read_rows(path: str, near: Any = None) -> tuple[Array, Rows]:
    """The ids and rows of a stored network, or of its lines near a shape on the map."""
    bbox = None if near is None else near.bounds
    features, _ = vectors.read_layer(
        path, path, CENTRELINES_LAYER, bbox=bbox, datetime_as_string=True
    )
    table = {
        name: columns.plain(column, NETWORK_FIELDS.get(name) or columns.type_of(str(column.dtype)))
        for name, column in features.fields.items()
    }
    values = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return features.ids, Rows(features.geometries, values)


def pixel_side_m(grid: Grid) -> float:
    return math.sqrt(math.prod(grid.pixel_m))
