"""Overlapping tiles on a lattice that is fixed to the layer, and their blending."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..geo.grid import Array, Window

#: Whether there is a tile before this one, and one after it.
Neighbours = tuple[bool, bool]


@dataclass(frozen=True)
class Tiling:
    """Tiles over `whole`, whose corner is at `origin_px` (column, row) of the lattice."""

    whole: Window
    tile_px: int
    origin_px: tuple[int, int] = (0, 0)

    @property
    def overlap_px(self) -> int:
        return self.tile_px // 8

    def touching(self, window: Window) -> list[Window]:
        """Every tile that has a say in `window`. Their cores cut the layer up without overlap."""
        half, (col, row) = self.overlap_px // 2, self.origin_px
        reach = window.grown(half).clipped(self.whole).shifted(col, row)
        cores = reach.cells(self.tile_px - self.overlap_px)
        return [core.shifted(-col, -row).grown(half) for core in cores]

    def blend(self, window: Window, tiles: Sequence[tuple[Window, Array]]) -> Array:
        """The weighted mean of tiles (..., H, W) as float32, where all with a say are given."""
        layers = tiles[0][1].shape[:-2] if tiles else ()
        return self.add_up(np.zeros((*layers, *window.shape), np.float32), window, tiles, weights)

    def add_up(
        self,
        total: Any,
        window: Window,
        tiles: Iterable[tuple[Window, Any]],
        weigh: Callable[[int, int, Neighbours, Neighbours], Any],
    ) -> Any:
        """Blends into `total`, with numpy's arrays or torch's tensors alike."""
        for tile, values in tiles:
            core, whole = tile.grown(-self.overlap_px // 2), self.whole
            down = (core.row > whole.row, core.bottom < whole.bottom)
            across = (core.col > whole.col, core.right < whole.right)
            factors = weigh(self.tile_px, self.overlap_px, down, across)
            part = tile.clipped(window)
            source, target = ((..., *part.within(one)) for one in (tile, window))
            total[target] += values[source] * factors[source]
        return total


@lru_cache(maxsize=16)
def weights(tile_px: int, overlap_px: int, down: Neighbours, across: Neighbours) -> Array:
    """A tile fades out across the overlap as its neighbour fades in, so the weights sum to 1."""
    rise = np.sin(np.minimum((np.arange(tile_px) + 0.5) / overlap_px, 1) * np.pi / 2) ** 2
    rows, cols = (rise**before * rise[::-1] ** after for before, after in (down, across))
    return np.outer(rows, cols).astype(np.float32)
