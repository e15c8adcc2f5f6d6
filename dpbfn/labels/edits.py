"""Reads what the user has decided: the corrections, and a file of their own lines."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..geo import columns, ground, longitudes, vectors
from ..geo.grid import Array, Grid
from ..geo.vector_paths import for_pyogrio
from ..inputs import Classes, Lines
from ..shared import corrections_format as layout
from ..shared.errors import InputError
from . import NOT_ROAD
from .classes import sort_features
from .user_lines import UserLines, single_lines, together, user_lines

NOTHING: Array = np.empty(0, object)


class Areas(NamedTuple):
    """The polygons of the corrections, oldest first, in a grid's pixels."""

    shapes: Array
    kinds: Array
    sequence: Array

    def of(self, *kinds: str) -> Areas:
        return Areas(*(column[np.isin(self.kinds, kinds)] for column in self))


class Edits:
    """Each part is read when first used. With `near`, a shape on the map, only that is read."""

    def __init__(
        self, grid: Grid, corrections: str | None, lines: Lines | None = None, near: Any = None
    ) -> None:
        self.grid, self._path, self._lines, self._near = grid, corrections, lines, near

    def around(self, near: Any) -> Edits:
        return Edits(self.grid, self._path, self._lines, near)

    @cached_property
    def areas(self) -> Areas:
        shapes, fields = self._read(layout.LAYER, layout.KIND, layout.SEQUENCE)
        order = np.argsort(fields[layout.SEQUENCE], kind="stable")
        kinds, sequence = (fields[name][order] for name in (layout.KIND, layout.SEQUENCE))
        return Areas(self.grid.to_pixels(shapes[order]), kinds, sequence)

    @cached_property
    def lines(self) -> UserLines:
        sources = [self._lines] if self._lines else []
        if layout.ROADS_LAYER in self._layers:
            sources.insert(0, Lines(str(self._path), layer=layout.ROADS_LAYER))
        return reduce(together, map(self._user_lines, sources), user_lines(NOTHING, {}, {}))

    @cached_property
    def removed(self) -> Array:
        return single_lines(self._read(layout.REMOVED_LAYER)[0])[0]

    @cached_property
    def checked(self) -> tuple[Array, Array]:
        """Geometries on the map, and their kinds."""
        shapes, fields = self._read(layout.CHECKED_LAYER, layout.KIND)
        return shapes, fields[layout.KIND]

    @cached_property
    def _layers(self) -> list[str]:
        return [] if self._path is None else layers_of_corrections(self._path)

    @cached_property
    def _box(self) -> tuple[float, ...] | None:
        """All layers of the corrections have one CRS."""
        if self._near is None:
            return None
        path = str(self._path)
        return self._box_in(vectors.layer_info(path, path, layout.LAYER)["crs"])

    def _box_in(self, crs: str | None) -> tuple[float, ...] | None:
        if self._near is None:
            return None
        outline = shapely.segmentize(self._near.envelope, self._near.envelope.length / 32)
        outline = ground.reproject(outline, self.grid.crs, crs)
        if not np.isfinite(outline.bounds).all():
            return None
        # Near 180 degrees, the file may hold the same ground at the other longitude.
        is_geographic = ground.on_earth(crs) and ground.parse_crs(str(crs)).is_geographic
        wraps = is_geographic and max(map(abs, outline.bounds[::2])) > 179
        return None if wraps else tuple(outline.bounds)

    def _read(self, layer: str, *names: str) -> tuple[Array, dict[str, Array]]:
        if layer not in self._layers:
            return NOTHING, dict.fromkeys(names, NOTHING)
        path = str(self._path)
        features, _ = vectors.read_layer(path, path, layer, columns=names, bbox=self._box)
        if missing := set(names) - features.fields.keys():
            raise InputError(
                f"The layer {layer} in {path} has lost its field {min(missing)}. "
                "Restore the file from a copy."
            )
        return self._placed(features.geometries, features.crs), features.fields

    def _placed(self, geometries: Array, crs: str | None) -> Array:
        moved = ground.reproject(geometries, crs, self.grid.crs)
        return longitudes.moved_near(moved, self.grid.crs, longitudes.centre_of(self.grid).x)

    def _user_lines(self, source: Lines) -> UserLines:
        path, label, is_file = source.path, source.label, source is self._lines
        layer = vectors.road_layer(path, label, source.layer) if is_file else layout.ROADS_LAYER
        info = vectors.layer_info(path, label, layer)
        crs = source.crs or info["crs"]
        features, _ = vectors.read_layer(
            path, label, layer, bbox=self._box_in(crs), datetime_as_string=True
        )
        geometries, fields = features.geometries, features.fields
        if is_file and len(geometries) and not self._near and not _any_line(geometries):
            raise InputError(f"{label} holds no lines. Choose a layer of road centrelines.")
        wanted = np.ones(len(geometries), bool)
        if source.classes != Classes():
            wanted = sort_features(fields, len(wanted), source.classes, label).meanings != NOT_ROAD
        elif info["driver"] == "OSM":  # whose lines are also rivers, fences and power lines
            wanted = np.not_equal(fields["highway"], None)  # type: ignore[call-overload]
        types = dict(zip(info["fields"], map(columns.type_of, info["dtypes"]), strict=True))
        by_age = np.flatnonzero(wanted)[np.argsort(features.ids[wanted], kind="stable")]
        fields = {name: column[by_age] for name, column in fields.items()}
        return user_lines(self._placed(geometries[by_age], crs), fields, types, is_file)


def layers_of_corrections(path: str) -> list[str]:
    """The layers with geometries, once the file's version is known to be readable."""
    version, layers = None, []
    with suppress(DataSourceError, DataLayerError, IndexError, TypeError, ValueError):
        layers = list(vectors.layers_of_geometries(path))
        version = int(pyogrio.raw.read(for_pyogrio(path), layer=layout.FORMAT_TABLE)[3][0][0])
    layout.check_version(version if layout.LAYER in layers else None, path)
    return layers


def _any_line(geometries: Array) -> bool:
    return bool((shapely.get_dimensions(shapely.get_parts(geometries)) == 1).any())
