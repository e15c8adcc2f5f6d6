"""The tool that selects lines and changes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable, NamedTuple

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle
from qgis.gui import QgsMapMouseEvent
from qgis.PyQt.QtCore import Qt, pyqtSignal

from ...dpbfn.shared.errors import InputError
from ..common import tr
from ..workbench import line_edits
from ..workbench.desk import Desk
from ..workbench.line_edits import Change
from ..workbench.roads import Road, Ruler
from .base import SNAP_PX, Keys, Tool, path
from .overlay import Overlay

SELECTED_COLOUR = "#ffff00"
DRAG_PX = 4


class Command(NamedTuple):
    text: str
    key: Qt.Key
    run: Callable[[], None]


class Grip(NamedTuple):
    """The place that a drag moves, and the lines that meet there."""

    point: QgsPointXY
    roads: list[Road]


class EditLines(Tool):
    """A command works on the selected lines or, with none, on the line under the pointer."""

    name, colour = "edit", "white"
    menu_wanted = pyqtSignal()
    attributes_wanted = pyqtSignal(list)

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.selection: list[Road] = []
        self._selected = Overlay(self.canvas(), SELECTED_COLOUR, 3)
        self._vertices = Overlay(self.canvas(), self.colour, 1)
        self._pressed: QgsPointXY | None = None
        self._grip: Grip | None = None
        self._is_dragging = False
        self._reshaped: Road | None = None
        self._corrections = desk.bench.corrections
        desk.bench.store.shelf.corrected.connect(self._forget_selection)
        desk.bench.changed.connect(self._follow_corrections)

    def commands(self) -> list[Command]:
        return [
            Command(tr("Attributes…"), Qt.Key.Key_A, self._attributes),
            Command(tr("Select the whole street"), Qt.Key.Key_W, self._select_street),
            Command(tr("Reshape"), Qt.Key.Key_R, self._begin_reshape),
            Command(tr("Straighten"), Qt.Key.Key_L, self._straighten),
            Command(tr("Split here"), Qt.Key.Key_S, self._split),
            Command(tr("Join"), Qt.Key.Key_J, self._join),
            Command(tr("Bridge: cross without joining"), Qt.Key.Key_B, self._separate),
            Command(tr("Delete this vertex"), Qt.Key.Key_V, self._delete_vertex),
            Command(tr("Delete the line"), Qt.Key.Key_Delete, self._delete),
        ]

    def keys(self) -> Keys:
        if self._reshaped is not None:
            return super().keys()
        return {Qt.Key.Key_Escape: self.reset, **{one.key: one.run for one in self.commands()}}

    @property
    def snaps(self) -> bool:
        return self._reshaped is not None or (self._is_dragging and self._grip is not None)

    def snap_targets(self, point: QgsPointXY) -> list[Road]:
        moving = {road.key for road in self._grip.roads} if self._grip else set()
        return [road for road in super().snap_targets(point) if road.key not in moving]

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        if self._reshaped is not None:
            return path([*self.points, point])
        if self._is_dragging and self._grip is not None:
            return _together(self._move(self._grip, point).add)
        if self._is_dragging and self._pressed is not None:
            return QgsGeometry.fromRect(QgsRectangle(self._pressed, point))
        road = self.road_at(point)
        self._vertices.show(
            QgsGeometry.fromMultiPointXY(road.points if road else []), self.editor.crs
        )
        return road.shape if road else QgsGeometry()

    def press(self, point: QgsPointXY) -> None:
        if self._reshaped is None:
            self._pressed, self._grip = point, self._grip_at(point)

    def drag(self, point: QgsPointXY) -> None:
        if (
            self._pressed is not None
            and self._pressed.distance(point) > self.reach * DRAG_PX / SNAP_PX
        ):
            self._is_dragging = True

    def release(self, point: QgsPointXY) -> None:
        self.drag(point)
        pressed, grip, dragged = self._pressed, self._grip, self._is_dragging
        self._pressed, self._grip, self._is_dragging = None, None, False
        if self._reshaped is not None:
            self.points.append(point)
        elif pressed is None:  # Escape has ended the drag
            return
        elif dragged and grip is not None:
            self.editor.reroute("move", self._move(grip, point))
        elif dragged:
            box = QgsRectangle(pressed, point)
            self._choose([road for road in self.network.within(box) if road.shape.intersects(box)])
        else:
            self._choose(self.network.near(point, self.reach)[:1])
        self.show(self.preview(point))

    def canvasDoubleClickEvent(self, event: QgsMapMouseEvent) -> None:
        if self._reshaped is None and self.road_at(self.pointer) is not None:
            self.selection = []
            self.bench.guarded(self._select_street)()

    def right_click(self) -> None:
        if self._reshaped is not None:
            self.end()
            return
        road = self.road_at(self.pointer)
        if road is not None and road.key not in {one.key for one in self.selection}:
            self.select([road])
        if self.selection:
            self.menu_wanted.emit()

    def finish(self) -> None:
        if self._reshaped is not None and len(self.points) > 1:
            change = line_edits.reshape(self._reshaped, self.points, self.reach, self._ruler)
            self.editor.reroute("reshape", change)

    def reset(self) -> None:
        self._pressed, self._grip, self._is_dragging, self._reshaped = None, None, False, None
        self._forget_selection()
        super().reset()

    def select(self, roads: list[Road]) -> None:
        self.selection = roads
        self._selected.show(_together(roads), self.editor.crs)
        text = tr("Lines selected: {0}. Right-click for the commands and their keys.")
        self.hinted.emit(text.format(len(roads)) if roads else "")

    def _follow_corrections(self) -> None:
        """The selected lines belong to one set of corrections."""
        before, self._corrections = self._corrections, self.bench.corrections
        if before not in (None, self._corrections):
            self.reset()

    def _forget_selection(self, *_: object) -> None:
        """Any edit or undo may have replaced the lines."""
        self.selection = []
        for overlay in (self._selected, self._vertices, self.overlay):
            overlay.hide()
        if self.isActive():
            self.hinted.emit("")

    def _choose(self, roads: list[Road]) -> None:
        if self.modifiers & Qt.KeyboardModifier.ShiftModifier:
            had, new = ({road.key for road in group} for group in (self.selection, roads))
            both = had & new
            roads = [road for road in [*self.selection, *roads] if road.key not in both]
        self.select(roads)

    @property
    def _ruler(self) -> Ruler:
        return self.network.ruler(QgsGeometry.fromPointXY(self.pointer))

    def _subjects(self) -> list[Road]:
        if not (roads := self.selection or self.network.near(self.pointer, self.reach)[:1]):
            raise InputError(tr("Point at a line, or select one."))
        return roads

    def _subject(self) -> Road:
        return min(self._subjects(), key=lambda road: road.distance(self.pointer))

    def _node_near(self, point: QgsPointXY) -> QgsPointXY | None:
        """The nearest junction, crossing or dead end within reach."""
        roads = self.network.near(point, self.reach)
        nodes = [end for road in roads for end in road.ends]
        for other in roads[1:]:
            nodes += roads[0].crossings(other)
        return min(
            (n for n in nodes if point.distance(n) <= self.reach), key=point.distance, default=None
        )

    def _grip_at(self, point: QgsPointXY) -> Grip | None:
        """A junction first, then a vertex, and else a new vertex."""
        if (road := self.road_at(point)) is None:
            return None
        vertex, place = min(road.points, key=point.distance), self._node_near(point)
        if place is None:
            place = vertex if point.distance(vertex) <= self.reach else road.nearest(point)
        there = self.network.at(place)
        road = min(there, key=lambda one: one.distance(point), default=road)
        return Grip(place, line_edits.joined_at(road, place, there or [road], self._ruler))

    def _move(self, grip: Grip, target: QgsPointXY) -> Change:
        return line_edits.move(grip.roads, grip.point, target, self._ruler)

    def _attributes(self) -> None:
        self.select(self._subjects())
        self.attributes_wanted.emit(self.selection)

    def _select_street(self) -> None:
        streets: dict[bytes, Road] = {}
        for road in self._subjects():
            if road.key not in streets:
                streets.update({one.key: one for one in self.network.street(road)})
        self.select(list(streets.values()))

    def _begin_reshape(self) -> None:
        self.select([road := self._subject()])
        self._reshaped = road
        self.hinted.emit(tr("Click the new course, starting on the line. Right-click to finish."))

    def _straighten(self) -> None:
        self.editor.reroute("straighten", line_edits.straighten(self._subjects()))

    def _split(self) -> None:
        self.editor.change("split", line_edits.split(self._subject(), self.pointer, self._ruler))

    def _join(self) -> None:
        self.editor.change("join", line_edits.join(self.selection, self._ruler))

    def _separate(self) -> None:
        node = self._node_near(self.pointer)
        if node is None:
            raise InputError(tr("Point at a place where two roads cross."))
        self.editor.change("bridge", self.editor.separation(node, self._subject()))

    def _delete_vertex(self) -> None:
        road = self._subject()
        change = line_edits.without_vertex(road, min(road.points, key=self.pointer.distance))
        self.editor.reroute("delete", change)

    def _delete(self) -> None:
        self.editor.change("delete", Change(drop=self._subjects()))


def _together(roads: Sequence[Road]) -> QgsGeometry:
    return QgsGeometry.collectGeometry([road.shape for road in roads])
