"""Pixels from a QGIS raster provider, on a background thread."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qgis.core import Qgis, QgsRasterLayer, QgsRectangle
from qgis.PyQt.QtCore import QThread

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.band_choice import Band, choose_bands
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.pixel_rules import PixelRules, alpha_spots, is_true_alpha
from ..common import tr
from .local_files import local_dataset
from .servers import Server
from .zoom_levels import OPAQUE, ZoomLevels, read_picture

#: Servers choose a zoom level by it, so it must not follow the screen.
DPI = 96
#: GDAL sources that are, or may point at, a server.
REMOTE = re.compile(r"://|/vsi(?!zip|gzip|tar|mem)|\.(xml|vrt)$", re.IGNORECASE)
PICTURES = (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)


class Pixels(NamedTuple):
    """Bands (N, H, W), and where they hold data (H, W). `doubtful` gaps may be failed requests."""

    bands: Any
    valid: Any
    doubtful: bool


class ProviderReader:
    """Made on the main thread, from a clone. Then `enter` it on the thread that reads.

    `steps` are in map units: the size of the pixels that will be asked for, and of the largest
    that a model can work at.
    """

    def __init__(self, layer: QgsRasterLayer, imagery: Imagery, steps: tuple[float, float]) -> None:
        self._provider = provider = layer.dataProvider().clone()
        provider.setDpi(DPI)
        self.server = Server(layer)
        self.is_remote = layer.providerType() != "gdal" or bool(REMOTE.search(layer.source()))
        self.is_picture = provider.dataType(1) in PICTURES
        is_tiled = self.is_picture and provider.nativeResolutions()
        self.zooms = ZoomLevels(provider, *steps, self.server) if is_tiled else None
        if self.is_picture:
            self.bands = tr("The service's own colours")
        else:
            self.bands, self._rules = _rules(layer, imagery)
            # With these, QGIS would blank single bands of a pixel.
            for band in range(1, provider.bandCount() + 1):
                provider.setUserNoDataValue(band, [])
            bilinear = type(provider.zoomedInResamplingMethod()).Bilinear  # moved in QGIS 3.42
            provider.setZoomedInResamplingMethod(bilinear)
            provider.setZoomedOutResamplingMethod(bilinear)
        provider.moveToThread(None)

    def __enter__(self) -> None:
        self._provider.moveToThread(QThread.currentThread())
        if not self.is_picture and self._rules.alpha and not self._has_true_alpha():
            self._rules = replace(self._rules, alpha=None)

    def __exit__(self, *_: object) -> None:
        self._provider = self.zooms = None

    def read(
        self, extent: QgsRectangle, width: int, height: int, feedback: Feedback, smooth: bool = True
    ) -> Pixels:
        """Unless `smooth`, the pixels are samples of the layer's, not means."""
        if self.is_picture:
            if self.zooms is not None:
                bgra = self.zooms.read(extent, width, height, feedback)
            else:
                read = partial(read_picture, self._provider, extent, width, height)
                bgra = self.server.ask(read, feedback)
                self.server.note(not bgra[3].any(), feedback)
            valid = bgra[3] > OPAQUE
            return Pixels(bgra[2::-1], valid, not valid.all())
        self._provider.enableProviderResampling(smooth and self._rules.palette is None)
        pixels = self.server.ask(partial(self._values, extent, width, height), feedback)
        if self.is_remote:
            self.server.note(pixels is None, feedback)
        blank = np.zeros((3, height, width), np.uint8)
        return (
            Pixels(blank, blank[0] > 0, True)
            if pixels is None
            else Pixels(pixels[0], pixels[1], False)
        )

    def _values(self, extent: QgsRectangle, width: int, height: int, report: Any) -> Any:
        """Bands and validity, or None."""
        read = self._provider.block
        blocks = [read(band, extent, width, height, report) for band in self._rules.needed]
        if report.errors() or not all(map(_is_whole, blocks)):
            return None
        return self._rules.apply(np.stack([_array(block) for block in blocks]))

    def _has_true_alpha(self) -> bool:
        provider, box = self._provider, self._provider.extent()
        width, height = provider.xSize() or 1024, provider.ySize() or 1024
        across, down = box.width() / width, box.height() / height
        values = [np.zeros(0)]
        for col, row, *size in alpha_spots(width, height):
            left, top = box.xMinimum() + col * across, box.yMaximum() - row * down
            spot = QgsRectangle(left, top - size[1] * down, left + size[0] * across, top)
            if _is_whole(block := provider.block(self._rules.alpha, spot, *size)):
                values.append(_array(block).ravel())
        return is_true_alpha(np.concatenate(values))


def _rules(layer: QgsRasterLayer, imagery: Imagery) -> tuple[str, PixelRules]:
    """The bands in words, and how to read them. QGIS does not pass on a file's tags."""
    provider, file = layer.dataProvider(), local_dataset(layer)

    def tags(band: int, *domains: str) -> dict[str, str]:
        owners = [file, file.GetRasterBand(band)] if file and band <= file.RasterCount else []
        pairs = (owner.GetMetadata(name).items() for owner in owners for name in domains)
        return {key: text for items in pairs for key, text in items}

    numbers = range(1, provider.bandCount() + 1)
    meanings = [provider.colorInterpretation(n).name.lower().replace("band", "") for n in numbers]
    described = [
        Band(provider.bandDescription(n), meanings[n - 1], tags(n, "", "IMAGERY")) for n in numbers
    ]
    choice = choose_bands(described, imagery.bands, imagery.label)
    first, palette = choice.numbers[0], None
    if len(choice.numbers) == 1 and meanings[first - 1] == "paletteindex":
        colours = [entry.color.getRgb() for entry in provider.colorTable(first)]
        palette = np.array(colours, np.uint8).T
    alpha = imagery.alpha_band or (meanings.index("alpha") + 1 if "alpha" in meanings else None)
    nodata = provider.sourceNoDataValue(first) if provider.sourceHasNoDataValue(first) else None
    alpha = None if alpha in choice.numbers else alpha
    structure = tags(first, "IMAGE_STRUCTURE")
    return str(choice), PixelRules(imagery, choice.numbers, nodata, alpha, palette, structure)


def _is_whole(block: Any) -> bool:
    return bool(block.isValid() and not block.isEmpty())


def _array(block: Any) -> Any:
    kind = block.dataType().name.lower().replace("byte", "uint8")
    return np.frombuffer(bytes(block.data()), kind).reshape(block.height(), block.width())
