"""The part of a road layer that lies near some ground, as single lines in metres."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from ...geo import columns, vectors
from ...geo.grid import Array, Grid
from ...inputs import FEATURE_ID_FIELD, Lines
from ...labels import NOT_ROAD, ROAD
from ...labels.classes import column_of, text_of
from ...labels.road_files import RoadFeatures, read_roads
from ...labels.user_lines import NO, Values, levels_of, single_lines
from ...shared.classes import TAGS_FIELD
from ...shared.corrections_format import ONEWAY
from ...shared.errors import InputError
from ..noding import TOUCH_M, distinct
from ..splice.own import OwnLines

#: These are not roads, but a street may end at one.
PATH_CLASSES = ("footway", "path", "cycleway", "bridleway", "steps")
#: Geofabrik's "both ways".
TWO_WAY = {*NO, "b"}
#: A layer that is split at its junctions may have this share of them that were overlooked.
MOST_UNSPLIT = 0.25


class Schema:
    """A layer's fields with their types. `key` is the one that holds the features' ids, if any."""

    def __init__(self, source: Lines) -> None:
        self.layer = vectors.road_layer(source.path, source.label, source.layer)
        info = vectors.layer_info(source.path, source.label, self.layer)
        self.crs: str | None = source.crs or info["crs"]
        self.types = {
            name: dtype if dtype == columns.DATE_TIME else columns.type_of(dtype)
            for name, dtype in zip(info["fields"], info["dtypes"], strict=True)
        }
        #: Made by the plugin, which has checked the whole layer. Its key is not the user's.
        self.is_copy = self.types.pop(FEATURE_ID_FIELD, None) is not None
        self.is_empty = info["features"] == 0
        key = None if self.is_copy or info["fid_column"] in self.types else info["fid_column"]
        self.key: str | None = key or None
        self.types = ({key: int} if key else {}) | self.types

    def table(self, ids: Array, fields: dict[str, Array]) -> dict[str, list[Any]]:
        """Each field's plain values."""
        fields = fields | ({self.key: ids} if self.key else {})
        return {name: columns.plain(fields[name], kind) for name, kind in self.types.items()}


class RoadLayer:
    """`lines` are in metres. `stored` are the same, vertex for vertex, in the layer's CRS."""

    def __init__(
        self, schema: Schema, features: RoadFeatures, to_metres: Callable[[Array], Array]
    ) -> None:
        self.schema, self.features = schema, features
        stored, owner = single_lines(features.geometries)
        lines = to_metres(stored)
        usable = np.isfinite(shapely.bounds(lines)).all(1)
        usable[usable] = shapely.length(lines[usable]) > 2 * TOUCH_M
        self.stored, self.lines, self.owner = stored[usable], lines[usable], owner[usable]
        meanings, in_tunnel = features.meanings[self.owner], features.in_tunnel[self.owner]
        #: Those that a model is taught to see.
        self.is_main = (meanings == ROAD) & ~in_tunnel
        # A street that an earlier update added has no class yet. Nor has a fence, in raw data.
        is_raw = TAGS_FIELD in features.fields or "waterway" in features.fields
        unclassed = (self._texts(features.class_field) == "") & bool(features.class_field)
        #: Service roads and tracks too.
        self.is_road = ((meanings != NOT_ROAD) | (unclassed & (not is_raw))) & ~in_tunnel
        #: Footpaths, railways, streams and the like.
        self.is_other = ~self.is_road & ~in_tunnel

    @cached_property
    def levels(self) -> Array:
        return np.array(levels_of(self.features.fields, len(self.features.ids)), int)[self.owner]

    @cached_property
    def roads(self) -> OwnLines:
        lines = shapely.remove_repeated_points(self.lines[self.is_road])
        return OwnLines(lines, self.levels[self.is_road])

    @cached_property
    def is_path(self) -> Array:
        return self.is_other & np.isin(self._texts(self.features.class_field), PATH_CLASSES)

    @cached_property
    def is_one_way(self) -> Array:
        return ~np.isin(self._texts(ONEWAY), list(TWO_WAY))

    @cached_property
    def splits_at_junctions(self) -> bool:
        """Whether its lines end at each junction, rather than go on through a shared vertex."""
        roads = self.roads
        ends = shapely.points(distinct(roads.ends))
        node, line = roads.index.query(ends, "dwithin", TOUCH_M)
        passes = shapely.distance(shapely.boundary(roads.lines)[line], ends[node]) > 2 * TOUCH_M
        is_junction = np.bincount(node, 1 + passes) > 2
        return bool(len(np.unique(node[passes])) < MOST_UNSPLIT * is_junction.sum())

    def values(self, lines: Iterable[int]) -> list[Values]:
        """Of the features that these lines belong to."""
        rows = self.owner[np.fromiter(lines, int)]
        fields = {name: column[rows] for name, column in self.features.fields.items()}
        table = self.schema.table(self.features.ids[rows], fields)
        return [{name: table[name][row] for name in table} for row in range(len(rows))]

    def _texts(self, field: str | None) -> Array:
        column = column_of(self.features.fields, field) if field else None
        if column is None:
            return np.full(len(self.lines), "")
        return np.array([text_of(value).lower() for value in column], str)[self.owner]


def read_lines(source: Lines, near: Grid | None = None) -> RoadFeatures:
    """With all their fields. There may be none."""
    features = read_roads(source, near, all_fields=True)
    if len(features.ids) and not len(single_lines(features.geometries)[0]):
        raise holds_no_lines(source)
    return features


def holds_no_lines(source: Lines) -> InputError:
    return InputError(f"{source.label} holds no lines. Choose a layer of road centrelines.")
