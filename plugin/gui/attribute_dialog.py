"""The attributes of one line or many, in QGIS's own form."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsFeature, QgsField, QgsMemoryProviderUtils
from qgis.gui import QgsAttributeEditorContext, QgsAttributeForm, QgsEditorWidgetWrapper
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
        #: What the form first showed, and what was changed in it before a field was added.
        self._shown: dict[str, Any] = {}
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
        self._shown = _values_in(form)
        layer.setParent(self)
        self.layout().insertWidget(0, form)
        form.findChild(QLineEdit).setFocus()
        return form

    def _note_changes(self) -> None:
        values = _values_in(self.form)
        self._changes.update(
            {name: new for name, new in values.items() if new != self._shown[name]}
        )

    def _apply(self) -> None:
        self._note_changes()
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
            self._note_changes()
            self.form.hide()
            self.form.deleteLater()
            self.form = self._new_form()


def _values_in(form: QgsAttributeForm) -> dict[str, Any]:
    """From its widgets, as QGIS 3.40's form does not tell which changes are the user's."""
    values = {one.field().name(): one.value() for one in form.findChildren(QgsEditorWidgetWrapper)}
    return {name: None if value == "" else plain(value) for name, value in values.items()}
