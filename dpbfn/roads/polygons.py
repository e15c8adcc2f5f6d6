"""Road surfaces as polygons that follow the pixels exactly."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes

from ..geo.grid import Array, Window, apply
from ..geo.vector_writing import FeatureWriter
from ..shared.events import Feedback
from ..shared.outputs import POLYGONS_LAYER
from .lines import pixel_side_m
from .source import RoadSource
from .surface import CONTEXT_M, road_surface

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
    grid, pixel_m = source.grid, pixel_side_m(source.grid)
    writer = FeatureWriter(path, POLYGONS_LAYER, "Polygon", {"area_m2": float}, grid.crs)
    blocks = source.with_data(grid.window.blocks(POLYGON_PX))
    for index, block in enumerate(blocks):
        feedback.progress("Drawing polygons", index / len(blocks))
        around = block.grown(math.ceil(CONTEXT_M / pixel_m)).clipped(grid.window)
        covered = road_surface(source.read_output(around), pixel_m)[block.within(around)]
        polygons = outlines(np.ascontiguousarray(covered), block)
        writer.add(grid.to_map(polygons), (shapely.area(polygons) * grid.pixel_km2 * 1e6).round(1))
    writer.close()
