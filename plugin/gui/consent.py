"""What the user must be asked before imagery is read."""

from __future__ import annotations

from qgis.core import QgsGeometry, QgsRasterLayer

from ...dpbfn.shared.results import duration
from ..common import tr
from ..layers.fetching import ASK_ABOVE_TILES
from ..layers.geometry import adopt_prj, is_on_earth
from ..layers.imagery import PIXEL_SIZE, ImagerySource, Resolution, pixel_size_of
from ..workbench.bench import Workbench
from . import prompts


def ensure_pixel_size(bench: Workbench, layer: QgsRasterLayer) -> bool:
    """False if the layer has no CRS and the user will not say."""
    adopt_prj(layer)
    if layer.isValid() and not is_on_earth(layer.crs()) and pixel_size_of(layer) is None:
        if (pixel_m := prompts.pixel_size(bench.iface.mainWindow(), layer.name())) is None:
            return False
        layer.setCustomProperty(PIXEL_SIZE, pixel_m)
    return True


def source_of(
    bench: Workbench, layer: QgsRasterLayer, area: QgsGeometry | None, resolution: Resolution
) -> ImagerySource | None:
    """Asks what must be asked: a missing pixel size, and consent to a large download."""
    if not ensure_pixel_size(bench, layer):
        return None
    source = ImagerySource(layer, area, resolution)
    if source.fetch is not None and source.fetch.tiles > ASK_ABOVE_TILES:
        question = tr(
            "This is {0:,.0f} km² of {1}: about {2:,} tiles to fetch, {3:,.0f} MB of disk, and "
            "{4} at 20 tiles a second. Check that the service's terms allow it. Go on?"
        )
        tiles = source.fetch.tiles
        text = question.format(
            source.area_km2, layer.name(), tiles, source.fetch.disk_mb, duration(tiles / 20)
        )
        if not prompts.confirm(bench.iface.mainWindow(), text):
            return None
    return source
