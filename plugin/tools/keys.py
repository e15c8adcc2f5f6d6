"""The keys of the map tools, which come before QGIS's own shortcuts, such as S and Ctrl+Z."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from qgis.core import QgsGroupLayer, QgsMapLayer
from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeySequence

from ..layers.imagery import ROLE
from ..project.legend import RESULT, YOUR_ROADS
from ..workbench.bench import Workbench
from .base import Tool
from .offers import ReviewOffers

HIDE_KEY = Qt.Key.Key_H
WIDTH_STEP = 1.25


class Keyboard(QObject):
    width_scaled = pyqtSignal(float)

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench, self._canvas = bench, bench.iface.mapCanvas()
        #: The map's layers, while the plugin's own are hidden.
        self._all_ids: list[str] | None = None
        self._canvas.installEventFilter(self)

    def close(self) -> None:
        self._canvas.removeEventFilter(self)
        self._show_overlays()

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        kind, kinds = event.type(), QEvent.Type
        released = kind == kinds.KeyRelease and event.key() == HIDE_KEY and not event.isAutoRepeat()
        if released or kind == kinds.FocusOut:
            self._show_overlays()
        if kind not in (kinds.ShortcutOverride, kinds.KeyPress):
            return False
        if (action := self._action_for(event)) is None:
            return False
        event.accept()
        if kind == kinds.KeyPress:
            self._bench.guarded(action)()
        return True

    def _action_for(self, event: Any) -> Callable[[], None] | None:
        key, control = event.key(), event.modifiers() & Qt.KeyboardModifier.ControlModifier
        plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        tool, layer = self._canvas.mapTool(), self._canvas.currentLayer()
        if key == HIDE_KEY and plain and any(map(_is_overlay, self._canvas.layers())):
            return self._hide_overlays
        in_qgis = (
            layer is not None and layer.customProperty(ROLE) == YOUR_ROADS and layer.isEditable()
        )
        if isinstance(tool, Tool) and tool.points and event.matches(QKeySequence.StandardKey.Undo):
            return tool.take_back
        corrections = self._bench.corrections if isinstance(tool, Tool) or in_qgis else None
        history: Any = corrections and corrections.history
        if isinstance(tool, ReviewOffers):  # whose answers also go to the user's own layer
            history = tool
        if history is not None and event.matches(QKeySequence.StandardKey.Undo):
            return history.undo
        if history is not None and (
            event.matches(QKeySequence.StandardKey.Redo) or (control and key == Qt.Key.Key_Y)
        ):
            return history.redo
        if not isinstance(tool, Tool):
            return None
        if tool.width and event.text() in ("[", "]"):
            return partial(self.width_scaled.emit, WIDTH_STEP ** (1 if event.text() == "]" else -1))
        action = tool.keys().get(key) if plain else None
        if action and event.isAutoRepeat() and key != Qt.Key.Key_Backspace:
            return lambda: None  # or a key held a little too long would edit line after line
        return action

    def _hide_overlays(self) -> None:
        layers = self._canvas.layers()
        self._all_ids = [layer.id() for layer in layers]
        self._canvas.setLayers([layer for layer in layers if not _is_overlay(layer)])

    def _show_overlays(self) -> None:
        if self._all_ids is not None:
            layers, self._all_ids = map(self._canvas.project().mapLayer, self._all_ids), None
            self._canvas.setLayers([layer for layer in layers if layer is not None])


def _is_overlay(layer: QgsMapLayer) -> bool:
    return bool(layer.customProperty(RESULT if isinstance(layer, QgsGroupLayer) else ROLE))
