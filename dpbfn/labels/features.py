"""Vector labels: polygons as they are, and lines widened in ground metres."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import shapely

from ..geo.grid import Array, Grid, Window
from ..geo.shapes import burn
from ..inputs import Labels
from ..shared.errors import InputError
from . import NOT_ROAD, ROAD
from .classes import column_of, text_of
from .remarks import Remarks
from .road_files import RoadFeatures, read_roads
from .widths import WIDEST_M, width_m


class FeatureLabels:
    """Only the features near `window` are read."""

    def __init__(self, labels: Labels, grid: Grid, window: Window, remarks: Remarks) -> None:
        if not 0 < labels.width_m <= WIDEST_M:
            raise InputError(
                f"The road width is {labels.width_m:g}. Give a width above 0 and up to "
                f"{WIDEST_M} m, such as 7.5."
            )
        self._grid = grid
        roads = read_roads(labels, near=grid.cut(window))
        remarks.add_file(labels.label, roads)
        #: The labels lie somewhere else than the imagery.
        self.misses = roads.misses and (window == grid.window or read_roads(labels, grid).misses)
        used = np.flatnonzero(roads.meanings != NOT_ROAD)
        members, owner = shapely.get_parts(roads.on(grid)[used], return_index=True)
        parts, member = shapely.get_parts(members, return_index=True)
        shaped = shapely.get_dimensions(parts) > 0
        parts, owner = grid.to_metres(parts[shaped]), used[owner[member][shaped]]
        is_line = shapely.get_dimensions(parts) == 1
        widths = _widths_m(labels, roads, np.unique(owner[is_line]), remarks)
        parts[~is_line] = shapely.make_valid(parts[~is_line], method="structure")
        self._parts, self._widths = parts, np.where(is_line, widths[owner], 0)
        self._values = roads.meanings[owner]
        self._index = shapely.STRtree(parts)

    @property
    def road_lines(self) -> Array:
        """In the grid's plane of metres."""
        return self._parts[(self._widths > 0) & (self._values == ROAD)]

    def move(self, change: Callable[[Array], Array]) -> None:
        self._parts = change(self._parts)
        self._index = shapely.STRtree(self._parts)

    def read(self, window: Window) -> Array:
        reach = self._grid.to_metres(self._grid.to_map(window.box)).buffer(WIDEST_M)
        near = self._index.query(reach)
        near = near[np.argsort(self._values[near] == ROAD)]  # road is painted over unlabelled
        shapes = self._parts[near].copy()
        lines = self._widths[near] > 0
        cut = shapely.clip_by_rect(shapes[lines], *reach.bounds)
        shapes[lines] = shapely.buffer(cut, self._widths[near][lines] / 2)
        labels = np.full(window.shape, NOT_ROAD, np.uint8)
        shapes = self._grid.metres_to_pixels(shapes)
        burn(labels, zip(shapes, self._values[near].tolist(), strict=True), window)
        return labels


def _widths_m(labels: Labels, roads: RoadFeatures, lines: Array, remarks: Remarks) -> Array:
    """One for each feature. `lines` are the indexes of those whose width counts."""
    widths = np.full(len(roads.ids), labels.width_m, float)
    if not (labels.width_field and len(lines)):
        return widths
    if (column := column_of(roads.fields, labels.width_field)) is None:
        raise InputError(
            f"{labels.label} has no field named {labels.width_field!r}. Name another width field."
        )
    values = list(column)
    for index in lines:
        if text := text_of(values[index]):
            if (width := width_m(text)) is None:
                remarks.add_odd_width(labels, roads.ids[index], text)
            else:
                widths[index] = width
    return widths
