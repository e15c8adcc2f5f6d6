"""What the map tools share. Each shows what it is about to do, and hands that to the editor."""

from __future__ import annotations

import contextlib
from typing import Callable

from qgis.core import QgsGeometry, QgsPointLocator, QgsPointXY
from qgis.gui import QgsMapMouseEvent, QgsMapToolAdvancedDigitizing, QgsSnapIndicator
from qgis.PyQt.QtCore import QPoint, Qt, pyqtSignal

from ...dpbfn.shared.errors import DpbfnError
from ..layers import styles
from ..settings import Setting
from ..workbench.desk import Desk
from ..workbench.roads import Road
from .overlay import Overlay

SNAP_PX = 10
LEFT = Qt.MouseButton.LeftButton
Keys = dict[int, Callable[[], None]]


class Tool(QgsMapToolAdvancedDigitizing):
    """`name` is the tool's in the file of corrections. Points are in the imagery's CRS."""

    #: What to tell the user now, in place of the tool's usual hint; "" for that again.
    hinted = pyqtSignal(str)
    name = ""
    colour = styles.CORRECTED_COLOUR
    #: Each tool that has a width keeps its own.
    width: Setting[float] | None = None
    #: Whether QGIS's Advanced Digitizing panel guides it.
    constructs = False

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk.bench.iface.mapCanvas(), desk.bench.iface.cadDockWidget())
        self.desk, self.bench, self.editor = desk, desk.bench, desk.editor
        self.network = desk.editor.network
        self.points: list[QgsPointXY] = []
        #: Where the pointer is, and the keys held with the last click.
        self.pointer, self.modifiers = QgsPointXY(), Qt.KeyboardModifier.NoModifier
        self.overlay = Overlay(self.canvas(), self.colour)
        self._indicator, self._is_pressed = QgsSnapIndicator(self.canvas()), False
        self.setAdvancedDigitizingAllowed(self.constructs)
        self.setAutoSnapEnabled(False)
        self.setSnapToLayerGridEnabled(False)
        self.setCursor(Qt.CursorShape.CrossCursor)

    @property
    def width_m(self) -> float:
        return self.width.get() if self.width else 0

    @property
    def snaps(self) -> bool:
        return False

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        """What would change if the gesture ended at `point`."""
        return QgsGeometry()

    def press(self, point: QgsPointXY) -> None:
        """The left button went down."""

    def drag(self, point: QgsPointXY) -> None:
        """The pointer moved with the left button down."""

    def release(self, point: QgsPointXY) -> None:
        """The left button came up."""

    def finish(self) -> None:
        """A right click, or Enter."""

    def right_click(self) -> None:
        self.end()

    def keys(self) -> Keys:
        return {
            Qt.Key.Key_Return: self.end,
            Qt.Key.Key_Enter: self.end,
            Qt.Key.Key_Escape: self.reset,
            Qt.Key.Key_Backspace: self.take_back,
        }

    def end(self) -> None:
        try:
            self.finish()
        finally:
            self.reset()

    def take_back(self) -> None:
        del self.points[-1:]
        self.show(self.preview(self.pointer))

    def reset(self) -> None:
        self.points = []
        self.overlay.hide()
        self._indicator.setMatch(QgsPointLocator.Match())
        if self.constructs:
            self.cadDockWidget().clearPoints()

    def show(self, shape: QgsGeometry) -> None:
        self.overlay.show(shape, self.editor.crs)

    def deactivate(self) -> None:
        self.reset()
        super().deactivate()

    def cadCanvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == LEFT:
            self._is_pressed = True
            with self.bench.reporting():
                if not self.points:
                    self.desk.places.attend(self._under(event.originalPixelPoint()))
                self.press(self._locate(event))

    def cadCanvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        # A click reports what is wrong; a mere move would flood the message bar.
        with contextlib.suppress(DpbfnError):
            point = self._locate(event)
            if event.buttons() & LEFT:
                self.drag(point)
            self.show(self.preview(point))

    def cadCanvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        with self.bench.reporting():
            # A double click ends with a release that had no press.
            if event.button() == LEFT and self._is_pressed:
                self._is_pressed = False
                self.release(self._locate(event))
            elif event.button() == Qt.MouseButton.RightButton:
                self._locate(event)
                self.right_click()

    @property
    def reach(self) -> float:
        """The snapping distance, in the imagery's units."""
        centre = self.canvas().rect().center()
        return self._under(centre).distance(self._under(centre + QPoint(SNAP_PX, 0)))

    def road_at(self, point: QgsPointXY) -> Road | None:
        return next(iter(self.network.near(point, self.reach)), None)

    def snap_targets(self, point: QgsPointXY) -> list[Road]:
        return self.network.near(point, self.reach)

    def _under(self, pixel: QPoint) -> QgsPointXY:
        return self.toLayerCoordinates(self.bench.needs_imagery(), pixel)

    def _locate(self, event: QgsMapMouseEvent) -> QgsPointXY:
        """QGIS's own snapping and constraints come first, where the user has turned them on."""
        imagery, match = self.bench.needs_imagery(), QgsPointLocator.Match()
        constrained = self.constructs and self.cadDockWidget().cadEnabled()
        if self.snaps and not constrained:
            event.snapPoint()
            match = event.mapPointMatch()
        self.pointer = self.toLayerCoordinates(imagery, event.mapPoint())
        self.modifiers = event.modifiers()
        free = self.modifiers & Qt.KeyboardModifier.ControlModifier
        if self.snaps and not (constrained or free or match.isValid()):
            kind, self.pointer = self._on_network(self.pointer)
            match = QgsPointLocator.Match(
                kind, None, 0, 0, self.toMapCoordinates(imagery, self.pointer)
            )
        self._indicator.setMatch(match)
        return self.pointer

    def _on_network(self, point: QgsPointXY) -> tuple[QgsPointLocator.Type, QgsPointXY]:
        """A junction or dead end first, and else a line."""
        kinds, roads = QgsPointLocator.Type, self.snap_targets(point)
        ends = [end for road in roads for end in road.ends] + self.points[:-2][:1]
        if ends and point.distance(end := min(ends, key=point.distance)) <= self.reach:
            return kinds.Vertex, end
        return (kinds.Edge, roads[0].nearest(point)) if roads else (kinds.Invalid, point)


def path(points: list[QgsPointXY]) -> QgsGeometry:
    if all(point == points[0] for point in points):
        return QgsGeometry.fromPointXY(points[0])
    return QgsGeometry.fromPolylineXY(points)
