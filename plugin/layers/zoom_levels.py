"""Pictures from a tile service, at the best zoom level that each place has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from osgeo import gdal
from qgis.core import QgsGeometry, QgsPointXY, QgsRasterBlockFeedback, QgsRectangle

from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.imagery_rules import is_too_coarse
from .servers import Server

TILE_PX = 256
OPAQUE = 250
HAIR_PX = 0.01
#: Requests cannot be called back, so a server that starts to refuse gets the rest of these rows.
ROWS_AT_ONCE = 2
#: Where a region is tried, as shares of its box.
SPOTS = ((0.5, 0.5), (0.2, 0.2), (0.8, 0.8), (0.2, 0.8), (0.8, 0.2))


class ZoomLevels:
    """A level is known by its step: the size of its pixels in map units."""

    def __init__(self, provider: Any, step: float, coarsest: float, server: Server) -> None:
        self._provider, self._server = provider, server
        self._all = sorted(provider.nativeResolutions())
        self.best = min(self._all, key=lambda one: abs(math.log(one / step)))
        coarser = [one for one in self._all if one > self.best and not is_too_coarse(one, coarsest)]
        self._usable = [self.best, *coarser]
        self.used_coarser = self._probed = self._lacks_tiles = False

    def probe(self, region: QgsGeometry, feedback: Feedback) -> None:
        """Drops the levels that do not exist here. A server that refuses gets a few requests."""
        if self._probed:
            return
        box, self._probed = region.boundingBox(), True
        inner = (region.nearestPoint(QgsGeometry.fromPointXY(_at(box, *one))) for one in SPOTS)
        if self._found_at([point.asPoint() for point in inner], feedback):
            return
        # The imagery may cover only a corner, which a coarse level shows.
        least = max(self.best, max(box.width(), box.height()) / (2 * TILE_PX))
        step = next((one for one in self._all if one >= least), None)
        if step is not None and self._found_at(self._covered(box, step, feedback), feedback):
            return
        if self._server.last_failure is not None:
            raise self._server.refusal()

    def read(self, extent: QgsRectangle, width: int, height: int, feedback: Feedback) -> Any:
        """Blue, green, red and alpha (4, H, W). Tiles that do not exist come from coarser ones."""
        bgra = np.zeros((4, height, width), np.uint8)
        for step in self._usable:
            self._lacks_tiles = False
            found = self._resampled(extent, width, height, step, feedback)
            new = (found[3] > OPAQUE) & (bgra[3] <= OPAQUE)
            np.copyto(bgra, found, where=new)
            self.used_coarser |= step != self.best and bool(new.any())
            if bgra[3].all() or not self._lacks_tiles:
                break
        return bgra

    def _found_at(self, spots: Sequence[QgsPointXY], feedback: Feedback) -> bool:
        for index, step in enumerate(self._usable):
            side = TILE_PX * step
            # Two pixels in the middle of each tile.
            tiles = dict.fromkeys((int(one.x() // side), int(-one.y() // side)) for one in spots)
            for col, row in tiles:
                left, top = (TILE_PX * at + TILE_PX // 2 for at in (col, row))
                if self._download((left, top, left + 2, top + 2), step, feedback)[3].any():
                    del self._usable[:index]
                    return True
        return False

    def _covered(self, box: QgsRectangle, step: float, feedback: Feedback) -> list[QgsPointXY]:
        left, top, *_ = edges = _edges(box, step)
        places = np.argwhere(self._download(edges, step, feedback)[3] > OPAQUE)
        chosen = places[len(places) // 6 :: len(places) // 3 + 1]
        return [QgsPointXY((left + col) * step, -(top + row) * step) for row, col in chosen]

    def _resampled(
        self, extent: QgsRectangle, width: int, height: int, step: float, feedback: Feedback
    ) -> Any:
        left, top, right, bottom = edges = _edges(extent, step)
        memory = gdal.GetDriverByName("MEM").Create("", right - left, bottom - top, 4)
        native = self._exactly(edges, step, feedback)
        memory.WriteRaster(0, 0, right - left, bottom - top, native.tobytes())
        corner = (extent.xMinimum() / step - left, -extent.yMaximum() / step - top)
        window = (*corner, extent.width() / step, extent.height() / step)
        scaled = memory.ReadRaster(*window, width, height, resample_alg=gdal.GRIORA_Cubic)
        return np.frombuffer(scaled, np.uint8).reshape(4, height, width)

    def _exactly(self, edges: tuple[int, ...], step: float, feedback: Feedback) -> Any:
        """A zoom level, pixel for pixel.

        QGIS stretches each tile outwards to whole pixels, which moves roads by up to one. So one
        read downloads the tiles together, and then each is taken from the cache by itself, in a
        box a hair wider than it, where that rounding does no harm.
        """
        left, top, right, bottom = edges
        strips = []
        for y0, y1 in _spans(top, bottom, ROWS_AT_ONCE * TILE_PX):
            strips.append(self._download((left, y0, right, y1), step, feedback))
            self._lacks_tiles |= self._server.lacks_tiles
            self._server.note(not strips[-1][3].any(), feedback)
        whole = np.concatenate(strips, 1)
        from_cache = QgsRasterBlockFeedback()
        from_cache.setPreviewOnly(True)
        for y0, y1 in _spans(top, bottom):
            for x0, x1 in _spans(left, right):
                part = whole[:, y0 - top : y1 - top, x0 - left : x1 - left]
                if part[3].all():
                    exact = self._native((x0, y0, x1, y1), step, HAIR_PX, from_cache)
                    np.copyto(part, exact, where=exact[3] > 0)
        return whole

    def _download(self, edges: tuple[int, ...], step: float, feedback: Feedback) -> Any:
        """In a box a hair too small, which takes in no tile beside it."""
        return self._server.ask(partial(self._native, edges, step, -HAIR_PX), feedback)

    def _native(self, edges: tuple[int, ...], step: float, wider: float, report: Any) -> Any:
        x0, y0, x1, y1 = edges
        box = QgsRectangle(x0 * step, -y1 * step, x1 * step, -y0 * step).buffered(wider * step)
        return read_picture(self._provider, box, x1 - x0, y1 - y0, report)


def read_picture(provider: Any, extent: QgsRectangle, width: int, height: int, report: Any) -> Any:
    """Blue, green, red and alpha (4, H, W); transparent where the read failed."""
    block = provider.block(1, extent, width, height, report)
    data = bytes(4 * width * height) if block.isEmpty() else bytes(block.data())
    return np.frombuffer(data, np.uint8).reshape(height, width, 4).transpose(2, 0, 1)


def _at(box: QgsRectangle, across: float, up: float) -> QgsPointXY:
    return QgsPointXY(box.xMinimum() + across * box.width(), box.yMinimum() + up * box.height())


def _edges(extent: QgsRectangle, step: float) -> tuple[int, ...]:
    """Left, top, right and bottom, in a level's pixels from the CRS's origin."""
    left, top = (math.floor(x / step) for x in (extent.xMinimum(), -extent.yMaximum()))
    return left, top, *(math.ceil(x / step) for x in (extent.xMaximum(), -extent.yMinimum()))


def _spans(start: int, stop: int, side: int = TILE_PX) -> list[tuple[int, int]]:
    edges = range(start // side * side, stop, side)
    return [(max(edge, start), min(edge + side, stop)) for edge in edges]
