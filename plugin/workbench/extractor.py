"""Extraction from the dock: from the user's choices to a new result in the project."""

from __future__ import annotations

import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Callable

from qgis.core import Qgis, QgsProject
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...dpbfn.requests import Estimate, Extract, is_long_job
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.outputs import MASK_FILE, ROADS_FILE
from ...dpbfn.shared.results import Cost, Extraction
from .. import settings
from ..common import tr
from ..layers.imagery import ImagerySource
from ..operations.extraction import extract
from ..project import models
from ..project.records import CENTRELINES, MASK, POLYGONS, Result, state_of
from ..runtime.jobs import Job
from .bench import Workbench

#: The engine is asked what a long job will cost. Above this time, the user is asked too.
ASK_ABOVE_S = 30


class Extractor(QObject):
    """Runs one extraction at a time."""

    started = pyqtSignal(object)
    extracted = pyqtSignal(str, object)

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        self.job: Job | None = None
        self._layer_id = ""
        QgsProject.instance().layersRemoved.connect(self._on_layers_removed)

    def close(self) -> None:
        QgsProject.instance().layersRemoved.disconnect(self._on_layers_removed)

    def extract(
        self,
        source: ImagerySource,
        model: str,
        extends: Result | None,
        agrees: Callable[[Cost], bool],
    ) -> None:
        """`agrees` is asked before a long job."""
        request = Extract(
            source.described,
            "",
            model,
            settings.DEVICE.get(),
            source.area,
            centrelines=CENTRELINES in extends.files if extends else settings.CENTRELINES.get(),
            polygons=POLYGONS in extends.files if extends else settings.POLYGONS.get(),
            best_quality=settings.BEST_QUALITY.get(),
        )
        self._layer_id = source.layer_id

        def begin_if_agreed(cost: Cost) -> None:
            if cost.seconds < ASK_ABOVE_S or agrees(cost):
                self._begin(source, request, extends)

        if source.fetch is None and is_long_job(source.area_km2, request.best_quality):
            self._watch(self._bench.ask(Estimate(request), begin_if_agreed))
        else:
            self._begin(source, request, extends)

    def _begin(self, source: ImagerySource, request: Extract, extends: Result | None) -> None:
        store, engine = self._bench.store, self._bench.engine
        if (layer := QgsProject.instance().mapLayer(source.layer_id)) is None:
            return
        key, folder = store.library.remember(layer), store.storage.new_folder("run")
        corrections, stamp = store.shelf.of(key), store.shelf.stamp(key)
        model = models.identify(request.model)
        parts = {CENTRELINES: request.centrelines, POLYGONS: request.polygons}
        request = replace(
            request,
            output_dir=str(folder),
            corrections=str(corrections.path) if corrections else None,
        )
        if extends is not None:
            earlier = store.roads(extends)
            request = replace(request, extends=earlier.probability, threshold=earlier.threshold)

        def work(feedback: Feedback) -> Extraction:
            try:
                return extract(engine, source, request, feedback)
            except BaseException:
                _discard(folder)
                raise

        def finish(found: Extraction) -> None:
            files = {MASK: MASK_FILE, **{part: ROADS_FILE for part, made in parts.items() if made}}
            name = extends.name if extends else self._new_name(source.name)
            made_from = dict.fromkeys(files, state_of(found.threshold, stamp))
            models.keep_with_project(request.model, store.storage.writable())
            self._add(
                Result(folder.name, name, key, found.threshold, files, made_from, model),
                folder,
                extends,
            )
            self.extracted.emit(source.layer_id, found)
            self._bench.say(tr("Done: {0}").format(found), Qgis.MessageLevel.Success)

        def tidy() -> None:
            if not job.delivered:  # cancelled too late for the engine to notice
                _discard(folder)

        job = self._bench.start(work, finish, tr("Extracting roads"))
        job.ended.connect(tidy)
        self._watch(job)

    def _add(self, result: Result, folder: Path, extends: Result | None) -> None:
        bench = self._bench
        bench.store.add_result(result, folder)
        bench.show_result(result)
        if extends is not None and extends in bench.library.results:
            bench.store.delete_result(extends, superseded=True)

    def _new_name(self, imagery_name: str) -> str:
        taken = {result.name for result in self._bench.library.results}
        names = (tr("Roads {0}: {1}").format(n, imagery_name) for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    def _watch(self, job: Job) -> None:
        def forget() -> None:
            if self.job is job:
                self.job = None

        self.job = job
        job.ended.connect(forget)
        self.started.emit(job)

    def _on_layers_removed(self, ids: list[str]) -> None:
        if (
            self.job is not None
            and self._layer_id in ids
            and not self.job.feedback.cancelled.is_set()
        ):
            self.job.cancel()
            self._bench.say(tr("The imagery was removed, so its extraction was cancelled."))


def _discard(folder: Path) -> None:
    """An unsaved project's folder goes too, if this was all that it held."""
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.parent.rmdir()
