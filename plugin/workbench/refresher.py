"""Keeps a result's mask and lines in step with its threshold and the corrections.

After an edit, the lines around it are redrawn at once, and the stored mask after a pause.
"""

from __future__ import annotations

from functools import partial

from qgis.core import QgsFeature, QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...dpbfn.shared.editing import SOURCE, LineChanges, RefreshLines
from ...dpbfn.shared.errors import DpbfnError, EngineError
from ..common import tr
from ..layers.geometry import as_area, from_hex
from ..project.corrections import Corrections
from ..project.records import CENTRELINES, Result, derive_request, state_of
from ..project.store import ProjectStore
from ..runtime.engine import Engine
from ..runtime.jobs import Job, Jobs

PAUSE_MS = 1500
#: A worker that dies is replaced, so a rebuild is worth trying again. One that keeps dying is not.
MOST_RETRIES = 2


class Refresher(QObject):
    lines_changed = pyqtSignal()

    def __init__(self, store: ProjectStore, engine: Engine, jobs: Jobs) -> None:
        super().__init__()
        self._store, self._engine, self._jobs = store, engine, jobs
        self._result: Result | None = None
        self._lines_job: Job | None = None
        self._files_job: Job | None = None
        self._edits: list[RefreshLines] = []
        #: Whether the lines lack only those edits, and so need not be redrawn as a whole.
        self._can_patch = False
        self._failures = 0
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._rebuild)
        store.shelf.corrected.connect(self._on_edit)
        store.storage.moved.connect(self._on_move)

    @property
    def is_settled(self) -> bool:
        return not (self._lines_job or self._files_job or self._pause.isActive())

    def has_current_lines(self, result: Result) -> bool:
        return result.made_from.get(CENTRELINES) == self._state(result)

    def follow(self, result: Result | None) -> None:
        """Bring this result up to date, and keep it so."""
        self._stop_rebuilding()
        self._stop_patching()
        self._result, self._failures = result, 0
        if result is not None and self.has_current_lines(result):
            # Lines that release 0.2 drew lack today's fields.
            self._can_patch = SOURCE in self._store.lines(result).fields().names()
        self._rebuild()

    def _state(self, result: Result) -> str:
        return state_of(result.threshold, self._store.shelf.stamp(result.imagery))

    def _on_edit(self, corrections: Corrections, ground: QgsGeometry) -> None:
        result, store = self._result, self._store
        if result is None or store.shelf.of(result.imagery) is not corrections:
            return
        self._stop_rebuilding()
        self._failures = 0
        if ground.isNull():
            self._stop_patching()
        # Where the lines must be drawn as a whole, the user is waiting for them.
        self._pause.start(PAUSE_MS if self._can_patch or CENTRELINES not in result.files else 0)
        if self._can_patch:
            lines = str(store.storage.path(result, CENTRELINES))
            area = as_area(ground, corrections.crs)
            self._edits.append(RefreshLines(store.roads(result), lines, area))
            self._redraw_next(result)

    def _on_move(self) -> None:
        """A job under way works on files that are no longer the project's, and may be deleted."""
        if not self.is_settled:
            self._stop_rebuilding()
            if self._lines_job is not None:
                self._stop_patching()
            self._pause.start(0)

    def _redraw_next(self, result: Result) -> None:
        if self._lines_job is not None or not self._edits:
            return
        request, store = self._edits.pop(0), self._store
        store.library.set_part(result, CENTRELINES, "")  # until the last edit is in

        def finish(changes: LineChanges) -> None:
            self._lines_job = None
            current = request.lines == str(store.storage.path(result, CENTRELINES))
            if not (current and _apply(changes, store.lines(result))):
                self._stop_patching()
            elif not self._edits:
                store.library.set_part(result, CENTRELINES, self._state(result))
            self.lines_changed.emit()
            self._redraw_next(result)

        self._lines_job = self._jobs.start(partial(self._engine.run, request), finish)
        self._lines_job.failed.connect(lambda _: self._stop_patching())

    def _stop_patching(self) -> None:
        if self._lines_job is not None:
            self._lines_job.cancel()
        self._lines_job, self._edits, self._can_patch = None, [], False

    def _stop_rebuilding(self) -> None:
        self._pause.stop()
        if self._files_job is not None:
            self._files_job.cancel()
        self._files_job = None

    def _rebuild(self) -> None:
        try:
            if self._lines_job is not None:
                self._pause.start(PAUSE_MS)
            elif self._result is not None:
                self._rebuild_stale_parts(self._result)
        except DpbfnError as error:
            self._jobs.failed.emit(error)

    def _rebuild_stale_parts(self, result: Result) -> None:
        state, store = self._state(result), self._store
        stale = [
            part
            for part in result.files
            if result.made_from[part] != state or not store.storage.path(result, part).exists()
        ]
        if not stale or not store.storage.probability(result).exists():
            store.legend.show_live(result, False)
            return
        paths = {part: store.storage.new_path(result, part) for part in stale}

        def finish(_: object) -> None:
            self._files_job = None
            store.replace_parts(result, paths, state)
            self.follow(result)
            self.lines_changed.emit()

        def retry(error: DpbfnError) -> None:
            self._failures += 1
            if isinstance(error, EngineError) and self._failures <= MOST_RETRIES:
                self._pause.start(0)
            else:
                self._jobs.failed.emit(error)

        def forget() -> None:
            if self._files_job is job:
                self._files_job = None

        work = partial(self._engine.run, derive_request(store.roads(result), paths))
        self._files_job = job = self._jobs.start(work, finish, tr("Updating the roads"))
        job.failed.disconnect(self._jobs.failed)
        job.failed.connect(retry)
        job.ended.connect(forget)


def _apply(changes: LineChanges, layer: QgsVectorLayer) -> bool:
    """QGIS alone writes to a GeoPackage that it has open."""
    fields, features = layer.fields(), []
    names = fields.names()
    for line in changes.add:
        if not line.values.keys() <= set(names):
            return False
        feature = QgsFeature(fields)
        feature.setGeometry(from_hex(line.wkb))
        feature.setAttributes([line.values.get(name) for name in names])
        features.append(feature)
    provider = layer.dataProvider()
    done = provider.deleteFeatures(list(changes.remove_ids)) and provider.addFeatures(features)[0]
    layer.updateExtents()
    layer.dataChanged.emit()  # for QGIS's snapping index and attribute table
    layer.triggerRepaint()
    return done
