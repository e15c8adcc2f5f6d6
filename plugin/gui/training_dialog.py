"""The training dialog. It is not modal, and training goes on when it is closed."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Callable

from qgis.core import Qgis
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QImage, QPixmap, QShowEvent
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QLabel, QVBoxLayout

from ...dpbfn.shared.errors import ClassesNeededError, DpbfnError
from ...dpbfn.shared.events import Event, Notice, TrainingPoint
from ...dpbfn.shared.operation import R
from ...dpbfn.shared.results import LabelSummary, Training
from .. import settings
from ..common import icon, log, tr
from ..operations import training
from ..operations.training import TrainingRun
from ..runtime.jobs import Job, Work
from ..workbench.bench import Workbench
from . import prompts, training_words, widgets
from .curves import Curves
from .label_tabs import LabelTabs
from .pair_form import PairForm
from .training_settings import TrainingSettings

PICTURE_HEIGHT = 150


class TrainingDialog(QDialog):
    #: The user wants roads from the new model, which is now the chosen one.
    extraction_wanted = pyqtSignal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench.iface.mainWindow())
        self.setWindowTitle(tr("Train a road model"))
        self._bench = bench
        self.job: Job | None = None
        self.result_of_training: Training | None = None
        self._is_training = False
        self._notices: list[str] = []
        self.tabs, self.settings = LabelTabs(bench), TrainingSettings()
        self.curves, self.picture = Curves(), QLabel()
        self.picture.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message, self.progress = widgets.plain_label(), widgets.JobBar()
        self.preview = widgets.button(
            tr("Preview labels"), tr("See the labels as the model will"), self._on(self._preview)
        )
        self.train = widgets.button(
            tr("Train"), tr("Train in the background"), self._on(self._train)
        )
        self.train.setIcon(icon("train"))
        self.resume = widgets.button(
            tr("Resume"), tr("Go on with the unfinished training"), self._on(self._resume)
        )
        self.discard = widgets.button(
            tr("Discard"), tr("Delete the unfinished training"), self._on(self._discard)
        )
        self.stop = widgets.button(
            tr("Stop and keep the best"), tr("End now, with the best model so far"), self._stop
        )
        self.extract = widgets.button(
            tr("Extract with this model"),
            tr("Choose the new model in the panel, and extract roads with it"),
            self._extract,
        )
        self.extract.setIcon(icon("roads"))
        self._lay_out()
        bench.models_changed.connect(self.settings.list_models)

    @property
    def forms(self) -> list[PairForm]:
        return self.tabs.forms

    def showEvent(self, event: QShowEvent) -> None:
        for form in self.forms:
            form.list_layers()
        if self.job is None and (left := TrainingRun.unfinished()) is not None:
            name = Path(left.request.output).stem
            self.message.setText(
                tr("The training of {0} was not finished. You can resume it.").format(name)
            )
        self._show_state()
        super().showEvent(event)

    def _lay_out(self) -> None:
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.hide)
        for button in (
            self.preview,
            self.discard,
            self.resume,
            self.stop,
            self.train,
            self.extract,
        ):
            buttons.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
        buttons.button(QDialogButtonBox.StandardButton.Close).setAutoDefault(False)
        layout = QVBoxLayout(self)
        layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetMinimumSize)
        for widget in (
            self.tabs,
            self.settings,
            self.curves,
            self.picture,
            self.message,
            self.progress,
        ):
            layout.addWidget(widget)
        layout.setStretchFactor(self.curves, 1)
        layout.addStretch()
        layout.addWidget(buttons)
        self.resize(600, 0)

    def _on(self, action: widgets.Slot) -> widgets.Slot:
        """Errors show in the dialog, where the user is looking."""

        def run(*_: object) -> None:
            try:
                action()
            except DpbfnError as error:
                self._on_failure(error)

        return run

    def _preview(self) -> None:
        if sources := self.tabs.sources(resolution := self.settings.working_resolution):
            work = partial(training.preview, self._bench.engine, sources, resolution)
            self._start(work, self._on_preview)

    def _train(self) -> None:
        if sources := self.tabs.sources(self.settings.working_resolution):
            name, request = self.settings.name.text(), self.settings.request
            work = partial(TrainingRun.new().begin, self._bench.engine, sources, name, request)
            self._start(work, self._on_trained, is_training=True)

    def _resume(self) -> None:
        if (run := TrainingRun.unfinished()) is not None:
            self._start(partial(run.resume, self._bench.engine), self._on_trained, is_training=True)

    def _discard(self) -> None:
        run = TrainingRun.unfinished()
        if run is not None and prompts.confirm(self, tr("Delete the unfinished training?")):
            run.discard()
            self.message.clear()
            self._show_state()

    def _stop(self) -> None:
        if self.job is not None:
            self.job.feedback.finish_early.set()
            self.stop.setEnabled(False)

    def _extract(self) -> None:
        if self.result_of_training is not None:
            self._bench.models_changed.emit(self.result_of_training.model)
            self.hide()
            self.extraction_wanted.emit()

    def _start(self, work: Work[R], then: Callable[[R], None], is_training: bool = False) -> None:
        title = tr("Training a road model") if is_training else tr("Reading the labels")
        self.job, self._is_training = self._bench.jobs.start(work, then, title), is_training
        self.job.reported.connect(self._on_event)
        self.job.failed.connect(self._on_failure)
        self.job.ended.connect(self._on_end)
        self.progress.follow(self.job)
        self.result_of_training = None
        self._notices = []
        for widget in (self.curves, self.picture, self.message):
            widget.clear()
        self.stop.setEnabled(True)
        self._show_state()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Notice):
            log(event.text)
            self._notices.append(event.text)
            self.message.setText("\n".join(self._notices))
        elif isinstance(event, TrainingPoint):
            self.curves.add(event)
            if event.sample:
                self._show_picture(QPixmap.fromImage(QImage(event.sample)))
                self.message.setText(
                    tr(
                        "Ground set aside for checking: your labels (left) and the new model "
                        "(right)."
                    )
                )

    def _on_preview(self, outcome: tuple[LabelSummary, bytes]) -> None:
        summary, picture = outcome[0], QPixmap()
        picture.loadFromData(outcome[1])
        self._show_picture(picture)
        self.message.setText("\n".join([training_words.amounts(summary), *self._notices]))

    def _on_trained(self, result: Training) -> None:
        self.result_of_training = result
        self.message.setText(training_words.outcome(result))
        levels = Qgis.MessageLevel
        self._bench.say(
            training_words.headline(result), levels.Success if result.improved else levels.Info
        )
        self._bench.models_changed.emit(result.model if result.improved else settings.MODEL.get())

    def _on_failure(self, error: DpbfnError) -> None:
        self.message.setText(str(error))
        if isinstance(error, ClassesNeededError):
            any(form.ask_about(error) for form in self.forms)

    def _on_end(self) -> None:
        self.job = None
        self._show_state()

    def _show_picture(self, picture: QPixmap) -> None:
        if not picture.isNull():
            ratio, smooth = self.devicePixelRatioF(), Qt.TransformationMode.SmoothTransformation
            picture = picture.scaledToHeight(round(PICTURE_HEIGHT * ratio), smooth)
            picture.setDevicePixelRatio(ratio)
            self.picture.setPixmap(picture)

    def _show_state(self) -> None:
        idle = self.job is None
        training_now = not idle and self._is_training
        for widget in (self.tabs, self.settings, self.preview, self.train):
            widget.setVisible(not training_now)
            widget.setEnabled(idle)
        for button in (self.resume, self.discard):
            button.setVisible(idle and TrainingRun.unfinished() is not None)
        self.stop.setVisible(training_now)
        has_model = idle and self.result_of_training is not None
        self.extract.setVisible(has_model)
        (self.extract if has_model else self.train).setDefault(True)
        self.curves.setVisible(training_now or bool(self.curves.points))
