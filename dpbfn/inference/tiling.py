"""Overlapping tiles on a lattice that is fixed to the layer, and their blending."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..imagery.grid import Array, Window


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

    @cached_property
    def _weights(self) -> Array:
        """One tile fades out across the overlap as its neighbour fades in."""
        from_edge = np.minimum(np.arange(self.tile_px), np.arange(self.tile_px)[::-1]) + 0.5
        ramp = np.sin(np.minimum(from_edge / self.overlap_px, 1) * np.pi / 2) ** 2
        return np.outer(ramp, ramp).astype(np.float32)

    def blend(self, window: Window, tiles: Iterable[tuple[Window, Array]]) -> Array:
        """The weighted mean of tiles (H, W) over `window`, as float32; 0 where there are none."""
        total = np.zeros(window.shape, np.float32)
        weight = np.zeros(window.shape, np.float32)
        for tile, values in tiles:
            part = tile.clipped(window)
            source, target = part.within(tile), part.within(window)
            total[target] += values[source] * self._weights[source]
            weight[target] += self._weights[source]
        return np.divide(total, weight, out=total, where=weight > 0)
