"""Ground metres, and geometries between CRSs, with QGIS's own tools."""

from __future__ import annotations

import math
import os

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsDistanceArea,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtGui import QTransform

from ...dpbfn.inputs import Area
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.imagery_rules import wkt_beside
from ..common import log, tr


class Ground:
    """Metres around one place. `unit_m` is the size of a map unit where the CRS does not say."""

    def __init__(
        self, crs: QgsCoordinateReferenceSystem, place: QgsPointXY, unit_m: float = 1.0
    ) -> None:
        self.across_m = self.up_m = unit_m
        skew = 0.0
        if is_on_earth(crs):
            ruler = QgsDistanceArea()
            ruler.setSourceCrs(crs, QgsProject.instance().transformContext())
            ruler.setEllipsoid(crs.ellipsoidAcronym() or "EPSG:7030")
            step = 1e-4 if crs.isGeographic() else 10.0
            east, north = (
                QgsPointXY(place.x() + step, place.y()),
                QgsPointXY(place.x(), place.y() + step),
            )
            try:
                sides = [
                    ruler.measureLine(*ends) / step
                    for ends in ((place, east), (place, north), (east, north))
                ]
            except QgsCsException:
                sides = [math.nan]
            if not all(side > 0 for side in sides):
                raise InputError(
                    tr("This place is off the globe in the layer's CRS. Check the CRS.")
                )
            self.across_m, self.up_m, diagonal = sides
            skew = (self.across_m**2 + self.up_m**2 - diagonal**2) / (2 * self.across_m * self.up_m)
        scale = QTransform(
            self.across_m, 0, self.up_m * skew, self.up_m * math.sqrt(1 - skew**2), 0, 0
        )
        self._to_metres = QTransform.fromTranslate(-place.x(), -place.y()) * scale

    def widen(self, shape: QgsGeometry, width_m: float) -> QgsGeometry:
        """The ground within half of `width_m` of a point or line."""
        shape = QgsGeometry(shape)
        shape.transform(self._to_metres)
        shape = shape.buffer(width_m / 2, 6)
        shape.transform(self._to_metres.inverted()[0])
        return shape

    def km2(self, shape: QgsGeometry) -> float:
        return shape.area() * abs(self._to_metres.determinant()) / 1e6


def is_on_earth(crs: QgsCoordinateReferenceSystem) -> bool:
    return crs.isValid() and crs.type() != Qgis.CrsType.Engineering


def adopt_prj(layer: QgsRasterLayer) -> None:
    """Gives a layer with no CRS the one beside its world file, or results would miss the layer."""
    if layer.crs().isValid() or not os.path.isfile(layer.source()):
        return
    crs = QgsCoordinateReferenceSystem.fromWkt(wkt_beside(layer.source()) or "")
    if crs.isValid() and layer.extent() != QgsRectangle(0, -layer.height(), layer.width(), 0):
        layer.setCrs(crs)
        log(tr("{0} now has the CRS of its .prj file.").format(layer.name()))


def wkt_of(crs: QgsCoordinateReferenceSystem) -> str | None:
    return crs.toWkt(Qgis.CrsWktVariant.Preferred) if crs.isValid() else None


def reprojected(
    shape: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsGeometry:
    """A copy in `target`; empty if it has no place there."""
    shape = QgsGeometry(shape)
    try:
        shape.transform(QgsCoordinateTransform(source, target, QgsProject.instance()))
    except QgsCsException:
        return QgsGeometry()
    return shape if shape.boundingBox().isFinite() else QgsGeometry()


def as_area(shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> Area:
    return Area(shape.asWkt(), wkt_of(crs))


def from_hex(wkb: str) -> QgsGeometry:
    shape = QgsGeometry()
    shape.fromWkb(bytes.fromhex(wkb))
    return shape


def polygonal(shape: QgsGeometry) -> QgsGeometry:
    """The valid, flat multipolygon in any geometry; empty if it has no area."""
    shape = QgsGeometry(shape)
    shape.convertToStraightSegment()
    shape = shape.makeValid()
    shape.convertGeometryCollectionToSubclass(Qgis.GeometryType.Polygon)
    if shape.isEmpty() or shape.type() != Qgis.GeometryType.Polygon:
        return QgsGeometry()
    return shape.coerceToType(Qgis.WkbType.MultiPolygon)[0]
