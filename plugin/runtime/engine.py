"""The engine as the plugin sees it: run a request in the right worker, from any thread."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Any

from ...dpbfn import requests
from ...dpbfn.errors import EngineError
from ...dpbfn.events import Feedback
from ...dpbfn.files import remove_partial
from .. import settings
from ..common import log, profile_folder, tr
from . import host
from .installation import Installation
from .worker import Worker

#: Each lane has one warm worker, and its jobs take turns. Other jobs get a process to themselves.
LANES = {
    requests.WarmUp: "model",
    requests.Extract: "model",
    requests.Estimate: "model",
    requests.Derive: "deriving",
    requests.WarmUpEditing: "editing",
    requests.RefreshLines: "editing",
    requests.Freeze: "editing",
    requests.Trace: "editing",
    requests.FindDoubts: "editing",
}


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
        self._turns = {lane: threading.Lock() for lane in LANES.values()}
        self._warm: dict[str, Worker] = {}
        self.workers: set[Worker] = set()

    def run(self, request: Any, feedback: Feedback, python: str | None = None) -> Any:
        """Blocks, so call it from a background thread."""
        python = python or interpreter()
        if python is None:
            raise EngineError(
                tr("The engine is not set up. Open the DPBFN Roads panel and press Set up engine.")
            )
        lane = LANES.get(type(request))
        if lane is None:
            worker = self._start(python, low_priority=isinstance(request, requests.Train))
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

    def _warm_worker(self, lane: str, python: str) -> Worker:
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


def _run_in(worker: Worker, request: Any, feedback: Feedback) -> Any:
    try:
        return worker.run(request, feedback)
    finally:
        if not worker.alive:  # it could not tidy up after itself
            for folder in _output_folders(request):
                remove_partial(folder)


def _output_folders(request: Any) -> list[Path]:
    fields = vars(request)
    files = (fields.get(name) for name in ("output", "mask", "centrelines", "polygons"))
    folders = [Path(file).parent for file in files if isinstance(file, str)]
    return folders + [Path(folder) for folder in [fields.get("output_dir")] if folder]
