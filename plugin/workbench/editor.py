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

from ...dpbfn.shared.corrections_format import ERASED, PAINTED, REVIEWED
from ...dpbfn.shared.editing import Freeze, Frozen, Shape, Trace
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.outputs import CENTRELINES_LAYER
from ..common import tr
from ..layers.files import open_raster, open_vector
from ..layers.geometry import as_area, from_hex, polygonal, reprojected, wkt_of
from ..layers.imagery import ground_of
from ..project.records import CENTRELINES, Result
from .bench import Workbench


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

    def paint(self, tool: str, path: QgsGeometry, width_m: float, kind: str = PAINTED) -> None:
        self._adder(tool)([(kind, self.widen(path, width_m))])

    def remove(self, tool: str, line: RoadLine) -> None:
        """Erase a road, but not the roads that it meets."""
        shape = self.widen(line.shape, line.with_verges_m)
        itself = self.widen(line.shape, 4)
        for other in self.lines_near(shape):
            # By position: the stored line may have been redrawn, or joined to others, since.
            if not (rest := other.shape.difference(itself)).isEmpty():
                shape = shape.difference(self.widen(rest, other.width_m + 1))
        self._adder(tool)([(ERASED, shape)])

    def accept(self, tool: str, line: RoadLine) -> None:
        """Keep a found road as it is now, under any later model or threshold."""
        core = self.widen(line.shape, min(line.width_m, 3))
        self._freeze(tool, self.widen(line.shape, line.with_verges_m), (PAINTED, core))

    def mark_reviewed(self, tool: str, area: QgsGeometry) -> None:
        if not (area := polygonal(area)).isEmpty():
            self._freeze(tool, area, (REVIEWED, area))

    def attend(self, point: QgsPointXY) -> None:
        """Choose the result that is shown at a place, where the chosen one does not reach."""
        shown = self._results_at(QgsGeometry.fromPointXY(point))
        if shown and shown[0] is not self._bench.result:
            self._bench.choose_result(shown[0])

    def trace(
        self, start: QgsPointXY, end: QgsPointXY, then: Callable[[QgsGeometry], None]
    ) -> None:
        ends = Shape(QgsGeometry.fromPolylineXY([start, end]).asWkt(), wkt_of(self.crs))
        request = Trace(self._bench.library.roads(self._bench.needs_result()), ends)
        convert = self.result_reader()
        self._bench.ask(request, lambda found: then(convert(found.wkbs[0])))

    def lines_near(self, shape: QgsGeometry) -> list[RoadLine]:
        result = self._bench.result
        if result is None or CENTRELINES not in result.files:
            return []
        shown = self._bench.library.legend.layers(result, CENTRELINES)
        path = self._bench.library.path(result, CENTRELINES)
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
        if CENTRELINES not in self._bench.needs_result().files:
            raise InputError(
                tr("This needs centrelines. Tick them under Advanced, and extract again.")
            )

    def result_reader(self, result: Result | None = None) -> Callable[[str], QgsGeometry]:
        """Turns the engine's geometries into the imagery's CRS, which a result's may not be."""
        source, target = self._extent(result or self._bench.needs_result()).crs(), self.crs
        return lambda wkb: reprojected(from_hex(wkb), source, target)

    def _extent(self, result: Result) -> QgsReferencedRectangle:
        if result.id not in self._extents:
            raster = open_raster(self._bench.library.probability(result))
            self._extents[result.id] = QgsReferencedRectangle(raster.extent(), raster.crs())
        return self._extents[result.id]

    def _results_at(self, shape: QgsGeometry) -> list[Result]:
        """The chosen result first, then the others that the user sees there."""
        bench, found = self._bench, []
        for result in sorted(bench.results, key=lambda one: one is not bench.result):
            if result is bench.result or bench.library.legend.is_visible(result):
                extent = self._extent(result)
                inner = QgsGeometry.fromRect(extent.buffered(-extent.width() / 1e6))
                found += [result] * shape.intersects(reprojected(inner, extent.crs(), self.crs))
        return found

    def _adder(self, tool: str) -> Callable[[list[tuple[str, QgsGeometry]]], None]:
        """Bound to today's imagery, even if the user chooses another before the engine answers."""
        corrections = self._bench.library.corrections_for_editing(self._bench.needs_imagery())
        return partial(corrections.add, tool, crs=self.crs)

    def _freeze(self, tool: str, area: QgsGeometry, also: tuple[str, QgsGeometry]) -> None:
        add, bench, results = self._adder(tool), self._bench, self._results_at(area)
        readers = [self.result_reader(result) for result in results]
        requests = [
            Freeze(bench.library.roads(result), as_area(area, self.crs)) for result in results
        ]

        def finish(found: list[Frozen]) -> None:
            roads = [(PAINTED, read(wkb)) for read, one in zip(readers, found) for wkb in one.roads]
            add([*roads, also])

        if requests:
            bench.start(
                lambda feedback: [bench.engine.run(one, feedback) for one in requests], finish
            )
        else:
            finish([])
