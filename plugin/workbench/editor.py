"""Turns what the user does into edits of the corrections: each on disk at once, and undoable.

Shapes come in the imagery's CRS.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsPointXY,
)

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import InputError
from ..common import tr
from ..layers.geometry import polygonal, reprojected
from ..layers.imagery import ground_of
from ..project.corrections import Corrections, Edit
from ..project.corrections_file import ID_FIELD
from . import line_edits
from .bench import Workbench
from .line_edits import Change
from .network import Network
from .roads import Nearby, Road

#: Where a line has moved by less than this, it has not left its old place.
SAME_COURSE_M = 0.25


class Editor:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self.network = bench, Network(bench)

    @property
    def crs(self) -> QgsCoordinateReferenceSystem:
        return self._bench.needs_imagery().crs()

    def widen(self, shape: QgsGeometry, width_m: float) -> QgsGeometry:
        return ground_of(self._bench.needs_imagery(), shape).widen(shape, width_m)

    def draft(self, name: str) -> Draft:
        """`name` is the edit's in the file and in the undo history."""
        corrections = self._bench.store.corrections_for_editing(self._bench.needs_imagery())
        return Draft(name, corrections, self.crs)

    def paint(self, name: str, path: QgsGeometry, width_m: float, kind: str) -> None:
        draft = self.draft(name)
        draft.paint(kind, self.widen(path, width_m))
        draft.apply()

    def draw(self, name: str, course: QgsGeometry, width_m: float) -> None:
        self.change(name, Change(add=[Road(course, {layout.WIDTH: width_m})]))

    def set_values(self, roads: Sequence[Road], values: dict[str, Any]) -> None:
        lines = roads
        if values.get(layout.ONEWAY) in (layout.FORWARD, layout.REVERSE):
            lines = line_edits.aligned(roads, self.network.ruler(roads[0].shape))
        self.change("attributes", Change(roads, [road.having(values) for road in lines]))

    def reroute(self, name: str, change: Change) -> None:
        """For lines that take another course, one for one. Their side streets follow."""
        if change.drop:
            ruler = self.network.ruler(change.drop[0].shape)
            others = self.network.around(change.drop, ruler.touching)
            self.change(name, line_edits.with_followers(change, others, ruler))

    def separation(self, node: QgsPointXY, upper: Road | None = None) -> Change:
        there, ruler = self.network.at(node), self.network.ruler(QgsGeometry.fromPointXY(node))
        junctions = [
            place
            for other in self.network.around(there, ruler.touching)
            for road in there
            for place in (*other.ends, *road.crossings(other))
        ]
        return line_edits.separate(upper, node, there, junctions, ruler)

    def change(self, name: str, change: Change, draft: Draft | None = None) -> None:
        """No found line comes back on the ground that these lines leave, nor does its mask stay."""
        draft = draft or self.draft(name)
        added = [road for road in change.add if road.shape.length() > 0]
        kept = {road.key for road in added}
        left = [road for road in change.drop if road.key not in kept and road.shape.length() > 0]
        for road in change.drop:
            draft.remove_line(road)
        for road in added:
            draft.add(layout.ROADS_LAYER, road.shape, road.values)
        if left:
            self._vacate(draft, left, added)
        draft.apply()

    def clear(self, area: QgsGeometry) -> None:
        """Give an area back to the model."""
        draft = self.draft("clear")
        for table in (layout.LAYER, layout.ROADS_LAYER, layout.REMOVED_LAYER, layout.CHECKED_LAYER):
            draft.cut_out(table, area)
        draft.apply()

    def _vacate(self, draft: Draft, left: Sequence[Road], added: Sequence[Road]) -> None:
        nearby = Nearby(added, self.network.ruler(left[0].shape))
        covered = [self.widen(road.shape, 2 * SAME_COURSE_M) for road in added]
        gone = {road.key for road in left}
        for road in left:
            vacated = road.shape
            for position in nearby.around(road, SAME_COURSE_M):
                vacated = vacated.difference(covered[position])
            if vacated.isEmpty():
                continue
            draft.add(layout.REMOVED_LAYER, vacated, {layout.WIDTH: road.width_m})
            # Wide enough for the road's bulges, but the roads that it meets stay whole.
            ground, itself = self.widen(vacated, 1.5 * road.width_m + 4), self.widen(vacated, 4)
            for other in self.network.within(ground.boundingBox()):
                if other.key not in gone and not (rest := other.shape.difference(itself)).isEmpty():
                    ground = ground.difference(self.widen(rest, other.width_m + 1))
            draft.paint(layout.CLEARED, ground)


class Draft:
    """One edit as it is put together."""

    def __init__(
        self, name: str, corrections: Corrections, crs: QgsCoordinateReferenceSystem
    ) -> None:
        self.corrections, self._crs, self._edit = corrections, crs, Edit(name)
        self._sequence = corrections.next_sequence()
        self._erased: list[QgsGeometry] = []
        #: Of the removed lines. The first new line that was made from one takes its id.
        self._free_ids: set[int] = set()

    def add(self, table: str, shape: QgsGeometry, values: dict[str, Any]) -> None:
        self._add(table, reprojected(shape, self._crs, self.corrections.crs), values)

    def added(self, table: str) -> list[QgsFeature]:
        """Once applied, with their ids."""
        return self._edit.added[table]

    def remove_line(self, road: Road) -> None:
        if road.feature is None:
            return
        if not self.corrections.holds(layout.ROADS_LAYER, road.feature):
            raise InputError(tr("The line has changed meanwhile. Select it again."))
        self._edit.removed[layout.ROADS_LAYER].append(road.feature)
        self._free_ids.add(road.feature.id())

    def paint(self, kind: str, shape: QgsGeometry, source: str | None = None) -> None:
        values = {layout.KIND: kind, layout.SEQUENCE: self._sequence, layout.TOOL: self._edit.name}
        self.add(layout.LAYER, shape, {**values, layout.SOURCE: source})
        if kind in (layout.ERASED, layout.CLEARED):
            self._erased.append(shape)

    def cut_out(self, table: str, area: QgsGeometry, kind: str | None = None) -> None:
        area = polygonal(reprojected(area, self._crs, self.corrections.crs))
        for feature in self.corrections.touching(table, area) if not area.isEmpty() else ():
            if kind is None or feature[layout.KIND] == kind:
                self._edit.removed[table].append(feature)
                if table != layout.CHECKED_LAYER:
                    self._add(table, feature.geometry().difference(area), feature.attributeMap())

    def apply(self) -> None:
        # Paint is drawn whatever lies over it, so what is erased must be cut out of it.
        if self._erased:
            self.cut_out(layout.LAYER, QgsGeometry.unaryUnion(self._erased), layout.PAINTED)
        self.corrections.apply(self._edit)

    def _add(self, table: str, shape: QgsGeometry, values: dict[str, Any]) -> None:
        parts = [shape]
        if table == layout.LAYER:
            parts = [polygonal(shape)]
        elif table != layout.CHECKED_LAYER:
            parts = [
                part for part in shape.coerceToType(Qgis.WkbType.LineString) if part.length() > 0
            ]
        new = [self.corrections.feature(table, one, values) for one in parts if not one.isEmpty()]
        if new and table == layout.ROADS_LAYER and (fid := values.get(ID_FIELD)) in self._free_ids:
            self._free_ids.remove(fid)
            new[0].setId(fid)
            new[0].setAttribute(0, fid)
        self._edit.added[table] += new
