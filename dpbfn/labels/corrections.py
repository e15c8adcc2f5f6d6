"""The user's corrections, brought onto a grid."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..geo.grid import Array, Grid, Window
from ..geo.shapes import burn
from ..geo.vector_paths import for_pyogrio
from ..geo.vectors import Features, read_features
from ..inputs import Area
from ..shared import corrections_format as layout
from . import NOT_ROAD, ROAD, UNLABELLED


class CorrectionPixels:
    """`shapes` are in the grid's pixels, in painting order: reviewed areas, then the strokes."""

    def __init__(self, path: str | None, grid: Grid) -> None:
        self.shapes, self._values = np.empty(0, object), np.empty(0, int)
        if path is not None:
            features = _read(path)
            kind = features.fields[layout.KIND]
            order = np.lexsort((features.fields[layout.SEQUENCE], kind != layout.REVIEWED))
            self.shapes = grid.to_pixels(features.geometries[order], features.crs)
            self._values = np.where(kind[order] == layout.PAINTED, ROAD, NOT_ROAD)
        self._index = shapely.STRtree(self.shapes)

    @staticmethod
    def extent(path: str) -> Area | None:
        features = _read(path)
        if len(features.ids) == 0:
            return None
        return Area(shapely.box(*shapely.total_bounds(features.geometries)).wkt, features.crs)

    def read(self, window: Window) -> Array:
        """Road, not road, or unlabelled where the user has decided nothing."""
        decided = np.full(window.shape, UNLABELLED, np.uint8)
        near = np.sort(self._index.query(window.box))
        burn(decided, zip(self.shapes[near], self._values[near].tolist(), strict=True), window)
        return decided

    def touch(self, geometry: Any) -> bool:
        return len(self._index.query(geometry)) > 0

    def cover(self, points: Array) -> Array:
        """Which points, in pixels, lie on ground that the user has decided."""
        found = np.zeros(len(points), bool)
        found[self._index.query(points, "intersects")[0]] = True
        return found


def _read(path: str) -> Features:
    version = None
    with suppress(DataSourceError, DataLayerError):
        version = int(pyogrio.raw.read(for_pyogrio(path), layer=layout.FORMAT_TABLE)[3][0][0])
    layout.check_version(version, path)
    return read_features(path, layer=layout.LAYER)
