"""The layers that show results and corrections. The user may remove or move any of them."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsGroupLayer,
    QgsLayerTreeGroup,
    QgsLayerTreeNode,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtXml import QDomDocument

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.outputs import CENTRELINES_LAYER, POLYGONS_LAYER, PROBABILITY_FILE
from ..common import tr
from ..layers import correction_styles, styles
from ..layers.files import open_raster, open_vector, vector_uri
from ..layers.imagery import ROLE
from ..layers.road_form import set_up_form
from . import names
from .corrections import Corrections
from .records import CENTRELINES, MASK, POLYGONS, Result

#: On a layer or group: the id of its result. On a layer: its file, within the project's folder.
RESULT, FILE = "dpbfn/run", "dpbfn/file"
PROBABILITY, CORRECTIONS, YOUR_ROADS, LIVE = "probability", "corrections", "roads", "live"
#: What the live view draws over the probability, from the bottom up.
SIGNED, FROZEN, STROKES, WIDTHS = "eraser", "frozen", "strokes", "widths"
TABLES = {
    CENTRELINES: CENTRELINES_LAYER,
    POLYGONS: POLYGONS_LAYER,
    **dict.fromkeys((CORRECTIONS, SIGNED, FROZEN, STROKES), layout.LAYER),
    **dict.fromkeys((YOUR_ROADS, WIDTHS), layout.ROADS_LAYER),
}


class Legend:
    def __init__(self, project: QgsProject) -> None:
        self._project = project

    def layers(self, result: Result | None = None, role: str | None = None) -> list[QgsMapLayer]:
        return [
            layer
            for layer in self._project.mapLayers().values()
            if names.LAYER_FILE.fullmatch(str(layer.customProperty(FILE, "")))
            and (result is None or layer.customProperty(RESULT) == result.id)
            and (role is None or layer.customProperty(ROLE) == role)
        ]

    def show_result(self, result: Result, folder: Path) -> None:
        """Add the result's layers, unless some of them are there."""
        if self.layers(result):
            return
        root = self._project.layerTreeRoot()
        on_top = [root.findLayer(layer) for layer in self.layers(role=YOUR_ROADS)]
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

    def show_corrections(
        self, corrections: Corrections, imagery: QgsMapLayer, results: list[Result]
    ) -> None:
        """The user's lines go on top. Their paint goes under the results, not to dim the lines."""
        folder, file = corrections.path.parent, corrections.path.name
        shown = {layer.customProperty(ROLE) for layer in self._layers_of(file)}
        if corrections.is_current and YOUR_ROADS not in shown:
            self.remove_corrections(file)
            shown.discard(CORRECTIONS)
            layer = self._make(
                YOUR_ROADS, folder, file, tr("Your roads: {0}").format(imagery.name())
            )
            correction_styles.your_roads(layer)
            set_up_form(layer)
            self._project.layerTreeRoot().insertLayer(0, layer).setExpanded(False)
        if CORRECTIONS not in shown:
            name = tr("Paint and sign-offs: {0}").format(imagery.name())
            correction_styles.paint(layer := self._make(CORRECTIONS, folder, file, name))
            parent, index = self._just_above(imagery)
            parent.insertLayer(index, layer).setExpanded(False)
        for result in results:
            self._draw_live(result, corrections)

    def show_heat_maps(
        self, files: list[str], folder: Path, title: str, imagery: QgsMapLayer | None
    ) -> None:
        parent, index = self._just_above(imagery)
        group = parent.insertGroup(index, tr("Heat maps: {0}").format(title))
        titles = (
            tr("Close surroundings (CNN branch)"),
            tr("Wider surroundings (after DCPA)"),
            tr("Distant ground (transformer branch)"),
        )
        for file, name in zip(files, titles):
            layer = self._make("heat", folder, file, name)
            styles.heat(layer)
            group.addLayer(layer)
        group.setIsMutuallyExclusive(True, 1)

    def _draw_live(self, result: Result, corrections: Corrections) -> None:
        """From now on the mask is drawn live, from the probability and the corrections."""
        folder, file = corrections.path.parent, corrections.path.name
        if (live := self._live(result)) is None:
            return
        if live.groupLayer() is None:
            options = QgsGroupLayer.LayerOptions(self._project.transformContext())
            composite = live.convertToGroupLayer(options)
            composite.setCustomProperty(RESULT, result.id)
            self._project.addMapLayer(composite, False)
        parts = {
            SIGNED: (tr("Signed off"), correction_styles.signed_ground),
            FROZEN: (tr("Mask at sign-off"), correction_styles.frozen_mask),
            STROKES: (tr("Painted or erased"), correction_styles.strokes),
            WIDTHS: (tr("Your roads at their width"), correction_styles.widths),
        }
        if not corrections.is_current:
            del parts[WIDTHS]
        if all(self.layers(result, role) for role in parts):
            for layer in (layer for role in parts for layer in self.layers(result, role)):
                if layer.customProperty(FILE) != file:
                    self.point(layer, folder, file)
            return
        stale = [layer.id() for role in parts for layer in self.layers(result, role)]
        self._project.removeMapLayers(stale)
        for role, (name, style) in parts.items():
            layer = self._make(role, folder, file, name, result)
            live.insertLayer(0, layer)
            style(layer)  # only a group layer's child may have the blend mode that cuts away
        # The parts overlap, so they are opaque, and only the whole lets the imagery through.
        live.groupLayer().setOpacity(styles.OPACITY)
        for layer in self.layers(result, PROBABILITY):
            layer.setOpacity(1)
        self.show_live(result, True)

    def show_live(self, result: Result, wanted: bool) -> None:
        """Swap the stored mask for the live view, or back. With corrections it stays live."""
        if (live := self._live(result)) is None:
            return
        wanted = wanted or bool(self.layers(result, SIGNED))
        live.setItemVisibilityChecked(wanted)
        for layer in self.layers(result, MASK):
            if node := self._project.layerTreeRoot().findLayer(layer):
                node.setItemVisibilityChecked(not wanted)

    def preview(self, result: Result, threshold: float) -> None:
        for layer in self.layers(result, PROBABILITY):
            opacity = layer.opacity()
            styles.probability(layer, threshold)
            layer.setOpacity(opacity)
        self.show_live(result, True)

    def repaint(self, file: str) -> None:
        for layer in self._layers_of(file):
            layer.reload()  # its handle on the file does not survive another's writing
            layer.updateExtents()
            layer.triggerRepaint()

    def point(self, layer: QgsMapLayer, folder: Path, file: str) -> None:
        """Show another file in a layer, which keeps its style."""
        role, path = layer.customProperty(ROLE), folder / file
        source = vector_uri(path, TABLES[role]) if role in TABLES else str(path)
        layer.setCustomProperty(FILE, file)
        if names.stays_inside(folder, file) and (layer.source() != source or not layer.isValid()):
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
        shown = [one.id() for one in self._layers_of(file) if not one.customProperty(RESULT)]
        self._project.removeMapLayers(shown)

    def _layers_of(self, file: str) -> list[QgsMapLayer]:
        return [layer for layer in self.layers() if layer.customProperty(FILE) == file]

    def _just_above(self, imagery: QgsMapLayer | None) -> tuple[QgsLayerTreeGroup, int]:
        root = self._project.layerTreeRoot()
        node: QgsLayerTreeNode | None = imagery and root.findLayer(imagery)
        return (node.parent(), node.parent().children().index(node)) if node else (root, 0)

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
            layer.setReadOnly(role != YOUR_ROADS)
        layer.setCustomProperty(ROLE, role)
        layer.setCustomProperty(FILE, file)
        if result is not None:
            layer.setCustomProperty(RESULT, result.id)
        return self._project.addMapLayer(layer, False) or layer
