"""What the dock's parts share: the chosen imagery and result, the engine, and the message bar."""

from __future__ import annotations

import functools
import html
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Callable

from qgis.core import Qgis, QgsProject, QgsRasterLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...dpbfn.shared.errors import DpbfnError, InputError
from ...dpbfn.shared.events import Event, Notice
from ...dpbfn.shared.operation import R, Request
from ..common import NAME, log, tr
from ..project.corrections import Corrections
from ..project.library import Library
from ..project.records import Result
from ..project.refresher import Refresher
from ..project.retention import Retention
from ..runtime.engine import Engine
from ..runtime.jobs import Job, Jobs, Work, describe_os_error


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
        self._retention = Retention(is_busy=lambda: bool(self._project_jobs))
        self.library = Library(QgsProject.instance(), self._retention)
        self.refresher = Refresher(self.library, engine, self.jobs)
        self.result: Result | None = None
        self._imagery_id = ""
        self.jobs.failed.connect(self.show_error)
        self.library.failed.connect(self.show_error)
        self.library.changed.connect(self._reconsider)
        self.library.closing.connect(self._leave_project)

    def close(self) -> None:
        self.refresher.follow(None)
        self.jobs.stop()
        self.library.close()

    @property
    def imagery(self) -> QgsRasterLayer | None:
        return QgsProject.instance().mapLayer(self._imagery_id)

    @property
    def corrections(self) -> Corrections | None:
        """Those of the chosen imagery. A damaged file is reported when it is used, not here."""
        if self.imagery is None:
            return None
        with suppress(DpbfnError):
            return self.library.corrections(self.library.key_of(self.imagery))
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
        self._reconsider()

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
        job.ended.connect(self._retention.sweep)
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
        self.say(str(error), Qgis.MessageLevel.Critical)

    def say(self, text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Info) -> None:
        """The bar shows rich text, and `text` may hold the user's own."""
        seconds = 0 if level in (Qgis.MessageLevel.Critical, Qgis.MessageLevel.Warning) else 6
        self.iface.messageBar().pushMessage(
            NAME, f"<span>{html.escape(text)}</span>", level, seconds
        )

    def show_notice(self, event: Event) -> None:
        if isinstance(event, Notice):
            log(event.text)
            self.say(event.text, Qgis.MessageLevel.Warning)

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
