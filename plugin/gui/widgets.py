"""Small widgets and layout helpers that the panels share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable

from qgis.core import Qgis, QgsApplication, QgsProject
from qgis.gui import QgsCollapsibleGroupBox, QgsDoubleSpinBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon, QResizeEvent
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ...dpbfn.shared.events import Event, Progress
from ...dpbfn.shared.results import duration
from ..common import tr
from ..layers.imagery import ROLE
from ..runtime.jobs import Job
from ..settings import Setting
from ..tools.queue import QueueTool

Slot = Callable[..., None]
WIDTHS_M = (1, 200)


def theme_icon(name: str) -> QIcon:
    return QgsApplication.getThemeIcon(f"/{name}.svg")


def plain_label(text: str = "") -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    return label


def steady_label(lines: int) -> QLabel:
    """Of a fixed height, so that nothing moves when its text changes."""
    label = plain_label()
    label.setAlignment(Qt.AlignmentFlag.AlignTop)
    label.setFixedHeight(lines * label.fontMetrics().lineSpacing() + 2)
    return label


def answers(as_slot: Callable[[Callable[[], None]], Slot], queue: QueueTool) -> QWidget:
    return row(
        button(tr("Yes (Y)"), tr("Answer yes"), as_slot(lambda: queue.answer(True))),
        button(tr("No (N)"), tr("Answer no"), as_slot(lambda: queue.answer(False))),
        button(tr("Skip (S)"), tr("Decide later"), as_slot(queue.skip)),
    )


def main_button(text: str, icon: QIcon, tip: str, slot: Slot) -> QPushButton:
    button = QPushButton(icon, text)
    font = button.font()
    font.setBold(True)
    button.setFont(font)
    button.setMinimumHeight(2 * button.fontMetrics().height())
    button.setToolTip(tip)
    button.clicked.connect(slot)
    return button


def button(text: str, tip: str, slot: Slot | None = None) -> QPushButton:
    made = QPushButton(text)
    made.setToolTip(tip)
    made.setAutoDefault(False)
    made.setMinimumWidth(made.fontMetrics().horizontalAdvance(f" {text} "))  # for a narrow dock
    if slot is not None:
        made.clicked.connect(slot)
    return made


def icon_button(icon: QIcon, tip: str, slot: Slot | None = None) -> QToolButton:
    made = QToolButton()
    made.setIcon(icon)
    made.setToolTip(tip)
    made.setAccessibleName(tip)
    made.setAutoRaise(True)
    if slot is not None:
        made.clicked.connect(slot)
    return made


def with_menu(owner: Any, entries: dict[str, Slot]) -> Any:
    menu = QMenu(owner)
    for text, slot in entries.items():
        menu.addAction(text).triggered.connect(slot)
    owner.setMenu(menu)
    if isinstance(owner, QToolButton):
        owner.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return owner


def remembered(text: str, tip: str, setting: Setting[bool]) -> QCheckBox:
    box = QCheckBox(text)
    box.setToolTip(tip)
    box.setChecked(setting.get())
    box.toggled.connect(setting.set)
    return box


def shrinkable(combo: QComboBox, tip: str) -> Any:
    """A long layer name must not widen the dock."""
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setToolTip(tip)
    combo.setMinimumContentsLength(2)
    combo.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


def choices(entries: dict[str, Any], tip: str) -> QComboBox:
    combo = shrinkable(QComboBox(), tip)
    for text, value in entries.items():
        combo.addItem(text, value)
    return combo


def device_choices() -> QComboBox:
    return choices(
        {tr("Automatic"): "auto", "CPU": "cpu", tr("NVIDIA GPU"): "cuda", tr("Apple GPU"): "mps"},
        tr("Where the work is done. Automatic takes a graphics card if there is one."),
    )


def layer_choices(filters: Any, tip: str) -> QgsMapLayerComboBox:
    combo = shrinkable(QgsMapLayerComboBox(), tip)
    combo.setFilters(Qgis.LayerFilters(filters))
    return combo


def leave_out_own_layers(combo: QgsMapLayerComboBox) -> None:
    layers = QgsProject.instance().mapLayers().values()
    combo.setExceptedLayerList([layer for layer in layers if layer.customProperty(ROLE)])


def row(*widgets: QWidget) -> QWidget:
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def form(parent: QWidget) -> QFormLayout:
    layout = QFormLayout(parent)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setVerticalSpacing(4)
    return layout


def advanced() -> QgsCollapsibleGroupBox:
    box = QgsCollapsibleGroupBox(tr("Advanced"))
    box.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # its arrow is what the keyboard can work
    box.findChild(QToolButton).setToolTip(tr("Settings that most work does not need"))
    box.setSaveCollapsedState(False)
    box.setCollapsed(True)
    return box


def number(limits: tuple[float, float], value: float, unit: str, tip: str) -> QgsDoubleSpinBox:
    box = QgsDoubleSpinBox()
    box.setRange(*limits)
    box.setDecimals(1)
    box.setSuffix(f" {unit}")
    box.setShowClearButton(False)
    box.setToolTip(tip)
    box.setValue(value)
    return box


def order_tabs(top: QWidget) -> None:
    """Make the Tab key follow the layouts, and not the order in which the widgets were made."""
    stops = [one for one in _laid_out(top) if one.focusPolicy() & Qt.FocusPolicy.TabFocus]
    for first, second in zip(stops, stops[1:]):
        QWidget.setTabOrder(first, second)


def _laid_out(widget: QWidget) -> Iterator[QWidget]:
    collapsible = isinstance(widget, QgsCollapsibleGroupBox)
    yield widget.findChild(QToolButton) if collapsible else widget
    layout = widget.layout()
    for index in range(layout.count() if layout else 0):
        if (child := layout.itemAt(index).widget()) is not None:
            yield from _laid_out(child)


class ButtonGrid(QWidget):
    """Three columns, or two where three would not fit."""

    def __init__(self, buttons: list[QToolButton]) -> None:
        super().__init__()
        self._buttons, self._grid = buttons, QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        for one in buttons:
            one.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._arrange(3)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def fit(self) -> None:
        """Also after a button's text has changed."""
        self._arrange(3 if self.width() >= sum(self._column_widths(3)) + 4 else 2)

    def _column_widths(self, columns: int) -> list[int]:
        widths = [one.sizeHint().width() for one in self._buttons]
        return [max(widths[column::columns]) for column in range(columns)]

    def _arrange(self, columns: int) -> None:
        for index, one in enumerate(self._buttons):
            self._grid.addWidget(one, *divmod(index, columns))
        for column, width in enumerate([*self._column_widths(columns), 0]):
            self._grid.setColumnStretch(column, width)


class JobBar(QWidget):
    """Progress, time left and Cancel. Hidden while there is no job."""

    def __init__(self) -> None:
        super().__init__()
        self.job: Job | None = None
        self.bar, self.label = QProgressBar(), plain_label()
        self.cancel = button(tr("Cancel"), tr("Stop this job"), self._cancel)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(self.bar, self.cancel))
        layout.addWidget(self.label)
        self.hide()

    def follow(self, job: Job) -> None:
        def end() -> None:
            if self.job is job:
                self.job = None
                self.hide()

        self.job = job
        self.bar.setRange(0, 0)
        self.label.setText(tr("Starting"))
        job.reported.connect(self._show)
        job.ended.connect(end)
        self.show()

    def _cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.label.setText(tr("Cancelling"))

    def _show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.bar.setRange(0, 1000)
            self.bar.setValue(round(1000 * event.fraction))
            left = event.seconds_left
            self.label.setText(
                tr("{0}: {1} left").format(event.stage, duration(left)) if left else event.stage
            )
