"""The tools that add a line, or delete one."""

from __future__ import annotations

from functools import partial

from qgis.core import QgsGeometry, QgsPointXY

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.editing import Shape, Shapes, Trace
from .. import settings
from ..layers import styles
from ..layers.geometry import from_hex, reprojected, wkt_of
from ..runtime.jobs import Job
from ..workbench.line_edits import Change
from ..workbench.roads import Road
from .base import Tool, path


class Draw(Tool):
    name, width, constructs = "draw", settings.tool_width("draw"), True

    @property
    def snaps(self) -> bool:
        return True

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        return path([*self.points, point]) if self.points else QgsGeometry()

    def release(self, point: QgsPointXY) -> None:
        if self.points[-1:] != [point]:
            self.points.append(point)

    def finish(self) -> None:
        if len(self.points) > 1:
            self.editor.draw(self.name, path(self.points), self.width_m)


class TraceRoad(Draw):
    """Each click is a waypoint. The path to the pointer is worked out while the pointer moves."""

    name, width, constructs = "trace", settings.tool_width("trace"), False
    _job: Job | None = None
    #: The waypoints that were last traced, and their path.
    _traced: tuple[list[QgsPointXY], QgsGeometry] = ([], QgsGeometry())

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        if not self.points:
            return QgsGeometry()
        self._follow()
        waypoints, line = self._traced
        return line if waypoints[:1] == self.points[:1] else super().preview(point)

    def release(self, point: QgsPointXY) -> None:
        self.bench.needs_result()
        super().release(point)
        self._follow()

    def finish(self) -> None:
        """Where the path is not known yet, straight lines hold its place in the file."""
        if len(self.points) < 2:
            return
        if self._traced[0] == self.points:
            self.editor.draw(self.name, self._traced[1], self.width_m)
            return
        draft, values = self.editor.draft(self.name), {layout.WIDTH: self.width_m}
        self.editor.change(self.name, Change(add=[Road(path(self.points), values)]), draft)
        corrections, provisional = draft.corrections, draft.added(layout.ROADS_LAYER)[0]
        crs = self.desk.places.extent(self.bench.needs_result()).crs()

        def complete(found: Shapes) -> None:
            line = reprojected(from_hex(found.wkbs[0]), crs, corrections.crs)
            traced = corrections.feature(layout.ROADS_LAYER, line, values)
            corrections.resolve(layout.ROADS_LAYER, provisional, [traced])

        self.bench.ask(self._request(self.points), complete)

    def deactivate(self) -> None:
        if self._job is not None:
            self._job.cancel()
        self._job = None
        super().deactivate()

    def reset(self) -> None:
        self._traced = ([], QgsGeometry())
        super().reset()

    def _request(self, waypoints: list[QgsPointXY]) -> Trace:
        line = Shape(QgsGeometry.fromPolylineXY(waypoints).asWkt(), wkt_of(self.editor.crs))
        return Trace(self.bench.store.roads(self.bench.needs_result()), line)

    def _follow(self) -> None:
        """One request at a time, and always for where the pointer is now."""
        waypoints = self.points + [self.pointer] * (self.points[-1:] != [self.pointer])
        if self._job or len(waypoints) < 2 or waypoints == self._traced[0]:
            return
        result, jobs = self.bench.needs_result(), self.bench.jobs

        def show(line: QgsGeometry) -> None:
            self._job = None
            if self.points:
                self._traced = (waypoints, line)
                self.show(self.preview(self.pointer))

        work = partial(self.bench.engine.run, self._request(waypoints))
        self._job = jobs.start(
            work, lambda found: show(self.desk.places.read(found.wkbs[0], result))
        )
        # The pointer may stray off the result. The line then runs straight, as it would be stored.
        self._job.failed.disconnect(jobs.failed)
        self._job.failed.connect(lambda _: show(path(waypoints)))


class Delete(Tool):
    name, colour = "delete", styles.REMOVED_COLOUR

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        road = self.road_at(point)
        return self.editor.widen(road.shape, road.width_m) if road else QgsGeometry()

    def release(self, point: QgsPointXY) -> None:
        if (road := self.road_at(point)) is not None:
            self.editor.change(self.name, Change(drop=[road]))
            self.reset()
