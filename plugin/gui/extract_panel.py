"""Step 1: choose imagery, area and model, and extract."""

from __future__ import annotations

from functools import partial

from qgis.core import Qgis, QgsGeometry, QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QCheckBox, QGroupBox

from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.health import WarmUp
from ...dpbfn.shared.results import Cost, DeviceInUse, Extraction
from .. import settings
from ..common import icon, tr
from ..layers import areas
from ..layers.imagery import topmost_visible
from ..operations.extraction import resolution_of
from ..project import models
from ..project.records import Result
from ..runtime.engine import interpreter
from ..runtime.jobs import Job
from ..workbench.desk import Desk
from ..workbench.extractor import Extractor
from . import prompts, widgets
from .consent import source_of
from .model_picker import ModelPicker
from .result_panel import ResultPanel
from .update_panel import UpdatePanel

VIEW, WHOLE, POLYGONS = "view", "whole", "polygons"


class ExtractPanel(QGroupBox):
    def __init__(self, desk: Desk) -> None:
        super().__init__(tr("1. Extract"))
        self._bench = bench = desk.bench
        self.extractor = Extractor(bench)
        self._picked_id = ""
        self.imagery = widgets.layer_choices(
            Qgis.LayerFilter.RasterLayer,
            tr("Follows the topmost visible raster layer, until you choose one."),
        )
        self.area = widgets.choices(
            {tr("Visible extent"): VIEW, tr("Whole layer"): WHOLE, tr("Polygon layer"): POLYGONS},
            tr("Where to look for roads"),
        )
        self.area.setCurrentIndex(self.area.findData(settings.AREA.get()))
        self.polygons = widgets.layer_choices(
            Qgis.LayerFilter.PolygonLayer, tr("Look for roads inside these polygons")
        )
        self.selected_only = QCheckBox(tr("Selected"))
        self.selected_only.setToolTip(tr("Use only the selected polygons"))
        self._polygon_row = widgets.row(self.polygons, self.selected_only)
        self.models = ModelPicker(bench)
        self.button = widgets.main_button(
            tr("Extract roads"),
            icon("roads"),
            tr("Find the roads in the chosen area"),
            bench.on_click(self._extract),
        )
        self.progress, self.status = widgets.JobBar(), widgets.plain_label()
        self.result = ResultPanel(bench, bench.on_click(self._extend))
        self.updating = UpdatePanel(desk, self._chosen_area, lambda: self.models.model)
        self._lay_out()

        # The legend sends bursts of signals while it changes, some before it is consistent.
        self._soon = QTimer(self, singleShot=True, interval=0, timeout=self._follow_legend)
        project = QgsProject.instance()
        self._links = [
            project.layersAdded,
            project.layersRemoved,
            project.layerTreeRoot().visibilityChanged,
            project.layerTreeRoot().layerOrderChanged,
        ]
        for signal in self._links:
            signal.connect(self._follow_soon)
        self.imagery.activated.connect(self._pick)
        self.area.currentIndexChanged.connect(self._show_state)
        self.area.activated.connect(lambda: settings.AREA.set(self.area.currentData()))
        self.extractor.started.connect(self._on_started)
        self.updating.started.connect(self._on_started)
        self.extractor.extracted.connect(self._on_extracted)
        bench.engine_changed.connect(self.warm_up)
        bench.models_changed.connect(self.warm_up)
        self._device = DeviceInUse("")
        #: By layer id: the bands that its last extraction used, in words.
        self._bands: dict[str, str] = {}
        self._follow_legend()

    def close_down(self) -> None:
        self._soon.stop()
        for signal in self._links:
            signal.disconnect(self._follow_soon)
        self.extractor.close()
        self.updating.close_down()

    def warm_up(self, *_: object) -> None:
        """Load the model now, so that the first click need not wait for it."""
        self._on_device(DeviceInUse(""))
        if interpreter() is not None:
            request = WarmUp(self.models.model, settings.DEVICE.get())
            self._bench.jobs.start(partial(self._bench.engine.run, request), self._on_device)

    def _lay_out(self) -> None:
        more = widgets.advanced()
        options = widgets.form(more)
        for text, tip, setting in (
            (tr("Centrelines"), tr("A road network that you can route on"), settings.CENTRELINES),
            (tr("Road polygons"), tr("The road surface as polygons"), settings.POLYGONS),
            (
                tr("Best quality (slow)"),
                tr("Looks at the imagery and its mirror image, and takes twice as long"),
                settings.BEST_QUALITY,
            ),
        ):
            options.addRow(widgets.remembered(text, tip, setting))
        options.addRow(tr("Learning"), self.updating.learning)
        layout = widgets.form(self)
        layout.addRow(tr("Imagery"), self.imagery)
        layout.addRow(tr("Area"), self.area)
        layout.addRow(self._polygon_row)
        layout.addRow(tr("Model"), self.models)
        layout.addRow(self.updating.roads_label, self.updating.roads)
        buttons = widgets.row(self.button, self.updating.button)
        for widget in (more, buttons, self.progress, self.status, self.updating, self.result):
            layout.addRow(widget)

    def _follow_soon(self, *_: object) -> None:
        self._soon.start()

    def _pick(self) -> None:
        layer = self.imagery.currentLayer()
        self._picked_id = layer.id() if layer else ""
        self._follow_legend()

    def _follow_legend(self) -> None:
        project = QgsProject.instance()
        for combo in (self.imagery, self.polygons):
            widgets.leave_out_own_layers(combo)
        self.updating.follow_legend()
        layer = (
            project.mapLayer(self._picked_id) or topmost_visible(project) or self.imagery.layer(0)
        )
        self.imagery.setLayer(layer)
        if layer is not self._bench.imagery or layer is None:
            self._bench.choose_imagery(layer)
        self._show_state()

    def _chosen_area(self) -> QgsGeometry | None:
        layer, kind = self._bench.needs_imagery(), self.area.currentData()
        if kind == WHOLE or not layer.isValid():
            return None
        if kind == VIEW:
            return areas.in_view(self._bench.iface.mapCanvas(), layer)
        polygons, selected = self.polygons.currentLayer(), self.selected_only.isChecked()
        if polygons is None:
            raise InputError(tr("The project has no polygon layer. Choose another area."))
        if selected and not polygons.selectedFeatureCount():
            raise InputError(
                tr("Nothing is selected in {0}. Select some polygons.").format(polygons.name())
            )
        return areas.of_layer(polygons, layer, selected)

    def _extract(self, extends: Result | None = None, model: str | None = None) -> None:
        if self.extractor.job is not None:
            return
        layer, model = self._bench.needs_imagery(), model or self.models.model
        if source := source_of(self._bench, layer, self._chosen_area(), resolution_of(model)):
            self.extractor.extract(source, model, extends, self._agrees)

    def _extend(self) -> None:
        """With the model that made the result. Another would redraw the ground that they share."""
        bench, result = self._bench, self._bench.needs_result()
        model = models.find(result.model, bench.store.storage.folder) if result.model else None
        bench.models_changed.emit(self.models.model)  # the project's copy may have been added
        question = tr(
            "{0} was made with a model that is no longer here ({1}). Extend it with {2}? That "
            "redraws the found roads in the chosen area."
        )
        made_with = result.model.name if result.model else tr("not recorded")
        if model or prompts.confirm(
            self, question.format(result.name, made_with, self.models.combo.currentText())
        ):
            self._extract(result, model)

    def _agrees(self, cost: Cost) -> bool:
        question = tr(
            "{0}. Go on?\n\nIf you cancel, the same extraction later resumes where it stopped."
        )
        return prompts.confirm(self, question.format(cost))

    def _on_started(self, job: Job) -> None:
        self.progress.follow(job)
        job.ended.connect(self._show_state)
        self._show_state()

    def _on_extracted(self, layer_id: str, found: Extraction) -> None:
        self._bands[layer_id] = found.bands
        self._on_device(found.device)

    def _on_device(self, device: DeviceInUse) -> None:
        self._device = device
        self._show_state()

    def _show_state(self, *_: object) -> None:
        has_engine, has_imagery = interpreter() is not None, self._bench.imagery is not None
        is_idle = self.extractor.job is None and self.updating.updater.job is None
        for button in (self.button, self.updating.button, self.result.extend):
            button.setEnabled(has_engine and has_imagery and is_idle)
        self._polygon_row.setVisible(self.area.currentData() == POLYGONS)
        if not has_engine:
            text = tr("Set up the engine first.")
        elif not has_imagery:
            text = tr("Add aerial or satellite imagery to the project to begin.")
        elif not self._device.name:
            text = tr("Starting the engine…")
        else:
            text = tr("Runs on: {0}. {1}").format(self._device.name, self._device.note).strip()
            if bands := self._bands.get(self._bench.needs_imagery().id()):
                text += f"\n{bands}."
        self.status.setText(text.strip())
        self.status.setVisible(is_idle)
