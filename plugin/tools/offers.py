"""Steps through the streets that an update offers."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from qgis.core import QgsFeature, QgsFeatureRequest, QgsGeometry, QgsPointXY, QgsVectorLayer
from qgis.gui import QgsAttributeDialog, QgsAttributeEditorContext, QgsMapTool
from qgis.PyQt.QtCore import Qt

from ...dpbfn.shared.errors import CancelledError
from ..common import tr
from ..layers import styles
from ..layers.geometry import reprojected
from ..workbench.desk import Desk
from ..workbench.offers import Offer, Offers
from ..workbench.roads import Road
from .base import Keys, Tool, path
from .overlay import Overlay
from .queue import QueueTool


class ReviewOffers(QueueTool):
    """Set `offers` before it is made the map's tool."""

    name = "offers"
    offers: Offers

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._waiting = Overlay(self.canvas(), styles.CORRECTED_COLOUR, 1)
        self._line = Overlay(self.canvas(), styles.CORRECTED_COLOUR, 3)
        self._ring = QgsGeometry()

    def flags(self) -> QgsMapTool.Flags:
        """Not an edit tool, which QGIS would put away whenever the layer's edits are saved."""
        return QgsMapTool.Flags()

    def activate(self) -> None:
        super().activate()
        self.begin(self.offers.open)

    def deactivate(self) -> None:
        self._waiting.hide()
        self._line.hide()
        super().deactivate()

    def undo(self) -> None:
        if (offer := self.offers.undo()) is not None:
            if offer not in self.items:
                self.begin(self.offers.open)
            self.go_to(self.items.index(offer) if offer in self.items else self.position)

    def redo(self) -> None:
        if self.offers.redo() is not None:
            self.go_to(self.position)

    def shape_of(self, item: Offer) -> tuple[QgsGeometry, float]:
        return reprojected(item.shape, self.offers.layer.crs(), self.editor.crs), item.width_m

    def question_of(self, item: Offer) -> str:
        if not self.offers.is_open(item):
            added = self.offers.is_accepted(item)
            return tr("You added this street.") if added else tr("You rejected this street.")
        text = tr(
            "Add this street? {0:,.0f} m long, {1:.0f} m wide, confidence {2:.0%}. To reshape it "
            "first, click on it."
        )
        return text.format(item.length_m, item.width_m, item.confidence)

    def still_stands(self, item: Offer) -> bool:
        return self.offers.is_open(item)

    def answer(self, yes: bool) -> None:
        with suppress(CancelledError):  # the layer's form was closed, so the question stays
            super().answer(yes)

    def decide(self, item: Offer, yes: bool) -> None:
        if yes:
            self.offers.accept([item], self._fill_in)
        else:
            self.offers.reject(item)

    def accept_all(self, offers: Sequence[Offer]) -> None:
        with suppress(CancelledError):
            self.offers.accept(offers, self._fill_in)
            self.go_to(self.position)

    def all_answered(self) -> None:
        if left := self.offers.open:  # QGIS's own undo took some back
            self.begin(left)
        elif self.offers.layer.isModified():
            self.hinted.emit(tr("All are answered. Save your layer's edits to keep them."))
        else:
            self.hinted.emit(tr("All are answered."))

    def keys(self) -> Keys:
        if not self.points:
            return super().keys()
        return {**Tool.keys(self), Qt.Key.Key_Escape: self._present}

    @property
    def snaps(self) -> bool:
        return bool(self.points)

    def snap_targets(self, point: QgsPointXY) -> list[Road]:
        layer = self.offers.layer
        box = QgsGeometry.fromPointXY(point).boundingBox().buffered(self.reach)
        request = QgsFeatureRequest(box).setNoAttributes()
        request.setDestinationCrs(self.editor.crs, layer.transformContext())
        shapes = [self.shape_of(self.item)[0], *(f.geometry() for f in layer.getFeatures(request))]
        roads = [
            Road(QgsGeometry(part.constGet().segmentize()), {})
            for shape in shapes
            for part in shape.asGeometryCollection()
        ]
        near = [road for road in roads if road.distance(point) <= self.reach]
        return sorted(near, key=lambda road: road.distance(point))

    def preview(self, point: QgsPointXY) -> QgsGeometry:
        return path([*self.points, point]) if self.points else self._ring

    def release(self, point: QgsPointXY) -> None:
        if self.item is None or not self.still_stands(self.item):
            return
        if self.points or Road(self.shape_of(self.item)[0], {}).distance(point) <= self.reach:
            self.points.append(point)
            self.hinted.emit(tr("Click along the new course, and right-click to finish."))

    def right_click(self) -> None:
        if self.points:
            self.end()

    def finish(self) -> None:
        if len(self.points) > 1:
            course = reprojected(path(self.points), self.editor.crs, self.offers.layer.crs())
            reach_m = self.reach / self.network.ruler(path(self.points)).units(1)
            self.offers.reshape(self.item, list(map(QgsPointXY, course.vertices())), reach_m)

    def end(self) -> None:
        try:
            super().end()
        finally:
            self._present()

    def _present(self) -> None:
        self.points = []
        super()._present()
        self._ring, crs = self.overlay.shape, self.offers.layer.crs()
        self._waiting.show(
            QgsGeometry.collectGeometry([one.shape for one in self.offers.open]), crs
        )
        self._line.show(self.item.shape if self.item else QgsGeometry(), crs)

    def _fill_in(self, layer: QgsVectorLayer, feature: QgsFeature) -> bool:
        dialog = QgsAttributeDialog(layer, QgsFeature(feature), False, self.canvas().window())
        # In this mode the form checks the constraints, and saves nothing itself.
        dialog.setMode(QgsAttributeEditorContext.Mode.FixAttributeMode)
        if accepted := bool(dialog.exec()):
            feature.setAttributes(dialog.feature().attributes())
        dialog.deleteLater()
        self.canvas().setFocus()
        return accepted
