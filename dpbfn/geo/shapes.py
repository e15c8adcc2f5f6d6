"""Burning polygons into pixels."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize

from .grid import Array, Window


def burn(target: Array, shapes: Iterable[tuple[Any, int]], window: Window) -> None:
    """Paint (polygon in pixel coordinates, value) in order, where a pixel's centre is inside."""
    near = [
        (part, value)
        for polygon, value in shapes
        for part in polygons_of(polygon)
        if part.envelope.intersects(window.box)
    ]
    if near:
        # rasterio takes an identity transform for a missing one, so work one pixel to the side.
        moved = [(shapely.transform(part, lambda xy: xy + (0.5, 0)), value) for part, value in near]
        rasterize(moved, out=target, transform=Affine.translation(window.col + 0.5, window.row))


def covered(region: Any, window: Window) -> Array:
    """Which of a window's pixels lie in a region."""
    if region.covers(window.box):
        return np.ones(window.shape, bool)
    inside = np.zeros(window.shape, np.uint8)
    burn(inside, [(shapely.intersection(region, window.grown(1).box), 1)], window)
    return inside.astype(bool)


def polygons_of(geometry: Any) -> Array:
    """The single polygons in any geometry or array of geometries."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]
