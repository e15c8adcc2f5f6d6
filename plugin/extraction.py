"""Extraction from the dock: from the user's choices to a new run in the project."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsGeometry, QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..dpbfn.events import Feedback
from ..dpbfn.requests import MASK_FILE, ROADS_FILE, Estimate, Extract, is_long_job
from ..dpbfn.results import Cost, Extraction, duration
from . import operations, settings
from .common import profile_folder, tr
from .gui import prompts
from .layers.fetching import ASK_ABOVE_TILES
from .layers.geometry import is_on_earth
from .layers.imagery import PIXEL_SIZE, ImagerySource, pixel_size_of
from .project.records import CENTRELINES, MASK, POLYGONS, Run, state_of
from .runtime.jobs import Job
from .workbench import Workbench

#: The engine is asked what a long job will cost. Above this time, the user is asked too.
ASK_ABOVE_S = 30


class Extractor(QObject):
    """Runs one extraction at a time."""

    started = pyqtSignal(object)
    device_known = pyqtSignal(object)

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        self.job: Job | None = None
        self._layer_id = ""
        QgsProject.instance().layersRemoved.connect(self._on_layers_removed)

    def close(self) -> None:
        QgsProject.instance().layersRemoved.disconnect(self._on_layers_removed)

    def extract(
        self, area: QgsGeometry | None, model: str | None, extends: Run | None = None
    ) -> None:
        if self.job is not None:
            return
        layer = self._bench.needs_imagery()
        if (source := source_of(self._bench, layer, area, operations.resolution_of(model))) is None:
            return
        options: dict[str, Any] = {
            "model": model,
            "device": settings.DEVICE.get(),
            "best_quality": settings.BEST_QUALITY.get(),
        }
        begin = partial(self._begin, source, extends, options)
        self._layer_id = layer.id()
        if source.fetch is not None or not is_long_job(source.area_km2, options["best_quality"]):
            begin()
            return
        imagery = source.imagery(profile_folder(), Feedback())
        request = Estimate(Extract(imagery, "", area=source.area, **options))
        self._watch(self._bench.ask(request, partial(self._confirm, begin)))

    def _confirm(self, begin: Any, cost: Cost) -> None:
        question = tr(
            "{0}. Go on?\n\nIf you cancel, the same extraction later resumes where it stopped."
        )
        if cost.seconds < ASK_ABOVE_S or prompts.confirm(
            self._bench.iface.mainWindow(), question.format(cost)
        ):
            begin()

    def _begin(self, source: ImagerySource, extends: Run | None, options: dict[str, Any]) -> None:
        library, engine = self._bench.library, self._bench.engine
        if (layer := QgsProject.instance().mapLayer(source.layer_id)) is None:
            return
        key, folder = library.remember(layer), library.new_folder("run")
        corrections = library.corrections(key)
        stamp = library.stamp(key)
        parts = {
            CENTRELINES: settings.CENTRELINES.get()
            if extends is None
            else CENTRELINES in extends.files,
            POLYGONS: settings.POLYGONS.get() if extends is None else POLYGONS in extends.files,
        }
        options = {**options, **parts, "corrections": corrections and str(corrections.path)}
        if extends is not None:
            options |= {
                "extends": library.roads(extends).probability,
                "threshold": extends.threshold,
            }

        def work(feedback: Feedback) -> Extraction:
            try:
                return operations.extract(engine, source, folder, feedback, **options)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise

        def finish(result: Extraction) -> None:
            files = {MASK: MASK_FILE, **{part: ROADS_FILE for part, made in parts.items() if made}}
            name = extends.name if extends else self._new_name(source.name)
            made_from = dict.fromkeys(files, state_of(result.threshold, stamp))
            self._add(
                Run(folder.name, name, key, result.threshold, files, made_from), folder, extends
            )
            self.device_known.emit(result.device)
            self._bench.say(tr("Done: {0}").format(result), Qgis.MessageLevel.Success)

        def tidy() -> None:
            if not job.delivered:  # cancelled too late for the engine to notice
                shutil.rmtree(folder, ignore_errors=True)

        job = self._bench.start(work, finish, tr("Extracting roads"))
        job.ended.connect(tidy)
        self._watch(job)

    def _add(self, run: Run, folder: Path, extends: Run | None) -> None:
        bench, library = self._bench, self._bench.library
        library.add_run(run, folder)
        for earlier in library.runs[:-1]:
            if earlier.imagery == run.imagery:
                library.legend.hide_if_covered(earlier, run)
        if (layer := QgsProject.instance().mapLayer(self._layer_id)) is not None:
            library.show_corrections(layer)
        if run in bench.runs:
            bench.choose_run(run)
        if extends in library.runs:
            library.delete_run(extends, superseded=True)

    def _new_name(self, imagery_name: str) -> str:
        taken = {run.name for run in self._bench.library.runs}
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


def ensure_pixel_size(bench: Workbench, layer: QgsRasterLayer) -> bool:
    """False if the layer has no CRS and the user will not say."""
    if layer.isValid() and not is_on_earth(layer.crs()) and pixel_size_of(layer) is None:
        if (pixel_m := prompts.pixel_size(bench.iface.mainWindow(), layer.name())) is None:
            return False
        layer.setCustomProperty(PIXEL_SIZE, pixel_m)
    return True


def source_of(
    bench: Workbench, layer: QgsRasterLayer, area: QgsGeometry | None, resolution_m: float
) -> ImagerySource | None:
    """Asks what must be asked: a missing pixel size, and consent to a large download."""
    if not ensure_pixel_size(bench, layer):
        return None
    source = ImagerySource(layer, area, resolution_m)
    if source.fetch is not None and source.fetch.tiles > ASK_ABOVE_TILES:
        question = tr(
            "This is {0:,.0f} km² of {1}: about {2:,} tiles to fetch, {3:,.0f} MB of disk, and "
            "{4} at 20 tiles a second. Check that the service's terms allow it. Go on?"
        )
        tiles = source.fetch.tiles
        text = question.format(
            source.area_km2, layer.name(), tiles, tiles * 0.3, duration(tiles / 20)
        )
        if not prompts.confirm(bench.iface.mainWindow(), text):
            return None
    return source
