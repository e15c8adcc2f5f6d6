"""Step 3: train a model, score one, and see what it looks at."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import QgsProject
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QGroupBox

from ...dpbfn.requests import Explain
from ...dpbfn.shared.description import BUNDLED
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.results import Files
from .. import settings
from ..common import icon, tr
from ..layers import areas
from ..operations.extraction import resolution_of
from ..operations.scratch import scratch_folder
from ..workbench.bench import Workbench
from . import widgets
from .consent import source_of

if TYPE_CHECKING:
    from .training_dialog import TrainingDialog


class TrainPanel(QGroupBox):
    extraction_wanted = pyqtSignal()

    def __init__(self, bench: Workbench) -> None:
        super().__init__(tr("3. Train"))
        self._bench = bench
        self.dialog: TrainingDialog | None = None
        self.button = widgets.main_button(
            tr("Train a model…"),
            icon("train"),
            tr("Teach a model your region, from your corrections or a road layer"),
            bench.on_click(self.open_dialog),
        )
        self.evaluate = widgets.button(
            tr("Evaluate…"),
            tr("Score a model or a mask against roads that you trust"),
            bench.on_click(self._evaluate),
        )
        self.explain = widgets.button(
            tr("Explain"),
            tr("Heat maps of the ground that the model relies on"),
            bench.on_click(self._explain),
        )
        self.progress = widgets.JobBar()
        self.hint = widgets.plain_label(
            tr("It learns from signed-off areas, or from a road layer.")
        )
        layout, others = widgets.form(self), widgets.row(self.evaluate, self.explain)
        for widget in (self.button, self.hint, others, self.progress):
            layout.addRow(widget)
        bench.changed.connect(self._show_state)
        self._show_state()

    def close_down(self) -> None:
        if self.dialog is not None:
            self.dialog.hide()
            self.dialog.deleteLater()

    def open_dialog(self) -> None:
        from .training_dialog import TrainingDialog

        if self.dialog is None:
            self.dialog = TrainingDialog(self._bench)
            self.dialog.extraction_wanted.connect(self.extraction_wanted)
        self.dialog.show()
        self.dialog.raise_()

    def _evaluate(self) -> None:
        import processing  # QGIS's own plugin, which may load after this one

        values = {"INPUT": self._bench.needs_imagery().id()}
        if (model := settings.MODEL.get()) != BUNDLED:
            values["MODEL"] = model
        processing.execAlgorithmDialog("dpbfn:evaluate", values)

    def _explain(self) -> None:
        bench, layer, model = self._bench, self._bench.needs_imagery(), settings.MODEL.get()
        area = areas.in_view(bench.iface.mapCanvas(), layer)
        if (source := source_of(bench, layer, area, resolution_of(model))) is None:
            return
        bench.library.remember(layer)
        folder, device = bench.store.storage.new_folder("heat"), settings.DEVICE.get()

        def work(feedback: Feedback) -> Files:
            with scratch_folder() as scratch:
                imagery = source.imagery(scratch, feedback)
                return bench.engine.run(
                    Explain(imagery, str(folder), model, source.area, device), feedback
                )

        def show(files: Files) -> None:
            imagery = QgsProject.instance().mapLayer(source.layer_id)
            bench.store.add_heat_maps([Path(path) for path in files.paths], source.name, imagery)

        job = bench.start(work, show, tr("Working out heat maps"))
        self.progress.follow(job)
        job.ended.connect(self._show_state)
        self.explain.setEnabled(False)

    def _show_state(self) -> None:
        has_imagery = self._bench.imagery is not None
        self.hint.setVisible(self._bench.result is None)
        self.evaluate.setEnabled(has_imagery)
        self.explain.setEnabled(has_imagery and self.progress.job is None)
