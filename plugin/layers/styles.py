"""How the plugin's layers look."""

from __future__ import annotations

import math
from collections.abc import Sequence

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsPalettedRasterRenderer,
    QgsRasterLayer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSimpleLineSymbolLayer,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ...dpbfn.shared.comparing import MATCHED, NEW, NOT_SEEN
from ...dpbfn.shared.levels import CERTAIN, level_of
from ...dpbfn.shared.results import CORRECT, FALSE, MISSED
from ..common import tr

ROAD_COLOUR, CORRECTED_COLOUR, REMOVED_COLOUR, BRIDGE_COLOUR = (
    "#ffc400",
    "#2ee6a0",
    "#ff3b5c",
    "#00e5ff",
)
LINE_COLOUR = "#e6194b"
CASING_COLOUR = "#202020"
OPACITY = 0.55
CLEAR = QColor(0, 0, 0, 0)


def mask(layer: QgsRasterLayer) -> None:
    classes = [QgsPalettedRasterRenderer.Class(1, QColor(ROAD_COLOUR), tr("Road"))]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
    layer.setOpacity(OPACITY)


def probability(layer: QgsRasterLayer, threshold: float) -> None:
    """Just like the mask at `threshold`."""
    edge = (level_of(threshold) - 0.5) / CERTAIN
    stops = [(edge, CLEAR, tr("Not road")), (math.inf, QColor(ROAD_COLOUR), tr("Road"))]
    _shade(layer, Qgis.ShaderInterpolationMethod.Discrete, stops, OPACITY)


def heat(layer: QgsRasterLayer) -> None:
    colours = ("#002a0a5e", "#8c5b1a8a", "#d9d8433f", "#fffca50a", "#fffcffa4")
    stops = [(step / 4, QColor(colour), f"{step / 4:g}") for step, colour in enumerate(colours)]
    _shade(layer, Qgis.ShaderInterpolationMethod.Linear, stops, 0.75)


def errors(layer: QgsRasterLayer) -> None:
    """Names the colours that the file has."""
    names = {CORRECT: tr("Correct road"), FALSE: tr("False road"), MISSED: tr("Missed road")}
    classes = [
        QgsPalettedRasterRenderer.Class(one.value, one.color, names[int(one.value)])
        for one in layer.dataProvider().colorTable(1)
        if one.value in names
    ]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))


def centrelines(layer: QgsVectorLayer) -> None:
    kinds = [
        (0, line(LINE_COLOUR), tr("Road")),
        (1, line(BRIDGE_COLOUR, width_mm=0.7), tr("Bridged gap")),
    ]
    categorise(layer, 'if("bridged", 1, 0)', kinds)


def comparison(layer: QgsVectorLayer) -> None:
    kinds = [
        (MATCHED, line("#f0f0f0"), tr("Matched")),
        (NEW, line(CORRECTED_COLOUR, width_mm=0.8), tr("New")),
        (NOT_SEEN, line(REMOVED_COLOUR, width_mm=0.8), tr("Not seen")),
    ]
    categorise(layer, "status", kinds)


def new_streets(layer: QgsVectorLayer) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(line(CORRECTED_COLOUR, width_mm=0.8)))


def not_seen(layer: QgsVectorLayer) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(line(REMOVED_COLOUR, width_mm=0.8)))


def polygons(layer: QgsVectorLayer) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(fill(ROAD_COLOUR)))
    layer.setOpacity(OPACITY)


def line(colour: str, width_mm: float = 0.45, casing_mm: float = 0.3) -> QgsSymbol:
    """With a dark casing, so that it shows on the mask and on any ground."""
    stroke = {"capstyle": "round", "joinstyle": "round"}
    symbol = QgsLineSymbol.createSimple(
        {**stroke, "color": CASING_COLOUR, "width": str(width_mm + casing_mm)}
    )
    symbol.appendSymbolLayer(
        QgsSimpleLineSymbolLayer.create({**stroke, "color": colour, "width": str(width_mm)})
    )
    return symbol


def fill(colour: str) -> QgsSymbol:
    return QgsFillSymbol.createSimple({"color": colour, "outline_style": "no"})


def categorise(
    layer: QgsVectorLayer, by: str, kinds: Sequence[tuple[object, QgsSymbol, str]]
) -> None:
    categories = [QgsRendererCategory(*kind) for kind in kinds]
    layer.setRenderer(QgsCategorizedSymbolRenderer(by, categories))


def _shade(
    layer: QgsRasterLayer,
    method: Qgis.ShaderInterpolationMethod,
    stops: list[tuple[float, QColor, str]],
    opacity: float,
) -> None:
    ramp = QgsColorRampShader(0, 1, None, method)
    ramp.setColorRampItemList([QgsColorRampShader.ColorRampItem(*stop) for stop in stops])
    shader = QgsRasterShader(0, 1)
    shader.setRasterShaderFunction(ramp)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
    renderer.setClassificationMin(0)
    renderer.setClassificationMax(1)
    layer.setRenderer(renderer)
    layer.setOpacity(opacity)
    layer.triggerRepaint()
