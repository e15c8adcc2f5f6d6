"""What the dock's parts share: the chosen imagery and result, the engine, and the message bar."""

from __future__ import annotations

import functools
import html
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Callable

from qgis.core import Qgis, QgsProject, QgsRasterLayer
from qgis.gui import QgisInterface, QgsMessageBarItem
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QPushButton

from ...dpbfn.shared.errors import DpbfnError, InputError
from ...dpbfn.shared.events import Event, Notice
from ...dpbfn.shared.operation import R, Request
from ..common import NAME, log, tr
from ..project.corrections import Corrections
from ..project.orphans import orphans_on
from ..project.records import Result
from ..project.storage import MissingFolderError
from ..project.store import ProjectStore
from ..runtime.engine import Engine
from ..runtime.jobs import Job, Jobs, Work, describe_os_error
from .refresher import Refresher


class Workbench(QObject):
    """`changed` tells of another imagery layer, result or set of corrections."""

    changed = pyqtSignal()
    engine_changed = pyqtSignal()
    models_changed = pyqtSignal(str)  # the model to choose, if any

    def __init__(self, iface: QgisInterface, engine: Engine) -> None:
        super().__init__()
        self.iface, self.engine = iface, engine
        self._project_jobs: set[Job] = set()
        self.jobs = Jobs()
        self.store = ProjectStore(QgsProject.instance(), is_busy=lambda: bool(self._project_jobs))
        self.library = self.store.library
        self.refresher = Refresher(self.store, engine, self.jobs)
        self.result: Result | None = None
        self._imagery_id = ""
        self.jobs.failed.connect(self.show_error)
        self.store.failed.connect(self.show_error)
        self.store.closing.connect(self._leave_project)
        self.library.changed.connect(self._reconsider)
        self.library.outdated.connect(self._refresh)
        self.store.closing.connect(self._withdraw_offers)
        self._offers: list[QgsMessageBarItem] = []
        self.store.load()

    def close(self) -> None:
        self.refresher.follow(None)
        self._imagery_id = ""  # or a signal that is still queued would open its corrections again
        self._withdraw_offers()
        self.jobs.stop()
        self.store.close()

    @property
    def imagery(self) -> QgsRasterLayer | None:
        return QgsProject.instance().mapLayer(self._imagery_id)

    @property
    def corrections(self) -> Corrections | None:
        """Those of the chosen imagery. A damaged file is reported when it is used, not here."""
        if self.imagery is None:
            return None
        with suppress(DpbfnError):
            return self.store.shelf.of(self.library.key_of(self.imagery))
        return None

    def needs_imagery(self) -> QgsRasterLayer:
        if self.imagery is None:
            raise InputError(tr("There is no imagery. Add a raster layer to the project."))
        return self.imagery

    def needs_result(self) -> Result:
        if self.result is None:
            raise InputError(tr("This needs a result. Press Extract roads first."))
        return self.result

    @property
    def results(self) -> list[Result]:
        """Those of the chosen imagery, newest first."""
        key = self.imagery and self.library.key_of(self.imagery)
        return [
            result for result in reversed(self.library.results) if key in (None, result.imagery)
        ]

    def choose_imagery(self, layer: QgsRasterLayer | None) -> None:
        self._imagery_id = layer.id() if layer else ""
        if layer is not None and self.library.refusal is None:
            with self.reporting():
                self.store.shelf.recover(layer)
        self._reconsider()
        if layer is not None and not self.results and self.corrections is None:
            self._offer_orphans(layer)

    def show_result(self, result: Result) -> None:
        """Choose a result, and show it in place of others on the same ground."""
        legend = self.store.legend
        legend.show_result(result, self.store.storage.folder)
        legend.set_visible(result, True)
        for other in self.library.results_of(result.imagery):
            if other is not result:
                legend.hide_if_covered(other, result)
        if result in self.results:
            if self.imagery is not None:
                self.store.show_corrections(self.imagery)
            self.choose_result(result)

    def hand_over(self, key: str, layer: QgsRasterLayer) -> None:
        """Give a layer the work of imagery that has left the project."""
        if self.library.results_of(key):
            self.library.hand_over(key, layer)
            self.store.show_corrections(layer)
        else:  # corrections alone, so the layer keeps its own results
            self.store.use_corrections(layer, self.library.corrections_id(key))

    def choose_result(self, result: Result | None) -> None:
        self.result = result
        with self.reporting():
            self.refresher.follow(result)
        self.changed.emit()

    def start(
        self, work: Work[R], then: Callable[[R], object] | None = None, title: str = ""
    ) -> Job:
        """Start a job whose result belongs to this project, and which so ends with it."""
        job = self.jobs.start(work, then and self.guarded(then), title)
        job.reported.connect(self.show_notice)
        self._project_jobs.add(job)
        job.ended.connect(lambda: self._project_jobs.discard(job))
        job.ended.connect(self.store.retention.sweep)
        return job

    def ask(
        self, request: Request[R], then: Callable[[R], object] | None = None, title: str = ""
    ) -> Job:
        return self.start(functools.partial(self.engine.run, request), then, title)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Around what the user sets off: errors go to the message bar."""
        try:
            yield
        except DpbfnError as error:
            self.show_error(error)
        except OSError as error:
            self.show_error(DpbfnError(describe_os_error(error)))

    def guarded(self, action: Callable[..., Any]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            with self.reporting():
                action(*arguments)

        return call

    def on_click(self, action: Callable[[], Any]) -> Callable[..., None]:
        """A slot for a button or menu entry."""
        return lambda *_: self.guarded(action)()

    def show_error(self, error: DpbfnError) -> None:
        log(f"{error}\n{error.details}".strip(), Qgis.MessageLevel.Critical)
        if isinstance(error, MissingFolderError):
            self.offer(
                str(error),
                tr("Start again without it"),
                self.store.start_again,
                Qgis.MessageLevel.Critical,
            )
        else:
            self.say(str(error), Qgis.MessageLevel.Critical)

    def say(self, text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Info) -> None:
        seconds = 0 if level in (Qgis.MessageLevel.Critical, Qgis.MessageLevel.Warning) else 6
        self.iface.messageBar().pushMessage(NAME, _as_text(text), level, seconds)

    def offer(
        self,
        text: str,
        answer: str,
        action: Callable[[], None],
        level: Qgis.MessageLevel = Qgis.MessageLevel.Info,
    ) -> None:
        """A message that stays, with one button."""
        bar = self.iface.messageBar()
        item, button = bar.createMessage(NAME, _as_text(text)), QPushButton(answer)
        button.clicked.connect(self.on_click(action))
        button.clicked.connect(self._withdraw_offers)
        item.layout().addWidget(button)
        bar.pushWidget(item, level, 0)
        self._offers.append(item)

    def show_notice(self, event: Event) -> None:
        if isinstance(event, Notice):
            log(event.text)
            self.say(event.text, Qgis.MessageLevel.Warning)

    def _withdraw_offers(self) -> None:
        """Their buttons must not act on another project."""
        bar = self.iface.messageBar()
        for item in bar.items():
            if item in self._offers:
                bar.popWidget(item)
        self._offers = []

    def _offer_orphans(self, layer: QgsRasterLayer) -> None:
        project, layer_id = QgsProject.instance(), layer.id()

        def accept(key: str) -> None:
            if (still_there := project.mapLayer(layer_id)) is not None:
                self.hand_over(key, still_there)

        for orphan in orphans_on(layer, self.store, project):
            text = tr("This project holds your work on {0}, which is no longer in it.")
            answer = tr("Use it with this imagery")
            self.offer(text.format(orphan.name), answer, functools.partial(accept, orphan.key))

    def _refresh(self, result: Result) -> None:
        if result is self.result:
            with self.reporting():
                self.refresher.follow(result)

    def _reconsider(self) -> None:
        results = self.results
        if any(result is self.result for result in results):
            self.changed.emit()
        else:
            self.choose_result(results[0] if results else None)

    def _leave_project(self) -> None:
        for job in self._project_jobs:
            job.cancel()
        self.choose_result(None)


def _as_text(text: str) -> str:
    """The bar shows rich text, and `text` may hold the user's own."""
    return f"<span>{html.escape(text)}</span>"
