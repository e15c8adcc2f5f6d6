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
    QgsReferencedRectangle,
)

from ...dpbfn.corrections_format import NOT_ROAD, REVIEWED, ROAD
from ...dpbfn.errors import InputError
from ...dpbfn.requests import CENTRELINES_LAYER, Freeze, Trace
from ...dpbfn.results import Shapes
from ..common import tr
from ..layers.files import open_raster, open_vector
from ..layers.geometry import as_area, from_hex, polygonal, reprojected
from ..layers.imagery import ground_of
from ..project.records import CENTRELINES, Run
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
        self._extents: dict[str, QgsReferencedRectangle] = {}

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
        itself = self.widen(line.shape, 4)
        for other in self.lines_near(shape):
            # By position: the stored line may have been redrawn, or joined to others, since.
            if not (rest := other.shape.difference(itself)).isEmpty():
                shape = shape.difference(self.widen(rest, other.width_m + 1))
        self._adder(tool)([(NOT_ROAD, shape)])

    def accept(self, tool: str, line: RoadLine) -> None:
        """Keep a found road as it is now, under any later model or threshold."""
        core = self.widen(line.shape, min(line.width_m, 3))
        self._freeze(tool, self.widen(line.shape, line.with_verges_m), (ROAD, core))

    def mark_reviewed(self, tool: str, area: QgsGeometry) -> None:
        if not (area := polygonal(area)).isEmpty():
            self._freeze(tool, area, (REVIEWED, area))

    def attend(self, point: QgsPointXY) -> None:
        """Choose the result that is shown at a place, where the chosen one does not reach."""
        shown = self._runs_at(QgsGeometry.fromPointXY(point))
        if shown and shown[0] is not self._bench.run:
            self._bench.choose_run(shown[0])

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

    def result_reader(self, run: Run | None = None) -> Callable[[str], QgsGeometry]:
        """Turns the engine's geometries into the imagery's CRS, which a result's may not be."""
        source, target = self._extent(run or self._bench.needs_run()).crs(), self.crs
        return lambda wkb: reprojected(from_hex(wkb), source, target)

    def _extent(self, run: Run) -> QgsReferencedRectangle:
        if run.id not in self._extents:
            raster = open_raster(self._bench.library.probability(run))
            self._extents[run.id] = QgsReferencedRectangle(raster.extent(), raster.crs())
        return self._extents[run.id]

    def _runs_at(self, shape: QgsGeometry) -> list[Run]:
        """The chosen run first, then the others that the user sees there."""
        bench, found = self._bench, []
        for run in sorted(bench.runs, key=lambda one: one is not bench.run):
            if run is bench.run or bench.library.legend.is_visible(run):
                extent = self._extent(run)
                inner = QgsGeometry.fromRect(extent.buffered(-extent.width() / 1e6))
                found += [run] * shape.intersects(reprojected(inner, extent.crs(), self.crs))
        return found

    def _adder(self, tool: str) -> Callable[[list[tuple[str, QgsGeometry]]], None]:
        """Bound to today's imagery, even if the user chooses another before the engine answers."""
        corrections = self._bench.library.corrections_for_editing(self._bench.needs_imagery())
        return partial(corrections.add, tool, crs=self.crs)

    def _freeze(self, tool: str, area: QgsGeometry, also: tuple[str, QgsGeometry]) -> None:
        add, bench, runs = self._adder(tool), self._bench, self._runs_at(area)
        readers = [self.result_reader(run) for run in runs]
        requests = [Freeze(bench.library.roads(run), as_area(area, self.crs)) for run in runs]

        def finish(found: list[Shapes]) -> None:
            roads = [(ROAD, read(wkb)) for read, one in zip(readers, found) for wkb in one.wkbs]
            add([*roads, also])

        if requests:
            bench.start(
                lambda feedback: [bench.engine.run(one, feedback) for one in requests], finish
            )
        else:
            finish([])
