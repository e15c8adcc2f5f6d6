"""Shapes that a tool shows on the map for a moment."""

from __future__ import annotations

from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsGeometry
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtGui import QColor

from ..layers.styles import CASING_COLOUR


class Overlay:
    """Shows one geometry of any type."""

    def __init__(self, canvas: QgsMapCanvas, colour: str, width_px: int = 2) -> None:
        self._canvas, self._colour, self._width_px = canvas, QColor(colour), width_px
        self._band: QgsRubberBand | None = None
        self.shape = QgsGeometry()

    def show(self, shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        if shape.isEmpty():
            self.hide()
            return
        self.shape, self._band = shape, self._band or QgsRubberBand(self._canvas)
        fill = QColor(self._colour)
        fill.setAlpha(70 if shape.type() == Qgis.GeometryType.Polygon else 255)
        self._band.setFillColor(fill)
        self._band.setStrokeColor(self._colour)
        self._band.setSecondaryStrokeColor(QColor(CASING_COLOUR))
        self._band.setWidth(self._width_px)
        self._band.setIconSize(5)
        self._band.setToGeometry(shape, crs)

    def hide(self) -> None:
        if self._band is not None:
            self._canvas.scene().removeItem(self._band)
        self.shape, self._band = QgsGeometry(), None
