"""A raster layer as the engine's `Imagery`: by path if it can read the file, else through QGIS."""

from __future__ import annotations

from pathlib import Path
from typing import Union

from qgis.core import (
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
)

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.description import Description
from ...dpbfn.shared.errors import InputError, PixelSizeNeededError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.imagery_rules import local_unit_m
from ..common import tr
from . import areas
from .fetching import Fetch, finest_pixel_m
from .geometry import Ground, adopt_prj, as_area, is_on_earth, wkt_of
from .local_files import colours_file, engine_path, held_by
from .style_choices import styled

#: A size of pixel in metres, or a model, which chooses one to suit the layer.
Resolution = Union[float, Description]
#: Marks the layers that this plugin made, and says what each is.
ROLE = "dpbfn/role"
PIXEL_SIZE = "dpbfn/pixel_size_m"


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
        adopt_prj(layer)
        pixel_size_m = pixel_size_m or pixel_size_of(layer)
        region = areas.whole(layer) if area is None else area
        ground = ground_of(layer, region, pixel_size_m)
        self.resolution_m, coarsest_m = (
            resolution.for_pixels(pixel_m).resolution_m
            if isinstance(resolution, Description)
            else resolution
            for pixel_m in (finest_pixel_m(layer, ground) or 0, 1000)
        )
        held = held_by(layer, region)
        self.area_km2 = ground.km2(held)
        path = engine_path(layer)
        name = self.name if path is None else f"{self.name} ({path})"
        plain = Imagery(path or "", wkt_of(layer.crs()), pixel_size_m=pixel_size_m, name=name)
        #: It has no path yet, where QGIS must read the layer.
        self.described = plain if colours_file(layer) else styled(plain, layer)
        self.fetch = None
        if path is None:
            self.fetch = Fetch(layer, self.described, held, ground, self.resolution_m, coarsest_m)
        self.area = None if path and area is None else as_area(region, layer.crs())

    def imagery(self, folder: Path, feedback: Feedback) -> Imagery:
        """What QGIS must read is written under `folder`."""
        return self.described if self.fetch is None else self.fetch.run(folder, feedback)


def pixel_size_of(layer: QgsRasterLayer) -> float | None:
    """For a layer with no place on the globe: what the user said, or what its local CRS does."""
    by_crs = local_unit_m(wkt_of(layer.crs())) * layer.rasterUnitsPerPixelX()
    return float(layer.customProperty(PIXEL_SIZE, 0)) or by_crs or None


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
