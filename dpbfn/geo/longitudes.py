"""One place has several longitudes: -70 is 290 in data that runs from 0 to 360."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from affine import Affine

from . import ground
from .grid import Array, Grid


def with_copies(area: Any, crs: str | None) -> Any:
    """An area, together with the same ground one turn to the west and to the east."""
    if (turn := _turn(crs)) is None:
        return area
    copies = [shapely.transform(area, lambda xy, x=x: xy + (x, 0)) for x in (-turn, 0, turn)]
    return shapely.union_all(shapely.make_valid(copies))


def moved_near(geometries: Array, crs: str | None, x: float) -> Array:
    """Each geometry whole, at its longitude nearest to `x`, even one that steps across 180°."""
    if (turn := _turn(crs)) is None:
        return geometries
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    with np.errstate(invalid="ignore"):  # what has no place in this CRS is infinite
        first = xy[np.searchsorted(owner, owner), 0]
        first += turn * np.round((x - first) / turn)
        xy[:, 0] += turn * np.round((first - xy[:, 0]) / turn)
    return np.asarray(shapely.set_coordinates(geometries.copy(), xy))


def grid_near(grid: Grid, other: Grid) -> Grid:
    """The same grid, at the longitudes that `other` has in its CRS."""
    if (turn := _turn(grid.crs)) is None:
        return grid
    here, there = centre_of(grid).x, ground.reproject(centre_of(other), other.crs, grid.crs).x
    shift = Affine.translation(turn * np.round((there - here) / turn), 0)
    return replace(grid, transform=shift * grid.transform)


def centre_of(grid: Grid) -> Any:
    return grid.to_map(grid.window.box.centroid)


def _turn(crs: str | None) -> float | None:
    """A whole turn in the units of a geographic CRS."""
    if crs is None or not (parsed := ground.parse_crs(crs)).is_geographic:
        return None
    return round(math.tau / parsed.axis_info[0].unit_conversion_factor, 9)
