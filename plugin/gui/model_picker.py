"""Choosing a model, and importing, exporting, renaming and deleting them."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QHBoxLayout, QInputDialog, QWidget

from ...dpbfn.shared.description import BUNDLED, SUFFIX, model_path
from .. import settings
from ..common import NAME, tr
from ..layers.files import copy_file
from ..project import models
from ..workbench.bench import Workbench
from . import prompts, widgets


def fill_with_models(combo: QComboBox, chosen: str) -> None:
    """An item's data is its model's path, or `BUNDLED`."""
    combo.clear()
    combo.addItem(tr("Bundled model"), BUNDLED)
    for path in models.installed():
        combo.addItem(path.stem, str(path))
    combo.setCurrentIndex(max(combo.findData(chosen), 0))


class ModelPicker(QWidget):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        self.combo = widgets.choices(
            {}, tr("The model that finds the roads. Those that you train appear here.")
        )
        self.manage = widgets.with_menu(
            widgets.icon_button(widgets.theme_icon("mActionOptions"), tr("Manage models")),
            {
                tr("Import…"): bench.on_click(self._import),
                tr("Export…"): bench.on_click(self._export),
                tr("Rename…"): bench.on_click(self._rename),
                tr("Delete…"): bench.on_click(self._delete),
            },
        )
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(widgets.row(self.combo, self.manage))
        self.combo.activated.connect(lambda: bench.models_changed.emit(self.combo.currentData()))
        bench.models_changed.connect(self._show)
        self._show(settings.MODEL.get())

    @property
    def model(self) -> str:
        return self.combo.currentData()

    def _show(self, chosen: str) -> None:
        fill_with_models(self.combo, chosen)
        settings.MODEL.set(self.combo.currentData())
        for action in self.manage.menu().actions()[2:]:
            action.setEnabled(self.model != BUNDLED)

    def _import(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, tr("Import a model"), "", f"{NAME} (*{SUFFIX})")
        if name:
            self._bench.models_changed.emit(str(models.add(Path(name))))

    def _export(self) -> None:
        source = model_path(self.model)
        target = prompts.file_to_save(
            self, tr("Export the model"), Path.home() / source.name, {SUFFIX: NAME}
        )
        if target is not None:
            copy_file(source, target)

    def _rename(self) -> None:
        path = model_path(self.model)
        name, accepted = QInputDialog.getText(self, NAME, tr("New name"), text=path.stem)
        if accepted:
            self._bench.models_changed.emit(str(models.rename(path, name)))

    def _delete(self) -> None:
        path = model_path(self.model)
        if prompts.confirm(
            self, tr("Delete the model {0}? This cannot be undone.").format(path.stem)
        ):
            path.unlink()
            self._bench.models_changed.emit(BUNDLED)
