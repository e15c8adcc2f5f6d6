"""Brings imagery that is not 8-bit to 8 bits, by the statistics of fixed cells of ground.

A scene of up to 2048 px on the model's grid is one cell, and so has one stretch. In a larger one
the stretch glides between the cells' centres, so it has no steps and does not depend on the view.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..geo.grid import Array, Window
from ..shared.imagery_rules import CELL_PX
from ..shared.pixel_rules import is_same
from .clouds import clear_ground
from .flat_regions import grown

PERCENTILES = (0.2, 99.8)
#: The range is at least this share of the brightest value, so that a cell of water stays flat.
LEAST_RANGE = 0.25


class BandLimits(NamedTuple):
    """A cell's lowest value and range (2, 3), and its weight against its neighbours."""

    low_and_range: Array
    weight: float


class ContrastStretch:
    def __init__(self, whole: Window, sample: Callable[[Window], tuple[Array, Array]]) -> None:
        """`sample` gives a coarse picture of a cell, or of parts of it, and its validity."""
        self._whole = whole
        self._sample = sample
        self._limits = lru_cache(maxsize=4096)(self._measure)

    def __call__(self, values: Array, window: Window) -> Array:
        first_row, down = _shares(window.row, window.bottom, self._whole.height)
        first_col, across = _shares(window.col, window.right, self._whole.width)
        total = np.zeros((2, *values.shape), np.float32)
        weight = np.zeros((*window.shape, 1), np.float32)
        for row, row_share in enumerate(down, first_row):
            for col, col_share in enumerate(across, first_col):
                if (limits := self._limits(col, row)) is not None:
                    share = np.outer(row_share, col_share * limits.weight)[..., None]
                    total += share * limits.low_and_range[:, None, None]
                    weight += share
        low, span = total  # both still times the weight
        stretched = 255 * (values * weight - low) / np.maximum(span, 1e-30)
        return stretched.clip(0, 255).round().astype(np.uint8)

    def _measure(self, col: int, row: int) -> BandLimits | None:
        cell = Window(col * CELL_PX, row * CELL_PX, CELL_PX, CELL_PX).clipped(self._whole)
        values, valid = self._sample(cell)
        # The pixels beside no-data may have been blended with it.
        if (inner := ~grown(~valid, 1)).any():
            valid = inner
        if not valid.any():
            return None
        values = values.astype(np.float32)
        pixels = _without_extremes(values[clear_ground(values, valid)])
        low, high = np.percentile(pixels, PERCENTILES, axis=0).astype(np.float32)
        span = np.maximum(high - low, np.maximum(LEAST_RANGE * np.abs(high), 1e-9))
        # The wider range prevails, or a cell of water or cloud would spoil the land beside it.
        weight = max((high - low).mean(), span.mean() / 100) * len(pixels) / valid.sum()
        return BandLimits(np.stack([low, span]), float(weight))


def _without_extremes(pixels: Array) -> Array:
    """Less those that are lowest or highest in every band: fill too thin to be found as such."""
    for _ in range(2):
        extreme = is_same(pixels, pixels.min(0)) | is_same(pixels, pixels.max(0))
        if extreme.all() or not extreme.any():
            break
        pixels = pixels[~extreme]
    return pixels


def _shares(start: int, stop: int, size: int) -> tuple[int, list[Array]]:
    """Along one axis: the first cell that matters, and each cell's weight at each pixel."""
    last = (size - 1) // CELL_PX
    place = ((np.arange(start, stop) + 0.5) / CELL_PX - 0.5).clip(0, last).astype(np.float32)
    cells = range(int(place[0]), int(np.ceil(place[-1])) + 1)
    return cells[0], [(1 - np.abs(place - cell)).clip(0) for cell in cells]
