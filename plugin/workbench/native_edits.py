"""Lets QGIS's own tools edit "Your roads": each edit is taken out of the edit buffer at once.

So it is on disk, and in the one undo history, like those of the plugin's tools.
"""

from __future__ import annotations

from qgis.core import QgsFeatureRequest, QgsMapLayer, QgsProject, QgsVectorLayer
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, QTimer

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import InputError
from ..common import tr
from ..layers.geometry import reprojected
from ..layers.imagery import ROLE
from ..project.corrections import Corrections
from ..project.corrections_file import ID_FIELD, plain
from ..project.legend import FILE, YOUR_ROADS
from .bench import Workbench
from .editor import Editor
from .line_edits import Change
from .roads import Road


class NativeEdits(QObject):
    def __init__(self, bench: Workbench, editor: Editor) -> None:
        super().__init__()
        self._bench, self._editor = bench, editor
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(bench.on_click(self._take_all))
        QgsProject.instance().layersAdded.connect(self._watch)
        self._watch(bench.store.legend.layers())

    def close(self) -> None:
        QgsProject.instance().layersAdded.disconnect(self._watch)
        sip.delete(self)  # which ends its timer, and its connections to the layers

    def _watch(self, layers: list[QgsMapLayer]) -> None:
        for layer in layers:
            if layer.customProperty(ROLE) == YOUR_ROADS:
                layer.layerModified.connect(self._take_soon)
                layer.editCommandEnded.connect(self._take_soon)
                layer.beforeCommitChanges.connect(self._take_before_commit)

    def _take_soon(self) -> None:
        self._soon.start()

    def _take_before_commit(self, *_: object) -> None:
        """QGIS itself writes what cannot be taken, and the results must still follow."""
        layer = self.sender()
        if self._corrections_of(layer) is not None:
            self._bench.guarded(self._take)(layer)
        elif layer.isModified():
            self._bench.guarded(self._bench.store.shelf.mark_changed)(layer.customProperty(FILE))

    def _corrections_of(self, layer: QgsVectorLayer) -> Corrections | None:
        """None unless they are those of the chosen imagery."""
        chosen = self._bench.corrections
        return chosen if chosen and chosen.path.name == layer.customProperty(FILE) else None

    def _take_all(self) -> None:
        for layer in self._bench.store.legend.layers(role=YOUR_ROADS):
            if not layer.isEditCommandActive():
                self._take(layer)

    def _take(self, layer: QgsVectorLayer) -> None:
        if not layer.isModified():
            return
        buffer, corrections = layer.editBuffer(), self._corrections_of(layer)
        if corrections is None:
            raise InputError(
                tr("To save this edit, choose the imagery of {0} in the panel.").format(
                    layer.name()
                )
            )
        new_fields = list(buffer.addedAttributes())
        lost = set(layer.dataProvider().fields().names()) - set(layer.fields().names())
        changed = {*buffer.changedGeometries(), *buffer.changedAttributeValues()}
        old_ids = [*changed, *buffer.deletedFeatureIds()]
        request = QgsFeatureRequest([*changed, *buffer.addedFeatures()])
        edited = [
            (one.id(), one.geometry(), {name: plain(v) for name, v in one.attributeMap().items()})
            for one in layer.getFeatures(request)
        ]
        layer.rollBack(False)
        layer.undoStack().clear()
        if lost:
            raise InputError(tr("Fields of {0} cannot be deleted or renamed.").format(layer.name()))
        for field in new_fields:
            corrections.add_field(field)
        stored = corrections.features(layout.ROADS_LAYER, QgsFeatureRequest(old_ids))
        drop = {one.id(): self._editor.network.road_of(one, corrections) for one in stored}
        add = []
        for fid, shape, values in edited:
            road = Road(reprojected(shape, corrections.crs, self._editor.crs), values)
            road.values[ID_FIELD] = fid  # that of a copied line is its original's
            same = fid in drop and (drop[fid].key, drop[fid].width_m) == (road.key, road.width_m)
            add.append(road if same else road.having({layout.IN_MASK: None}))
        self._editor.change("qgis", Change(list(drop.values()), add))
