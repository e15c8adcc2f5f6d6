"""Pixels from a QGIS raster provider, on a background thread."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsRasterBlockFeedback, QgsRasterLayer, QgsRectangle
from qgis.PyQt.QtCore import QThread

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.imagery_rules import is_true_alpha, untagged_bands

ATTEMPTS = 3
TILE_PX = 256
#: Servers choose a zoom level by it, so it must not follow the screen.
DPI = 96
PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)


class Pixels(NamedTuple):
    """Bands (N, H, W), and where they hold data (H, W). `doubtful` gaps may be failed requests."""

    bands: Any
    valid: Any
    doubtful: bool


class ProviderReader:
    """Made on the main thread, from a clone. Then `enter` it on the thread that reads."""

    def __init__(self, layer: QgsRasterLayer, imagery: Imagery) -> None:
        self._provider = provider = layer.dataProvider().clone()
        self._bands = imagery.bands or untagged_bands(provider.bandCount())
        first, alpha = self._bands[0], layer.renderer().alphaBand()
        self._alpha = (alpha,) if alpha > 0 else ()
        declared = ((provider.sourceNoDataValue(first),) * 2,) * provider.sourceHasNoDataValue(
            first
        )
        self._nodata = declared if imagery.nodata is None else imagery.nodata
        # With these, QGIS would blank single bands of a pixel.
        for band in range(1, provider.bandCount() + 1):
            provider.setUserNoDataValue(band, [])
        self._is_picture = provider.dataType(1) in PICTURES
        provider.setDpi(DPI)
        self._palette = _palette(provider, first) if len(self._bands) == 1 else None
        if not self._is_picture and self._palette is None:
            bilinear = type(provider.zoomedInResamplingMethod()).Bilinear  # moved in QGIS 3.42
            provider.enableProviderResampling(True)
            provider.setZoomedInResamplingMethod(bilinear)
            provider.setZoomedOutResamplingMethod(bilinear)
        provider.moveToThread(None)

    def __enter__(self) -> None:
        self._provider.moveToThread(QThread.currentThread())

    def __exit__(self, *_: object) -> None:
        self._provider = None

    def read(self, extent: QgsRectangle, width: int, height: int, feedback: Feedback) -> Pixels:
        """A failed tile arrives transparent, often with no error. QGIS caches the good ones."""
        read = self._picture if self._is_picture else self._values
        for attempt in range(ATTEMPTS):
            feedback.cancelled.wait(0.2 * attempt)
            report = QgsRasterBlockFeedback()
            with feedback.calling_on_cancel(report.cancel):
                pixels = read(extent, width, height, report)
            feedback.check()
            if pixels is not None and not pixels.doubtful:
                break
        blank = np.zeros((3, height, width), np.uint8)
        return pixels or Pixels(blank, blank[0] > 0, True)

    def _values(self, extent: QgsRectangle, width: int, height: int, report: Any) -> Pixels | None:
        numbers = (*self._bands, *self._alpha)
        blocks = [self._provider.block(band, extent, width, height, report) for band in numbers]
        if report.errors() or not all(block.isValid() and not block.isEmpty() for block in blocks):
            return None
        arrays = [_array(block) for block in blocks]
        bands = np.stack(arrays[: len(self._bands)])
        blank = ~np.isfinite(bands)
        for low, high in self._nodata:
            blank |= (bands >= low) & (bands <= high)
        valid = ~blank.all(0)
        if self._alpha and is_true_alpha(arrays[-1]):
            valid &= arrays[-1] > 0
        if self._palette is not None:
            rgba = self._palette.take(bands[0], axis=1, mode="clip")
            bands, valid = rgba[:3], valid & (rgba[3] > 0)
        return Pixels(bands, valid, False)

    def _picture(self, extent: QgsRectangle, width: int, height: int, report: Any) -> Pixels | None:
        if zooms := self._provider.nativeResolutions():
            step = min(zooms, key=lambda zoom: abs(math.log(zoom * width / extent.width())))
            left, top = (math.floor(x / step) for x in (extent.xMinimum(), -extent.yMaximum()))
            right, bottom = (math.ceil(x / step) for x in (extent.xMaximum(), -extent.yMinimum()))
            native = self._tiles(left, top, right, bottom, step, report)
            memory = gdal.GetDriverByName("MEM").Create("", right - left, bottom - top, 4)
            memory.WriteRaster(0, 0, right - left, bottom - top, native.tobytes())
            corner = (extent.xMinimum() / step - left, -extent.yMaximum() / step - top)
            window = (*corner, extent.width() / step, extent.height() / step)
            scaled = memory.ReadRaster(*window, width, height, resample_alg=gdal.GRIORA_Cubic)
            bgra = np.frombuffer(scaled, np.uint8).reshape(4, height, width)
        else:
            bgra = self._bgra(extent, width, height, report)
        valid = bgra[3] > 250
        return Pixels(bgra[2::-1], valid, not valid.all())

    def _tiles(self, left: int, top: int, right: int, bottom: int, step: float, report: Any) -> Any:
        """A zoom level, pixel for pixel.

        QGIS stretches each tile outwards to whole pixels, which moves roads by up to one. So one
        read downloads the tiles together, and then each is taken from the cache by itself, in a
        box a hair wider than it, where that rounding does no harm.
        """

        def read(x0: int, y0: int, x1: int, y1: int) -> Any:
            box = QgsRectangle(x0 * step, -y1 * step, x1 * step, -y0 * step).buffered(step / 100)
            return self._bgra(box, x1 - x0, y1 - y0, report)

        whole = read(left, top, right, bottom).copy()
        for y0, y1 in _spans(top, bottom):
            for x0, x1 in _spans(left, right):
                part = whole[:, y0 - top : y1 - top, x0 - left : x1 - left]
                if part[3].all() and not report.isCanceled():
                    exact = read(x0, y0, x1, y1)
                    np.copyto(part, exact, where=exact[3] > 0)
        return whole

    def _bgra(self, extent: QgsRectangle, width: int, height: int, report: Any) -> Any:
        """(4, H, W); transparent where the read failed."""
        block = self._provider.block(1, extent, width, height, report)
        data = bytes(4 * width * height) if block.isEmpty() else bytes(block.data())
        return np.frombuffer(data, np.uint8).reshape(height, width, 4).transpose(2, 0, 1)


def _palette(provider: Any, band: int) -> Any:
    """Red, green, blue and alpha (4, N) by index, or None."""
    if provider.colorInterpretation(band) != Qgis.RasterColorInterpretation.PaletteIndex:
        return None
    return np.array([entry.color.getRgb() for entry in provider.colorTable(band)], np.uint8).T


def _spans(start: int, stop: int) -> list[tuple[int, int]]:
    edges = range(start // TILE_PX * TILE_PX, stop, TILE_PX)
    return [(max(edge, start), min(edge + TILE_PX, stop)) for edge in edges]


def _array(block: Any) -> Any:
    kind = block.dataType().name.lower().replace("byte", "uint8")
    return np.frombuffer(bytes(block.data()), kind).reshape(block.height(), block.width())
