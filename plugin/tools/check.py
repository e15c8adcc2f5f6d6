"""Check the network: one queue of the places that are most likely to be wrong."""

from __future__ import annotations

from typing import NamedTuple

from qgis.core import QgsGeometry

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared import editing
from ...dpbfn.shared.editing import CheckNetwork, Questions
from ...dpbfn.shared.errors import InputError
from ..common import tr
from ..layers.geometry import reprojected
from ..project.records import CENTRELINES, Result
from ..runtime.jobs import Job
from ..workbench.desk import Desk
from ..workbench.line_edits import Change
from ..workbench.roads import Road
from .queue import QueueTool

MISSING_LINKS = (editing.GAP, editing.NEAR_MISS)
JUNCTIONS = (editing.STAR, editing.FLYOVER)


class Item(NamedTuple):
    """One of the engine's questions, in the imagery's CRS."""

    kind: str
    shape: QgsGeometry
    width_m: float

    @property
    def roads(self) -> list[Road]:
        return [
            Road(part, {layout.WIDTH: self.width_m}) for part in self.shape.asGeometryCollection()
        ]


class Check(QueueTool):
    name = "check"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._search: Job | None = None
        self._wants_search = False
        desk.bench.refresher.lines_changed.connect(self._search_if_ready)

    def activate(self) -> None:
        super().activate()
        self._look()

    def deactivate(self) -> None:
        if self._search is not None:
            self._search.cancel()
        self._wants_search = False
        super().deactivate()

    def all_answered(self) -> None:
        """Answers can leave new stubs and islands, so it looks again until it finds nothing."""
        if self.items:
            self._look()
        else:
            self.hinted.emit(tr("The network is checked: no doubtful places are left."))

    def shape_of(self, item: Item) -> tuple[QgsGeometry, float]:
        return item.shape, item.width_m * (3 if item.kind in JUNCTIONS else 1)

    def question_of(self, item: Item) -> str:
        return {
            editing.GAP: tr("A road ends here. Does it go on across the gap?"),
            editing.NEAR_MISS: tr("This road stops just short of another. Do they join?"),
            editing.BRIDGE: tr("The model saw little here. Does the road go through?"),
            editing.FAINT: tr("The model is unsure of this. Is it a road?"),
            editing.ISLAND: tr("This is joined to no other road. Is it a road?"),
            editing.STUB: tr("This short dead end may be false. Is it a road?"),
            editing.STAR: tr("Do all these roads meet here? No makes a bridge."),
            editing.FLYOVER: tr("Do these roads join here? No makes a bridge."),
        }[item.kind]

    def still_stands(self, item: Item) -> bool:
        if item.kind in JUNCTIONS:
            return len(self.network.at(item.shape.asPoint())) > 1
        if item.kind in MISSING_LINKS:
            return all(self.network.at(end) for end in item.roads[0].ends)
        return bool(self._found(item))

    def decide(self, item: Item, yes: bool) -> None:
        if item.kind in JUNCTIONS:
            change = Change() if yes else self.editor.separation(item.shape.asPoint())
        elif item.kind in MISSING_LINKS:
            change = Change(add=item.roads if yes else [])
        else:
            change = Change(add=self._found(item)) if yes else Change(drop=self._found(item))
        draft = self.editor.draft(self.name)
        draft.add(layout.CHECKED_LAYER, item.shape, {layout.KIND: item.kind})
        self.editor.change(self.name, change, draft)

    def _found(self, item: Item) -> list[Road]:
        """Those of its lines that are still the model's, each with its own width."""
        return [
            road.having(found[0].values)
            for road in item.roads
            if (there := self.network.at(road.at(road.shape.length() / 2)))
            and (found := [one for one in there if one.feature is None])
        ]

    def _look(self) -> None:
        self.items, self.position, self._wants_search = [], 0, True
        self.hinted.emit(tr("Looking for doubtful places…"))
        self._search_if_ready()

    def _search_if_ready(self) -> None:
        if not self._wants_search:
            return
        with self.bench.reporting():
            result, store = self.bench.needs_result(), self.bench.store
            if CENTRELINES not in result.files:
                raise InputError(
                    tr("This needs centrelines. Tick them under Advanced, and extract again.")
                )
            if self.bench.refresher.has_current_lines(result):
                self._wants_search = False
                request = CheckNetwork(
                    store.roads(result), str(store.storage.path(result, CENTRELINES))
                )
                self._search = self.bench.ask(request, lambda found: self._take(found, result))

    def _take(self, found: Questions, result: Result) -> None:
        read = self.desk.places.read
        doubts = [Item(one.kind, read(one.wkb, result), one.width_m) for one in found.items]
        view = reprojected(
            QgsGeometry.fromRect(self.canvas().extent()),
            self.canvas().mapSettings().destinationCrs(),
            self.editor.crs,
        )
        doubts.sort(key=lambda doubt: not view.intersects(doubt.shape))  # those in the view first
        first = next((n for n, doubt in enumerate(doubts) if self.still_stands(doubt)), len(doubts))
        self.begin(doubts[first:])
