"""The engine as the plugin sees it: run a request in the right worker, from any thread."""

from __future__ import annotations

import os
import threading

from ...dpbfn.shared.errors import EngineError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.operation import Lane, R, Request
from ...dpbfn.shared.staging import remove_partial
from .. import settings
from ..common import log, profile_folder, tr
from . import host
from .installation import Installation
from .worker import Worker


def installation() -> Installation:
    return Installation(profile_folder() / "engine")


def named_interpreter() -> str | None:
    return settings.INTERPRETER.get() or os.environ.get("DPBFN_PYTHON") or None


def interpreter() -> str | None:
    """None until the engine is set up."""
    managed = installation()
    return named_interpreter() or (str(managed.python) if managed.is_ready else None)


class Engine:
    def __init__(self) -> None:
        self._turns = {lane: threading.Lock() for lane in Lane}
        self._warm: dict[Lane, Worker] = {}
        self.workers: set[Worker] = set()

    def run(self, request: Request[R], feedback: Feedback, python: str | None = None) -> R:
        """Blocks, so call it from a background thread."""
        python = python or interpreter()
        if python is None:
            raise EngineError(
                tr("The engine is not set up. Open the DPBFN Roads panel and press Set up engine.")
            )
        lane = request.lane
        if lane is None:
            worker = self._start(python, request.low_priority)
            try:
                return _run_in(worker, request, feedback)
            finally:
                self._retire(worker)
        while not self._turns[lane].acquire(timeout=0.05):
            feedback.check()
        try:
            return _run_in(self._warm_worker(lane, python), request, feedback)
        finally:
            self._turns[lane].release()

    def close(self) -> None:
        """End every worker. A later job starts a fresh one."""
        for worker in list(self.workers):
            self._retire(worker)

    def _warm_worker(self, lane: Lane, python: str) -> Worker:
        worker = self._warm.get(lane)
        if worker is None or not worker.alive or worker.python != python:
            if worker is not None:
                self._retire(worker)
            worker = self._warm[lane] = self._start(python)
        return worker

    def _start(self, python: str, low_priority: bool = False) -> Worker:
        worker = Worker(python, host.environment(), log, low_priority)
        self.workers.add(worker)
        return worker

    def _retire(self, worker: Worker) -> None:
        self.workers.discard(worker)
        worker.close()


def _run_in(worker: Worker, request: Request[R], feedback: Feedback) -> R:
    try:
        return worker.run(request, feedback)
    finally:
        if not worker.alive:  # it could not tidy up after itself
            for folder in request.output_folders:
                remove_partial(folder)
