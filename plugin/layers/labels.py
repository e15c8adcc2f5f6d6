"""A project layer as the engine's `Labels`, with its filter and unsaved edits."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsRasterLayer,
    QgsVariantUtils,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QMetaType

from ...dpbfn.inputs import DEFAULT_WIDTH_M, FEATURE_ID_FIELD, Labels, Lines
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback
from ..common import tr
from .files import copy_file, new_table
from .geometry import wkt_of
from .imagery import ROLE

WIDTH_FIELD = "width"


class LabelSource:
    """Made on the main thread, as a snapshot; `labels` may run on any."""

    def __init__(
        self, layer: QgsMapLayer, width_m: float = DEFAULT_WIDTH_M, width_field: str | None = None
    ) -> None:
        if not layer.isValid():
            raise InputError(
                tr("{0} cannot be read. Repair the layer's data source.").format(layer.name())
            )
        self._crs, self._width_field = layer.crs(), width_field
        self._labels = Labels(layer.source(), wkt_of(layer.crs()), width_m, name=layer.name())
        self._features = None
        #: The mask of a run is deleted when an edit supersedes it.
        self._fleeting = layer.customProperty(ROLE) == "mask"
        if not isinstance(layer, QgsRasterLayer):
            self._features = QgsVectorLayerFeatureSource(layer)
        elif layer.providerType() != "gdal":
            raise InputError(
                tr("The mask {0} must be a file. Export it as a GeoTIFF.").format(layer.name())
            )

    def lines(self, path: Path, feedback: Feedback) -> Lines:
        labels = self.labels(path, feedback)
        return Lines(labels.path, labels.crs, name=labels.name)

    def labels(self, path: Path, feedback: Feedback) -> Labels:
        """Vector features are written to `path`, a GeoPackage."""
        if self._features is None:
            if not self._fleeting:
                return self._labels
            copy_file(Path(self._labels.path), path.with_suffix(".tif"))
            return replace(self._labels, path=str(path.with_suffix(".tif")))
        columns = {FEATURE_ID_FIELD: QMetaType.Type.LongLong, WIDTH_FIELD: QMetaType.Type.QString}
        with new_table(path, "labels", columns, Qgis.WkbType.Unknown, self._crs) as add:
            for feature in self._features.getFeatures(QgsFeatureRequest()):
                feedback.check()
                width = feature[self._width_field] if self._width_field else None
                shape = feature.geometry()
                shape.convertToStraightSegment()
                add([feature.id(), None if QgsVariantUtils.isNull(width) else str(width)], shape)
        return replace(self._labels, path=str(path), width_field=self._width_field and WIDTH_FIELD)
