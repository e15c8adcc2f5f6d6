"""The attributes of one line or many, in QGIS's own form."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsFeature, QgsField, QgsMemoryProviderUtils
from qgis.gui import QgsAttributeEditorContext, QgsAttributeForm
from qgis.PyQt.QtCore import QMetaType, Qt
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QInputDialog, QLineEdit, QVBoxLayout

from ...dpbfn.shared.corrections_format import ROADS_LAYER
from ...dpbfn.shared.errors import InputError
from ..common import NAME, tr
from ..layers.road_form import set_up_form
from ..project.corrections_file import plain
from ..workbench.desk import Desk
from ..workbench.roads import Road
from . import widgets


class AttributeDialog(QDialog):
    """It shows the values that the lines share, and sets only those that the user changes."""

    def __init__(self, desk: Desk, roads: list[Road]) -> None:
        super().__init__(desk.bench.iface.mainWindow())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(tr("Attributes of {0} line(s)").format(len(roads)))
        bench, self._editor, self._roads = desk.bench, desk.editor, roads
        self._corrections = bench.store.corrections_for_editing(bench.needs_imagery())
        self._changes: dict[str, Any] = {}
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        add = widgets.button(
            tr("Add a field…"),
            tr("A field of your own, for all lines"),
            bench.on_click(self._add_field),
        )
        buttons.addButton(add, QDialogButtonBox.ButtonRole.ResetRole)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        QVBoxLayout(self).addWidget(buttons)
        self.form = self._new_form()
        self.accepted.connect(bench.on_click(self._apply))
        self.finished.connect(lambda: bench.iface.mapCanvas().setFocus())

    def _new_form(self) -> QgsAttributeForm:
        """On a layer of its own, so that no edit buffer is involved."""
        fields = self._corrections.fields(ROADS_LAYER)
        layer = QgsMemoryProviderUtils.createMemoryLayer("", fields)
        set_up_form(layer)
        layer.startEditing()
        feature = QgsFeature(layer.fields())
        for name in fields.names():
            first, *others = (road.values.get(name) for road in self._roads)
            shared = first if all(other == first for other in others) else None
            feature[name] = self._changes.get(name, shared)
        feature.setValid(True)
        form = QgsAttributeForm(layer, feature, QgsAttributeEditorContext(), self)
        form.hideButtonBox()
        form.disconnectButtonBox()
        form.widgetValueChanged.connect(self._note)
        layer.setParent(self)
        self.layout().insertWidget(0, form)
        form.findChild(QLineEdit).setFocus()
        return form

    def _note(self, name: str, value: Any, by_user: bool) -> None:
        if by_user:
            self._changes[name] = None if value == "" else plain(value)

    def _apply(self) -> None:
        if self._changes:
            self._editor.set_values(self._roads, self._changes)

    def _add_field(self) -> None:
        name, accepted = QInputDialog.getText(self, NAME, tr("The new field's name"))
        if not (accepted and (name := name.strip())):
            return
        taken = ["geom", *self._corrections.fields(ROADS_LAYER).names()]
        if name.casefold() in map(str.casefold, taken):
            raise InputError(tr("The name {0} is taken. Choose another.").format(name))
        kinds = {
            tr("Text"): QMetaType.Type.QString,
            tr("Whole number"): QMetaType.Type.LongLong,
            tr("Decimal number"): QMetaType.Type.Double,
            tr("Date"): QMetaType.Type.QDate,
        }
        kind, accepted = QInputDialog.getItem(self, NAME, tr("It holds"), list(kinds), 0, False)
        if accepted:
            self._corrections.add_field(QgsField(name, kinds[kind]))
            self.form.hide()
            self.form.deleteLater()
            self.form = self._new_form()
