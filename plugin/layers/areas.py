"""The ground that a job covers, as a polygon in the imagery's CRS."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsGeometry,
    QgsMapLayer,
    QgsPointXY,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas

from ...dpbfn.shared.errors import InputError
from ..common import tr
from .geometry import polygonal, reprojected

OUTLINE_POINTS = 32


def whole(layer: QgsRasterLayer) -> QgsGeometry:
    return QgsGeometry.fromRect(layer.extent())


def in_view(canvas: QgsMapCanvas, layer: QgsRasterLayer) -> QgsGeometry:
    """The view, which may be rotated, in another CRS, or partly off the globe."""
    settings = canvas.mapSettings()
    view = QgsGeometry.fromQPolygonF(settings.visiblePolygon()).convexHull()
    area = _clipped(view, settings.destinationCrs(), layer)
    if area.isEmpty():
        raise InputError(
            tr("{0} is not in the view. Move the map to it, or choose the whole layer.").format(
                layer.name()
            )
        )
    return area


def of_layer(polygons: QgsVectorLayer, layer: QgsRasterLayer, selected: bool) -> QgsGeometry:
    features = polygons.getSelectedFeatures() if selected else polygons.getFeatures()
    return of_shapes((one.geometry() for one in features), polygons.crs(), layer, polygons.name())


def of_extent(labels: QgsMapLayer, layer: QgsRasterLayer) -> QgsGeometry:
    """From the features themselves: a layer's own extent may be stale, or ignore its filter."""
    extent = labels.extent()
    if isinstance(labels, QgsVectorLayer):
        extent = QgsRectangle()
        for feature in labels.getFeatures(QgsFeatureRequest().setNoAttributes()):
            extent.combineExtentWith(feature.geometry().boundingBox())
        if extent.isNull():
            raise InputError(tr("{0} holds no features. Check its filter.").format(labels.name()))
    return of_shapes([QgsGeometry.fromRect(extent)], labels.crs(), layer, labels.name())


def of_shapes(
    shapes: Iterable[QgsGeometry],
    crs: QgsCoordinateReferenceSystem,
    layer: QgsRasterLayer,
    name: str,
) -> QgsGeometry:
    parts = [_clipped(shape, crs, layer) for shape in map(polygonal, shapes) if not shape.isEmpty()]
    area = QgsGeometry.unaryUnion([part for part in parts if not part.isEmpty()])
    if area.isEmpty():
        raise InputError(
            tr("{0} covers none of {1}. Check its CRS, or choose another area.").format(
                name, layer.name()
            )
        )
    return area


def _clipped(
    shape: QgsGeometry, crs: QgsCoordinateReferenceSystem, layer: QgsRasterLayer
) -> QgsGeometry:
    outline = whole(layer)
    if crs != layer.crs() and crs.isValid() and layer.crs().isValid():
        there = reprojected(outline.densifyByCount(OUTLINE_POINTS), layer.crs(), crs)
        # Far from the layer, a shape may have no place in its CRS, or a false one. Clipping to
        # the layer first is safe only where the layer's own outline survives the journey.
        centre = reprojected(outline.centroid(), layer.crs(), crs)
        returns = reprojected(there, crs, layer.crs()).area() / outline.area()
        if abs(returns - 1) < 0.01 and there.isGeosValid() and there.contains(centre):
            shape = polygonal(shape.intersection(there.buffer(there.length() / 1000, 1)))
        shape = _point_by_point(shape, crs, layer.crs())
    return polygonal(polygonal(shape).intersection(outline))


def _point_by_point(
    shape: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsGeometry:
    if shape.isEmpty():
        return shape
    shape = shape.densifyByDistance(shape.length() / (4 * OUTLINE_POINTS))
    moved = reprojected(shape, source, target)
    if not moved.isEmpty():
        return moved
    # Part of it is off the globe: take the hull of what is on it.
    box = shape.boundingBox()
    shares = [step / OUTLINE_POINTS for step in range(OUTLINE_POINTS + 1)]
    points = (
        QgsPointXY(box.xMinimum() + x * box.width(), box.yMinimum() + y * box.height())
        for x in shares
        for y in shares
    )
    landed = (
        reprojected(QgsGeometry.fromPointXY(p), source, target) for p in points if shape.contains(p)
    )
    return QgsGeometry.collectGeometry(
        [point for point in landed if not point.isEmpty()]
    ).convexHull()
