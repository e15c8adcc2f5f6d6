"""dpbfn:train"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
)

from ...dpbfn.requests import IMAGENET, Train
from ...dpbfn.shared.description import SUFFIX
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.staging import refuse_existing
from ..common import NAME, tr
from ..operations import training
from .pairs import PairAlgorithm
from .parameters import Values

PRESETS = (None, "fast", "paper")
SCORES = {"iou": "Road IoU", "length_f1": "Length F1", "apls": "APLS"}


class TrainModel(PairAlgorithm):
    def name(self) -> str:
        return "train"

    def displayName(self) -> str:
        return tr("Train a road model")

    def shortHelpString(self) -> str:
        return tr(
            "Trains a model on imagery with labels, on a dataset folder, or on both.\n"
            "Ground with no label counts as not road only where the labels are complete. Whole "
            "blocks of ground are held out, and the new model is scored against the starting one "
            "on them, from 0 to 1: by its lines (length F1), its routes (APLS) and its overlap "
            "with the labelled roads (IoU). An offset of road lines from the imagery is corrected "
            "for, and the layer is not changed.\n"
            "If it is cancelled or fails, Train a model in the panel offers to resume it."
        )

    def initAlgorithm(self, config: object = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery"), optional=True))
        self.add_labels()
        folder = Qgis.ProcessingFileParameterBehavior.Folder
        self.add(QgsProcessingParameterFile("DATASET", tr("Dataset folder"), folder, optional=True))
        self.add_model(tr("Start from (default: the bundled model)"))
        self.add_number("MINUTES", tr("Minutes"), 3.0, (0.01, 100_000))
        starts = [
            tr("No: start from the model"),
            tr("From ImageNet: fast"),
            tr("From ImageNet: paper"),
        ]
        self.add(
            QgsProcessingParameterEnum(
                "PRESET", tr("New model from ImageNet"), starts, defaultValue=0
            ),
            True,
        )
        self.add_number(
            "RESOLUTION",
            tr("Resolution (m; default: by the imagery)"),
            None,
            (0.01, 30),
            True,
        )
        self.add_number("STEPS", tr("Steps, in place of minutes"), None, (1, 1e9), True)
        self.add_number("SEED", tr("Seed"), 0, (0, 999_999), True)
        self.add(
            QgsProcessingParameterBoolean("PAPER_RECIPE", tr("The paper's recipe"), False), True
        )
        self.add_machine_options()
        self.add(
            QgsProcessingParameterBoolean(
                "OVERWRITE", tr("Replace the model file if it exists"), False
            ),
            True,
        )
        self.add(
            QgsProcessingParameterFileDestination("OUTPUT", tr("New model"), f"{NAME} (*{SUFFIX})")
        )
        for key, name in SCORES.items():
            for prefix, text in (
                ("", tr("{0} of the new model")),
                ("START_", tr("{0} of the starting model")),
            ):
                self.addOutput(QgsProcessingOutputNumber(prefix + key.upper(), text.format(name)))
        self.addOutput(QgsProcessingOutputString("VERDICT", tr("Verdict")))

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        preset = PRESETS[self.parameterAsEnum(values, "PRESET", context)]
        start = IMAGENET if preset else self.model(values, context)
        resolution_m = self.number(values, "RESOLUTION", context) or None
        resolution = training.resolution_for(start, resolution_m)
        self._sources: list[training.Source] = []
        if values.get("INPUT") is not None:
            self._sources.append(self.pair(values, context, resolution))
        if folder := self.text(values, "DATASET", context):
            self._sources.append(self.dataset(values, context, folder))
        if not self._sources:
            raise InputError(tr("Choose imagery with labels, or a dataset folder."))
        output = Path(self.parameterAsFileOutput(values, "OUTPUT", context))
        if output.is_dir():
            raise InputError(tr("{0} is a folder. Name the model file to write.").format(output))
        if not self.parameterAsBoolean(values, "OVERWRITE", context):
            refuse_existing(output)
        self._request = Train(
            datasets=(),
            output=str(output),
            start=start,
            preset=preset,
            resolution_m=resolution_m,
            minutes=self.parameterAsDouble(values, "MINUTES", context),
            steps=self.parameterAsInt(values, "STEPS", context) or None,
            seed=self.parameterAsInt(values, "SEED", context),
            paper_recipe=self.parameterAsBoolean(values, "PAPER_RECIPE", context),
            device=self.device(values, context),
        )

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        run, name = training.TrainingRun.new(), Path(self._request.output).stem
        result = run.begin(self.engine, self._sources, name, self._request, feedback)
        feedback.emit(Notice(str(result)))
        verdict = result.verdict
        outputs: Values = {"OUTPUT": result.model, "VERDICT": verdict.outcome}
        for key in SCORES:
            change = getattr(verdict, key)
            scores = (change.after, change.before) if verdict.blocks else (None, None)
            outputs[key.upper()], outputs[f"START_{key.upper()}"] = scores
        return outputs
