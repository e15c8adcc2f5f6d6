"""The review queue: steps through the doubtful places, most doubtful first."""

from __future__ import annotations

from typing import Callable

from qgis.core import QgsGeometry, QgsPointXY
from qgis.PyQt.QtCore import Qt, pyqtSignal

from ...dpbfn.shared.editing import CheckNetwork, Question, Questions
from ..common import tr
from ..layers.geometry import reprojected
from ..project.records import CENTRELINES
from ..runtime.jobs import Job
from ..workbench.editor import RoadLine
from .map_tools import Tool

SURROUNDINGS_M = 200


class Review(Tool):
    """`moved` gives what to tell the user about the place now shown."""

    name, colour = "review", "white"
    moved = pyqtSignal(str)
    places: tuple[Question, ...] = ()
    position = 0
    _search: Job | None = None

    def activate(self) -> None:
        super().activate()
        self.places, self.position = (), 0
        self.moved.emit(tr("Looking for doubtful places…"))
        with self.bench.reporting():
            self.editor.needs_lines()
            library, result = self.bench.library, self.bench.needs_result()
            request = CheckNetwork(library.roads(result), str(library.path(result, CENTRELINES)))
            self._search = self.bench.ask(request, self._begin)

    def deactivate(self) -> None:
        if self._search is not None:
            self._search.cancel()
        self.places = ()
        super().deactivate()

    @property
    def line(self) -> RoadLine | None:
        if self.position >= len(self.places):
            return None
        place = self.places[self.position]
        return RoadLine(self.editor.result_reader()(place.wkb), place.width_m)

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        return self._outline()

    def keys(self) -> dict[int, Callable[[], None]]:
        return {
            Qt.Key.Key_A: self.accept,
            Qt.Key.Key_R: self.reject,
            Qt.Key.Key_S: self.skip,
            Qt.Key.Key_Backspace: lambda: self.go_to(self.position - 1),
        }

    def accept(self) -> None:
        if (line := self.line) is None:
            return
        if self.places[self.position].kind == "faint":
            self.editor.accept(self.name, line)
        else:
            self.editor.paint(self.name, line.shape, line.width_m)
        self.skip()

    def reject(self) -> None:
        if (line := self.line) is not None:
            self.editor.remove(self.name, line)
            self.skip()

    def skip(self) -> None:
        self.go_to(self.position + 1)

    def go_to(self, position: int) -> None:
        self.position = min(max(position, 0), len(self.places))
        self.show(self._outline())
        if (line := self.line) is None:
            self.moved.emit(tr("No doubtful places are left."))
            return
        canvas = self.canvas()
        around = self.editor.widen(line.shape, SURROUNDINGS_M)
        crs = canvas.mapSettings().destinationCrs()
        canvas.setExtent(reprojected(around, self.editor.crs, crs).boundingBox())
        canvas.refresh()
        question = {
            "bridge": tr("A gap was bridged here. Does the road go through?"),
            "gap": tr("Two dead ends face each other. Does a road join them?"),
            "faint": tr("The model is unsure of this. Is it a road?"),
        }[self.places[self.position].kind]
        self.moved.emit(tr("{0} of {1}. {2}").format(self.position + 1, len(self.places), question))

    def _begin(self, questions: Questions) -> None:
        self.places = questions.items
        self.go_to(0)

    def _outline(self) -> QgsGeometry:
        """A ring, so that the imagery inside it stays clear."""
        if (line := self.line) is None:
            return QgsGeometry()
        inner, outer = (self.editor.widen(line.shape, line.with_verges_m + m) for m in (2, 4))
        return outer.difference(inner)
