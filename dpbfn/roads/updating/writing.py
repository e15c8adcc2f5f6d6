"""Writes lines with the fields of the layers that they come from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ...geo import columns, vectors
from ...geo.grid import Array
from ...geo.vector_writing import FeatureWriter
from ...inputs import FEATURE_ID_FIELD, Lines
from ...labels.user_lines import Values
from ...shared.editing import LENGTH
from ...shared.events import Feedback
from ...shared.updating import MERGED_LAYER
from ..lines import Rows
from ..paths import distances_along
from .joins import Joins, with_vertices
from .layer import RoadLayer, Schema

BATCH = 50_000
KINDS = shapely.GeometryType
MISSING, LINE, MULTILINE = KINDS.MISSING, KINDS.LINESTRING, KINDS.MULTILINESTRING


class Fields:
    """Our own fields, and after them those of users' layers, renamed where names clash."""

    def __init__(self, own: dict[str, Any]) -> None:
        self.types = dict(own)
        self._names: dict[RoadLayer, dict[str, str]] = {}

    def include(self, layer: RoadLayer, prefix: str) -> None:
        """`prefix` goes before a name that is taken. "fid" is: it must be unique in any copy."""
        taken = {name.casefold() for name in (*self.types, "fid")}
        names = self._names[layer] = {}
        for name in sorted(layer.schema.types, key=lambda one: one.casefold() in taken):
            wanted = prefix * (name.casefold() in taken) + name
            names[name] = columns.unused_name(wanted, [*self.types, *names.values()])
        self.types |= {names[name]: kind for name, kind in layer.schema.types.items()}

    def values(self, layer: RoadLayer, lines: list[int]) -> list[Values]:
        names = self._names[layer]
        return [{names[name]: one for name, one in row.items()} for row in layer.values(lines)]


def path_rows(paths: list[Array]) -> Rows:
    """From points in metres, of which those along straight steps are left out."""
    lines = shapely.simplify(np.array([shapely.linestrings(one) for one in paths], object), 0.01)
    return Rows(lines, [{LENGTH: round(float(distances_along(one)[-1]), 2)} for one in paths])


def with_values(rows: Rows, *more: list[Values]) -> Rows:
    values = [
        {name: one for part in parts for name, one in part.items()}
        for parts in zip(rows.values, *more, strict=True)
    ]
    return Rows(rows.lines, values)


def write_rows(path: Path, layer: str, rows: Rows, types: dict[str, Any], crs: str | None) -> None:
    writer = FeatureWriter(path, layer, "LineString", types, crs)
    writer.add(rows.lines, *([one.get(name) for one in rows.values] for name in types))
    writer.close()


def write_merged(
    path: Path, source: Lines, schema: Schema, new: Array, joins: Joins, feedback: Feedback
) -> None:
    """The whole layer, feature for feature, and then the new streets with empty fields."""
    kind = _kind_of(source, schema)
    writer = FeatureWriter(path, MERGED_LAYER, kind, schema.types, schema.crs, schema.key)
    last_id, heights = 0, dict[tuple[float, float], float]()
    for ids, shapes, fields in _batches(source, schema, datetime_as_string=True):
        feedback.check()
        for row in np.flatnonzero(np.isin(ids, list(joins))):
            shapes[row] = with_vertices(shapes[row], joins[ids[row]])
            points = shapely.get_coordinates(shapes[row], include_z=True).tolist()
            heights |= {(x, y): z for x, y, z in points if np.isfinite(z)}
        writer.add(_as_kind(shapes, kind), *schema.table(ids, fields).values())
        last_id = max(last_id, ids.max())
    if kind.endswith(" Z"):
        new = np.array([_with_heights(line, heights) for line in new], object)
    keys, nulls = range(last_id + 1, last_id + 1 + len(new)), [None] * len(new)
    writer.add(_as_kind(new, kind), *(keys if one == schema.key else nulls for one in schema.types))
    writer.close()


def _batches(
    source: Lines, schema: Schema, **options: Any
) -> Iterator[tuple[Array, Array, dict[str, Array]]]:
    read = partial(vectors.read_as_stored, source.path, source.label, schema.layer, **options)
    for first in count(0, BATCH):
        ids, shapes, fields, _ = read(skip_features=first, max_features=BATCH)
        if len(ids):
            yield fields.pop(FEATURE_ID_FIELD, ids), shapes, fields
        if len(ids) < BATCH:
            return


def _kind_of(source: Lines, schema: Schema) -> str:
    """From the geometries, as a Shapefile of "lines" may hold multilines too."""
    kinds, has_heights = {LINE, MISSING}, False
    for _, shapes, _ in _batches(source, schema, columns=[]):
        kinds.update(shapely.get_type_id(shapes).tolist())
        has_heights |= bool(shapely.has_z(shapes).any())
    if not kinds <= {LINE, MISSING, MULTILINE}:
        return "Unknown"
    return "Multi" * (MULTILINE in kinds) + "LineString" + " Z" * has_heights


def _as_kind(shapes: Array, kind: str) -> Array:
    if kind.startswith("Multi") and (single := shapely.get_type_id(shapes) == LINE).any():
        shapes = shapes.copy()
        shapes[single] = shapely.multilinestrings(shapes[single, None])
    return shapes


def _with_heights(line: Any, heights: dict[tuple[float, float], float]) -> Any:
    """Between the heights of its joins, or at 0 if it has none."""
    points = shapely.get_coordinates(line)
    along, at_joins = distances_along(points), [heights.get(tuple(one)) for one in points.tolist()]
    known = [(at, z) for at, z in zip(along, at_joins, strict=True) if z is not None] or [(0, 0)]
    return shapely.linestrings(*points.T, np.interp(along, *np.array(known).T))
