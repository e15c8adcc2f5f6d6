"""A raster layer as the engine's `Imagery`: by path if it can read the file, else through QGIS."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Union

from osgeo import gdal
from qgis.core import (
    QgsGeometry,
    QgsMultiBandColorRenderer,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsSingleBandGrayRenderer,
)

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.description import Description
from ...dpbfn.shared.errors import InputError, PixelSizeNeededError
from ...dpbfn.shared.events import Feedback
from ..common import tr
from . import areas
from .fetching import Fetch, finest_pixel_m
from .geometry import Ground, as_area, is_on_earth, wkt_of

#: A size of pixel in metres, or a model, which chooses one to suit the layer.
Resolution = Union[float, Description]
#: Marks the layers that this plugin made, and says what each is.
ROLE = "dpbfn/role"
PIXEL_SIZE = "dpbfn/pixel_size_m"
#: The engine's GDAL reads these. QGIS may have other drivers, such as ECW and MrSID.
BY_PATH = {".tif", ".tiff", ".vrt", ".jp2", ".gpkg", ".mbtiles", ".png", ".jpg", ".jpeg", ".img"}


class ImagerySource:
    """Made on the main thread. It keeps nothing of the layer, so `imagery` may run on any."""

    def __init__(
        self,
        layer: QgsRasterLayer,
        area: QgsGeometry | None,
        resolution: Resolution,
        pixel_size_m: float | None = None,
    ) -> None:
        if not layer.isValid():
            raise InputError(
                tr(
                    "{0} cannot be read: its file or service is missing. Repair the layer's data "
                    "source."
                ).format(layer.name())
            )
        self.layer_id, self.name = layer.id(), layer.name()
        pixel_size_m = pixel_size_m or pixel_size_of(layer)
        region = areas.whole(layer) if area is None else area
        ground = ground_of(layer, region, pixel_size_m)
        if isinstance(resolution, Description):
            resolution = resolution.for_pixels(finest_pixel_m(layer, ground) or 0).resolution_m
        self.resolution_m = resolution
        self.area_km2 = ground.km2(region)
        path = _local_path(layer)
        #: It has no path yet, where QGIS must read the layer.
        self.described = Imagery(
            path or "",
            wkt_of(layer.crs()),
            _bands(layer),
            _nodata(layer),
            pixel_size_m,
            name=self.name if path is None else f"{self.name} ({path})",
        )
        self.fetch = None if path else Fetch(layer, self.described, region, ground, resolution)
        self.area = None if path and area is None else as_area(region, layer.crs())

    def imagery(self, folder: Path, feedback: Feedback) -> Imagery:
        """What QGIS must read is written under `folder`."""
        if self.fetch is None:
            return self.described
        path = self.fetch.run(folder, feedback)
        pixel_m = self.described.pixel_size_m and self.resolution_m
        return replace(
            self.described,
            path=str(path),
            bands=None,
            nodata=None,
            pixel_size_m=pixel_m,
            origin_px=self.fetch.origin_px,
        )


def pixel_size_of(layer: QgsRasterLayer) -> float | None:
    """What the user said, for a layer with no georeference."""
    return float(layer.customProperty(PIXEL_SIZE, 0)) or None


def ground_of(
    layer: QgsRasterLayer, near: QgsGeometry, pixel_size_m: float | None = None
) -> Ground:
    unit_m = 1.0
    if not is_on_earth(layer.crs()):
        pixel_size_m = pixel_size_m or pixel_size_of(layer)
        if pixel_size_m is None:
            raise PixelSizeNeededError(
                tr(
                    "{0} has no CRS, so the size of its pixels on the ground is unknown. Assign "
                    "it a CRS, or give the pixel size in metres."
                ).format(layer.name())
            )
        unit_m = pixel_size_m / layer.rasterUnitsPerPixelX()
    return Ground(layer.crs(), near.boundingBox().center(), unit_m)


def topmost_visible(project: QgsProject) -> QgsRasterLayer | None:
    root = project.layerTreeRoot()
    for layer in root.layerOrder():
        node = root.findLayer(layer)
        if is_imagery(layer) and node is not None and node.isVisible():
            return layer
    return None


def is_imagery(layer: object) -> bool:
    return isinstance(layer, QgsRasterLayer) and not layer.customProperty(ROLE)


def _local_path(layer: QgsRasterLayer) -> str | None:
    if layer.providerType() != "gdal":
        return None
    parts = QgsProviderRegistry.instance().decodeUri("gdal", layer.source())
    path = parts.get("path", "")
    if (
        parts.get("vsiPrefix")
        or parts.get("openOptions")
        or Path(path).suffix.lower() not in BY_PATH
    ):
        return None
    if (
        "://" in path
        or path.startswith("/vsi")
        or _reaches_further(path)
        or _is_warped_by_qgis(path)
    ):
        return None
    path = os.path.abspath(path)
    return f'GPKG:"{path}":{parts["layerName"]}' if parts.get("layerName") else path


def _reaches_further(path: str) -> bool:
    """A VRT of remote files, or of files that only QGIS has a driver for."""
    if path.lower().endswith(".vrt"):
        with contextlib.suppress(OSError):
            text = Path(path).read_bytes().lower()
            return any(sign in text for sign in (b">/vsi", b">http", b".ecw<", b".sid<"))
    return False


def _is_warped_by_qgis(path: str) -> bool:
    """Placed by control points or a sensor model alone."""
    with contextlib.suppress(RuntimeError, AttributeError):
        file = gdal.Open(path)
        placed = file.GetGeoTransform(can_return_null=True) is not None
        return not placed and bool(file.GetGCPCount() or file.GetMetadata("RPC"))
    return False


def _bands(layer: QgsRasterLayer) -> tuple[int, ...] | None:
    renderer = layer.renderer()
    if isinstance(renderer, QgsMultiBandColorRenderer):
        bands = (renderer.redBand(), renderer.greenBand(), renderer.blueBand())
        # QGIS shows an untagged eight-band scene as bands 1, 2, 3 until the user chooses.
        unchosen = layer.bandCount() == 8 and bands == (1, 2, 3)
        return bands if min(bands) > 0 and not unchosen else None
    if isinstance(renderer, QgsSingleBandGrayRenderer):
        return (renderer.inputBand(),)
    return None


def _nodata(layer: QgsRasterLayer) -> tuple[tuple[float, float], ...] | None:
    """None where the user has changed nothing, so that the file's own value holds."""
    provider, band = layer.dataProvider(), (_bands(layer) or (1,))[0]
    ranges = [(one.min(), one.max()) for one in provider.userNoDataValues(band)]
    if provider.sourceHasNoDataValue(band) and not provider.useSourceNoDataValue(band):
        return tuple(ranges)
    if ranges and provider.sourceHasNoDataValue(band):
        ranges.append((provider.sourceNoDataValue(band),) * 2)
    return tuple(ranges) or None
