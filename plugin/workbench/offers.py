"""The streets that an update offers, and the user's answers. Shapes are in the layer's CRS."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Callable

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import CancelledError
from ...dpbfn.shared.updating import Updated
from ..common import tr
from ..layers import joining
from ..layers.geometry import Ground, reprojected
from ..project.corrections import Corrections
from . import line_edits
from .desk import Desk
from .line_edits import Change
from .roads import Road, Ruler

#: Lets the user fill in a new feature's fields. False if they back out.
Form = Callable[[QgsVectorLayer, QgsFeature], bool]
REJECTING = "reject"


@dataclass(eq=False)
class Offer:
    shape: QgsGeometry
    #: Where the imagery shows it, without the layer's offset.
    on_imagery: QgsGeometry
    length_m: float
    width_m: float
    confidence: float
    #: Its feature in the layer's edit buffer, and in the corrections' removed lines.
    added_id: int | None = None
    removed_id: int | None = None
    is_saved: bool = False


@dataclass
class _Answer:
    offers: Sequence[Offer]
    history: Any = field(repr=False)


class Offers(QObject):
    """An answer stands while its feature exists, so QGIS's own undo and rollback count too."""

    changed = pyqtSignal()

    def __init__(
        self, desk: Desk, layer: QgsVectorLayer, imagery_id: str, items: list[Offer], found: Updated
    ) -> None:
        super().__init__()
        self._desk, self.layer, self.imagery_id = desk, layer, imagery_id
        self.items, self.found = items, found
        self._answers: list[_Answer] = []
        self._undone: list[_Answer] = []
        self._corrections: Corrections | None = None
        self._saving: list[Offer] = []
        #: What the user last typed into the layer's form, by field.
        self._typed: dict[int, Any] = {}
        layer.beforeCommitChanges.connect(self._before_saving)
        layer.afterCommitChanges.connect(self._after_saving)
        layer.afterRollBack.connect(self.changed)
        layer.undoStack().indexChanged.connect(self.changed)
        desk.bench.store.shelf.corrected.connect(self.changed)

    def is_accepted(self, offer: Offer) -> bool:
        edits, feature_id = self.layer.editBuffer(), offer.added_id
        return offer.is_saved or bool(edits and feature_id and edits.isFeatureAdded(feature_id))

    def is_rejected(self, offer: Offer) -> bool:
        if self._corrections is None or offer.removed_id is None:
            return False
        request = QgsFeatureRequest(offer.removed_id)
        return bool(self._corrections.features(layout.REMOVED_LAYER, request))

    def is_open(self, offer: Offer) -> bool:
        return not (self.is_accepted(offer) or self.is_rejected(offer))

    @property
    def open(self) -> list[Offer]:
        return list(filter(self.is_open, self.items))

    def accept(self, offers: Sequence[Offer], form: Form) -> None:
        """As one undo step. The form is shown only where the layer's defaults do not suffice."""
        layer, typed = self.layer, dict[int, Any]()
        with joining.one_edit(layer, tr("Add new streets")):
            for offer in offers:
                joiner = joining.Joiner(layer, offer.shape, self.found.splits_at_junctions)
                joiner.join()
                for piece in joiner.pieces():
                    joiner.add(feature := self._feature(piece, typed, form))
                offer.added_id = feature.id()
        self._note(offers, layer.undoStack())

    def reject(self, offer: Offer) -> None:
        editor = self._desk.editor
        shape = reprojected(offer.on_imagery, self.layer.crs(), editor.crs)
        draft = editor.draft(REJECTING)
        editor.change(REJECTING, Change(drop=[Road(shape, {layout.WIDTH: offer.width_m})]), draft)
        self._corrections = draft.corrections
        offer.removed_id = draft.added(layout.REMOVED_LAYER)[0].id()
        self._note([offer], draft.corrections.history)

    def reshape(self, offer: Offer, course: Sequence[QgsPointXY], reach_m: float) -> None:
        """It goes on joining the lines that it crossed, and other offers go on ending on it."""
        ground = Ground(self.layer.crs(), course[0])
        ruler = Ruler(ground)
        change = line_edits.reshape(Road(offer.shape, {}), course, ruler.units(reach_m), ruler)
        road = change.add[0]
        for feature in joining.Joiner(self.layer, offer.shape, False).met:
            shared = road.shape.intersection(feature.geometry())  # must outlive its iterator
            for crossing in map(QgsPointXY, shared.vertices()):
                before, after = ruler.cut(road, crossing)
                road = road.through([*before, *after[1:]])
        others = [one for one in self.open if one is not offer]
        change = line_edits.with_followers(
            Change(change.drop, [road]), [Road(one.shape, {}) for one in others], ruler
        )
        moved = {old.key: new.shape for old, new in zip(change.drop, change.add)}
        for one in (offer, *others):
            if (shape := moved.get(Road(one.shape, {}).key)) is not None:
                one.length_m *= shape.length() / one.shape.length()
                one.shape = shape

    def undo(self) -> Offer | None:
        """Takes back the last answer that stands, and gives its first offer."""
        return self._replay(self._answers, self._undone, undoing=True)

    def redo(self) -> Offer | None:
        return self._replay(self._undone, self._answers, undoing=False)

    def _replay(self, source: list[_Answer], target: list[_Answer], undoing: bool) -> Offer | None:
        while source:
            answer = source[-1]
            offer, history = answer.offers[0], answer.history
            can = history.canUndo() if undoing else history.canRedo()
            if can and not offer.is_saved and self.is_open(offer) != undoing:
                # A later edit of the user's own comes first, as it does anywhere in QGIS.
                history.undo() if undoing else history.redo()
                self.layer.triggerRepaint()
                if self.is_open(offer) == undoing:
                    target.append(source.pop())
                return offer
            source.pop()
        return None

    def _feature(self, shape: QgsGeometry, typed: dict[int, Any], form: Form) -> QgsFeature:
        """What is typed for one street of an answer holds for its others."""
        layer = self.layer
        feature = QgsVectorLayerUtils.createFeature(layer, shape, typed)
        while joining.breaks_constraints(layer, feature):
            defaults = feature.attributes()
            for index, value in self._typed.items():
                feature.setAttribute(index, value)
            if not form(layer, feature):
                raise CancelledError(tr("Cancelled."))
            given = enumerate(zip(defaults, feature.attributes()))
            self._typed = {index: value for index, (before, value) in given if value != before}
            typed.update(self._typed)
        return feature

    def _note(self, offers: Sequence[Offer], history: Any) -> None:
        self._answers.append(_Answer(offers, history))
        self._undone.clear()
        self.layer.triggerRepaint()
        self.changed.emit()

    def _before_saving(self, *_: object) -> None:
        self._saving = list(filter(self.is_accepted, self.items))

    def _after_saving(self) -> None:
        for offer in self._saving:
            offer.is_saved = True
        self.changed.emit()
