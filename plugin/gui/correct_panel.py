"""Step 2: the correction tools, their keys, and export."""

from __future__ import annotations

from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QEvent, QObject, QSize, Qt
from qgis.PyQt.QtGui import QKeySequence
from qgis.PyQt.QtWidgets import QAction, QGroupBox, QPushButton, QToolButton

from ...dpbfn.shared.editing import WarmUpEditing
from .. import settings
from ..common import icon, tr
from ..runtime.engine import interpreter
from ..tools import map_tools
from ..tools.review import Review
from ..workbench.bench import Workbench
from ..workbench.editor import Editor
from . import widgets
from .consent import ensure_pixel_size
from .export_actions import ExportActions

NEED_A_RESULT = ("trace", "remove", "review")
WIDTH_STEP = 1.25


class CorrectPanel(QGroupBox):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(tr("2. Correct"))
        self._bench, self._canvas = bench, bench.iface.mapCanvas()
        self.editor, self.exports = Editor(bench), ExportActions(bench, self)
        self.tools: dict[str, map_tools.Tool] = {}
        self.buttons: dict[str, Any] = {}
        self._hints: dict[str, str] = {}
        for entry in _tool_table():
            self._add_tool(*entry)
        self.review: Any = self.tools["review"]
        self.width = widgets.number(
            widgets.WIDTHS_M,
            settings.WIDTH_M.get(),
            "m",
            tr("The width of the brush, the eraser and new roads. Keys: [ and ]"),
        )
        self.width.setMinimumWidth(60)
        self.undo = widgets.icon_button(
            widgets.theme_icon("mActionUndo"),
            tr("Undo (Ctrl+Z)"),
            bench.on_click(lambda: self._history().undo()),
        )
        self.redo = widgets.icon_button(
            widgets.theme_icon("mActionRedo"),
            tr("Redo (Ctrl+Y)"),
            bench.on_click(lambda: self._history().redo()),
        )
        self.hint = widgets.plain_label()
        self.answers = widgets.row(
            widgets.button(
                tr("Yes (A)"), tr("Accept: it is a road"), bench.on_click(self.review.accept)
            ),
            widgets.button(
                tr("No (R)"), tr("Reject: it is no road"), bench.on_click(self.review.reject)
            ),
            widgets.button(tr("Skip (S)"), tr("Decide later"), bench.on_click(self.review.skip)),
        )
        self.export = widgets.with_menu(
            widgets.button(tr("Export"), tr("Save the corrected roads as a file")),
            self.exports.exports(),
        )
        self.more = widgets.with_menu(
            widgets.button(tr("More"), tr("Compare, copy, share or clear")), self.exports.others()
        )
        self._lay_out()
        self._subject: tuple[object, object] = (None, None)
        self.width.valueChanged.connect(settings.WIDTH_M.set)
        self.review.moved.connect(self.hint.setText)
        self._canvas.installEventFilter(self)
        bench.changed.connect(self._show_state)
        bench.library.corrected.connect(self._show_soon, Qt.ConnectionType.QueuedConnection)
        self._show_state()

    def close_down(self) -> None:
        self._canvas.removeEventFilter(self)
        for tool in self.tools.values():
            self._canvas.unsetMapTool(tool)
            self._canvas.removeAction(tool.action())
            tool.deleteLater()

    @property
    def active_tool(self) -> map_tools.Tool | None:
        return next((tool for tool in self.tools.values() if tool.isActive()), None)

    def eventFilter(self, watched: QObject, event: Any) -> bool:
        """An active tool's keys come before QGIS's own shortcuts, such as S and Ctrl+Z."""
        kind = event.type()
        if kind not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        if (action := self._action_for(event)) is None:
            return False
        event.accept()
        if kind == QEvent.Type.KeyPress:
            self._bench.guarded(action)()
        return True

    def _action_for(self, event: Any) -> Any:
        if (tool := self.active_tool) is None:
            return None
        key, control = event.key(), event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if event.matches(QKeySequence.StandardKey.Undo):
            return self.undo.click
        if event.matches(QKeySequence.StandardKey.Redo) or (control and key == Qt.Key.Key_Y):
            return self.redo.click
        if event.text() in ("[", "]"):
            factor = WIDTH_STEP if event.text() == "]" else 1 / WIDTH_STEP
            return partial(self.width.setValue, self.width.value() * factor)
        plain = not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        return tool.keys().get(key) if plain else None

    def _add_tool(self, kind: type[map_tools.Tool], text: str, key: str, hint: str) -> None:
        tool = kind(self._bench, self.editor)
        action = QAction(icon(tool.name), text, self)
        action.setCheckable(True)
        action.setShortcut(QKeySequence(f"Shift+{key}"))
        action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
        action.setToolTip(f"{hint} (Shift+{key})")
        action.triggered.connect(self._bench.guarded(partial(self._toggle, tool)))
        for owner in (self, self._canvas):
            owner.addAction(action)
        tool.setAction(action)
        tool.deactivated.connect(self._show_soon, Qt.ConnectionType.QueuedConnection)
        button = _main_button(action) if kind is Review else _tool_button(action)
        self.tools[tool.name], self.buttons[tool.name], self._hints[tool.name] = tool, button, hint

    def _lay_out(self) -> None:
        *tools, review = self.buttons.values()
        layout = widgets.form(self)
        layout.addRow(review)
        layout.addRow(widgets.ButtonGrid(tools))
        layout.addRow(tr("Width"), widgets.row(self.width, self.undo, self.redo))
        for widget in (self.hint, self.answers, widgets.row(self.export, self.more)):
            layout.addRow(widget)

    def _toggle(self, tool: map_tools.Tool, wanted: bool) -> None:
        tool.action().setChecked(False)
        if not wanted:
            self._canvas.unsetMapTool(tool)
            return
        layer = self._bench.needs_imagery()
        if ensure_pixel_size(self._bench, layer):
            self._bench.library.show_corrections(layer)
            if self._bench.result is not None and interpreter() is not None:
                self._bench.ask(WarmUpEditing())
            self.hint.setText(self._hints[tool.name])
            self._canvas.setMapTool(tool)
            self._canvas.setFocus()
            self._show_state()

    def _history(self) -> Any:
        corrections = self._bench.corrections
        return corrections and corrections.history

    def _show_soon(self, *_: object) -> None:
        self._show_state()

    def _show_state(self) -> None:
        bench, history = self._bench, self._history()
        subject = (bench.imagery and bench.imagery.id(), bench.result and bench.result.id)
        same_imagery = subject[0] == self._subject[0] and bench.result is not None
        if subject != self._subject and (self.review.isActive() or not same_imagery):
            for tool in self.tools.values():
                self._canvas.unsetMapTool(tool)
        self._subject = subject
        for name, tool in self.tools.items():
            usable = bench.result is not None or name not in NEED_A_RESULT
            tool.action().setEnabled(bench.imagery is not None and usable)
        self.undo.setEnabled(history is not None and history.canUndo())
        self.redo.setEnabled(history is not None and history.canRedo())
        self.export.setEnabled(bench.result is not None or history is not None)
        self.more.setEnabled(bench.imagery is not None)
        self.answers.setVisible(self.review.isActive())
        if self.active_tool is None:
            self.hint.setText(tr("Extract roads first, or label from scratch with Brush and Draw."))
        self.hint.setVisible(self.active_tool is not None or bench.result is None)


def _tool_button(action: QAction) -> QToolButton:
    button = QToolButton()
    button.setDefaultAction(action)
    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    button.setIconSize(QSize(18, 18))
    return button


def _main_button(action: QAction) -> QPushButton:
    def follow() -> None:
        button.setEnabled(action.isEnabled())
        button.setChecked(action.isChecked())

    def press() -> None:
        action.trigger()
        follow()

    button = widgets.main_button(action.text(), action.icon(), action.toolTip(), press)
    button.setCheckable(True)
    action.changed.connect(follow)
    return button


def _tool_table() -> list[tuple[type[map_tools.Tool], str, str, str]]:
    return [
        (map_tools.Brush, tr("Brush"), "B", tr("Drag to paint road.")),
        (map_tools.Draw, tr("Draw"), "D", tr("Click along a road; right-click to finish.")),
        (
            map_tools.Trace,
            tr("Trace"),
            "T",
            tr("Click two points. The road between them is found for you."),
        ),
        (map_tools.Eraser, tr("Erase"), "E", tr("Drag to erase road.")),
        (map_tools.Remove, tr("Remove"), "X", tr("Click a false road to remove it.")),
        (
            map_tools.MarkReviewed,
            tr("Reviewed"),
            "V",
            tr(
                "Drag a box, or click corners and right-click, around ground where every road is "
                "right."
            ),
        ),
        (
            Review,
            tr("Review doubts"),
            "Q",
            tr("Step through the places most likely to be wrong."),
        ),
    ]
