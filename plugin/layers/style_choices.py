"""What the user has said of a raster through its style: bands, no-data and transparency."""

from __future__ import annotations

import math
from dataclasses import replace

from qgis.core import (
    Qgis,
    QgsMultiBandColorRenderer,
    QgsPalettedRasterRenderer,
    QgsRasterLayer,
    QgsRasterRendererRegistry,
    QgsSingleBandGrayRenderer,
)

from ...dpbfn.inputs import BandRange, Imagery
from ...dpbfn.shared.pixel_rules import HIGHEST_VALUE


def styled(imagery: Imagery, layer: QgsRasterLayer) -> Imagery:
    renderer = layer.renderer()
    is_grey = isinstance(renderer, QgsSingleBandGrayRenderer)
    return replace(
        imagery,
        bands=_bands(layer),
        nodata=_nodata(layer),
        transparent=_transparent(layer),
        alpha_band=renderer.alphaBand() if renderer.alphaBand() > 0 else None,
        zero_is_white=is_grey and renderer.gradient() == renderer.Gradient.WhiteToBlack,
    )


def _bands(layer: QgsRasterLayer) -> tuple[int, ...] | None:
    """None while they are those that QGIS shows by default, which is no choice of the user's."""
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        default = QgsRasterRendererRegistry().defaultRendererForDrawingStyle(
            Qgis.RasterDrawingStyle.MultiBandColor, layer.dataProvider()
        )
        bands = _colours(renderer)
        return bands if min(bands) > 0 and bands != _colours(default) else None
    if isinstance(renderer, QgsSingleBandGrayRenderer) and layer.bandCount() > 1:
        return (renderer.inputBand(),)
    return None


def _colours(renderer: QgsMultiBandColorRenderer) -> tuple[int, ...]:
    return renderer.redBand(), renderer.greenBand(), renderer.blueBand()


def _nodata(layer: QgsRasterLayer) -> tuple[tuple[float, float], ...] | None:
    """None where the user has changed nothing, so that the file's own value holds."""
    provider, band = layer.dataProvider(), (_bands(layer) or (1,))[0]
    ranges = [_closed(one.min(), one.max()) for one in provider.userNoDataValues(band)]
    if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band):
        return tuple(ranges)
    own = provider.sourceNoDataValue(band)
    if ranges and provider.sourceHasNoDataValue(band) and math.isfinite(own):
        ranges.append((own, own))
    return tuple(ranges) or None


def _transparent(layer: QgsRasterLayer) -> tuple[tuple[BandRange, ...], ...]:
    """Wholly transparent values. What is partly so still shows the ground."""
    renderer = layer.renderer()
    lists = renderer.rasterTransparency()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        if lists is None or min(bands := _colours(renderer)) < 1:
            return ()
        return tuple(
            tuple(
                BandRange(band, value - slack, value + slack)
                for band, value, slack in zip(
                    bands,
                    (one.red, one.green, one.blue),
                    (one.fuzzyToleranceRed, one.fuzzyToleranceGreen, one.fuzzyToleranceBlue),
                )
            )
            for one in lists.transparentThreeValuePixelList()
            if one.opacity == 0
        )
    singles = [] if lists is None else lists.transparentSingleValuePixelList()
    ranges = [_closed(one.min, one.max) for one in singles if one.opacity == 0]
    if isinstance(renderer, QgsPalettedRasterRenderer):
        ranges += [(one.value, one.value) for one in renderer.classes() if not one.color.alpha()]
    return tuple((BandRange(band, *ends),) for band in renderer.usesBands()[:1] for ends in ranges)


def _closed(low: float, high: float) -> tuple[float, float]:
    """QGIS leaves an end open with NaN."""
    return (
        low if math.isfinite(low) else -HIGHEST_VALUE,
        high if math.isfinite(high) else HIGHEST_VALUE,
    )
