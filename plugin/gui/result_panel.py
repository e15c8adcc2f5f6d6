"""The chosen result: its threshold, extending it and deleting it."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QLabel, QSlider, QWidget

from ..common import tr
from ..workbench.bench import Workbench
from . import prompts, widgets

#: Keys and the wheel have no release, so the mask follows them after a pause.
KEY_PAUSE_MS = 400


class ResultPanel(QWidget):
    def __init__(self, bench: Workbench, extend: widgets.Slot) -> None:
        super().__init__()
        self._bench = bench
        self.results = widgets.choices(
            {}, tr("The result that the threshold, the tools and Export work on")
        )
        self.extend = widgets.icon_button(
            widgets.theme_icon("symbologyAdd"),
            tr("Extend this result: extract the chosen area, and join it to this network"),
            extend,
        )
        self.delete = widgets.icon_button(
            widgets.theme_icon("mActionDeleteSelected"),
            tr("Delete this result and its files"),
            bench.on_click(self._delete),
        )
        self.slider, self._value = QSlider(Qt.Orientation.Horizontal), QLabel()
        self.slider.setMinimumWidth(40)
        self.slider.setRange(5, 95)
        self.slider.setToolTip(
            tr("How sure the model must be. Lower finds more roads, and more false ones.")
        )
        self._pause = QTimer(self, singleShot=True, interval=KEY_PAUSE_MS, timeout=self._commit)
        layout = widgets.form(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addRow(widgets.row(self.results, self.extend, self.delete))
        layout.addRow(tr("Threshold"), widgets.row(self.slider, self._value))
        self.results.activated.connect(bench.guarded(self._choose))
        self.slider.valueChanged.connect(self._preview)
        self.slider.sliderReleased.connect(self._commit)
        bench.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        result, results = self._bench.result, self._bench.results
        self.setVisible(result is not None)
        self.results.clear()
        for one in results:
            self.results.addItem(f"{one.name} ({one.model.name})" if one.model else one.name)
        if result is not None and result in results:
            self.results.setCurrentIndex(results.index(result))
            if not (self.slider.isSliderDown() or self._pause.isActive()):
                self.slider.blockSignals(True)
                self.slider.setValue(round(100 * result.threshold))
                self.slider.blockSignals(False)
        self._value.setText(f"{self.slider.value()}%")

    def _choose(self, index: int) -> None:
        self._bench.show_result(self._bench.results[index])

    def _preview(self, percent: int) -> None:
        self._value.setText(f"{percent}%")
        if self._bench.result is not None:
            self._bench.store.legend.preview(self._bench.result, percent / 100)
            if not self.slider.isSliderDown():
                self._pause.start()

    def _commit(self) -> None:
        if (result := self._bench.result) is not None:
            self._bench.library.set_threshold(result, self.slider.value() / 100)

    def _delete(self) -> None:
        result = self._bench.needs_result()
        question = tr("Delete {0} and its files? Your corrections are kept.").format(result.name)
        if prompts.confirm(self, question):
            self._bench.choose_result(None)
            self._bench.store.delete_result(result)
