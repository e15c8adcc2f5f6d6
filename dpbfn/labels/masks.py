"""Raster labels."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np

from ..geo.grid import Array, Grid, Window
from ..imagery.opening import grid_of, open_raster, reading
from ..imagery.resampling import resample
from ..inputs import Labels, Pair
from ..shared.errors import InputError
from . import UNLABELLED
from .mask_values import MaskRule, is_ours, read_values


class MaskLabels(ExitStack):
    def __init__(self, pair: Pair, labels: Labels, rule: MaskRule, grid: Grid) -> None:
        super().__init__()
        self._label, self._target = labels.label, grid
        with ExitStack() as opened:
            self._dataset = opened.enter_context(open_raster(labels.path, labels.label))
            self._rule = MaskRule() if is_ours(self._dataset) else rule
            self._grid = _place(self._dataset, labels, pair)
            self.push(opened.pop_all())

    def read(self, window: Window) -> Array:
        with reading(self._label):
            found = resample(self._road, self._grid, self._target.cut(window))
        if found is None:
            return np.full(window.shape, UNLABELLED, np.uint8)
        return np.where(found[1], found[0][..., 0] >= 128, np.uint8(UNLABELLED))

    def _road(self, window: Window) -> tuple[Array, Array]:
        values, known = read_values(self._dataset, window)
        road = values >= self._rule.road_from
        if self._rule.holes is not None:
            road[~known], known = self._rule.holes, np.ones_like(known)
        if self._rule.unlabelled is not None:
            known &= values != self._rule.unlabelled
        return (road * np.uint8(255))[..., None], known


def _place(dataset: Any, labels: Labels, pair: Pair) -> Grid:
    """A mask lies where its georeference says or, lacking one, on its image."""
    imagery = pair.imagery
    with open_raster(imagery.path, imagery.label) as image:
        image_grid = grid_of(image, imagery.label, imagery.crs, imagery.pixel_size_m)
        both_placed = not (dataset.transform.is_identity or image.transform.is_identity)
    if both_placed:
        return grid_of(dataset, labels.label, labels.crs, image_grid.pixel_m[0])
    if dataset.shape != image_grid.window.shape:
        raise InputError(
            f"{labels.label} ({dataset.width} x {dataset.height} px) cannot be placed on "
            f"{imagery.label} ({image_grid.width} x {image_grid.height} px). Without a "
            "georeference on both, they must be the same size."
        )
    return image_grid
