"""What each correction means, apart from how the user points at it.

Shapes come in the imagery's CRS, and every method ends in one undoable edit.
"""

from __future__ import annotations

from functools import partial
from typing import Callable, NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
)

from ...dpbfn.corrections_format import NOT_ROAD, REVIEWED, ROAD
from ...dpbfn.errors import InputError
from ...dpbfn.requests import CENTRELINES_LAYER, Freeze, Trace
from ...dpbfn.results import Shapes
from ..common import tr
from ..layers.files import open_raster, open_vector
from ..layers.geometry import as_area, from_hex, polygonal, reprojected
from ..layers.imagery import ground_of
from ..project.records import CENTRELINES
from ..workbench import Workbench


class RoadLine(NamedTuple):
    shape: QgsGeometry
    width_m: float

    @property
    def with_verges_m(self) -> float:
        """Wide enough for the bulges of a road whose median width is `width_m`."""
        return 1.5 * self.width_m + 4


class Editor:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._result_crs: dict[str, QgsCoordinateReferenceSystem] = {}

    @property
    def crs(self) -> QgsCoordinateReferenceSystem:
        return self._bench.needs_imagery().crs()

    def widen(self, shape: QgsGeometry, width_m: float) -> QgsGeometry:
        return ground_of(self._bench.needs_imagery(), shape).widen(shape, width_m)

    def paint(self, tool: str, path: QgsGeometry, width_m: float, kind: str = ROAD) -> None:
        self._adder(tool)([(kind, self.widen(path, width_m))])

    def remove(self, tool: str, line: RoadLine) -> None:
        """Erase a road, but not the roads that it meets."""
        shape = self.widen(line.shape, line.with_verges_m)
        for other in self.lines_near(shape):
            if not other.shape.equals(line.shape):
                shape = shape.difference(self.widen(other.shape, other.width_m + 1))
        self._adder(tool)([(NOT_ROAD, shape)])

    def accept(self, tool: str, line: RoadLine) -> None:
        """Keep a found road as it is now, under any later model or threshold."""
        core = self.widen(line.shape, min(line.width_m, 3))
        self._freeze(tool, self.widen(line.shape, line.with_verges_m), (ROAD, core))

    def mark_reviewed(self, tool: str, area: QgsGeometry) -> None:
        area = polygonal(area)
        if area.isEmpty():
            return
        if self._bench.run is None or not area.intersects(self._result_outline()):
            self._adder(tool)([(REVIEWED, area)])
        else:
            self._freeze(tool, area, (REVIEWED, area))

    def trace(
        self, start: QgsPointXY, end: QgsPointXY, then: Callable[[QgsGeometry], None]
    ) -> None:
        ends = as_area(QgsGeometry.fromPolylineXY([start, end]), self.crs)
        request = Trace(self._bench.library.roads(self._bench.needs_run()), ends)
        convert = self.result_reader()
        self._bench.ask(request, lambda found: then(convert(found.wkbs[0])))

    def lines_near(self, shape: QgsGeometry) -> list[RoadLine]:
        run = self._bench.run
        if run is None or CENTRELINES not in run.files:
            return []
        shown = self._bench.library.legend.layers(run, CENTRELINES)
        path = self._bench.library.path(run, CENTRELINES)
        layer = shown[0] if shown else open_vector(path, CENTRELINES_LAYER)
        box = reprojected(self.widen(shape.convexHull(), 60), self.crs, layer.crs()).boundingBox()
        return [
            RoadLine(reprojected(feature.geometry(), layer.crs(), self.crs), feature["width_m"])
            for feature in layer.getFeatures(QgsFeatureRequest(box))
        ]

    def line_at(self, point: QgsPointXY, reach: float) -> RoadLine | None:
        """The nearest line, if the point is on its road or within `reach` map units of it."""
        place = QgsGeometry.fromPointXY(point)
        lines = self.lines_near(place.buffer(reach, 2))
        line = min(lines, key=lambda one: one.shape.distance(place), default=None)
        if line is None or line.shape.distance(place) <= reach:
            return line
        return line if self.widen(place, line.width_m).intersects(line.shape) else None

    def needs_lines(self) -> None:
        if CENTRELINES not in self._bench.needs_run().files:
            raise InputError(
                tr("This needs centrelines. Tick them under Advanced, and extract again.")
            )

    def result_reader(self) -> Callable[[str], QgsGeometry]:
        """Turns the engine's geometries into the imagery's CRS, which a result's may not be."""
        run, crs = self._bench.needs_run(), self.crs
        if run.id not in self._result_crs:
            self._result_crs[run.id] = open_raster(self._bench.library.probability(run)).crs()
        return lambda wkb: reprojected(from_hex(wkb), self._result_crs[run.id], crs)

    def _result_outline(self) -> QgsGeometry:
        raster = open_raster(self._bench.library.probability(self._bench.needs_run()))
        return reprojected(QgsGeometry.fromRect(raster.extent()), raster.crs(), self.crs)

    def _adder(self, tool: str) -> Callable[[list[tuple[str, QgsGeometry]]], None]:
        """Bound to today's imagery, even if the user chooses another before the engine answers."""
        corrections = self._bench.library.corrections_for_editing(self._bench.needs_imagery())
        return partial(corrections.add, tool, crs=self.crs)

    def _freeze(self, tool: str, area: QgsGeometry, also: tuple[str, QgsGeometry]) -> None:
        add, convert = self._adder(tool), self.result_reader()

        def finish(roads: Shapes) -> None:
            add([*((ROAD, convert(wkb)) for wkb in roads.wkbs), also])

        roads = self._bench.library.roads(self._bench.needs_run())
        self._bench.ask(Freeze(roads, as_area(area, self.crs)), finish)
