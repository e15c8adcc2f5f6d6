"""Pixels from a QGIS raster provider, on a background thread."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsRasterBlockFeedback, QgsRasterLayer, QgsRectangle
from qgis.PyQt.QtCore import QThread

from ...dpbfn.events import Feedback

ATTEMPTS = 3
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

    def __init__(self, layer: QgsRasterLayer, bands: tuple[int, ...] | None) -> None:
        self._provider = provider = layer.dataProvider().clone()
        self._bands = bands or ((1, 2, 3) if provider.bandCount() >= 3 else (1,))
        self._is_picture = provider.dataType(1) in PICTURES
        provider.setDpi(DPI)
        if not self._is_picture:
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
        blocks = [self._provider.block(band, extent, width, height, report) for band in self._bands]
        if report.errors() or not all(block.isValid() and not block.isEmpty() for block in blocks):
            return None
        bands = np.stack([block.as_numpy(use_masking=False) for block in blocks])
        blank = [np.ma.getmaskarray(block.as_numpy(use_masking=True)) for block in blocks]
        return Pixels(bands, ~np.all(blank, axis=0), False)

    def _picture(self, extent: QgsRectangle, width: int, height: int, report: Any) -> Pixels | None:
        """Tiles are read pixel for pixel and scaled here. QGIS would shift each by half a pixel."""
        box, size, step = extent, (width, height), extent.width() / width
        if zooms := self._provider.nativeResolutions():
            step = min(zooms, key=lambda zoom: abs(math.log(zoom / step)))
            left, bottom = (math.floor(x / step) for x in (extent.xMinimum(), extent.yMinimum()))
            right, top = (math.ceil(x / step) for x in (extent.xMaximum(), extent.yMaximum()))
            box = QgsRectangle(left * step, bottom * step, right * step, top * step)
            size = (right - left, top - bottom)
        block = self._provider.block(1, box, *size, report)
        if not block.isValid() or block.isEmpty():
            return None
        bgra = (
            np.frombuffer(bytes(block.data()), np.uint8).reshape(*size[::-1], 4).transpose(2, 0, 1)
        )
        if zooms:
            memory = gdal.GetDriverByName("MEM").Create("", *size, 4)
            memory.WriteRaster(0, 0, *size, bgra.tobytes())
            corner = (extent.xMinimum() - box.xMinimum(), box.yMaximum() - extent.yMaximum())
            window = (max(x / step, 0) for x in (*corner, extent.width(), extent.height()))
            scaled = memory.ReadRaster(*window, width, height, resample_alg=gdal.GRIORA_Cubic)
            bgra = np.frombuffer(scaled, np.uint8).reshape(4, height, width)
        valid = bgra[3] > 250
        return Pixels(bgra[2::-1], valid, not valid.all())
