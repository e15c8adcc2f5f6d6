"""Signing off an area: its lines become the user's at once, and its mask is then frozen.

The engine needs time to freeze a mask. So the area is first stored as "signing", with the result
and threshold that the user saw, and is completed whenever that can be done, even after a restart.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

from qgis.core import QgsFeature, QgsGeometry
from qgis.PyQt.QtCore import QObject, QTimer

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.editing import MOST_FROZEN_KM2, Freeze, Frozen
from ...dpbfn.shared.errors import InputError
from ..common import tr
from ..layers import areas
from ..layers.geometry import as_area, from_hex, polygonal, reprojected
from ..layers.imagery import ground_of
from ..project.corrections import Corrections
from ..project.records import CENTRELINES, Result
from ..runtime.engine import interpreter
from ..runtime.jobs import Job
from .bench import Workbench
from .editor import Editor
from .places import Places


class SignOff(QObject):
    def __init__(self, bench: Workbench, editor: Editor, places: Places) -> None:
        super().__init__()
        self._bench, self._editor, self._places = bench, editor, places
        self._job: Job | None = None
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(bench.on_click(self._freeze_next))
        bench.changed.connect(self._soon.start)

    def sign(self, name: str, area: QgsGeometry) -> None:
        """Only ground that the user could judge: that of the results shown, if there are any."""
        imagery = self._bench.needs_imagery()
        area = polygonal(polygonal(area).intersection(areas.whole(imagery)))
        if area.isEmpty():
            return
        if ground_of(imagery, area).km2(area) > MOST_FROZEN_KM2:
            raise InputError(tr("Sign off at most {0} km² at a time.").format(MOST_FROZEN_KM2))
        draft, results = self._editor.draft(name), self._places.results_at(area)
        if not results:
            draft.paint(layout.SIGNED_OFF, area)
            self._bench.say(tr("Nothing is extracted here, so only what you drew counts as road."))
        for result in results:
            if CENTRELINES not in result.files:
                raise InputError(
                    tr("This needs centrelines. Tick them under Advanced, and extract again.")
                )
            outline = self._places.outline(result)
            if (part := polygonal(area.intersection(outline))).isEmpty():
                continue
            area, inside = (
                area.difference(outline),
                QgsGeometry.createGeometryEngine(part.constGet()),
            )
            inside.prepareGeometry()
            draft.paint(layout.SIGNING, part, f"{result.id}/{result.threshold!r}")
            for road in self._editor.network.found(part.boundingBox(), result):
                if inside.intersects(road.shape.constGet()):
                    draft.add(
                        layout.ROADS_LAYER, road.shape, {**road.values, layout.IN_MASK: False}
                    )
        draft.apply()
        self._freeze_next()

    def _freeze_next(self) -> None:
        bench, corrections = self._bench, self._bench.corrections
        if self._job or corrections is None or not corrections.is_current or not interpreter():
            return
        for feature in corrections.of_kind(layout.SIGNING)[:1] if bench.result else ():
            result, threshold = self._seen(str(feature[layout.SOURCE]))
            roads = replace(bench.store.roads(result), threshold=threshold)
            self._job = job = bench.ask(
                Freeze(roads, as_area(feature.geometry(), corrections.crs)),
                lambda frozen, one=feature, of=result: self._finish(corrections, one, of, frozen),  # type: ignore[misc]
                tr("Signing off"),
            )
            job.ended.connect(self._forget)

    def _seen(self, source: str) -> tuple[Result, float]:
        """The result and threshold that the user saw; the chosen result, if that one has gone."""
        result_id, _, text = source.partition("/")
        result = next((one for one in self._bench.results if one.id == result_id), None)
        result, threshold = result or self._bench.needs_result(), math.nan
        with suppress(ValueError):
            threshold = float(text)
        return result, threshold if 0 < threshold < 1 else result.threshold

    def _finish(
        self, corrections: Corrections, signing: QgsFeature, result: Result, frozen: Frozen
    ) -> None:
        crs, features = self._places.extent(result).crs(), []
        shapes = [
            (layout.SIGNED_OFF, frozen.ground),
            *((layout.FROZEN, one) for one in frozen.roads),
        ]
        for kind, wkb in shapes:
            shape = polygonal(reprojected(from_hex(wkb), crs, corrections.crs))
            values = {**signing.attributeMap(), layout.KIND: kind, layout.SOURCE: None}
            features += (
                [] if shape.isEmpty() else [corrections.feature(layout.LAYER, shape, values)]
            )
        corrections.resolve(layout.LAYER, signing, features)

    def _forget(self) -> None:
        """After a failure or a cancel, the next edit or choice tries again."""
        job, self._job = self._job, None
        if job is not None and job.delivered:
            self._freeze_next()
