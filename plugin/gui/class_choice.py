"""Shows the classes of a label layer, and lets the user say which are road."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from qgis.core import QgsMapLayer, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsFieldComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import (
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ...dpbfn.inputs import Classes
from ...dpbfn.shared.classes import (
    AS_IGNORED,
    AS_NOT_ROAD,
    AS_ROAD,
    CLASS_FIELDS,
    MEANINGS,
    ClassList,
)
from ...dpbfn.shared.errors import DpbfnError
from ..common import tr
from ..layers import areas
from ..layers.labels import LabelSource
from ..operations.pairs import list_classes
from ..workbench.bench import Workbench
from . import widgets

MOST_NAMED = 6


def _titles() -> dict[str, str]:
    return {tr("Road"): AS_ROAD, tr("Ignored"): AS_IGNORED, tr("Not road"): AS_NOT_ROAD}


class ClassDialog(QDialog):
    def __init__(self, parent: QWidget, layer: QgsMapLayer, listed: ClassList) -> None:
        super().__init__(parent)
        self.setWindowTitle(tr("Classes of {0}").format(layer.name()))
        self.table = table = QTableWidget(len(listed.classes), 3)
        unit = tr("Pixels") if isinstance(layer, QgsRasterLayer) else tr("Features")
        table.setHorizontalHeaderLabels([tr("Class"), unit, tr("Meaning")])
        table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        table.verticalHeader().hide()
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        table.setTabKeyNavigation(False)
        self.meanings: dict[str, QComboBox] = {}
        for row, one in enumerate(listed.classes):
            name, count = QTableWidgetItem(one.name), QTableWidgetItem(f"{one.count:,}")
            if one.colour:
                name.setData(Qt.ItemDataRole.DecorationRole, QColor(one.colour))
            count.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self.meanings[one.name] = combo = widgets.choices(_titles(), tr("What this class is"))
            combo.setCurrentIndex(combo.findData(one.meaning or AS_NOT_ROAD))
            table.setItem(row, 0, name)
            table.setItem(row, 1, count)
            table.setCellWidget(row, 2, combo)
        kinds = QDialogButtonBox.StandardButton
        buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        advice = tr("Say which classes are road. Ignored ground teaches the model nothing.")
        layout = QVBoxLayout(self)
        for widget in (widgets.plain_label(advice), table, buttons):
            layout.addWidget(widget)
        self.resize(460, 400)

    @property
    def classes(self) -> Classes:
        named = {
            meaning: tuple(
                name for name, box in self.meanings.items() if box.currentData() == meaning
            )
            for meaning in MEANINGS
        }
        return Classes(named[AS_ROAD], named[AS_IGNORED], named[AS_NOT_ROAD])


class ClassChoice(QWidget):
    """`imagery` is a layer box. Of a large label layer, the classes near its imagery are listed."""

    def __init__(self, bench: Workbench, imagery: QComboBox) -> None:
        super().__init__()
        self._bench, self._imagery = bench, imagery
        self._layer: QgsMapLayer | None = None
        self._chosen = Classes()
        self.dialog: ClassDialog | None = None
        self.field = widgets.shrinkable(
            QgsFieldComboBox(), tr("A field with each feature's class, such as highway")
        )
        self.field.setAllowEmptyFieldName(True)
        self.field.fieldChanged.connect(lambda _: self._set(Classes()))
        self.button = widgets.button(
            tr("Classes…"), tr("See the classes, and choose which are road"), lambda: self.ask()
        )
        self.summary = widgets.plain_label()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(widgets.row(self.field, self.button))
        layout.addWidget(self.summary)

    @property
    def classes(self) -> Classes:
        is_vector = isinstance(self._layer, QgsVectorLayer)
        return replace(self._chosen, field=self.field.currentField() if is_vector else None)

    def set_layer(self, layer: QgsMapLayer | None) -> None:
        self._layer, is_vector = layer, isinstance(layer, QgsVectorLayer)
        self.field.setLayer(layer if is_vector else None)
        names = {name.lower(): name for name in self.field.fields().names()}
        self.field.setField(next((names[name] for name in CLASS_FIELDS if name in names), ""))
        self.field.setVisible(is_vector)
        self._set(Classes())

    def ask(self) -> None:
        if (layer := self._layer) is None:
            return
        try:
            source = LabelSource(layer, classes=self.classes)
        except DpbfnError as error:
            self._say(str(error))
            return
        imagery = self._imagery.currentLayer()
        if imagery is not None and imagery.providerType() == "gdal":  # a service spans the world
            source.place(areas.whole(imagery), imagery)
        work = partial(list_classes, self._bench.engine, source)
        job = self._bench.jobs.start(work, partial(self._show, layer), tr("Reading the classes"))
        job.failed.connect(self._on_failure)
        job.ended.connect(self._on_end)
        self.button.setEnabled(False)

    def _show(self, layer: QgsMapLayer, listed: ClassList) -> None:
        if layer is not self._layer:
            return
        if not listed.classes:
            self._say(tr("No classes were found. Choose the field that holds them."))
            return
        if self.dialog is not None:
            self.dialog.deleteLater()
        self.dialog = dialog = ClassDialog(self, layer, listed)
        dialog.accepted.connect(lambda: self._set(dialog.classes))
        dialog.open()

    def _on_failure(self, error: DpbfnError) -> None:
        self._say(str(error))

    def _on_end(self) -> None:
        self.button.setEnabled(True)

    def _set(self, chosen: Classes) -> None:
        self._chosen = chosen
        parts = [
            f"{title}: {', '.join(names[:MOST_NAMED])}{'…' if len(names) > MOST_NAMED else '.'}"
            for title, meaning in _titles().items()
            if meaning != AS_NOT_ROAD and (names := getattr(chosen, meaning))
        ]
        if not parts and self.field.currentField().lower() in CLASS_FIELDS:
            parts = [tr("OpenStreetMap's footpaths, streams and tunnels are not road.")]
        self._say(" ".join(parts))

    def _say(self, text: str) -> None:
        self.summary.setText(text)
        self.summary.setVisible(bool(text))
