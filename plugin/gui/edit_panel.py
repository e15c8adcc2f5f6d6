"""Step 2: the editor's tools, and export."""

from __future__ import annotations

from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QCursor, QKeySequence
from qgis.PyQt.QtWidgets import (
    QAction,
    QGroupBox,
    QMenu,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QToolButton,
)

from ...dpbfn.shared.editing import WarmUpEditing
from ..common import icon, tr
from ..runtime.engine import interpreter
from ..tools.base import Tool
from ..tools.check import Check
from ..tools.drawing import Delete, Draw, TraceRoad
from ..tools.edit import EditLines
from ..tools.keys import Keyboard
from ..tools.surfaces import Brush, Erase, SignOffArea
from ..workbench.desk import Desk
from ..workbench.roads import Road
from . import widgets
from .attribute_dialog import AttributeDialog
from .consent import ensure_pixel_size
from .export_menu import ExportMenu
from .more_menu import MoreMenu

NEED_A_RESULT = (TraceRoad, Check)
HINT_LINES = 3


class EditPanel(QGroupBox):
    def __init__(self, desk: Desk) -> None:
        super().__init__(tr("2. Edit"))
        bench = self._bench = desk.bench
        self._desk, self._canvas, self._keyboard = desk, bench.iface.mapCanvas(), Keyboard(bench)
        self.hint = widgets.steady_label(HINT_LINES)
        self.tools: dict[str, Any] = {}
        self.buttons: dict[str, Any] = {}
        self._hints: dict[str, str] = {}
        for entry in _tool_table():
            self._add_tool(*entry)
        self.width = widgets.number(
            widgets.WIDTHS_M, 7, "m", tr("The width of this tool's roads or strokes. Keys: [ and ]")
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
        self.export = widgets.with_menu(
            widgets.button(tr("Export"), tr("Save the roads as a file")),
            ExportMenu(bench, self).entries(),
        )
        self.more = widgets.with_menu(
            widgets.button(tr("More"), tr("Compare, use other corrections, or clear")),
            MoreMenu(desk, self).entries(),
        )
        self._last_row = QStackedWidget()
        self._lay_out()
        self._subject: tuple[object, object] = (None, None)
        self.width.valueChanged.connect(self._set_width)
        self._keyboard.width_scaled.connect(lambda by: self.width.setValue(self.width.value() * by))
        self.tools[EditLines.name].menu_wanted.connect(self._show_commands)
        self.tools[EditLines.name].attributes_wanted.connect(bench.guarded(self._edit_attributes))
        bench.changed.connect(self._show_state)
        bench.store.shelf.corrected.connect(self._show_soon, Qt.ConnectionType.QueuedConnection)
        self._show_state()

    def close_down(self) -> None:
        self._keyboard.close()
        for tool in self.tools.values():
            self._canvas.unsetMapTool(tool)
            self._canvas.removeAction(tool.action())
            tool.deleteLater()

    @property
    def active_tool(self) -> Tool | None:
        return next((tool for tool in self.tools.values() if tool.isActive()), None)

    def _add_tool(self, kind: type[Tool], text: str, key: str, hint: str) -> None:
        tool = kind(self._desk)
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
        tool.hinted.connect(lambda text: self._say(text or hint))
        self.tools[tool.name], self._hints[tool.name] = tool, hint
        if kind is Erase:  # it shares a button with Paint
            button = self.buttons[tool.name] = self.buttons[Brush.name]
            button.setMenu(QMenu(button))
            button.menu().addActions([button.defaultAction(), action])
            button.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
        else:
            self.buttons[tool.name] = (
                _main_button(action) if kind is Check else _tool_button(action)
            )

    def _lay_out(self) -> None:
        *tools, check = dict.fromkeys(self.buttons.values())
        for page in (
            widgets.row(self.export, self.more),
            widgets.answers(self._bench.on_click, self.tools[Check.name]),
        ):
            self._last_row.addWidget(page)
        self._last_row.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        layout = widgets.form(self)
        layout.addRow(check)
        self._grid = widgets.ButtonGrid(tools)
        layout.addRow(self._grid)
        layout.addRow(tr("Width"), widgets.row(self.width, self.undo, self.redo))
        layout.addRow(self.hint)
        layout.addRow(self._last_row)

    def _toggle(self, tool: Tool, wanted: bool) -> None:
        tool.action().setChecked(False)
        if not wanted:
            self._canvas.unsetMapTool(tool)
            return
        layer = self._bench.needs_imagery()
        if ensure_pixel_size(self._bench, layer):
            self._bench.store.show_corrections(layer)
            if self._bench.result is not None and interpreter() is not None:
                self._bench.ask(WarmUpEditing())
            if isinstance(tool, Brush):
                self.buttons[tool.name].setDefaultAction(tool.action())
                self._grid.fit()
            self._say(self._hints[tool.name])
            self._canvas.setMapTool(tool)
            self._canvas.setFocus()
            self._show_state()

    def _set_width(self, metres: float) -> None:
        if (tool := self.active_tool) is not None and tool.width is not None:
            tool.width.set(metres)

    def _show_commands(self) -> None:
        menu = QMenu(self._canvas)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for command in self.tools[EditLines.name].commands():
            action = menu.addAction(f"{command.text}\t{QKeySequence(command.key).toString()}")
            action.triggered.connect(self._bench.on_click(command.run))
        menu.popup(QCursor.pos())

    def _edit_attributes(self, roads: list[Road]) -> None:
        # Unreferenced, it would stay on screen, but Python could collect its slots.
        self._dialog = AttributeDialog(self._desk, roads)
        self._dialog.open()

    def _history(self) -> Any:
        corrections = self._bench.corrections
        return corrections and corrections.history

    def _say(self, text: str) -> None:
        self.hint.setText(text)
        self.hint.setToolTip(text)

    def _show_soon(self, *_: object) -> None:
        self._show_state()

    def _show_state(self) -> None:
        bench, history, checking = self._bench, self._history(), self.tools[Check.name].isActive()
        subject = (bench.imagery and bench.imagery.id(), bench.result and bench.result.id)
        same_imagery = subject[0] == self._subject[0] and bench.result is not None
        if subject != self._subject and (checking or not same_imagery):
            for tool in self.tools.values():
                self._canvas.unsetMapTool(tool)
        self._subject, active = subject, self.active_tool
        for tool in self.tools.values():
            usable = bench.result is not None or not isinstance(tool, NEED_A_RESULT)
            tool.action().setEnabled(bench.imagery is not None and usable)
        self.width.setEnabled(active is not None and active.width is not None)
        if active is not None and active.width is not None:
            self.width.setValue(active.width_m)
        self.undo.setEnabled(history is not None and history.canUndo())
        self.redo.setEnabled(history is not None and history.canRedo())
        self.export.setEnabled(bench.result is not None or history is not None)
        self.more.setEnabled(bench.imagery is not None)
        self._last_row.setCurrentIndex(int(isinstance(active, Check)))
        if active is None and bench.result is None:
            self._say(tr("Extract roads first, or draw them from scratch."))
        elif active is None:
            self._say(tr("Hold H over the map to see the bare imagery."))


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


def _tool_table() -> list[tuple[type[Tool], str, str, str]]:
    return [
        (Draw, tr("Draw"), "D", tr("Click along a road, and right-click to finish.")),
        (
            TraceRoad,
            tr("Trace"),
            "T",
            tr("Click a few points of a road: the line follows it. Right-click to finish."),
        ),
        (
            EditLines,
            tr("Edit"),
            "M",
            tr("Drag a vertex or junction. Right-click a line to name, split, join or bridge it."),
        ),
        (Delete, tr("Delete"), "X", tr("Click a line to delete it.")),
        (Brush, tr("Paint"), "B", tr("Drag to paint road surface into the mask.")),
        (Erase, tr("Unpaint"), "E", tr("Drag to take road surface out of the mask.")),
        (
            SignOffArea,
            tr("Sign off"),
            "V",
            tr("Drag a box around ground where every road is right, or click its corners."),
        ),
        (
            Check,
            tr("Check the network"),
            "Q",
            tr("Step through the places most likely to be wrong."),
        ),
    ]
