"""Pieces of a layer as files, on a lattice of pixels that starts at the CRS's origin."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal
from qgis.core import QgsRectangle

from ...dpbfn.shared.errors import OutputError
from ..common import tr

#: The size of a pixel in map units, across and down.
Step = tuple[float, float]


class FetchedChunk(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, box: QgsRectangle, step: Step) -> FetchedChunk:
        edges = (box.xMinimum(), -box.yMaximum(), box.xMaximum(), -box.yMinimum())
        return cls(*(round(edge / size) for edge, size in zip(edges, step * 2)))

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top

    def extent(self, step: Step) -> QgsRectangle:
        across, down = step
        return QgsRectangle(
            self.left * across, -self.bottom * down, self.right * across, -self.top * down
        )

    def grown(self, px: int, within: FetchedChunk) -> FetchedChunk:
        return FetchedChunk(
            max(self.left - px, within.left),
            max(self.top - px, within.top),
            min(self.right + px, within.right),
            min(self.bottom + px, within.bottom),
        )

    def cells(self, side: int, corner: tuple[int, int]) -> list[FetchedChunk]:
        """The cells that this touches, of a lattice that starts at `corner`."""
        left, top = (at - (at - start) % side for at, start in zip(self, corner))
        return [
            FetchedChunk(col, row, col + side, row + side)
            for row in range(top, self.bottom, side)
            for col in range(left, self.right, side)
        ]


def write_chunk(path: Path, left: float, top: float, step: Step, bands: Any, valid: Any) -> None:
    partial = path.with_suffix(".partial")
    eight_bit, colours = bands.dtype == np.uint8, "RGB" if len(bands) == 3 else "MINISBLACK"
    bands = np.concatenate([bands, 255 * valid[None]]).astype(np.uint8 if eight_bit else np.float32)
    size = valid.shape[::-1]
    try:
        dataset = gdal.GetDriverByName("GTiff").Create(
            str(partial),
            *size,
            len(bands),
            gdal.GDT_Byte if eight_bit else gdal.GDT_Float32,
            ["TILED=YES", "ALPHA=YES", f"PHOTOMETRIC={colours}"],
        )
        dataset.SetGeoTransform((left, step[0], 0, top, 0, -step[1]))
        dataset.WriteRaster(0, 0, *size, bands.tobytes())
        dataset = None  # closes it
        written = partial.stat().st_size >= bands.nbytes
    except (RuntimeError, AttributeError):  # GDAL raises, or gives None, as QGIS has set it
        written = False
    if not written:
        raise OutputError(tr("Cannot write {0}. Free some space on that disk.").format(path))
    partial.replace(path)


def write_mosaic(path: Path, chunks: list[Path], box: QgsRectangle) -> None:
    bounds = (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
    gdal.BuildVRT(str(path), list(map(str, chunks)), outputBounds=bounds).FlushCache()
