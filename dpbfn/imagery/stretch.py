"""Brings imagery that is not 8-bit to 8 bits, by the statistics of fixed cells of ground.

A scene of up to 2048 px on the model's grid is one cell, and so has one stretch. In a larger one
the stretch glides between the cells' centres, so it has no steps and does not depend on the view.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from .grid import Array, Window

CELL_PX = 2048
PERCENTILES = (0.2, 99.8)
#: The range is at least this share of the brightest value, so that a cell of water stays flat.
LEAST_RANGE = 0.25


class Stretch:
    def __init__(self, whole: Window, sample: Callable[[Window], Array]) -> None:
        """`sample` gives some of a cell's valid pixels, as (N, 3)."""
        self._whole = whole
        self._sample = sample
        self._limits = lru_cache(maxsize=4096)(self._measure)

    def __call__(self, values: Array, window: Window) -> Array:
        first_row, down = _shares(window.row, window.bottom, self._whole.height)
        first_col, across = _shares(window.col, window.right, self._whole.width)
        total = np.zeros(values.shape, np.float32)
        weight = np.full((*window.shape, 1), 1e-12, np.float32)
        for row, row_share in enumerate(down, first_row):
            for col, col_share in enumerate(across, first_col):
                if (limits := self._limits(col, row)) is not None:
                    share = np.outer(row_share, col_share)[..., None]
                    total += share * (values - limits[0]) * limits[1]
                    weight += share
        return (total / weight).clip(0, 255).round().astype(np.uint8)

    def _measure(self, col: int, row: int) -> tuple[Array, Array] | None:
        """A cell's offset and gain for each band."""
        cell = Window(col * CELL_PX, row * CELL_PX, CELL_PX, CELL_PX).clipped(self._whole)
        pixels = self._sample(cell)
        if len(pixels) == 0:
            return None
        low, high = np.percentile(pixels, PERCENTILES, axis=0).astype(np.float32)
        span = np.maximum(high - low, np.maximum(LEAST_RANGE * np.abs(high), 1e-12))
        return low, 255 / span


def _shares(start: int, stop: int, size: int) -> tuple[int, list[Array]]:
    """Along one axis: the first cell that matters, and each cell's weight at each pixel."""
    last = (size - 1) // CELL_PX
    place = ((np.arange(start, stop) + 0.5) / CELL_PX - 0.5).clip(0, last).astype(np.float32)
    cells = range(int(place[0]), int(np.ceil(place[-1])) + 1)
    return cells[0], [(1 - np.abs(place - cell)).clip(0) for cell in cells]
