"""Which result lies where, and the engine's geometries in the imagery's CRS."""

from __future__ import annotations

from qgis.core import QgsGeometry, QgsPointXY, QgsReferencedRectangle

from ..layers.files import open_raster
from ..layers.geometry import from_hex, reprojected
from ..project.records import Result
from .bench import Workbench


class Places:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._extents: dict[str, QgsReferencedRectangle] = {}

    def extent(self, result: Result) -> QgsReferencedRectangle:
        if result.id not in self._extents:
            raster = open_raster(self._bench.store.storage.probability(result))
            self._extents[result.id] = QgsReferencedRectangle(raster.extent(), raster.crs())
        return self._extents[result.id]

    def outline(self, result: Result) -> QgsGeometry:
        extent = self.extent(result)
        shape = QgsGeometry.fromRect(extent).densifyByCount(16)
        return reprojected(shape, extent.crs(), self._bench.needs_imagery().crs())

    def read(self, wkb: str, result: Result) -> QgsGeometry:
        crs = self._bench.needs_imagery().crs()
        return reprojected(from_hex(wkb), self.extent(result).crs(), crs)

    def results_at(self, shape: QgsGeometry) -> list[Result]:
        """The chosen result first, then the others that the user sees there."""
        bench = self._bench
        return [
            result
            for result in sorted(bench.results, key=lambda one: one is not bench.result)
            if (result is bench.result or bench.store.legend.is_visible(result))
            and shape.intersects(self.outline(result))
            and not shape.touches(self.outline(result))
        ]

    def attend(self, point: QgsPointXY) -> None:
        """Choose the result that is shown at a place, where the chosen one does not reach."""
        shown = self.results_at(QgsGeometry.fromPointXY(point))
        if shown and shown[0] is not self._bench.result:
            self._bench.choose_result(shown[0])
