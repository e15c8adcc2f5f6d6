"""Raster labels."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from ..geo import longitudes
from ..geo.grid import Array, Grid, Window
from ..imagery.opening import grid_of, open_raster, reading
from ..imagery.resampling import resample
from ..inputs import Labels, Pair
from ..shared.errors import InputError
from . import ROAD, UNLABELLED
from .mask_census import follows_rule, nodata_of
from .mask_codes import read_codes
from .mask_values import MaskRule


class MaskLabels(ExitStack):
    def __init__(self, pair: Pair, labels: Labels, rule: MaskRule, grid: Grid) -> None:
        super().__init__()
        self._label, self._target = labels.label, grid
        with ExitStack() as opened:
            self._dataset = opened.enter_context(open_raster(labels.path, labels.label))
            self._rule = rule if follows_rule(self._dataset, labels) else MaskRule()
            self._grid = _place(self._dataset, labels, pair)
            self.push(opened.pop_all())

    def misses(self, window: Window) -> bool:
        """The mask lies somewhere else than this part of the imagery."""
        outline = self._target.cut(window).footprint(self._grid.crs)
        return not outline.envelope.intersects(self._grid.footprint())

    def read(self, window: Window) -> Array:
        with reading(self._label):
            found = resample(self._road, self._grid, self._target.cut(window))
        if found is None:
            return np.full(window.shape, UNLABELLED, np.uint8)
        return np.where(found[1], found[0][..., 0] >= 128, np.uint8(UNLABELLED))

    def _road(self, window: Window) -> tuple[Array, Array]:
        labels = self._rule.labels(*read_codes(self._dataset, window), nodata_of(self._dataset))
        return ((labels == ROAD) * np.uint8(255))[..., None], labels != UNLABELLED


def _place(dataset: Any, labels: Labels, pair: Pair) -> Grid:
    """A mask lies where its georeference says or, lacking one, on its image."""
    imagery = pair.imagery
    with open_raster(imagery.path, imagery.label) as image:
        image_grid = grid_of(image, imagery.label, imagery.crs, imagery.pixel_size_m)
        both_placed = not (dataset.transform.is_identity or image.transform.is_identity)
    if both_placed:
        grid = grid_of(dataset, labels.label, labels.crs, image_grid.pixel_m[0])
        return longitudes.grid_near(grid, image_grid)
    if dataset.shape != image_grid.window.shape:
        raise InputError(
            f"{labels.label} ({dataset.width} x {dataset.height} px) cannot be placed on "
            f"{imagery.label} ({image_grid.width} x {image_grid.height} px). Without a "
            "georeference on both, they must be the same size."
        )
    return image_grid
