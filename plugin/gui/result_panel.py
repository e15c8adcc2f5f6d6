"""The chosen run: its threshold, extending it and deleting it."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QLabel, QSlider, QWidget

from ..common import tr
from ..workbench import Workbench
from . import prompts, widgets

#: Keys and the wheel have no release, so the mask follows them after a pause.
KEY_PAUSE_MS = 400


class ResultPanel(QWidget):
    def __init__(self, bench: Workbench, extend: widgets.Slot) -> None:
        super().__init__()
        self._bench = bench
        self.runs = widgets.choices(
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
        layout.addRow(widgets.row(self.runs, self.extend, self.delete))
        layout.addRow(tr("Threshold"), widgets.row(self.slider, self._value))
        self.runs.activated.connect(bench.guarded(self._choose))
        self.slider.valueChanged.connect(self._preview)
        self.slider.sliderReleased.connect(self._commit)
        bench.changed.connect(self._show)
        self._show()

    def _show(self) -> None:
        run, runs = self._bench.run, self._bench.runs
        self.setVisible(run is not None)
        self.runs.clear()
        self.runs.addItems([one.name for one in runs])
        if run in runs:
            self.runs.setCurrentIndex(runs.index(run))
            if not (self.slider.isSliderDown() or self._pause.isActive()):
                self.slider.blockSignals(True)
                self.slider.setValue(round(100 * run.threshold))
                self.slider.blockSignals(False)
        self._value.setText(f"{self.slider.value()}%")

    def _choose(self, index: int) -> None:
        run, library = self._bench.runs[index], self._bench.library
        library.legend.show_run(run, library.folder)
        library.legend.set_visible(run, True)
        for other in self._bench.runs:
            if other is not run:
                library.legend.hide_if_covered(other, run)
        if self._bench.imagery is not None:
            library.show_corrections(self._bench.imagery)
        self._bench.choose_run(run)

    def _preview(self, percent: int) -> None:
        self._value.setText(f"{percent}%")
        if self._bench.run is not None:
            self._bench.library.legend.preview(self._bench.run, percent / 100)
            if not self.slider.isSliderDown():
                self._pause.start()

    def _commit(self) -> None:
        if (run := self._bench.run) is not None:
            run.threshold = self.slider.value() / 100
            self._bench.library.record()
            self._bench.choose_run(run)

    def _delete(self) -> None:
        run = self._bench.needs_run()
        question = tr("Delete {0} and its files? Your corrections are kept.").format(run.name)
        if prompts.confirm(self, question):
            self._bench.choose_run(None)
            self._bench.library.delete_run(run)
