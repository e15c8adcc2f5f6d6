"""A project layer as the engine's `Labels` or `Lines`, with its filter and unsaved edits."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsGeometry, QgsMapLayer, QgsRasterLayer, QgsRectangle

from ...dpbfn.inputs import DEFAULT_WIDTH_M, Area, Classes, Labels, Lines
from ...dpbfn.shared.classes import fields_for
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback
from ..common import tr
from . import areas
from .features import FeatureSnapshot, boxes_of, rough_extent
from .files import copy_file
from .geometry import as_area, wkt_of
from .imagery import ROLE
from .local_files import engine_path


class LabelSource:
    """Made and placed on the main thread, as a snapshot. The other methods may run on any."""

    def __init__(
        self,
        layer: QgsMapLayer,
        width_m: float = DEFAULT_WIDTH_M,
        width_field: str | None = None,
        classes: Classes | None = None,
    ) -> None:
        if not layer.isValid():
            raise InputError(
                tr("{0} cannot be read. Repair the layer's data source.").format(layer.name())
            )
        self.name, self._crs = layer.name(), layer.crs()
        self._labels = Labels(
            layer.source(),
            wkt_of(layer.crs()),
            width_m,
            width_field,
            self.name,
            classes=classes or Classes(),
        )
        self._features: FeatureSnapshot | None = None
        self._near: list[QgsRectangle] | None = None
        self._imagery_name = ""
        #: For a mask with no georeference: its size, and the bounds that it is given.
        self._unplaced_px: tuple[int, int] | None = None
        self._bounds: QgsRectangle | None = None
        #: The mask of a run is deleted when an edit supersedes it.
        self._fleeting = layer.customProperty(ROLE) == "mask"
        if not isinstance(layer, QgsRasterLayer):
            self._features, self._rough_extent = (
                FeatureSnapshot(layer),
                partial(rough_extent, layer),
            )
        elif layer.providerType() != "gdal":
            raise InputError(
                tr("The mask {0} must be a file. Export it as a GeoTIFF.").format(self.name)
            )
        else:
            # A mask's layer is not kept, as that would keep its file open.
            self._rough_extent = partial(QgsRectangle, layer.extent())
            if layer.extent() == QgsRectangle(0, -layer.height(), layer.width(), 0):
                self._unplaced_px = (layer.width(), layer.height())

    def rough_area(self, imagery: QgsRasterLayer) -> QgsGeometry:
        """On the main thread: the imagery within the labels' extent, and perhaps more."""
        # Of a file that the engine reads by itself, more costs nothing.
        if self._unplaced_px is not None or (self._features and engine_path(imagery)):
            return areas.whole(imagery)
        if (extent := self._rough_extent()).isNull():
            raise self._holds_nothing()
        return areas.of_shapes([QgsGeometry.fromRect(extent)], self._crs, imagery, self.name)

    def place(self, area: QgsGeometry, imagery: QgsRasterLayer, is_fetched: bool = False) -> None:
        """From now on only the features near `area`, which is in the imagery's CRS, are read."""
        self._imagery_name = imagery.name()
        self._near = boxes_of(area, imagery.crs(), self._crs)
        # The engine lays such a mask on the imagery's file, but gets only a part of a fetched one.
        if is_fetched and self._unplaced_px == (imagery.width(), imagery.height()):
            self._bounds = imagery.extent()
            self._labels = replace(self._labels, crs=wkt_of(imagery.crs()))

    def extent(self, feedback: Feedback, may_be_empty: bool = False) -> Area | None:
        """Of the features, within the placed area. Raises if they lie somewhere else."""
        if self._features is None or self._near is None:
            return None
        parts = [self._features.extent_in(box, feedback) for box in self._near]
        if any(part is None for part in parts):
            if may_be_empty:
                return None
            raise self._holds_nothing()
        extent = QgsRectangle()
        for part in parts:
            extent.combineExtentWith(part)
        if extent.isNull():
            raise areas.covers_none(self.name, self._imagery_name)
        return as_area(QgsGeometry.fromRect(extent), self._crs)

    def lines(self, path: Path, feedback: Feedback, all_fields: bool = False) -> Lines:
        labels = self.labels(path, feedback, all_fields)
        return Lines(labels.path, labels.crs, name=labels.name, classes=labels.classes)

    def labels(self, path: Path, feedback: Feedback, all_fields: bool = False) -> Labels:
        """Vector features are written to `path`, a GeoPackage, and a mask may be put beside it."""
        labels = self._labels
        if self._features is not None:
            fields = None if all_fields else fields_for(labels.classes, labels.width_field)
            self._features.copy(path, fields, self._near, feedback)
        elif self._fleeting:
            copy_file(Path(labels.path), path := path.with_suffix(".tif"))
        elif (box := self._bounds) is not None:
            (path := path.with_suffix(".vrt")).parent.mkdir(parents=True, exist_ok=True)
            corners = (box.xMinimum(), box.yMaximum(), box.xMaximum(), box.yMinimum())
            gdal.Translate(str(path), labels.path, outputBounds=corners)
        else:
            return labels
        return replace(labels, path=str(path))

    def _holds_nothing(self) -> InputError:
        return InputError(tr("{0} holds no features. Check its filter.").format(self.name))
