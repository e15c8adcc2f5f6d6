"""A snapshot of a vector layer, of which any thread can copy the part near some imagery."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QMetaType

from ...dpbfn.inputs import FEATURE_ID_FIELD
from ...dpbfn.shared.classes import NEAR_M
from ...dpbfn.shared.events import Feedback
from .areas import OUTLINE_POINTS
from .files import new_table
from .geometry import Ground, reprojected

#: A layer up to this size is copied whole, so that all its malformed features are counted.
SMALL_COUNT = 2000
#: The user's own fields may be called fid or geom.
OWN_COLUMNS = ("FID=dpbfn_fid", "GEOMETRY_NAME=dpbfn_geometry")
#: Beyond any coordinate, and within what a spatial index can hold.
EVERYWHERE = (-1e12, -1e12, 1e12, 1e12)


def rough_extent(layer: QgsVectorLayer) -> QgsRectangle:
    """It may be too large. The layer's own `extent` reads every feature once one is deleted.

    With a filter even this one may read them all, so it is asked for only where it is needed.
    """
    extent = QgsRectangle(layer.dataProvider().extent())
    if (edits := layer.editBuffer()) is not None:
        added = (feature.geometry() for feature in edits.addedFeatures().values())
        for shape in (*added, *edits.changedGeometries().values()):
            extent.combineExtentWith(shape.boundingBox())
    return extent


def boxes_of(
    area: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> list[QgsRectangle]:
    """An area's box in `target`, at each of its longitudes. No box, if it has no place there."""
    outline = QgsGeometry.fromRect(area.boundingBox()).densifyByCount(OUTLINE_POINTS)
    if (outline := reprojected(outline, source, target)).isEmpty():
        return []
    box = outline.boundingBox()
    if not target.isGeographic():
        return [box]
    left, bottom, right, top = box.toRectF().getCoords()
    if box.width() > 180:  # the area lies across 180°
        return [QgsRectangle(-360, bottom, 360, top)]
    turns = (turn for turn in (0, 360, -360) if right + turn >= -181 and left + turn <= 361)
    return [QgsRectangle(left + turn, bottom, right + turn, top) for turn in turns]


class FeatureSnapshot:
    """Made on the main thread, with the layer's filter and unsaved edits."""

    def __init__(self, layer: QgsVectorLayer) -> None:
        self._source, self._fields = QgsVectorLayerFeatureSource(layer), layer.fields()
        self._crs = layer.crs()

    def copy(
        self,
        path: Path,
        fields: set[str] | None,
        near: Sequence[QgsRectangle] | None,
        feedback: Feedback,
    ) -> None:
        """To a GeoPackage, with each feature's id. `fields` are in lower case; None is all.

        QGIS's `writeAsVectorFormatV3` would lose the ids, and needs the layer's own thread.
        """
        by_name = {field.name().lower(): index for index, field in enumerate(self._fields)}
        by_name.pop(FEATURE_ID_FIELD, None)
        indexes = [index for name, index in by_name.items() if fields is None or name in fields]
        columns = {self._fields[index].name(): self._fields[index].type() for index in indexes}
        columns[FEATURE_ID_FIELD] = QMetaType.Type.LongLong
        request = QgsFeatureRequest().setSubsetOfAttributes(indexes)
        with new_table(
            path, "labels", columns, Qgis.WkbType.Unknown, self._crs, OWN_COLUMNS
        ) as add:
            for feature in self._near(request, near):
                feedback.check()
                shape = feature.geometry()
                shape.convertToStraightSegment()
                add([*(self._value(feature, index) for index in indexes), feature.id()], shape)

    def extent_in(self, box: QgsRectangle, feedback: Feedback) -> QgsRectangle | None:
        """The part of `box` within the features' extent; null if none. None with no features.

        The extent grows side by side until it passes the box, so few features are read.
        """
        extent = next(self._boxes(box), None) or next(self._boxes(QgsRectangle()), None)
        if extent is None:
            return None
        if not extent.intersects(box):
            for side in range(4):
                if next(self._beyond(side, _sides(box)[(side + 2) % 4]), None) is None:
                    return QgsRectangle()
        for side, goal in enumerate(_sides(box)):
            for edge in (goal, _sides(extent)[side]):
                found = self._beyond(side, edge)
                while (goal - _sides(extent)[side]) * EVERYWHERE[side] > 0:
                    feedback.check()
                    if (more := next(found, None)) is None:
                        break
                    extent.combineExtentWith(more)
        return extent.intersect(box) if extent.intersects(box) else QgsRectangle()

    def _beyond(self, side: int, edge: float) -> Iterator[QgsRectangle]:
        """The features that reach past `edge`, towards the left, bottom, right or top."""
        sides = list(EVERYWHERE)
        sides[(side + 2) % 4] = edge
        return self._boxes(QgsRectangle(*sides))

    def _boxes(self, within: QgsRectangle) -> Iterator[QgsRectangle]:
        for feature in self._source.getFeatures(QgsFeatureRequest(within).setNoAttributes()):
            if not (shape := feature.geometry()).isEmpty():
                yield shape.boundingBox()

    def _near(
        self, request: QgsFeatureRequest, near: Sequence[QgsRectangle] | None
    ) -> Iterator[QgsFeature]:
        if near is None or self._is_small():
            yield from self._source.getFeatures(request)
            return
        seen = set()
        for box in near:
            ground = Ground(self._crs, box.center())
            reach = box.buffered(NEAR_M / min(ground.across_m, ground.up_m))
            for feature in self._source.getFeatures(request.setFilterRect(reach)):
                if feature.id() not in seen:
                    seen.add(feature.id())
                    yield feature

    def _is_small(self) -> bool:
        request = QgsFeatureRequest().setNoAttributes().setLimit(SMALL_COUNT + 1)
        features = self._source.getFeatures(request.setFlags(Qgis.FeatureRequestFlag.NoGeometry))
        return next(islice(features, SMALL_COUNT, None), None) is None

    def _value(self, feature: QgsFeature, index: int) -> Any:
        value = feature.attribute(index)
        # Until it is saved, a new feature's key holds text such as "Autogenerate".
        if feature.id() < 0 and self._fields[index].isNumeric():
            return value if isinstance(value, (int, float)) else None
        return value


def _sides(box: QgsRectangle) -> tuple[float, float, float, float]:
    return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
