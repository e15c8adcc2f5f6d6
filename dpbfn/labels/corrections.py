"""The user's corrections, brought onto a grid."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ..geo import ground
from ..geo.grid import Array, Grid, Window
from ..geo.shapes import burn
from ..geo.vectors import read_features
from ..inputs import Area
from ..shared import corrections_format as layout
from . import NOT_ROAD, ROAD, UNLABELLED
from .edits import NOTHING, Edits, layers_of_corrections

#: The kinds of polygon in painting order. Within a group, the later one wins.
FOR_FINDING = ((layout.REVIEWED,), (layout.PAINTED, layout.ERASED))
FOR_OUTPUT = (
    (layout.REVIEWED, layout.SIGNED_OFF),
    (layout.FROZEN,),
    (layout.PAINTED, layout.ERASED, layout.CLEARED),
)
FOR_OUTLINES = ((layout.REVIEWED,), FOR_OUTPUT[-1])
#: The least size of an extent, which a single straight line may not have by itself.
EXTENT_MARGIN_M = 10


class Paint:
    """`shapes` are in the grid's pixels: polygons in painting order, and then lines."""

    def __init__(
        self, edits: Edits, order: tuple[tuple[str, ...], ...], lines: Array | None = None
    ) -> None:
        """`lines` says which of the user's lines are painted."""
        self._grid = grid = edits.grid
        groups = [edits.areas.of(*kinds) for kinds in order]
        self._polygons = np.concatenate([group.shapes for group in groups])
        kinds = np.concatenate([group.kinds for group in groups])
        self._values = np.where(np.isin(kinds, (layout.PAINTED, layout.FROZEN)), ROAD, NOT_ROAD)
        on_map, self._radii_m = NOTHING, np.empty(0)
        if lines is not None:
            on_map, self._radii_m = (
                edits.lines.lines[lines],
                edits.lines.column(layout.WIDTH)[lines] / 2,
            )
        self._lines_m = grid.to_metres(on_map)
        self.shapes = np.append(self._polygons, grid.to_pixels(on_map))
        self._polygon_index, self._line_index = map(
            shapely.STRtree, (self._polygons, self._lines_m)
        )

    def read(self, window: Window) -> Array:
        """Road, not road, or unlabelled where the user has decided nothing."""
        decided = np.full(window.shape, UNLABELLED, np.uint8)
        near = np.sort(self._polygon_index.query(window.box))
        burn(decided, zip(self._polygons[near], self._values[near].tolist(), strict=True), window)
        if len(near := self._lines_near(window.box)):
            reach = self._in_metres(window.box).buffer(2 * self._radii_m[near].max())
            inside = shapely.clip_by_rect(self._lines_m[near], *reach.bounds)
            roads = self._grid.metres_to_pixels(shapely.buffer(inside, self._radii_m[near]))
            burn(decided, [(roads, ROAD)], window)
        return decided

    def touch(self, geometry: Any) -> bool:
        return len(self._polygon_index.query(geometry)) + len(self._lines_near(geometry)) > 0

    def _lines_near(self, geometry: Any) -> Array:
        return self._line_index.query(
            self._in_metres(geometry), "dwithin", self._radii_m.max(initial=0)
        )

    def _in_metres(self, geometry: Any) -> Any:
        return self._grid.to_metres(self._grid.to_map(geometry))


class CorrectionPixels(Paint):
    """The corrections as training labels, in which every line of the user's is road."""

    def __init__(self, path: str | None, grid: Grid) -> None:
        edits = Edits(grid, path)
        super().__init__(edits, FOR_OUTPUT, np.ones(len(edits.lines.lines), bool))

    @staticmethod
    def extent(path: str) -> Area | None:
        layers = layers_of_corrections(path)
        areas = read_features(path, layer=layout.LAYER, columns=[layout.KIND])
        shapes = areas.geometries[areas.fields[layout.KIND] != layout.SIGNING]
        if layout.ROADS_LAYER in layers:
            lines = read_features(path, layer=layout.ROADS_LAYER, columns=[]).geometries
            if len(lines):
                box = shapely.box(
                    *shapely.total_bounds(lines) + _margin(areas.crs) * np.array([-1, -1, 1, 1])
                )
                shapes = np.append(shapes, box)
        if len(shapes) == 0:
            return None
        return Area(shapely.box(*shapely.total_bounds(shapes)).wkt, areas.crs)


def _margin(crs: str | None) -> float:
    """In map units. It need not be exact."""
    in_degrees = crs is not None and ground.parse_crs(crs).is_geographic
    return EXTENT_MARGIN_M / (111_000 if in_degrees else 1)
