"""Vector labels: polygons as they are, and lines widened in ground metres."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np
import shapely

from ..geo.grid import Array, Grid, Window
from ..geo.shapes import burn
from ..geo.vectors import read_features
from ..inputs import FEATURE_ID_FIELD, Labels
from ..shared.errors import InputError
from . import ROAD

WIDEST_M = 200
WIDTH = re.compile(
    r"\s*(\d+[.,]?\d*|[.,]\d+)\s*(m|metres?|meters?|ft|feet|')?\.?\s*", re.IGNORECASE
)
FOOT_M = 0.3048


class FeatureLabels:
    def __init__(self, labels: Labels, grid: Grid) -> None:
        self._grid = grid
        columns = [labels.width_field] if labels.width_field else []
        features = read_features(labels.path, labels.label, columns=[*columns, FEATURE_ID_FIELD])
        if not features.fields.keys() >= set(columns):
            raise InputError(f"{labels.label} has no field named {labels.width_field!r}.")
        ids = features.fields.get(FEATURE_ID_FIELD, features.ids)
        members, owner = shapely.get_parts(features.geometries, return_index=True)
        parts, member = shapely.get_parts(members, return_index=True)
        owner = owner[member]
        if len(parts) and not (shapely.get_dimensions(parts) > 0).any():
            raise InputError(
                f"{labels.label} holds only points. Road labels are lines or polygons."
            )
        parts = grid.to_metres(parts, labels.crs or features.crs)
        # A feature on the far side of the globe may have no place in the imagery's CRS.
        usable = np.isfinite(shapely.bounds(parts)).all(1) & (shapely.get_dimensions(parts) > 0)
        ground_m = grid.to_metres(grid.footprint()).buffer(WIDEST_M)
        usable[usable] = shapely.intersects(shapely.envelope(parts[usable]), ground_m)
        parts, owner = parts[usable], owner[usable]
        is_line = shapely.get_dimensions(parts) == 1
        widths = np.where(is_line, _width_m(labels.width_m, labels, "The road width"), 0)
        if labels.width_field:
            for index in np.flatnonzero(is_line):
                value = features.fields[labels.width_field][owner[index]]
                where = f"In {labels.label}, the width of feature {ids[owner[index]]}"
                widths[index] = _width_m(value, labels, where)
        parts[~is_line] = shapely.make_valid(parts[~is_line], method="structure")
        self._parts, self._widths = parts, widths
        self._index = shapely.STRtree(parts)

    def read(self, window: Window) -> Array:
        reach = self._grid.to_metres(self._grid.to_map(window.box)).buffer(WIDEST_M)
        near = self._index.query(reach)
        shapes = self._parts[near].copy()
        lines = self._widths[near] > 0
        cut = shapely.clip_by_rect(shapes[lines], *reach.bounds)
        shapes[lines] = shapely.buffer(cut, self._widths[near][lines] / 2)
        road = np.zeros(window.shape, np.uint8)
        burn(road, ((shape, ROAD) for shape in self._grid.metres_to_pixels(shapes)), window)
        return road


def _width_m(value: Any, labels: Labels, where: str) -> float:
    """Numbers, and text such as "7,5" or "7 m". An empty value takes the default width."""
    if value is None or value != value or not str(value).strip():
        return labels.width_m
    width = math.nan
    if match := WIDTH.fullmatch(str(value)):
        in_feet = (match[2] or "m")[0].lower() != "m"
        width = float(match[1].replace(",", ".")) * (FOOT_M if in_feet else 1)
    if not 0 < width <= WIDEST_M:
        raise InputError(
            f'{where} is "{value}". Give a width above 0 and up to {WIDEST_M} m, such as 7.5.'
        )
    return width
