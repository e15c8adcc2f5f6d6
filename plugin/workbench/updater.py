"""An update from the dock: from the user's choices to the offers."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import NamedTuple

from qgis.core import Qgis, QgsFeatureRequest, QgsGeometry, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QCoreApplication, QObject, pyqtSignal

from ...dpbfn.shared import updating as names
from ...dpbfn.shared.description import model_path
from ...dpbfn.shared.editing import CONFIDENCE, LENGTH, WIDTH
from ...dpbfn.shared.events import Event, Feedback, Notice
from ...dpbfn.shared.fingerprints import fingerprint, version_of
from ...dpbfn.shared.updating import Updated
from .. import settings
from ..common import log, profile_folder, tr
from ..layers import styles
from ..layers.copies import Copy
from ..layers.files import copy_file, opened_vector
from ..layers.imagery import ROLE, ImagerySource
from ..layers.joining import can_take_streets
from ..operations.scratch import scratch_folder
from ..operations.updating import UpdateSource
from ..runtime.jobs import Job
from .desk import Desk
from .offers import Offer, Offers

#: The values of the setting for learning.
ALWAYS, ONCE, NEVER = "always", "once", "never"
NOT_SEEN_ROLE = "not_seen"


class _Outcome(NamedTuple):
    found: Updated
    offers: list[Offer]
    not_seen: QgsVectorLayer


class Updater(QObject):
    """Runs one update at a time. `changed` tells of another job, or other offers."""

    changed = pyqtSignal()
    offered = pyqtSignal()

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._bench = desk, desk.bench
        self.job: Job | None = None
        self.offers: Offers | None = None
        self._job_layer_ids: set[str] = set()
        self._not_seen_id = ""
        QgsProject.instance().layersWillBeRemoved.connect(self._on_removing)

    def close(self) -> None:
        QgsProject.instance().layersWillBeRemoved.disconnect(self._on_removing)
        self.dismiss()

    def dismiss(self) -> None:
        if self.offers is not None:
            self.offers.blockSignals(True)
            self.offers.deleteLater()
        self.offers = None
        self.changed.emit()

    def update(
        self, source: ImagerySource, area: QgsGeometry | None, roads: QgsVectorLayer, model: str
    ) -> None:
        bench, imagery = self._bench, self._bench.needs_imagery()
        inputs = UpdateSource(source, imagery, area, roads)
        copy = (
            None
            if can_take_streets(roads)
            else Copy(roads, tr("{0} (merged)").format(roads.name()))
        )
        name = fingerprint(imagery.source(), roads.source(), version_of(str(model_path(model))))
        kept, learning = profile_folder() / "learnt" / f"{name}.dpbfn", settings.LEARNING.get()
        reuses = learning == ONCE and kept.exists()
        corrections = bench.store.shelf.of(bench.library.key_of(imagery))
        options = {
            "model": str(kept) if reuses else model,
            "learn": learning != NEVER and not reuses,
            "device": settings.DEVICE.get(),
            "corrections": str(corrections.path) if corrections else None,
        }

        def work(feedback: Feedback) -> _Outcome:
            with scratch_folder() as folder:
                request = inputs.request(folder, feedback, merged=False, on_imagery=True, **options)
                found = bench.engine.run(request, _logging(feedback))
                if found.learnt:
                    shutil.rmtree(kept.parent, ignore_errors=True)  # only the newest is kept
                    copy_file(Path(found.learnt), kept)
                if copy is not None:
                    copy.fill(feedback)
                return _read(found)

        def finish(outcome: _Outcome) -> None:
            self._forget_job()
            self._show(outcome, roads if copy is None else copy.layer, source.layer_id)
            text = tr("Done: {0}").format(outcome.found)
            if options["learn"] and not outcome.found.learnt:
                text += " " + tr("It could not learn from so little road, or did better without.")
            bench.say(text, Qgis.MessageLevel.Success)

        self._job_layer_ids = {roads.id(), source.layer_id}
        self.job = bench.start(work, finish, tr("Updating roads"))
        self.job.ended.connect(self._forget_job)
        self.changed.emit()

    def _show(self, outcome: _Outcome, layer: QgsVectorLayer, imagery_id: str) -> None:
        project = QgsProject.instance()
        self.dismiss()
        if (earlier := project.mapLayer(self._not_seen_id)) and earlier.isTemporary():
            project.removeMapLayer(earlier)
        if outcome.offers and project.mapLayer(layer.id()) is None:
            layer.updateExtents()
            self._add_on_top(layer)
            text = tr("Your layer is read-only, so the streets go into a temporary copy, {0}.")
            self._bench.say(text.format(layer.name()), Qgis.MessageLevel.Warning)
        if outcome.found.not_seen_count:
            outcome.not_seen.setName(tr("Not seen: {0}").format(layer.name()))
            outcome.not_seen.setCustomProperty(ROLE, NOT_SEEN_ROLE)
            styles.not_seen(outcome.not_seen)
            self._add_on_top(outcome.not_seen)
            self._not_seen_id = outcome.not_seen.id()
        self.offers = Offers(self._desk, layer, imagery_id, outcome.offers, outcome.found)
        self.offers.changed.connect(self.changed)
        self.offered.emit()

    @staticmethod
    def _add_on_top(layer: QgsVectorLayer) -> None:
        QgsProject.instance().addMapLayer(layer, False)
        QgsProject.instance().layerTreeRoot().insertLayer(0, layer)

    def _forget_job(self) -> None:
        self.job = None
        self.changed.emit()

    def _on_removing(self, ids: list[str]) -> None:
        if self.job is not None and self._job_layer_ids.intersection(ids):
            self.job.cancel()
        if self.offers is not None and {self.offers.layer.id(), self.offers.imagery_id} & {*ids}:
            self.dismiss()


def _logging(feedback: Feedback) -> Feedback:
    """Learning has much to say, and the result holds what the user needs of it."""

    def listen(event: Event) -> None:
        if isinstance(event, Notice):
            log(event.text)
        else:
            feedback.emit(event)

    quiet = Feedback(listen)
    quiet.cancelled = feedback.cancelled
    return quiet


def _read(found: Updated) -> _Outcome:
    package = Path(found.output)
    with (
        opened_vector(package, names.NEW_LAYER) as new,
        opened_vector(package, names.ON_IMAGERY_LAYER) as on_imagery,
        opened_vector(package, names.NOT_SEEN_LAYER) as not_seen,
    ):
        offers = [
            Offer(one.geometry(), seen.geometry(), one[LENGTH], one[WIDTH], one[CONFIDENCE])
            for one, seen in zip(new.getFeatures(), on_imagery.getFeatures())
        ]
        layer = not_seen.materialize(QgsFeatureRequest())
    layer.moveToThread(QCoreApplication.instance().thread())
    return _Outcome(found, offers, layer)
