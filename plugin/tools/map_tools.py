"""The map tools. Each shows what it is about to do, and hands the gesture to the editor."""

from __future__ import annotations

import contextlib
from typing import Callable

from qgis.core import Qgis, QgsGeometry, QgsPointXY, QgsRectangle
from qgis.gui import QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtGui import QColor

from ...dpbfn.shared.corrections_format import ERASED, PAINTED
from ...dpbfn.shared.errors import DpbfnError
from .. import settings
from ..layers import styles
from ..workbench.bench import Workbench
from ..workbench.editor import Editor

SNAP_PX = 10
LEFT = Qt.MouseButton.LeftButton


class Tool(QgsMapTool):
    """`name` is the tool's in the file of corrections; points are in the imagery's CRS."""

    name = ""
    colour = styles.CORRECTED_COLOUR

    def __init__(self, bench: Workbench, editor: Editor) -> None:
        super().__init__(bench.iface.mapCanvas())
        self.bench, self.editor = bench, editor
        self.points: list[QgsPointXY] = []
        self._band: QgsRubberBand | None = None
        self.setCursor(Qt.CursorShape.CrossCursor)

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        """What would change if the gesture ended at `point`."""
        return self.editor.widen(path([*self.points, point]), settings.WIDTH_M.get())

    def press(self, point: QgsPointXY) -> None:
        """The left button went down."""

    def drag(self, point: QgsPointXY) -> None:
        """The pointer moved with the left button down."""

    def release(self, point: QgsPointXY) -> None:
        """The left button came up."""

    def finish(self) -> None:
        """A right click, or Enter."""

    def keys(self) -> dict[int, Callable[[], None]]:
        return {
            Qt.Key.Key_Return: self._end,
            Qt.Key.Key_Enter: self._end,
            Qt.Key.Key_Escape: self.reset,
            Qt.Key.Key_Backspace: self._take_back,
        }

    def _end(self) -> None:
        self.finish()
        self.reset()

    def _take_back(self) -> None:
        del self.points[-1:]

    def reset(self) -> None:
        self.points = []
        self.show(QgsGeometry())

    def show(self, shape: QgsGeometry) -> None:
        if self._band is None and not shape.isEmpty():
            self._band = QgsRubberBand(self.canvas(), Qgis.GeometryType.Polygon)
            fill = QColor(self.colour)
            fill.setAlpha(90)
            self._band.setFillColor(fill)
            self._band.setStrokeColor(QColor(self.colour))
            self._band.setWidth(2)
        if self._band is not None and shape.isEmpty():
            self._band.reset(Qgis.GeometryType.Polygon)
        elif self._band is not None:
            self._band.setToGeometry(shape, self.editor.crs)

    def deactivate(self) -> None:
        self.points = []
        if self._band is not None:
            self.canvas().scene().removeItem(self._band)
            self._band = None
        super().deactivate()

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == LEFT:
            with self.bench.reporting():
                if not self.points:
                    self.editor.attend(Tool.locate(self, event.pos()))
                self.press(self.locate(event.pos()))

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        # A click reports what is wrong; a mere move would flood the message bar.
        with contextlib.suppress(DpbfnError):
            point = self.locate(event.pos())
            if event.buttons() & LEFT:
                self.drag(point)
            self.show(self.preview(point))

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        with self.bench.reporting():
            if event.button() == LEFT:
                self.release(self.locate(event.pos()))
            elif event.button() == Qt.MouseButton.RightButton:
                self._end()

    def locate(self, pixel: QPoint) -> QgsPointXY:
        return self.toLayerCoordinates(self.bench.needs_imagery(), pixel)

    @property
    def reach(self) -> float:
        """The snapping distance, in the imagery's units."""
        centre = self.canvas().rect().center()
        return Tool.locate(self, centre).distance(Tool.locate(self, centre + QPoint(SNAP_PX, 0)))


class Brush(Tool):
    name, kind = "brush", PAINTED

    def press(self, point: QgsPointXY) -> None:
        self.points = [point]

    def drag(self, point: QgsPointXY) -> None:
        if self.points:
            self.points.append(point)

    def release(self, point: QgsPointXY) -> None:
        points = self.points
        self.reset()
        if points:
            self.editor.paint(self.name, path([*points, point]), settings.WIDTH_M.get(), self.kind)


class Eraser(Brush):
    name, kind, colour = "eraser", ERASED, styles.REMOVED_COLOUR


class Draw(Tool):
    name = "draw"

    def locate(self, pixel: QPoint) -> QgsPointXY:
        """Snaps to the network: to a junction or dead end first, else to a line."""
        point, reach = super().locate(pixel), self.reach
        if (line := self.editor.line_at(point, reach)) is None:
            return point
        vertices = line.shape.asPolyline()
        end = min((vertices[0], vertices[-1]), key=point.distance)
        if point.distance(end) <= reach:
            return end
        return line.shape.nearestPoint(QgsGeometry.fromPointXY(point)).asPoint()

    def release(self, point: QgsPointXY) -> None:
        self.points.append(point)

    def finish(self) -> None:
        if len(self.points) > 1:
            self.editor.paint(self.name, path(self.points), settings.WIDTH_M.get())


class Trace(Draw):
    name = "trace"

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        width_m = settings.WIDTH_M.get()
        dots = [self.editor.widen(path([one]), width_m) for one in (*self.points, point)]
        return QgsGeometry.unaryUnion([*dots, self.editor.widen(path([*self.points, point]), 0.3)])

    def release(self, point: QgsPointXY) -> None:
        self.bench.needs_result()
        if not self.points:
            self.points = [point]
            return
        start, width_m = self.points[0], settings.WIDTH_M.get()
        self.reset()
        self.editor.trace(start, point, lambda line: self.editor.paint(self.name, line, width_m))


class Remove(Tool):
    name, colour = "remove", styles.REMOVED_COLOUR

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        line = self.editor.line_at(point, self.reach)
        return self.editor.widen(line.shape, line.width_m) if line else QgsGeometry()

    def release(self, point: QgsPointXY) -> None:
        self.editor.needs_lines()
        if (line := self.editor.line_at(point, self.reach)) is not None:
            self.editor.remove(self.name, line)
            self.reset()


class MarkReviewed(Tool):
    """Drag a rectangle, or click the corners of a polygon."""

    name, colour = "reviewed", "white"
    _dragging = False

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        if self._dragging and self.points:
            return QgsGeometry.fromRect(QgsRectangle(self.points[0], point))
        return QgsGeometry.fromPolygonXY([[*self.points, point]]) if self.points else QgsGeometry()

    def press(self, point: QgsPointXY) -> None:
        self.points.append(point)
        self._dragging = False

    def drag(self, point: QgsPointXY) -> None:
        self._dragging = len(self.points) == 1 and self.points[0].distance(point) > self.reach

    def release(self, point: QgsPointXY) -> None:
        self.drag(point)
        if self._dragging:
            area = self.preview(point)
            self.reset()
            self.editor.mark_reviewed(self.name, area)

    def finish(self) -> None:
        if len(self.points) > 2:
            self.editor.mark_reviewed(self.name, QgsGeometry.fromPolygonXY([self.points]))


def path(points: list[QgsPointXY]) -> QgsGeometry:
    if all(point == points[0] for point in points):
        return QgsGeometry.fromPointXY(points[0])
    return QgsGeometry.fromPolylineXY(points)
