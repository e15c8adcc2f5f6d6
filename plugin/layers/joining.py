"""Adds a street to a user's line layer, joined to its lines. All is in the layer's CRS."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsFeature,
    QgsFeatureRequest,
    QgsFieldConstraints,
    QgsGeometry,
    QgsGeometryUtils,
    QgsLineString,
    QgsPoint,
    QgsPointXY,
    QgsVectorLayer,
    QgsVectorLayerUtils,
)

from ...dpbfn.shared.errors import OutputError
from ..common import tr
from .geometry import Ground

#: A street joins the lines that one of its vertices is this near. An end reaches further, as a
#: place that is snapped in another CRS is not quite on the line.
TOUCH_M, END_REACH_M = 0.02, 0.25


def can_take_streets(layer: QgsVectorLayer) -> bool:
    able, needs = layer.dataProvider().capabilities(), Qgis.VectorProviderCapability
    needed = (needs.AddFeatures, needs.ChangeGeometries)
    return layer.supportsEditing() and all(able & one for one in needed)


@contextmanager
def one_edit(layer: QgsVectorLayer, name: str) -> Iterator[None]:
    """One step of the layer's undo history. A failure leaves the layer as it was."""
    was_editable = layer.isEditable()
    if not (was_editable or layer.startEditing()):
        raise _refused(layer)
    layer.beginEditCommand(name)
    try:
        yield
    except BaseException:
        layer.destroyEditCommand()
        if not was_editable:
            layer.rollBack()
        raise
    layer.endEditCommand()


def breaks_constraints(layer: QgsVectorLayer, feature: QgsFeature) -> bool:
    hard = QgsFieldConstraints.ConstraintStrength.ConstraintStrengthHard
    return not all(
        QgsVectorLayerUtils.validateAttribute(layer, feature, index, hard)[0]
        for index in range(layer.fields().count())
    )


class Joiner:
    """Joins one street. With `splits`, each line ends at its junctions."""

    def __init__(self, layer: QgsVectorLayer, street: QgsGeometry, splits: bool) -> None:
        self._layer, self._splits = layer, splits
        self._points = points = street.asPolyline()
        ground = Ground(layer.crs(), points[0])
        self._touch, reach = (
            metres / math.sqrt(ground.across_m * ground.up_m) for metres in (TOUCH_M, END_REACH_M)
        )
        request = QgsFeatureRequest(street.boundingBox().buffered(reach))
        near = [
            one for one in layer.getFeatures(request) if one.geometry().distance(street) < reach
        ]
        #: By the street's vertex: the place on the layer, with its height.
        self._joints: dict[int, QgsPoint] = {}
        for index, point in enumerate(points):
            limit = reach if index in (0, len(points) - 1) else self._touch
            places = [self._place_on(one.geometry(), point)[0] for one in near]
            place = min(places, key=lambda one: point.distance(QgsPointXY(one)), default=None)
            if place is not None and point.distance(QgsPointXY(place)) <= limit:
                self._joints[index], points[index] = place, QgsPointXY(place)
        #: The layer's features that the street joins.
        self.met = [one for one in near if self._joints_on(one.geometry())]

    def pieces(self) -> list[QgsGeometry]:
        """The street, as the layer is to hold it."""
        xy = np.array([(point.x(), point.y()) for point in self._points])
        line = QgsLineString(*xy.T.tolist())
        if heights := {n: one.z() for n, one in self._joints.items() if math.isfinite(one.z())}:
            along = np.hypot(*np.diff(xy, axis=0, prepend=xy[:1]).T).cumsum()
            between = np.interp(along, along[list(heights)], list(heights.values()))
            line = QgsLineString(*xy.T.tolist(), between.tolist())
        cuts = [QgsPointXY(one) for one in self._joints.values()] if self._splits else []
        return [self._typed(one) for one in _cut(QgsGeometry(line), cuts)]

    def join(self) -> None:
        """Give the lines that the street meets a vertex there, or split them."""
        layer = self._layer
        for feature in self.met:
            shape, joints = QgsGeometry(feature.geometry()), self._joints_on(feature.geometry())
            for joint in joints:
                place, before = self._place_on(shape, joint)
                if before is not None:
                    place.setX(joint.x())
                    place.setY(joint.y())
                    shape.insertVertex(place, before)
            first, *rest = map(self._typed, _cut(shape, joints if self._splits else []))
            if first.asWkb() != feature.geometry().asWkb():
                self._check(layer.changeGeometry(feature.id(), first))
            for index, value in self._inherited(feature, first).items() if rest else ():
                if layer.fields()[index].splitPolicy() == Qgis.FieldDomainSplitPolicy.GeometryRatio:
                    layer.changeAttributeValue(feature.id(), index, value)
            for piece in rest:
                values = self._inherited(feature, piece)
                self.add(QgsVectorLayerUtils.createFeature(layer, piece, values))

    def add(self, feature: QgsFeature) -> None:
        self._check(self._layer.addFeature(feature))

    def _inherited(self, feature: QgsFeature, piece: QgsGeometry) -> dict[int, Any]:
        """By each field's policy for splitting. What is left out gets the layer's default."""
        policies, values = Qgis.FieldDomainSplitPolicy, {}
        for index, field in enumerate(self._layer.fields()):
            value = feature.attribute(index)
            if field.splitPolicy() == policies.GeometryRatio and isinstance(value, (int, float)):
                values[index] = type(value)(value * piece.length() / feature.geometry().length())
            elif field.splitPolicy() in (policies.Duplicate, policies.GeometryRatio):
                values[index] = value
        keys = self._layer.primaryKeyAttributes()
        return {index: value for index, value in values.items() if index not in keys}

    def _joints_on(self, shape: QgsGeometry) -> list[QgsPointXY]:
        joints = map(QgsPointXY, self._joints.values())
        return [one for one in joints if one.distance(_foot(shape, one)[0]) <= self._touch]

    def _place_on(self, shape: QgsGeometry, point: QgsPointXY) -> tuple[QgsPoint, int | None]:
        """A line's nearest place, and the vertex that it lies before, unless it is one itself."""
        nearest, after = _foot(shape, point)
        first, second = shape.vertexAt(after - 1), shape.vertexAt(after)
        for vertex in (first, second):
            if nearest.distance(QgsPointXY(vertex)) <= self._touch:
                return vertex, None
        share = nearest.distance(QgsPointXY(first)) / first.distance(second)
        place = QgsGeometryUtils.interpolatePointOnLine(first, second, share)
        place.setX(nearest.x())
        place.setY(nearest.y())
        return place, after

    def _typed(self, shape: QgsGeometry) -> QgsGeometry:
        kind = self._layer.wkbType()
        typed = shape.coerceToType(kind) if shape.wkbType() != kind else [shape]
        return typed[0] if len(typed) == 1 else shape  # a Shapefile's line may have several parts

    def _check(self, worked: bool) -> None:
        if not worked:
            raise _refused(self._layer)


def _foot(shape: QgsGeometry, point: QgsPointXY) -> tuple[QgsPointXY, int]:
    """The nearest place, and the next vertex. QGIS's usual tolerance is 10 m in degrees."""
    return shape.closestSegmentWithContext(point, 0)[1:3]


def _cut(shape: QgsGeometry, places: Sequence[QgsPointXY]) -> list[QgsGeometry]:
    """At its vertices on these places. Parts that are not cut stay with the first piece."""
    firsts, rest = [], []
    for part in shape.asGeometryCollection():
        curve, vertices = part.constGet(), list(map(QgsPointXY, part.vertices()))
        inner = [n for n, one in enumerate(vertices[1:-1], 1) if any(map(one.compare, places))]
        stops = [0, *map(part.distanceToVertex, inner), math.inf]
        pieces = [QgsGeometry(curve.curveSubstring(*span)) for span in zip(stops, stops[1:])]
        # A substring ends at a distance, which rounding may put beside the vertex.
        for before, after, vertex in zip(pieces, pieces[1:], map(part.vertexAt, inner)):
            before.moveVertex(vertex, before.constGet().nCoordinates() - 1)
            after.moveVertex(vertex, 0)
        for piece in pieces:
            piece.removeDuplicateNodes()
        firsts.append(pieces[0] if inner else part)
        rest += pieces[1:]
    if not rest:
        return [shape]
    return [QgsGeometry.collectGeometry(firsts) if shape.isMultipart() else firsts[0], *rest]


def _refused(layer: QgsVectorLayer) -> OutputError:
    text = tr("{0} cannot be edited now. Check that no other program has it open.")
    return OutputError(text.format(layer.name()))
