"""The layers that show results and corrections. The user may remove or move any of them."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsGroupLayer,
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ...dpbfn.shared import corrections_format
from ...dpbfn.shared.outputs import CENTRELINES_LAYER, POLYGONS_LAYER, PROBABILITY_FILE
from ..common import tr
from ..layers import styles
from ..layers.files import open_raster, open_vector, vector_uri
from ..layers.imagery import ROLE
from .records import CENTRELINES, MASK, POLYGONS, Result

#: On a layer or group: the id of its result. On a layer: its file, within the project's folder.
RESULT, FILE = "dpbfn/run", "dpbfn/file"
PROBABILITY, ERASER, CORRECTIONS, LIVE = "probability", "eraser", "corrections", "live"
TABLES = {
    CENTRELINES: CENTRELINES_LAYER,
    POLYGONS: POLYGONS_LAYER,
    ERASER: corrections_format.LAYER,
    CORRECTIONS: corrections_format.LAYER,
}


class Legend:
    def __init__(self, project: QgsProject) -> None:
        self._project = project

    def layers(self, result: Result | None = None, role: str | None = None) -> list[QgsMapLayer]:
        return [
            layer
            for layer in self._project.mapLayers().values()
            if layer.customProperty(FILE)
            and (result is None or layer.customProperty(RESULT) == result.id)
            and (role is None or layer.customProperty(ROLE) == role)
        ]

    def show_result(self, result: Result, folder: Path) -> None:
        """Add the result's layers, unless some of them are there."""
        if self.layers(result):
            return
        root = self._project.layerTreeRoot()
        on_top = [root.findLayer(layer) for layer in self.layers(role=CORRECTIONS)]
        below = next((n for n, node in enumerate(root.children()) if node not in on_top), -1)
        group = root.insertGroup(below, result.name)
        group.setCustomProperty(RESULT, result.id)
        parts = {
            CENTRELINES: (tr("Centrelines"), styles.centrelines),
            POLYGONS: (tr("Road polygons"), styles.polygons),
            MASK: (tr("Road mask"), styles.mask),
        }
        for role, (name, style) in parts.items():
            if role in result.files:
                layer = self._make(role, folder, f"{result.id}/{result.files[role]}", name, result)
                style(layer)
                node = group.addLayer(layer)
                node.setItemVisibilityChecked(role != POLYGONS)
                node.setExpanded(role == CENTRELINES)
        live = group.addGroup(tr("Live view of the mask"))
        live.setCustomProperty(RESULT, result.id)
        live.setCustomProperty(ROLE, LIVE)
        layer = self._make(
            PROBABILITY, folder, f"{result.id}/{PROBABILITY_FILE}", tr("Probability"), result
        )
        styles.probability(layer, result.threshold)
        live.addLayer(layer)
        live.setItemVisibilityChecked(False)
        live.setExpanded(False)

    def show_corrections(self, file: str, folder: Path, imagery_name: str) -> None:
        if not any(layer.customProperty(FILE) == file for layer in self.layers(role=CORRECTIONS)):
            layer = self._make(
                CORRECTIONS, folder, file, tr("Corrections: {0}").format(imagery_name)
            )
            styles.corrections(layer)
            self._project.layerTreeRoot().insertLayer(0, layer)

    def show_heat_maps(self, files: list[str], folder: Path, imagery_name: str) -> None:
        group = self._project.layerTreeRoot().insertGroup(
            0, tr("Heat maps: {0}").format(imagery_name)
        )
        names = (
            tr("Close surroundings (CNN branch)"),
            tr("Wider surroundings (after DCPA)"),
            tr("Distant ground (transformer branch)"),
        )
        for file, name in zip(files, names):
            layer = self._make("heat", folder, file, name)
            styles.heat(layer)
            group.addLayer(layer)
        group.setIsMutuallyExclusive(True, 1)

    def erase_with(self, result: Result, file: str, folder: Path) -> None:
        """From now on the result is drawn live, from its probability and the corrections."""
        erasers = self.layers(result, ERASER)
        for layer in erasers:
            self.point(layer, folder, file)
        live = self._live(result)
        if live is not None and not erasers:
            layer = self._make(ERASER, folder, file, tr("Decided by you"), result)
            live.insertLayer(0, layer)
            options = QgsGroupLayer.LayerOptions(self._project.transformContext())
            if composite := live.convertToGroupLayer(options):
                composite.setCustomProperty(RESULT, result.id)
                self._project.addMapLayer(composite, False)
            styles.eraser(layer)  # only a group layer's child may have this blend mode
            self.show_live(result, True)

    def show_live(self, result: Result, wanted: bool) -> None:
        """Swap the stored mask for the live view, or back. With corrections it stays live."""
        if (live := self._live(result)) is None:
            return
        wanted = wanted or bool(self.layers(result, ERASER))
        live.setItemVisibilityChecked(wanted)
        for layer in self.layers(result, MASK):
            if node := self._project.layerTreeRoot().findLayer(layer):
                node.setItemVisibilityChecked(not wanted)

    def preview(self, result: Result, threshold: float) -> None:
        for layer in self.layers(result, PROBABILITY):
            styles.probability(layer, threshold)
        self.show_live(result, True)

    def repaint(self, file: str) -> None:
        for layer in self.layers():
            if layer.customProperty(FILE) == file:
                layer.reload()  # its handle on the file does not survive another's writing
                layer.updateExtents()
                layer.triggerRepaint()

    def point(self, layer: QgsMapLayer, folder: Path, file: str) -> None:
        """Show another file in a layer, which keeps its style."""
        role, path = layer.customProperty(ROLE), folder / file
        source = vector_uri(path, TABLES[role]) if role in TABLES else str(path)
        layer.setCustomProperty(FILE, file)
        if layer.source() != source or not layer.isValid():
            layer.setDataSource(source, layer.name(), layer.providerType())
            layer.triggerRepaint()

    def point_all(self, folder: Path) -> None:
        for layer in self.layers():
            self.point(layer, folder, layer.customProperty(FILE))

    def correct_sources(self, document: QDomDocument) -> None:
        """A written legend repeats each layer's source, which must not name the profile."""
        ours = {layer.id(): layer for layer in self.layers()}
        entries = document.elementsByTagName("layer-tree-layer")
        for entry in (entries.at(index).toElement() for index in range(entries.count())):
            if layer := ours.get(entry.attribute("id")):
                entry.setAttribute("source", self._project.writePath(layer.source()))

    def hide_if_covered(self, result: Result, by: Result) -> None:
        """Two results on the same ground would read as one."""
        for old, new in zip(self.layers(result, PROBABILITY), self.layers(by, PROBABILITY)):
            shared = old.extent().intersect(new.extent())
            if not shared.isNull() and shared.area() > old.extent().area() / 2:
                self.set_visible(result, False)

    def is_visible(self, result: Result) -> bool:
        nodes = map(self._project.layerTreeRoot().findLayer, self.layers(result))
        return any(node is not None and node.isVisible() for node in nodes)

    def set_visible(self, result: Result, visible: bool) -> None:
        for group in self._groups(result, role=None):
            group.setItemVisibilityChecked(visible)

    def remove_result(self, result: Result) -> None:
        if (live := self._live(result)) is not None:
            live.setGroupLayer(None)
        layers = self._project.mapLayers().values()
        self._project.removeMapLayers(
            [one.id() for one in layers if one.customProperty(RESULT) == result.id]
        )
        for role in (LIVE, None):
            for group in self._groups(result, role):
                if not group.children():  # the user may have put layers of their own in it
                    group.parent().removeChildNode(group)

    def remove_corrections(self, file: str) -> None:
        shown = self.layers(role=CORRECTIONS)
        self._project.removeMapLayers(
            [one.id() for one in shown if one.customProperty(FILE) == file]
        )

    def _groups(self, result: Result, role: str | None) -> list[QgsLayerTreeGroup]:
        return [
            group
            for group in self._project.layerTreeRoot().findGroups(True)
            if group.customProperty(RESULT) == result.id
            and (group.customProperty(ROLE) or None) == role
        ]

    def _live(self, result: Result) -> QgsLayerTreeGroup | None:
        return next(iter(self._groups(result, LIVE)), None)

    def _make(
        self, role: str, folder: Path, file: str, name: str, result: Result | None = None
    ) -> QgsMapLayer:
        path = folder / file
        layer = open_vector(path, TABLES[role], name) if role in TABLES else open_raster(path, name)
        if not isinstance(layer, QgsRasterLayer):
            layer.setReadOnly(True)
        layer.setCustomProperty(ROLE, role)
        layer.setCustomProperty(FILE, file)
        if result is not None:
            layer.setCustomProperty(RESULT, result.id)
        return self._project.addMapLayer(layer, False) or layer
