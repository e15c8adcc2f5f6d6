"""Reads a layer through QGIS at the model's resolution, into files for the engine.

Credentials, proxies and drivers so stay with QGIS.
"""

from __future__ import annotations

import math
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal
from qgis.core import QgsGeometry, QgsRasterLayer, QgsRectangle

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.errors import InputError, OutputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.imagery_rules import refuse_coarse
from ..common import tr
from .geometry import Ground
from .provider_reader import TILE_PX, ProviderReader

CHUNK_PX = 1024
#: A tile of the model that touches the area may reach this far beyond it.
CONTEXT_PX = 256
ASK_ABOVE_TILES, MOST_TILES = 2_000, 200_000
#: Pixel sizes are powers of this, so that nearby views share one grid.
SCALE_STEP = 1.05
#: GDAL sources that are, or may point at, a server.
REMOTE = re.compile(r"://|/vsi(?!zip|gzip|tar|mem)|\.(xml|vrt)$", re.IGNORECASE)
#: Column, row, width and height.
Chunk = tuple[int, int, int, int]


class Fetch:
    """Made on the main thread, and run once on any. Pixels count from the CRS's origin."""

    def __init__(
        self,
        layer: QgsRasterLayer,
        imagery: Imagery,
        region: QgsGeometry,
        ground: Ground,
        resolution_m: float,
    ) -> None:
        self._imagery, self._region = imagery, QgsGeometry(region)
        self._step = [
            SCALE_STEP ** round(math.log(resolution_m / unit_m, SCALE_STEP))
            for unit_m in (ground.across_m, ground.up_m)
        ]
        refuse_coarse(finest_pixel_m(layer, ground) or 0, resolution_m, layer.name())
        box = region.boundingBox().buffered(CONTEXT_PX * max(self._step)).intersect(layer.extent())
        self._left, self._right = (
            round(x / self._step[0]) for x in (box.xMinimum(), box.xMaximum())
        )
        self._top, self._bottom = (
            round(-y / self._step[1]) for y in (box.yMaximum(), box.yMinimum())
        )
        self.origin_px = (self._left, self._top)
        self.is_remote = layer.providerType() != "gdal" or bool(REMOTE.search(layer.source()))
        pixels = (
            region.area() / math.prod(self._step) + region.length() / min(self._step) * CONTEXT_PX
        )
        self.tiles = math.ceil(pixels / TILE_PX**2)
        if self.is_remote and self.tiles > MOST_TILES:
            raise InputError(
                tr(
                    "This area of {0} is about {1:,} tiles to download, past the limit of {2:,}. "
                    "Zoom in, or choose a smaller area."
                ).format(layer.name(), self.tiles, MOST_TILES)
            )
        self.name = fingerprint(layer.source(), imagery, region.asWkt(), resolution_m)
        self._reader = ProviderReader(layer, imagery)

    def run(self, home: Path, feedback: Feedback) -> Path:
        """Chunks that an earlier attempt finished in `home` are kept."""
        folder = home / self.name
        folder.mkdir(parents=True, exist_ok=True)
        with self._reader:
            return self._fetch_all(folder, feedback)

    def discard(self, home: Path) -> None:
        shutil.rmtree(home / self.name, ignore_errors=True)

    def _fetch_all(self, folder: Path, feedback: Feedback) -> Path:
        mosaic, chunks = folder / "imagery.vrt", self._chunks()
        paths, holes, total = [], 0, 0
        for index, chunk in enumerate(chunks):
            feedback.progress(tr("Reading the imagery"), index / len(chunks))
            path = folder / f"{chunk[0]}_{chunk[1]}.tif"
            total += chunk[2] * chunk[3]
            if not path.exists():
                mosaic.unlink(missing_ok=True)
                bands, valid, doubtful = self._reader.read(
                    self._extent(chunk), *chunk[2:], feedback
                )
                if doubtful:
                    holes += int(valid.size - valid.sum())
                    if not valid.any():  # its made-up bands could not join the others
                        continue
                    path = path.with_suffix(".holes.tif")  # to be tried again another time
                self._write(path, chunk, bands, valid)
            paths.append(str(path))
        if holes == total:
            raise InputError(
                tr(
                    "{0} gave no imagery for this area. Check that it shows here at a scale of "
                    "1:4000, and check the connection and the password."
                ).format(self._imagery.label)
            )
        if holes:
            notice = tr(
                "{0:.1%} of {1} here was blank or could not be fetched. That ground is no-data "
                "in the result."
            )
            feedback.emit(Notice(notice.format(holes / total, self._imagery.label)))
        if not mosaic.exists():
            box = self._extent(
                (self._left, self._top, self._right - self._left, self._bottom - self._top)
            )
            bounds = (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
            gdal.BuildVRT(str(mosaic), paths, outputBounds=bounds).FlushCache()
        return mosaic

    def _chunks(self) -> list[Chunk]:
        """Those near the region."""
        chunks = [
            (col, row, min(CHUNK_PX, self._right - col), min(CHUNK_PX, self._bottom - row))
            for row in range(self._top, self._bottom, CHUNK_PX)
            for col in range(self._left, self._right, CHUNK_PX)
        ]
        reach = CONTEXT_PX * max(self._step)
        return [one for one in chunks if self._region.intersects(self._extent(one).buffered(reach))]

    def _extent(self, chunk: Chunk) -> QgsRectangle:
        (col, row, width, height), (across, down) = chunk, self._step
        return QgsRectangle(
            col * across, -(row + height) * down, (col + width) * across, -row * down
        )

    def _write(self, path: Path, chunk: Chunk, bands: Any, valid: Any) -> None:
        partial, box = path.with_suffix(".partial"), self._extent(chunk)
        eight_bit, colours = bands.dtype == np.uint8, "RGB" if len(bands) == 3 else "MINISBLACK"
        bands = np.concatenate([bands, 255 * valid[None]]).astype(
            np.uint8 if eight_bit else np.float32
        )
        try:
            dataset = gdal.GetDriverByName("GTiff").Create(
                str(partial),
                *chunk[2:],
                len(bands),
                gdal.GDT_Byte if eight_bit else gdal.GDT_Float32,
                ["TILED=YES", "ALPHA=YES", f"PHOTOMETRIC={colours}"],
            )
            dataset.SetGeoTransform(
                (box.xMinimum(), self._step[0], 0, box.yMaximum(), 0, -self._step[1])
            )
            dataset.WriteRaster(0, 0, *chunk[2:], bands.tobytes())
            dataset = None  # closes it
            written = partial.stat().st_size >= bands.nbytes
        except (RuntimeError, AttributeError):  # GDAL raises, or gives None, as QGIS has set it
            written = False
        if not written:
            raise OutputError(tr("Cannot write {0}. Free some space on that disk.").format(path))
        partial.replace(path)


def finest_pixel_m(layer: QgsRasterLayer, ground: Ground) -> float | None:
    """None for a service that draws at any scale."""
    provider = layer.dataProvider()
    steps = provider.nativeResolutions()
    if provider.xSize() > 0:
        steps = [layer.rasterUnitsPerPixelX()]
    return min(steps) * ground.across_m if steps else None
