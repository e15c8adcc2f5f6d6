"""A project layer as the engine's `Labels`, with its filter and unsaved edits."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsMapLayer,
    QgsRasterLayer,
    QgsVariantUtils,
    QgsVectorFileWriter,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QMetaType

from ...dpbfn.errors import InputError, OutputError
from ...dpbfn.events import Feedback
from ...dpbfn.inputs import DEFAULT_WIDTH_M, FEATURE_ID_FIELD, Labels
from ..common import tr
from .geometry import wkt_of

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
        if not isinstance(layer, QgsRasterLayer):
            self._features = QgsVectorLayerFeatureSource(layer)
        elif layer.providerType() != "gdal":
            raise InputError(
                tr("The mask {0} must be a file. Export it as a GeoTIFF.").format(layer.name())
            )

    def labels(self, path: Path, feedback: Feedback) -> Labels:
        """Vector features are written to `path`, a GeoPackage."""
        if self._features is None:
            return self._labels
        fields = QgsFields()
        fields.append(QgsField(FEATURE_ID_FIELD, QMetaType.Type.LongLong))
        fields.append(QgsField(WIDTH_FIELD, QMetaType.Type.QString))
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.layerOptions = "GPKG", ["SPATIAL_INDEX=NO"]
        path.parent.mkdir(parents=True, exist_ok=True)
        context = QgsCoordinateTransformContext()
        writer = QgsVectorFileWriter.create(
            str(path), fields, Qgis.WkbType.Unknown, self._crs, context, options
        )
        for feature in self._features.getFeatures(QgsFeatureRequest()):
            feedback.check()
            width = feature[self._width_field] if self._width_field else None
            copy, shape = QgsFeature(fields), feature.geometry()
            shape.convertToStraightSegment()
            copy.setGeometry(shape)
            copy.setAttributes(
                [feature.id(), None if QgsVariantUtils.isNull(width) else str(width)]
            )
            if not writer.addFeature(copy):
                break
        failure = writer.errorMessage()
        del writer  # closes the file
        if failure:
            raise OutputError(tr("Cannot write {0}: {1}").format(path, failure))
        return replace(self._labels, path=str(path), width_field=self._width_field and WIDTH_FIELD)
