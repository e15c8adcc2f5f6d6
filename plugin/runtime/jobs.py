"""Background work for the interface: a function runs in a thread, and signals tell of it."""

from __future__ import annotations

import threading
import traceback
from typing import Any, Callable

from qgis.core import QgsApplication, QgsTask
from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal

from ...dpbfn.shared.errors import CancelledError, DpbfnError, EngineError
from ...dpbfn.shared.events import Event, Feedback, Progress
from ...dpbfn.shared.operation import R
from ..common import tr

Work = Callable[[Feedback], R]


class Job(QObject):
    """All signals arrive on the main thread. `ended` follows a result, a failure or a cancel."""

    reported = pyqtSignal(object)
    succeeded = pyqtSignal(object)
    failed = pyqtSignal(object)
    ended = pyqtSignal()
    _event = pyqtSignal(object)
    _outcome = pyqtSignal(object)

    def __init__(self, work: Work[Any]) -> None:
        super().__init__()
        self._work = work
        self.feedback = Feedback(self._event.emit)
        self.delivered = False
        self.idle = threading.Event()
        self.idle.set()
        self._event.connect(self.reported, Qt.ConnectionType.QueuedConnection)
        self._outcome.connect(self._finish, Qt.ConnectionType.QueuedConnection)

    def cancel(self) -> None:
        self.feedback.cancelled.set()

    def run(self) -> bool:
        self.idle.clear()
        outcome: Any
        try:
            self.feedback.check()
            outcome = self._work(self.feedback)
        except DpbfnError as error:
            outcome = error
        except OSError as error:
            outcome = DpbfnError(describe_os_error(error))
        except Exception as error:  # or the thread would end in silence, and the job never
            outcome = EngineError(
                tr(
                    "The plugin had an internal error ({0!r}). Please report it, with the log."
                ).format(error)
            )
            outcome.details = traceback.format_exc()
        self._outcome.emit(outcome)
        self.idle.set()
        return not isinstance(outcome, DpbfnError) or isinstance(outcome, CancelledError)

    def _finish(self, outcome: Any) -> None:
        if not self.feedback.cancelled.is_set():
            self.delivered = not isinstance(outcome, DpbfnError)
            (self.succeeded if self.delivered else self.failed).emit(outcome)
        self.ended.emit()


def describe_os_error(error: OSError) -> str:
    return tr(
        "Cannot use {0}: {1}. Check that the folder is writable and the disk not full."
    ).format(error.filename or tr("a file"), error.strerror or error)


class _Task(QgsTask):
    def __init__(self, title: str, job: Job) -> None:
        super().__init__(title, QgsTask.Flag.CanCancel | QgsTask.Flag.Silent)
        self._job, self._ran = job, False
        job.reported.connect(self._show)

    def run(self) -> bool:
        self._ran = True
        return self._job.run()

    def cancel(self) -> None:
        self._job.cancel()
        super().cancel()

    def finished(self, result: bool) -> None:
        self._job.reported.disconnect(self._show)
        if not self._ran:  # cancelled while it waited
            self._job.run()

    def _show(self, event: Event) -> None:
        if isinstance(event, Progress):
            self.setProgress(100 * event.fraction)


class Jobs(QObject):
    """Keeps running jobs alive, and can stop them all."""

    failed = pyqtSignal(object)

    def __init__(self) -> None:
        super().__init__()
        self.running: dict[Job, QgsTask | None] = {}

    def start(
        self, work: Work[R], then: Callable[[R], object] | None = None, title: str = ""
    ) -> Job:
        """A job with a title is a QGIS task. Others are quick, and must not wait for a slot."""
        job = Job(work)
        if then is not None:
            job.succeeded.connect(then)
        job.failed.connect(self.failed)
        job.ended.connect(lambda: self.running.pop(job))
        self.running[job] = task = _Task(title, job) if title else None
        if task is None:
            threading.Thread(target=job.run, daemon=True).start()
        else:
            QgsApplication.taskManager().addTask(task)
        return job

    def stop(self) -> None:
        """Cancel everything, and wait for it. Nothing more is heard of these jobs."""
        jobs = list(self.running)
        for job in jobs:
            job.cancel()
            job.blockSignals(True)
        for job in jobs:
            job.idle.wait(3)
