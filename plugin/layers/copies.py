"""Copies of vector layers in memory, which QGIS calls temporary scratch layers."""

from __future__ import annotations

from itertools import islice

from qgis.core import (
    QgsMapLayer,
    QgsMemoryProviderUtils,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtXml import QDomDocument

from ...dpbfn.shared.events import Feedback

BATCH = 1000


class Copy:
    """`layer` has the fields, style and forms at once. `fill` may run on any thread."""

    def __init__(self, original: QgsVectorLayer, name: str) -> None:
        self._source, style = QgsVectorLayerFeatureSource(original), QDomDocument()
        self.layer = QgsMemoryProviderUtils.createMemoryLayer(
            name, original.fields(), original.wkbType(), original.crs()
        )
        kinds = QgsMapLayer.StyleCategory
        wanted = kinds.Symbology | kinds.Labeling | kinds.Forms
        original.exportNamedStyle(style, categories=wanted)
        self.layer.importNamedStyle(style, wanted)
        for index in range(original.fields().count()):
            self.layer.setDefaultValueDefinition(index, original.defaultValueDefinition(index))
        self._provider = self.layer.dataProvider()
        self._provider.createSpatialIndex()

    def fill(self, feedback: Feedback) -> None:
        features = self._source.getFeatures()
        while batch := list(islice(features, BATCH)):
            feedback.check()
            self._provider.addFeatures(batch)
