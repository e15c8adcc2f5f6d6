"""The ground that a job covers, as a polygon in the imagery's CRS."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsPointXY,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas

from ...dpbfn.shared.errors import InputError
from ..common import tr
from .geometry import adopt_prj, polygonal, reprojected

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


def of_shapes(
    shapes: Iterable[QgsGeometry],
    crs: QgsCoordinateReferenceSystem,
    layer: QgsRasterLayer,
    name: str,
) -> QgsGeometry:
    adopt_prj(layer)
    parts = [_clipped(shape, crs, layer) for shape in map(polygonal, shapes) if not shape.isEmpty()]
    area = QgsGeometry.unaryUnion([part for part in parts if not part.isEmpty()])
    if area.isEmpty():
        raise covers_none(name, layer.name())
    return area


def covers_none(name: str, imagery_name: str) -> InputError:
    text = tr("{0} covers none of {1}. Check its CRS, or choose another area.")
    return InputError(text.format(name, imagery_name))


def _clipped(
    shape: QgsGeometry, crs: QgsCoordinateReferenceSystem, layer: QgsRasterLayer
) -> QgsGeometry:
    outline = whole(layer)
    if crs != layer.crs() and crs.isValid() and layer.crs().isValid():
        there = reprojected(outline.densifyByCount(OUTLINE_POINTS), layer.crs(), crs)
        # Far from the layer, a shape may have no place in its CRS, or a false one. Clipping to
        # the layer first is safe only where the layer's own outline survives the journey.
        centre = reprojected(outline.centroid(), layer.crs(), crs)
        shape = _turned(shape, crs, centre)
        returns = reprojected(there, crs, layer.crs()).area() / outline.area()
        if abs(returns - 1) < 0.01 and there.isGeosValid() and there.contains(centre):
            shape = polygonal(shape.intersection(there.buffer(there.length() / 1000, 1)))
        shape = _point_by_point(shape, crs, layer.crs())
    return polygonal(polygonal(_turned(shape, layer.crs(), outline)).intersection(outline))


def _turned(shape: QgsGeometry, crs: QgsCoordinateReferenceSystem, to: QgsGeometry) -> QgsGeometry:
    """At the longitudes of `to`, as data may run from 0 to 360."""
    if not crs.isGeographic() or to.isEmpty() or shape.isEmpty() or shape.boundingBoxIntersects(to):
        return shape
    shape, apart = QgsGeometry(shape), to.boundingBox().center() - shape.boundingBox().center()
    shape.translate(360 * round(apart.x() / 360), 0)
    return shape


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
