"""Benchmark inputs, made once from the real Massachusetts tiles and kept in .build/bench."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle, product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.enums import MaskFlags, Resampling
from rasterio.shutil import copy
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

DATA = Path(os.environ.get("DPBFN_DATA", "../shared/data"))
FOLDER = Path(__file__).absolute().parent.parent / ".build/bench"
REGIONS = ("massachusetts", "vegas", "dubai", "shanghai")
TILE_PX, PATCH_PX = 1500, 400
LAYOUT = {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1}


def _made(name: str, make: Callable[[Path], None]) -> Path:
    if not (path := FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        # Apart, or this process's peak memory would be counted for all that it starts later.
        maker = get_context("fork").Process(target=make, args=(begun := FOLDER / "partial.tif",))
        maker.start()
        maker.join()
        if maker.exitcode:
            raise SystemExit(f"Could not make {name}.")
        begun.rename(path)
    return path


def mosaic(across: int, down: int) -> Path:
    """Whole tiles of 2.25 km² side by side, with no gaps that could be skipped."""
    return _made(f"mosaic_{across}x{down}.tif", partial(_join, _whole_tiles(), across, down))


def mostly_roadless(across: int, down: int) -> Path:
    """One tile in ten is whole. The others are roadless patches of validation tiles, mirrored."""

    def tiles() -> Iterator[np.ndarray]:
        whole, roadless = _whole_tiles(), cycle(_roadless_patches())
        for number in count(1):
            margin = (0, TILE_PX - PATCH_PX)
            yield (
                np.pad(next(roadless), ((0, 0), margin, margin), "symmetric")
                if number % 10
                else next(whole)
            )

    return _made(f"roadless_{across}x{down}.tif", partial(_join, tiles(), across, down))


def _whole_tiles() -> Iterator[np.ndarray]:
    for file in cycle(sorted(DATA.glob("massachusetts/*/images/*.tif"), reverse=True)):
        with rasterio.open(file) as tile:
            if tile.shape == (TILE_PX,) * 2 and MaskFlags.all_valid in tile.mask_flag_enums[0]:
                yield tile.read()


def _roadless_patches() -> Iterator[np.ndarray]:
    """The first of each image whose labels have no road."""
    for file in sorted(DATA.glob("massachusetts/val/images/*.tif")):
        with (
            rasterio.open(file) as tile,
            rasterio.open(file.parents[1] / "labels" / file.name) as its,
        ):
            labels, starts = its.read(1), range(0, TILE_PX - PATCH_PX, 50)
            windows = (Window(*at, PATCH_PX, PATCH_PX) for at in product(starts, starts))
            if window := next((one for one in windows if not labels[one.toslices()].any()), None):
                yield tile.read(window=window)


def _join(tiles: Iterator[np.ndarray], across: int, down: int, path: Path) -> None:
    size = {"width": across * TILE_PX, "height": down * TILE_PX, "count": 3, "dtype": "uint8"}
    place = {"crs": "EPSG:26986", "transform": Affine(1, 0, 200_000, 0, -1, 900_000)}
    with rasterio.open(path, "w", **size, **place, **LAYOUT) as output:
        for (row, col), tile in zip(product(range(down), range(across)), tiles, strict=False):
            output.write(tile, window=Window(col * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX))


def in_degrees(source: Path) -> Path:
    def make(path: Path) -> None:
        with (
            rasterio.open(source) as file,
            WarpedVRT(file, crs="EPSG:4326", resampling=Resampling.cubic) as warped,
        ):
            copy(warped, path, **LAYOUT)

    return _made(f"degrees_{source.name}", make)


def fine(source: Path, pixel_m: float = 0.3) -> Path:
    """As fine imagery is delivered: JPEG tiles with overviews."""

    def make(path: Path) -> None:
        with rasterio.open(source) as file:
            size = {"width": round(file.width / pixel_m), "height": round(file.height / pixel_m)}
            transform = file.transform * Affine.scale(pixel_m)
            with WarpedVRT(
                file, transform=transform, resampling=Resampling.bilinear, **size
            ) as big:
                copy(big, path, driver="GTiff", tiled=True, compress="jpeg", photometric="ycbcr")
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2, 4, 8], Resampling.average)

    return _made(f"fine_{source.name}", make)
