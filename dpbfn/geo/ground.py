"""True ground metres, in any coordinate reference system."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine

from ..shared.errors import InputError

pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]

LON_LAT = "OGC:CRS84"


class PixelShape(NamedTuple):
    """A pixel on the ground. `skew` is the cosine of the angle between its sides."""

    across_m: float
    down_m: float
    skew: float


@lru_cache(maxsize=64)
def parse_crs(crs: str) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"{crs!r} is not a CRS. Give one such as EPSG:32633.") from error


def on_earth(crs: str | None) -> bool:
    return crs is not None and parse_crs(crs).geodetic_crs is not None


@lru_cache(maxsize=64)
def same_crs(first: str | None, second: str | None) -> bool:
    """A missing CRS is taken to be the other one."""
    if first is None or second is None or first == second:
        return True
    if not (on_earth(first) and on_earth(second)):
        return True
    return parse_crs(first).equals(parse_crs(second), ignore_axis_order=True)


@lru_cache(maxsize=64)
def transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


def reproject(geometry: Any, source: str | None, target: str | None) -> Any:
    if source is None or target is None or same_crs(source, target):
        return geometry
    return shapely.transform(geometry, transformer(source, target).transform, interleaved=False)


@lru_cache(maxsize=64)
def _geodesy(crs: str) -> tuple[pyproj.Transformer, Any]:
    """To degrees on the CRS's own ellipsoid: no datum shift is needed to measure distance."""
    own = parse_crs(crs)
    degrees = pyproj.crs.GeographicCRS(datum=own.datum)
    return pyproj.Transformer.from_crs(own, degrees, always_xy=True), degrees.get_geod()


def distances_m(crs: str, starts: Any, ends: Any) -> Any:
    """Geodesic distances between two (N, 2) arrays of map positions."""
    to_degrees, geod = _geodesy(crs)
    first, second = (to_degrees.transform(*np.asarray(xy, float).T) for xy in (starts, ends))
    return np.asarray(geod.inv(*first, *second)[2])


def lengths_m(lines: Any, crs: str) -> Any:
    """Geodesic lengths of an array of single-part lines."""
    xy, owner = shapely.get_coordinates(lines, return_index=True)
    inside = owner[1:] == owner[:-1]
    steps = distances_m(crs, xy[:-1][inside], xy[1:][inside])
    return np.bincount(owner[1:][inside], steps, len(lines))


def pixel_shape(crs: str, transform: Affine, col: float, row: float) -> PixelShape | None:
    """The shape of the pixel at a place; None where that is off the globe."""
    here, right, below = (transform * (col + x, row + y) for x, y in ((0, 0), (1, 0), (0, 1)))
    across, down, diagonal = distances_m(crs, [here, here, right], [right, below, below])
    if not all(math.isfinite(side) and side > 0 for side in (across, down, diagonal)):
        return None
    skew = (across**2 + down**2 - diagonal**2) / (2 * across * down)
    return PixelShape(float(across), float(down), float(skew))


def local_crs(crs: str, x: float, y: float) -> str:
    """A metric plane around the whole degree nearest to a place."""
    lon, lat = transformer(crs, LON_LAT).transform(x, y)
    return parse_crs(f"+proj=aeqd +lon_0={round(lon)} +lat_0={round(lat)} +datum=WGS84").to_wkt()
