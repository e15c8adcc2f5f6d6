"""A tool that steps through places, and takes a one-key answer about each."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsGeometry, QgsPointXY
from qgis.PyQt.QtCore import Qt

from ..common import tr
from ..layers.geometry import reprojected
from ..workbench.desk import Desk
from .base import Keys, Tool
from .overlay import Overlay

SURROUNDINGS_M = 160


class QueueTool(Tool):
    """A subclass says what an item looks like, what to ask of it, and what an answer does."""

    colour = "white"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.items: list[Any] = []
        self.position = 0
        self._skipped: set[int] = set()
        self._subject = Overlay(self.canvas(), self.colour, 1)

    def shape_of(self, item: Any) -> tuple[QgsGeometry, float]:
        """With the width in metres of the road that it is about."""
        raise NotImplementedError

    def question_of(self, item: Any) -> str:
        raise NotImplementedError

    def decide(self, item: Any, yes: bool) -> None:
        raise NotImplementedError

    def still_stands(self, item: Any) -> bool:
        """False where an earlier answer has settled it."""
        return True

    def all_answered(self) -> None:
        self.hinted.emit(tr("Nothing is left to check."))

    @property
    def item(self) -> Any:
        return self.items[self.position] if self.position < len(self.items) else None

    def begin(self, items: list[Any]) -> None:
        self.items, self._skipped = items, set()
        self.go_to(0)

    def activate(self) -> None:
        super().activate()
        self.items, self.position, self._skipped = [], 0, set()

    def reset(self) -> None:
        self._subject.hide()
        super().reset()

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        return self.overlay.shape

    def right_click(self) -> None:
        """The outline stays."""

    def keys(self) -> Keys:
        return {
            Qt.Key.Key_Y: lambda: self.answer(True),
            Qt.Key.Key_N: lambda: self.answer(False),
            Qt.Key.Key_S: self.skip,
            Qt.Key.Key_Backspace: self.go_back,
        }

    def answer(self, yes: bool) -> None:
        if self.item is not None and self.still_stands(self.item):
            self.decide(self.item, yes)
            self._skipped.discard(self.position)
        if self.item is not None:
            self.go_to(self.position + 1)

    def skip(self) -> None:
        if self.item is not None:
            self._skipped.add(self.position)
            self.go_to(self.position + 1)
        elif self._skipped:
            self.begin([self.items[position] for position in sorted(self._skipped)])

    def go_back(self) -> None:
        if self.items:
            self.position = max(self.position - 1, 0)
            self._present()

    def go_to(self, position: int) -> None:
        self.position = position
        while self.item is not None and not self.still_stands(self.item):
            self._skipped.discard(self.position)
            self.position += 1
        self._present()

    def _present(self) -> None:
        if self.item is None:
            self.reset()
            if self._skipped:
                text = tr("Not finished: you skipped {0}. Press S to see them again.")
                self.hinted.emit(text.format(len(self._skipped)))
            else:
                self.all_answered()
            return
        shape, width_m = self.shape_of(self.item)
        # A ring, so that the imagery inside it stays clear.
        inner, outer = (self.editor.widen(shape, 1.5 * width_m + more) for more in (6, 8))
        self.show(outer.difference(inner))
        self._subject.show(shape, self.editor.crs)
        canvas = self.canvas()
        around, crs = (
            self.editor.widen(shape, SURROUNDINGS_M),
            canvas.mapSettings().destinationCrs(),
        )
        canvas.setExtent(reprojected(around, self.editor.crs, crs).boundingBox())
        canvas.refresh()
        count = tr("{0} of {1}.").format(self.position + 1, len(self.items))
        self.hinted.emit(f"{count} {self.question_of(self.item)}")
