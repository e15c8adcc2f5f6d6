"""Chooses the grid on which a model sees a layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import shapely
from affine import Affine

from ..geo import ground, longitudes
from ..geo.grid import Grid, Window
from ..inputs import Area
from ..shared.errors import InputError
from ..shared.imagery_rules import source_boxes

#: A source whose pixels are within this factor of the model's is used as it is.
FITS = 1.1
#: Far from a layer's centre the scale changes in steps of this factor, so that nearby views of
#: a worldwide layer share one grid.
SCALE_STEP = 1.1
#: Beyond these, an area is reprojected rather than scaled.
MOST_SCALE_SPREAD = 1.2
MOST_SKEW = 0.15


def region_of(grid: Grid, area: Area | None, label: str) -> Any:
    """The part of `grid` that `area` covers, in map coordinates."""
    if area is None:
        return grid.footprint()
    try:
        polygon = shapely.make_valid(shapely.force_2d(shapely.from_wkt(area.wkt)))
    except shapely.errors.ShapelyError as error:
        raise InputError(f"The area for {label} is not a polygon in WKT: {error}") from error
    if not ground.same_crs(area.crs, grid.crs):
        # Clip first: the rest of a large area may have no place in the imagery's CRS.
        outline = grid.footprint(area.crs)
        if outline.is_valid:
            polygon &= longitudes.with_copies(outline.buffer(outline.length / 100), area.crs)
        if not polygon.is_empty:
            polygon = shapely.segmentize(polygon, polygon.length / 64)
        polygon = shapely.make_valid(ground.reproject(polygon, area.crs, grid.crs))
    region = longitudes.with_copies(polygon, grid.crs) & grid.footprint()
    if grid.to_pixels(region).area < 1:
        raise InputError(f"The chosen area does not overlap {label}. Choose ground that it covers.")
    return region


def held_by(dataset: Any, grid: Grid, region: Any) -> Any:
    """`region` less the gaps between the files of a mosaic."""
    if not (boxes := source_boxes(dataset.tags(1, ns="vrt_sources").values())):
        return region
    files = grid.to_map(shapely.box(*zip(*boxes, strict=True)))
    held = region & shapely.union_all(files[shapely.intersects(region, files)])
    return held if held.area else region


def localised(source: Grid, region: Any) -> Grid:
    """The source grid, with `pixel_m` as it is around `region`."""
    centre = source.to_pixels(region).envelope.centroid
    if source.crs is None or not ground.on_earth(source.crs):
        return source
    here = ground.pixel_shape(source.crs, source.transform, centre.x, centre.y)
    if here is None:
        return source
    across, down = (
        overall * SCALE_STEP ** round(math.log(local / overall, SCALE_STEP))
        for overall, local in zip(source.pixel_m, here, strict=False)
    )
    return replace(source, pixel_m=(across, down))


def model_grid(source: Grid, region: Any, resolution_m: float) -> Grid:
    """A grid over the whole layer whose pixels are `resolution_m` wide around `region`."""
    if source.crs is not None and ground.on_earth(source.crs) and _distorted(source, region):
        crs = ground.local_crs(source.crs, *region.envelope.centroid.coords[0])
        plane = Grid(crs, Affine.scale(resolution_m, -resolution_m), 0, 0, (resolution_m,) * 2)
        outline = plane.to_pixels(shapely.segmentize(region, region.length / 256), source.crs)
        # 1792 px is a whole number of tile strides, so every view's tiles fall in the same places.
        cells = list(Window.covering(*outline.bounds).grown(256).cells(1792))
        first, last = cells[0], cells[-1]
        return plane.cut(Window.covering(first.col, first.row, last.right, last.bottom))
    if all(1 / FITS <= side / resolution_m <= FITS for side in source.pixel_m):
        return source
    return source.resized(
        max(1, round(source.width * source.pixel_m[0] / resolution_m)),
        max(1, round(source.height * source.pixel_m[1] / resolution_m)),
    )


def _distorted(source: Grid, region: Any) -> bool:
    left, top, right, bottom = source.to_pixels(region).bounds
    shapes = [
        shape
        for col in (left, (left + right) / 2, right - 1)
        for row in (top, (top + bottom) / 2, bottom - 1)
        if (shape := ground.pixel_shape(str(source.crs), source.transform, col, row))
    ]
    if not shapes:
        return False
    across, down, skews = zip(*shapes, strict=True)
    spread = max(max(sides) / min(sides) for sides in (across, down))
    return bool(spread > MOST_SCALE_SPREAD or max(map(abs, skews)) > MOST_SKEW)
