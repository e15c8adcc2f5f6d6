"""Keeps a result's mask and lines in step with its threshold and the corrections.

After an edit, the lines around it are redrawn at once, and the stored mask after a pause.
"""

from __future__ import annotations

from functools import partial

from qgis.core import QgsFeature, QgsGeometry, QgsRectangle
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...dpbfn.shared.editing import LineChanges, RefreshLines
from ...dpbfn.shared.outputs import CENTRELINES_LAYER
from ..common import tr
from ..layers.files import open_vector
from ..layers.geometry import as_area, from_hex
from ..runtime.engine import Engine
from ..runtime.jobs import Job, Jobs
from .corrections import Corrections
from .library import Library
from .records import CENTRELINES, Result, derive_request, state_of

PAUSE_MS = 1500


class Refresher(QObject):
    lines_changed = pyqtSignal()

    def __init__(self, library: Library, engine: Engine, jobs: Jobs) -> None:
        super().__init__()
        self._library, self._engine, self._jobs = library, engine, jobs
        self._result: Result | None = None
        self._lines_job: Job | None = None
        self._files_job: Job | None = None
        self._edits: list[RefreshLines] = []
        #: Whether the lines lack only those edits, and so need not be redrawn as a whole.
        self._can_patch = False
        self._pause = QTimer(self, singleShot=True, interval=PAUSE_MS, timeout=self._rebuild)
        library.corrected.connect(self._on_edit)

    @property
    def is_settled(self) -> bool:
        return not (self._lines_job or self._files_job or self._pause.isActive())

    def follow(self, result: Result | None) -> None:
        """Also after a change of threshold."""
        self._stop_rebuilding()
        if self._lines_job is not None:
            self._lines_job.cancel()
        self._result, self._lines_job, self._edits = result, None, []
        self._can_patch = result is not None and result.made_from.get(CENTRELINES) == self._state(
            result
        )
        self._rebuild()

    def _state(self, result: Result) -> str:
        return state_of(result.threshold, self._library.stamp(result.imagery))

    def _on_edit(self, corrections: Corrections, box: QgsRectangle) -> None:
        result = self._result
        if result is None or self._library.corrections(result.imagery) is not corrections:
            return
        self._stop_rebuilding()
        self._pause.start()
        if self._can_patch:
            lines = str(self._library.path(result, CENTRELINES))
            area = as_area(QgsGeometry.fromRect(box), corrections.crs)
            self._edits.append(RefreshLines(self._library.roads(result), lines, area))
            self._redraw_next(result)

    def _redraw_next(self, result: Result) -> None:
        if self._lines_job is not None or not self._edits:
            return
        request = self._edits.pop(0)
        result.made_from[CENTRELINES] = ""  # until the last edit is in

        def finish(changes: LineChanges) -> None:
            current = request.lines == str(self._library.path(result, CENTRELINES))
            if not (current and _apply(changes, self._library, result)):
                give_up()
            elif not self._edits:
                result.made_from[CENTRELINES] = self._state(result)
            self._lines_job = None
            self.lines_changed.emit()
            self._redraw_next(result)

        def give_up(*_: object) -> None:
            self._lines_job, self._edits, self._can_patch = None, [], False

        self._lines_job = self._jobs.start(partial(self._engine.run, request), finish)
        self._lines_job.failed.connect(give_up)

    def _stop_rebuilding(self) -> None:
        self._pause.stop()
        if self._files_job is not None:
            self._files_job.cancel()
        self._files_job = None

    def _rebuild(self) -> None:
        if (result := self._result) is None:
            return
        if self._lines_job is not None:
            self._pause.start()
            return
        state = self._state(result)
        stale = [
            part
            for part in result.files
            if result.made_from[part] != state or self._library.has_lost(result, part)
        ]
        if not stale:
            self._library.legend.show_live(result, False)
            return
        paths = {part: self._library.new_path(result, part) for part in stale}
        request = derive_request(self._library.roads(result), paths)

        def finish(_: object) -> None:
            self._files_job = None
            self._library.replace_files(result, paths, state)
            self.lines_changed.emit()
            self.follow(result)

        def forget() -> None:
            if self._files_job is job:
                self._files_job = None

        work = partial(self._engine.run, request)
        self._files_job = job = self._jobs.start(work, finish, tr("Updating the roads"))
        job.ended.connect(forget)


def _apply(changes: LineChanges, library: Library, result: Result) -> bool:
    """QGIS alone writes to a GeoPackage that it has open."""
    shown = library.legend.layers(result, CENTRELINES)
    layer = shown[0] if shown else open_vector(library.path(result, CENTRELINES), CENTRELINES_LAYER)
    features = []
    for line in changes.add:
        feature = QgsFeature(layer.fields())
        feature.setGeometry(from_hex(line.wkb))
        for name, value in line.values.items():
            feature[name] = value
        features.append(feature)
    provider = layer.dataProvider()
    done = provider.deleteFeatures(list(changes.remove_ids)) and provider.addFeatures(features)[0]
    for one in shown:
        one.updateExtents()
        one.triggerRepaint()
    return done
