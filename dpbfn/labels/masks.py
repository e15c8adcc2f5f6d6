"""Raster labels."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from ..errors import InputError
from ..imagery.files import grid_of, open_raster, reading
from ..imagery.grid import Array, Grid, Window
from ..imagery.resampling import resample
from ..inputs import Labels, Pair
from . import UNLABELLED


@dataclass(frozen=True)
class MaskRule:
    """How the masks of one dataset spell "road". It is the same for all of its files."""

    road_from: float
    unlabelled: int | None = None


def find_rule(masks: Iterable[Labels]) -> MaskRule:
    """Look at the values in all masks: 0/1, 0/1/255, 0/255, colour, lossy or fractional."""
    counts, fractional = np.zeros(256, np.int64), False
    example: dict[int, str] = {}
    for labels in masks:
        with open_raster(labels.path, labels.label) as dataset, reading(labels.label):
            for block in Window(0, 0, dataset.width, dataset.height).blocks(4096):
                values, known = _read(dataset, block)
                values = values if known.all() else values[known]
                fractional |= values.dtype.kind == "f" and bool(((values % 1) > 0).any())
                found = np.bincount(values[values > 0].clip(1, 255).astype(np.uint8), minlength=256)
                example |= {int(value): labels.label for value in np.flatnonzero(found)}
                counts += found
    present = np.flatnonzero(counts).tolist()
    if fractional and present == [1]:
        return MaskRule(0.5)
    if present == [1, UNLABELLED]:
        return MaskRule(0.5, UNLABELLED)
    if len(present) <= 1:
        return MaskRule(max(present, default=1) / 2)
    if len(present) > 16 and present[-1] >= 128:  # JPEG, or smoothed edges
        return MaskRule(128)
    raise InputError(
        f"{example[present[1]]} is not a road mask: the labels hold the values "
        f"{', '.join(map(str, present[:10]))}, and it is unclear which is road. "
        "Use 1 or 255 for road and 0 for the rest."
    )


class MaskLabels(ExitStack):
    def __init__(self, pair: Pair, labels: Labels, rule: MaskRule, grid: Grid) -> None:
        super().__init__()
        self._label, self._rule, self._target = labels.label, rule, grid
        with ExitStack() as opened:
            self._dataset = opened.enter_context(open_raster(labels.path, labels.label))
            self._grid = _place(self._dataset, labels, pair)
            self.push(opened.pop_all())

    def read(self, window: Window) -> Array:
        with reading(self._label):
            found = resample(self._road, self._grid, self._target.cut(window))
        if found is None:
            return np.full(window.shape, UNLABELLED, np.uint8)
        return np.where(found[1], found[0][..., 0] >= 128, np.uint8(UNLABELLED))

    def _road(self, window: Window) -> tuple[Array, Array]:
        values, known = _read(self._dataset, window)
        if self._rule.unlabelled is not None:
            known &= values != self._rule.unlabelled
        return ((values >= self._rule.road_from) * np.uint8(255))[..., None], known


def _read(dataset: Any, window: Window) -> tuple[Array, Array]:
    """The brightest band, and where it is not no-data."""
    bands = [i for i, kind in enumerate(dataset.colorinterp, 1) if kind != ColorInterp.alpha]
    values = dataset.read(bands, window=window.ranges).max(0)
    known = np.isfinite(values)
    # Rasterising tools often declare the background, 0, to be no-data.
    if dataset.nodata:
        known &= values != dataset.nodata
    if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        known &= dataset.read_masks(1, window=window.ranges) > 0
    return values, known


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
