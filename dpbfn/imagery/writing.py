"""Writing rasters as tiled, compressed GeoTIFFs with overviews."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.enums import Resampling

from ..geo.grid import Array, Grid, Window
from ..shared.levels import CERTAIN, NO_DATA
from .opening import PIXEL_TAG, UNITS_TAG, gdal_settings

Write = Callable[[Window, Array], None]
FORMAT_TAG = "DPBFN_FORMAT"
THRESHOLD_TAG = "DPBFN_THRESHOLD"
FORMAT_VERSION = 1
TILE_PX = 256


def create(
    path: Path, grid: Grid, bands: int = 1, compress: str = "deflate", **options: Any
) -> Any:
    with gdal_settings():
        dataset = rasterio.open(
            path.absolute(),
            "w",
            driver="GTiff",
            width=grid.width,
            height=grid.height,
            count=bands,
            dtype="uint8",
            crs=grid.crs,
            transform=grid.transform,
            tiled=True,
            compress=compress,
            bigtiff="if_safer",
            **options,
        )
    pixel_m = " ".join(map(repr, map(float, grid.pixel_m)))
    dataset.update_tags(
        **{PIXEL_TAG: pixel_m, UNITS_TAG: dataset.res[0], FORMAT_TAG: FORMAT_VERSION}
    )
    return dataset


@contextmanager
def band_writer(
    path: Path,
    grid: Grid,
    *,
    fraction: bool = False,
    colours: dict[int, tuple[int, int, int, int]] | None = None,
    threshold: float | None = None,
) -> Iterator[Write]:
    """One uint8 band; what is never written is no-data. A `fraction` reads as 0 to 1 in a GIS."""
    # In a vast raster, ground left out must take no room, and the index of tiles little memory.
    vast = {"sparse_ok": True, "blockxsize": 1024, "blockysize": 1024}
    layout: dict[str, Any] = vast if grid.width * grid.height > 1 << 30 else {}
    # Roads leave long runs of zeros: PackBits is a third larger than deflate, and thrice as fast.
    with gdal_settings(), create(path, grid, 1, "packbits", nodata=NO_DATA, **layout) as dataset:
        if fraction:
            dataset.scales = (1 / CERTAIN,)
        if threshold is not None:
            dataset.update_tags(**{THRESHOLD_TAG: threshold})
        if colours:
            dataset.write_colormap(1, colours)
        yield lambda window, values: dataset.write(values[None], window=window.ranges)
        longest = max(grid.width, grid.height)
        if factors := [4**n for n in range(1, 12) if longest / 4**n >= TILE_PX / 2]:
            # Averaging would fade roads out as the user zooms away.
            dataset.build_overviews(factors, Resampling.nearest)
    ensure_complete(path)


def ensure_complete(path: Path) -> None:
    """GDAL writes its last blocks while closing, when rasterio no longer reports a full disk."""
    with path.open("ab") as file:
        size = file.tell()
        file.write(bytes(1 << 16))
        file.flush()
    os.truncate(path, size)
