"""The training dialog's choices, apart from the labels."""

from __future__ import annotations

from qgis.gui import QgsDoubleSpinBox
from qgis.PyQt.QtWidgets import QCheckBox, QLineEdit, QSpinBox, QWidget

from ...dpbfn.requests import IMAGENET, Train
from ...dpbfn.shared.description import BUNDLED
from .. import settings
from ..common import tr
from ..layers.imagery import Resolution
from ..operations import training
from . import widgets
from .model_picker import fill_with_models


class TrainingSettings(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.name = QLineEdit(tr("My model"))
        self.name.setToolTip(tr("What the new model is called in the panel"))
        self.start = widgets.choices(
            {}, tr("Starting from a road model needs far fewer labels and minutes.")
        )
        self.minutes = widgets.number(
            (0.1, 10_000),
            settings.MINUTES.get(),
            tr("minutes"),
            tr("Three are enough for a town. It stops once more time no longer helps."),
        )
        self.preset = widgets.choices(
            {tr("Fast"): "fast", tr("Paper (four times slower)"): "paper"},
            tr("The size of the model. It can be chosen only when starting from scratch."),
        )
        self.resolution = QgsDoubleSpinBox()
        self.resolution.setRange(0, 30)
        self.resolution.setSingleStep(0.1)
        self.resolution.setSuffix(" m")
        self.resolution.setClearValue(0, tr("By the imagery"))
        self.resolution.setToolTip(tr("The size of the pixels that the new model works on"))
        self.device = widgets.device_choices()
        self.device.setCurrentIndex(self.device.findData(settings.DEVICE.get()))
        self.seed = QSpinBox()
        self.seed.setRange(0, 999_999)
        self.seed.setToolTip(tr("Decides the random choices, such as the ground set aside"))
        self.paper_recipe = QCheckBox(tr("The paper's recipe (Adam, batch 2; needs hours)"))
        self.paper_recipe.setToolTip(tr("For repeating the paper's experiment"))
        options = widgets.form(more := widgets.advanced())
        options.addRow(tr("Preset"), self.preset)
        options.addRow(tr("Resolution"), self.resolution)
        options.addRow(tr("Device"), self.device)
        options.addRow(tr("Seed"), self.seed)
        options.addRow(self.paper_recipe)
        layout = widgets.form(self)
        layout.addRow(tr("Name"), self.name)
        layout.addRow(tr("Start from"), self.start)
        layout.addRow(tr("Train for up to"), self.minutes)
        layout.addRow(more)
        self.minutes.valueChanged.connect(settings.MINUTES.set)
        self.start.currentIndexChanged.connect(
            lambda: self.preset.setEnabled(self._start == IMAGENET)
        )
        self.list_models()

    def list_models(self, *_: object) -> None:
        chosen = self.start.currentData() or BUNDLED
        fill_with_models(self.start, chosen)
        self.start.addItem(tr("Scratch (downloads up to 180 MB, and needs hours)"), IMAGENET)
        self.start.setCurrentIndex(max(self.start.findData(chosen), 0))

    @property
    def working_resolution(self) -> Resolution:
        return training.resolution_for(self._start, self.resolution.value())

    @property
    def request(self) -> Train:
        """It has no datasets or output yet."""
        return Train(
            (),
            "",
            self._start,
            self.minutes.value(),
            preset=self.preset.currentData() if self._start == IMAGENET else None,
            resolution_m=self.resolution.value() or None,
            device=self.device.currentData(),
            seed=self.seed.value(),
            paper_recipe=self.paper_recipe.isChecked(),
        )

    @property
    def _start(self) -> str:
        return self.start.currentData()
