"""The tools that work on ground: painting and erasing the mask, and signing off."""

from __future__ import annotations

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle

from ...dpbfn.shared.corrections_format import ERASED, PAINTED
from .. import settings
from ..layers import styles
from .base import Tool, path


class Brush(Tool):
    name, kind, width = "brush", PAINTED, settings.tool_width("brush")

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        return self.editor.widen(path([*self.points, point]), self.width_m)

    def press(self, point: QgsPointXY) -> None:
        self.points = [point]

    def drag(self, point: QgsPointXY) -> None:
        if self.points:
            self.points.append(point)

    def release(self, point: QgsPointXY) -> None:
        points = self.points
        self.reset()
        if points:
            self.editor.paint(self.name, path([*points, point]), self.width_m, self.kind)


class Erase(Brush):
    name, kind, width = "eraser", ERASED, settings.tool_width("eraser")
    colour = styles.REMOVED_COLOUR


class SignOffArea(Tool):
    """Drag a rectangle, or click the corners of a polygon."""

    name, colour = "sign_off", "white"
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
            self.desk.sign_off.sign(self.name, area)

    def finish(self) -> None:
        if len(self.points) > 2:
            self.desk.sign_off.sign(self.name, QgsGeometry.fromPolygonXY([self.points]))
