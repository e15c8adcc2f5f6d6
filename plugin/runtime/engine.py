"""The engine as the plugin sees it: run a request in the right worker, from any thread."""

from __future__ import annotations

import os
import threading
from pathlib import Path

from qgis.PyQt.QtCore import QLockFile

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
    former = (profile_folder() / "engine", profile_folder() / "cache")
    named = Path(named_interpreter() or "")  # which the user may have taken from there
    unused = tuple(folder for folder in former if folder not in named.parents)
    return Installation(host.local_folder() / "engine", unused)


def named_interpreter() -> str | None:
    return settings.INTERPRETER.get() or os.environ.get("DPBFN_PYTHON") or None


def interpreter() -> str | None:
    """None until the engine is set up."""
    if named := named_interpreter():
        return named
    current = installation().current
    return str(current.python) if current else None


def _needed_interpreter() -> str:
    if python := interpreter():
        return python
    raise EngineError(
        tr("The engine is not set up. Open the DPBFN Roads panel and press Set up engine.")
    )


class Engine:
    def __init__(self) -> None:
        self._turns = {lane: threading.Lock() for lane in Lane}
        self._warm: dict[Lane, Worker] = {}
        self.workers: set[Worker] = set()
        self._holds: dict[Worker, QLockFile | None] = {}

    def run(self, request: Request[R], feedback: Feedback, python: str | None = None) -> R:
        """Blocks, so call it from a background thread."""
        lane = request.lane
        if lane is None:
            worker = self._start(python or _needed_interpreter(), request.low_priority)
            try:
                return _run_in(worker, request, feedback)
            finally:
                self._retire(worker)
        while not self._turns[lane].acquire(timeout=0.05):
            feedback.check()
        try:
            # Only now, as the engine may have been replaced while this job waited.
            worker = self._warm_worker(lane, python or _needed_interpreter())
            return _run_in(worker, request, feedback)
        finally:
            self._turns[lane].release()

    def close(self) -> None:
        """End every worker. A later job starts a fresh one."""
        for worker in list(self.workers):
            self._retire(worker)

    def close_idle(self) -> None:
        """End the warm workers that have no job, so that they let go of their environment."""
        for lane, turn in self._turns.items():
            if turn.acquire(blocking=False):
                try:
                    if worker := self._warm.pop(lane, None):
                        self._retire(worker)
                finally:
                    turn.release()

    def _warm_worker(self, lane: Lane, python: str) -> Worker:
        worker = self._warm.get(lane)
        if worker is None or not worker.alive or worker.python != python:
            if worker is not None:
                self._retire(worker)
            worker = self._warm[lane] = self._start(python)
        return worker

    def _start(self, python: str, low_priority: bool = False) -> Worker:
        hold = installation().hold(python)
        worker = Worker(python, host.environment(), log, low_priority)
        self.workers.add(worker)
        self._holds[worker] = hold
        return worker

    def _retire(self, worker: Worker) -> None:
        self.workers.discard(worker)
        worker.close()
        if hold := self._holds.pop(worker, None):
            hold.unlock()


def _run_in(worker: Worker, request: Request[R], feedback: Feedback) -> R:
    try:
        return worker.run(request, feedback)
    finally:
        if not worker.alive:  # it could not tidy up after itself
            for folder in request.output_folders:
                remove_partial(folder)
