"""Rasters that are read at places given in metres, so that no rule depends on the pixel size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from ..geo.grid import Array


class Raster(NamedTuple):
    """Places are metres right and down from the raster's corner."""

    values: Array
    pixel_m: float

    def at(self, points: Array) -> Array:
        """Bilinear values at points (..., 2)."""
        pixels = np.moveaxis(points, -1, 0)[::-1] / self.pixel_m - 0.5
        return map_coordinates(self.values, pixels, float, order=1, mode="nearest")

    def under(self, place: tuple[float, float]) -> float:
        """The value of the pixel at one place."""
        rows, cols = self.values.shape
        # Nudged, so that a place on a pixel's edge falls the same way in every block.
        col, row = int(place[0] / self.pixel_m + 1e-6), int(place[1] / self.pixel_m + 1e-6)
        return float(self.values[min(row, rows - 1), min(col, cols - 1)])
