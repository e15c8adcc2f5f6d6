"""Handing the engine's layers to Processing: filling sinks, and styling what is loaded."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, Callable

from qgis.core import (
    QgsFeatureSink,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProject,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QTimer

from ...dpbfn.shared.errors import InputError
from ..layers.files import opened_vector
from ..layers.imagery import ROLE, is_imagery
from .parameters import Values


def fill_sink(
    algorithm: QgsProcessingAlgorithm,
    values: Values,
    name: str,
    context: QgsProcessingContext,
    package: Path,
    table: str,
    with_key: bool = True,
) -> str:
    """Copy one of the engine's layers to wherever, and in whatever format, the user chose."""
    with opened_vector(package, table) as layer:
        fields = layer.fields()
        if not with_key:
            fields.remove(0)
        sink, target = algorithm.parameterAsSink(
            values, name, context, fields, layer.wkbType(), layer.crs()
        )
        refusal = InputError(algorithm.invalidSinkError(values, name))
        if sink is None:
            raise refusal
        for feature in layer.getFeatures():
            if not with_key:
                feature.deleteAttribute(0)
            if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
                raise refusal
    return target


class _Styler(QgsProcessingLayerPostProcessorInterface):
    #: QGIS calls a styler after its algorithm is gone, and needs the Python object to be alive.
    waiting: set[_Styler] = set()  # noqa: RUF012

    def __init__(self, style: Callable[[Any], None], role: str | None) -> None:
        super().__init__()
        self._style, self._role = style, role
        # Those whose layer was never loaded are deleted with their context.
        self.waiting.difference_update([one for one in list(self.waiting) if sip.isdeleted(one)])
        self.waiting.add(self)

    def postProcessLayer(self, layer: QgsMapLayer, context: Any, feedback: Any) -> None:
        self.waiting.discard(self)
        self._style(layer)
        if self._role:
            layer.setCustomProperty(ROLE, self._role)
        if context.project() is not None:  # its place in the legend is made after this call
            QTimer.singleShot(0, partial(_lift_above_imagery, context.project(), layer.id()))


def _lift_above_imagery(project: QgsProject, layer_id: str) -> None:
    """QGIS adds a layer beside the selected one, where the imagery may cover it."""
    root = project.layerTreeRoot()
    nodes = root.findLayers()
    node = next((one for one in nodes if one.layerId() == layer_id), None)
    cover = next((one for one in nodes if is_imagery(one.layer())), None)
    if node is not None and cover is not None and nodes.index(cover) < nodes.index(node):
        cover.parent().insertChildNode(cover.parent().children().index(cover), node.clone())
        node.parent().removeChildNode(node)


def style_on_load(
    context: QgsProcessingContext,
    output: str,
    style: Callable[[Any], None],
    role: str | None = None,
) -> None:
    """A `role` keeps a raster from being taken for imagery."""
    if context.willLoadLayerOnCompletion(output):
        context.layerToLoadOnCompletionDetails(output).setPostProcessor(_Styler(style, role))
