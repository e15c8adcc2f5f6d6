"""Opening rasters, with GDAL's faults turned into messages."""

from __future__ import annotations

import math
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ..geo import ground
from ..geo.grid import Grid
from ..shared.errors import InputError, PixelSizeNeededError
from ..shared.imagery_rules import local_unit_m, wkt_beside
from . import containers

PIXEL_TAG = "DPBFN_PIXEL_M"
#: The pixel's width in map units. It shows up a file that was resampled and kept its tags.
UNITS_TAG = "DPBFN_PIXEL_UNITS"
#: Where QGIS draws an image that has no georeference, so that results line up with it there.
UNPLACED = Affine.scale(1, -1)
LEAST_CACHE, MOST_CACHE = 128 << 20, 2 << 30
_cache_needs = [LEAST_CACHE]


@contextmanager
def room_for_rows(dataset: Any, rows: float) -> Iterator[None]:
    """A file in strips is decoded a whole row at a time, and again each time the cache drops it."""
    row_bytes = dataset.width * dataset.count * np.dtype(dataset.dtypes[0]).itemsize
    striped = dataset.block_shapes[0][1] == dataset.width
    _cache_needs.append(need := min(LEAST_CACHE + int(striped * rows * row_bytes), MOST_CACHE))
    try:
        yield
    finally:
        _cache_needs.remove(need)


def gdal_settings() -> rasterio.Env:
    """A bounded cache, so that memory does not grow with the area; and no silent damage."""
    return rasterio.Env(
        GDAL_CACHEMAX=max(_cache_needs),
        GDAL_ERROR_ON_LIBJPEG_WARNING=True,
        # GDAL's shortcut for whole PNG images returns a truncated file's pixels with no error.
        GDAL_PNG_WHOLE_IMAGE_OPTIM=False,
    )


@contextmanager
def reading(label: str) -> Iterator[None]:
    try:
        with gdal_settings():
            yield
    except RasterioError as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        if codec := re.search(r"missing codec ?(\w*)|(\w+) compression support is not", str(cause)):
            raise _lacks_codec(label, codec[1] or codec[2] or "an unknown codec") from error
        raise InputError(
            f"Cannot read {label}: it is not a raster, is damaged or cut short, or refers to a "
            f"file that has moved ({str(cause).rstrip('.')})."
        ) from error


def open_raster(path: str, label: str, **options: Any) -> Any:
    if os.path.isfile(path):
        if os.path.getsize(path) == 0:
            raise InputError(f"{label} is an empty file. Copy or download it again.")
        path = os.path.abspath(path)  # or rasterio would take "file:1.tif" for a URL
        path = containers.unzipped(path, label)
    elif not (os.path.exists(path) or path.startswith("/vsi") or ":" in path[2:]):
        raise InputError(f"{label} does not exist. Check the path.")
    with reading(label), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        dataset = rasterio.open(path, **options)
        if dataset.count == 0:
            with dataset:
                return rasterio.open(containers.stacked(dataset, label), **options)
    if dataset.dtypes[0] == "uint16" and _compression(dataset).endswith("JPEG"):
        try:
            dataset.read(1, window=((0, 1), (0, 1)))
        except RasterioError as error:
            dataset.close()
            raise _lacks_codec(label, "12-bit JPEG") from error
    return dataset


def _compression(dataset: Any) -> str:
    return str(dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", dataset.driver))


def _lacks_codec(label: str, codec: str) -> InputError:
    return InputError(
        f"{label} is compressed with {codec.replace('JXL', 'JPEG XL (JXL)')}, which the engine "
        "cannot decode. Use the plugin in QGIS, which reads it for the engine, or convert it: "
        "gdal_translate -co COMPRESS=DEFLATE."
    )


def grid_of(
    dataset: Any, label: str, crs: str | None = None, pixel_size_m: float | None = None
) -> Grid:
    """A dataset's grid. `pixel_size_m` counts only where the georeference does not give it."""
    placed = not dataset.transform.is_identity
    if not placed and (dataset.gcps[0] or dataset.rpcs):
        raise InputError(
            f"{label} is placed by control points or a sensor model. Warp it to a map grid first, "
            "with gdalwarp for instance."
        )
    transform = dataset.transform if placed else UNPLACED
    wkt = ground.parse_crs(crs).to_wkt() if crs else _own_wkt(dataset)
    wkt = wkt if placed else None
    size = (dataset.width, dataset.height)
    tags, units = dataset.tags(), dataset.res[0]
    if PIXEL_TAG in tags and math.isclose(float(tags.get(UNITS_TAG, units)), units, rel_tol=1e-6):
        across, down = map(float, tags[PIXEL_TAG].split())
        return Grid(wkt, transform, *size, (across, down))
    if wkt is not None and ground.on_earth(wkt):
        shape = ground.pixel_shape(wkt, transform, size[0] / 2, size[1] / 2)
        if shape is None:
            raise InputError(
                f"The coordinates of {label} are off the globe in its CRS "
                f"({ground.parse_crs(wkt).name}). Assign it the right CRS."
            )
        return Grid(wkt, transform, *size, shape[:2])
    if pixel_size_m is None and (unit_m := local_unit_m(wkt)):
        pixel_size_m = units * unit_m
    if pixel_size_m is None:
        lacks = "no CRS" if placed else "no georeference"
        raise PixelSizeNeededError(
            f"{label} has {lacks}, so the size of its pixels on the ground is unknown. "
            f"Give the pixel size in metres{', or assign it a CRS' if placed else ''}."
        )
    if not 0 < pixel_size_m < float("inf"):
        raise InputError(f"The pixel size of {label} must be above 0 m, not {pixel_size_m}.")
    aspect = dataset.res[1] / dataset.res[0]
    return Grid(wkt, transform, *size, (pixel_size_m, pixel_size_m * aspect))


def _own_wkt(dataset: Any) -> str | None:
    if dataset.crs:
        return str(dataset.crs.to_wkt())
    if os.path.isfile(dataset.name) and (text := wkt_beside(dataset.name)):
        with suppress(InputError):  # the user is then asked for a CRS
            return ground.parse_crs(text).to_wkt()
    return None
