"""Road surfaces as polygons that follow the mask's pixels exactly."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from ..geo.grid import Array, Window, apply
from ..geo.vector_writing import FeatureWriter
from ..labels import ROAD
from ..shared.events import Feedback
from ..shared.outputs import POLYGONS_LAYER
from .source import RoadSource

#: A road network is one connected surface, too large for a GIS to draw as one polygon.
POLYGON_PX = 1024


def outlines(chosen: Array, window: Window) -> Array:
    """Polygons, in the grid's pixels, of a window's true pixels."""
    if not chosen.any():
        return np.empty(0, object)
    # Doubled, since rasterio takes an identity transform for a missing one.
    found = shapes(chosen.view(np.uint8), chosen, transform=Affine.scale(2))
    polygons = np.array([shapely.geometry.shape(outline) for outline, _ in found], object)
    return apply(Affine.translation(window.col, window.row) * Affine.scale(0.5), polygons)


def write_polygons(path: Path, source: RoadSource, feedback: Feedback) -> None:
    grid = source.grid
    writer = FeatureWriter(path, POLYGONS_LAYER, "Polygon", {"area_m2": float}, grid.crs)
    blocks = list(grid.window.blocks(POLYGON_PX))
    for index, block in enumerate(blocks):
        feedback.progress("Drawing polygons", index / len(blocks))
        polygons = outlines(source.read(block).mask == ROAD, block)
        writer.add(grid.to_map(polygons), (shapely.area(polygons) * grid.pixel_km2 * 1e6).round(1))
    writer.close()
