"""How the user's lines and paint look, by themselves and in the live view of the mask."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMarkerLineSymbolLayer,
    QgsMarkerSymbol,
    QgsPalLayerSettings,
    QgsProperty,
    QgsRuleBasedRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor, QPainter

from ...dpbfn.inputs import DEFAULT_WIDTH_M
from ...dpbfn.shared import corrections_format as layout
from ..common import tr
from .styles import CASING_COLOUR, CORRECTED_COLOUR, ROAD_COLOUR, categorise, fill, line

#: Within a group layer, this cuts away what lies beneath.
CUT_AWAY = QPainter.CompositionMode.CompositionMode_DestinationOut
NAMES_FROM_SCALE = 10_000


def your_roads(layer: QgsVectorLayer) -> None:
    level = f'coalesce("{layout.LEVEL}", 0)'
    tunnel = line(CORRECTED_COLOUR, 0.6)
    tunnel.symbolLayer(1).setUseCustomDashPattern(True)
    tunnel.symbolLayer(1).setCustomDashVector([1, 2])
    _rules(
        layer,
        (f"{level} = 0", line(CORRECTED_COLOUR, 0.6), tr("Road")),
        (f"{level} > 0", line(CORRECTED_COLOUR, 0.6, casing_mm=1.3), tr("Bridge")),
        (f"{level} < 0", tunnel, tr("Tunnel")),
        (f"\"{layout.ONEWAY}\" = '{layout.FORWARD}'", _arrows(0), tr("One way")),
        (f"\"{layout.ONEWAY}\" = '{layout.REVERSE}'", _arrows(180), tr("One way, reversed")),
    )
    order = QgsFeatureRequest.OrderBy([QgsFeatureRequest.OrderByClause(level)])
    layer.renderer().setOrderBy(order)
    layer.renderer().setOrderByEnabled(True)
    _label_with_names(layer)


def paint(layer: QgsVectorLayer) -> None:
    def outline(dashes: str) -> QgsSymbol:
        look = {"outline_color": "white", "outline_width": "0.5", "outline_style": dashes}
        return QgsFillSymbol.createSimple({"style": "no", **look})

    painted = fill(CORRECTED_COLOUR)
    painted.setOpacity(0.45)
    kinds = [
        (layout.PAINTED, painted, tr("Painted road")),
        ([layout.SIGNED_OFF, layout.REVIEWED], outline("dash"), tr("Signed off")),
        (layout.SIGNING, outline("dot"), tr("Being signed off")),
    ]
    categorise(layer, layout.KIND, kinds)


def signed_ground(layer: QgsVectorLayer) -> None:
    _only(layer, layout.REVIEWED, layout.SIGNED_OFF)
    layer.setBlendMode(CUT_AWAY)


def frozen_mask(layer: QgsVectorLayer) -> None:
    _only(layer, layout.FROZEN)


def strokes(layer: QgsVectorLayer) -> None:
    """Paint is cut away too, as its own layer shows it."""
    _only(layer, layout.PAINTED, layout.ERASED, layout.CLEARED)
    layer.setBlendMode(CUT_AWAY)


def widths(layer: QgsVectorLayer) -> None:
    symbol = QgsLineSymbol.createSimple(
        {"color": ROAD_COLOUR, "capstyle": "round", "joinstyle": "round"}
    )
    symbol.setOutputUnit(Qgis.RenderUnit.MetersInMapUnits)
    # Within a group layer, a symbol's expression finds no field by its bare name.
    given = f"attribute(@feature, '{layout.WIDTH}')"
    width = QgsProperty.fromExpression(f"coalesce({given}, {DEFAULT_WIDTH_M})")
    symbol.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.StrokeWidth, width)
    _rules(layer, (f'coalesce("{layout.IN_MASK}", true)', symbol, tr("Road")))


def _only(layer: QgsVectorLayer, *kinds: str) -> None:
    listed = ", ".join(f"'{kind}'" for kind in kinds)
    _rules(layer, (f'"{layout.KIND}" IN ({listed})', fill(ROAD_COLOUR), ""))


def _rules(layer: QgsVectorLayer, *rules: tuple[str, QgsSymbol, str]) -> None:
    root = QgsRuleBasedRenderer.Rule(None)
    for condition, symbol, label in rules:
        root.appendChild(QgsRuleBasedRenderer.Rule(symbol, filterExp=condition, label=label))
    layer.setRenderer(QgsRuleBasedRenderer(root))


def _arrows(angle: int) -> QgsSymbol:
    look = {"name": "filled_arrowhead", "size": "3.2", "angle": str(angle)}
    arrows = QgsMarkerLineSymbolLayer(True, 25)
    arrows.setOffsetAlongLine(6)
    arrows.setSubSymbol(
        QgsMarkerSymbol.createSimple({**look, "color": "white", "outline_color": CASING_COLOUR})
    )
    return QgsLineSymbol([arrows])


def _label_with_names(layer: QgsVectorLayer) -> None:
    text, settings = QgsTextFormat(), QgsPalLayerSettings()
    text.setSize(9)
    text.setColor(QColor("white"))
    text.buffer().setEnabled(True)
    text.buffer().setColor(QColor(CASING_COLOUR))
    settings.setFormat(text)
    settings.fieldName, settings.dist = layout.NAME, 1
    settings.placement = Qgis.LabelPlacement.Curved
    settings.scaleVisibility, settings.minimumScale = True, NAMES_FROM_SCALE
    settings.lineSettings().setMergeLines(True)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)
