"""The one reader of a user's road lines and polygons."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from ..geo import ground, longitudes, vectors
from ..geo.grid import Array, Grid, Window
from ..inputs import FEATURE_ID_FIELD, Labels, Lines
from ..shared.classes import NEAR_M, LabelClass, fields_for
from ..shared.errors import InputError
from .classes import sort_features

#: A file up to this size is read whole, so that all its malformed features are counted.
SMALL_BYTES = 4 << 20


@dataclass(frozen=True)
class RoadFeatures:
    """Features of every class, as they are in the file. The arrays have one item for each."""

    #: For a copy of a QGIS layer, those of the layer.
    ids: Array
    geometries: Array
    fields: dict[str, Array]
    crs: str | None
    #: ROAD, UNLABELLED (service roads, tracks) or NOT_ROAD (footpaths, streams, tunnels).
    meanings: Array
    in_tunnel: Array
    class_field: str | None
    classes: list[LabelClass]
    #: How many features were left out because their geometry is missing or broken.
    malformed: int
    #: The file has features, but none on the grid that was asked for, nor all around it.
    misses: bool

    def on(self, grid: Grid) -> Array:
        """The geometries in a grid's CRS, and in its range of longitudes."""
        return on_grid(grid, self.geometries, self.crs)


def read_roads(
    source: Lines | Labels, near: Grid | None = None, all_fields: bool = False
) -> RoadFeatures:
    """With `near`, only the features that come within `NEAR_M` of that grid, each of them whole."""
    path, label = source.path, source.label
    layer = vectors.road_layer(path, label, source.layer)
    info = vectors.layer_info(path, label, layer)
    crs = source.crs or info["crs"]
    width_field = source.width_field if isinstance(source, Labels) else None
    wanted = fields_for(source.classes, width_field, FEATURE_ID_FIELD)
    columns = None if all_fields else [name for name in info["fields"] if name.lower() in wanted]
    reach = near and near.cut(near.window.grown(round(NEAR_M / min(near.pixel_m))))
    is_small = os.path.isfile(path) and os.path.getsize(path) <= SMALL_BYTES
    mask = None if reach is None or is_small else _box_of(reach, crs)
    features, malformed = vectors.read_layer(
        path, label, layer, columns=columns, mask=mask, datetime_as_string=True
    )
    geometries, keep, misses = features.geometries, np.ones(len(features.ids), bool), False
    if mask is None and malformed and not len(geometries):
        raise InputError(
            f"No feature of {label} has a usable geometry. Export it again from its source."
        )
    if mask is None and len(geometries) and not shapely.get_dimensions(geometries).any():
        raise InputError(f"{label} holds only points. Choose road lines or polygons.")
    if near is not None and reach is not None:
        placed = on_grid(near, geometries, crs)
        keep = _touching(placed, reach)
        # A copy of a QGIS layer is only a part of it, and QGIS has checked the whole.
        if not (_touching(placed[keep], near).any() or FEATURE_ID_FIELD in features.fields):
            extent = _extent(geometries, mask is None, source, layer)
            misses = extent is not None and not _surrounds(extent, crs, near)
    fields = {name: column[keep] for name, column in features.fields.items()}
    ids = fields.pop(FEATURE_ID_FIELD, features.ids[keep])
    by_class = sort_features(fields, len(ids), source.classes, label)
    return RoadFeatures(ids, geometries[keep], fields, crs, *by_class, malformed, misses)


def on_grid(grid: Grid, geometries: Array, crs: str | None) -> Array:
    moved = ground.reproject(geometries, crs, grid.crs)
    return longitudes.moved_near(moved, grid.crs, longitudes.centre_of(grid).x)


def _touching(geometries: Array, grid: Grid) -> Array:
    # A feature on the far side of the globe may have no place in the grid's CRS.
    found = np.isfinite(shapely.bounds(geometries)).all(1)
    outline = grid.footprint()
    shapely.prepare(outline)
    found[found] = shapely.intersects(outline, geometries[found])
    return np.asarray(found)


def _box_of(grid: Grid, crs: str | None) -> Any:
    """In `crs`, at each of its longitudes. None if the grid has no place there."""
    outline = np.array([grid.footprint(crs)])
    if not np.isfinite(shapely.bounds(outline)).all():
        return None
    (outline,) = longitudes.moved_near(outline, crs, outline[0].exterior.coords[0][0])
    return longitudes.with_copies(outline.envelope, crs)


def _extent(geometries: Array, is_whole: bool, source: Lines | Labels, layer: str) -> Any:
    if is_whole:
        return shapely.box(*shapely.total_bounds(geometries)) if len(geometries) else None
    info = vectors.layer_info(source.path, source.label, layer, force_total_bounds=True)
    return info["total_bounds"] and shapely.box(*info["total_bounds"])


def _surrounds(extent: Any, crs: str | None, grid: Grid) -> bool:
    """A region's road layer may well have no road on one tile of the region."""
    middle = grid.cut(Window(grid.width // 2, grid.height // 2, 1, 1))
    return (box := _box_of(middle, crs)) is not None and bool(box.intersects(extent))
