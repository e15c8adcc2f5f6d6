"""dpbfn:evaluate"""

from __future__ import annotations

import shutil
from dataclasses import asdict, fields
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from ...dpbfn.inputs import Dataset
from ...dpbfn.requests import Evaluate
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.results import Scores
from ...dpbfn.shared.staging import staged_file
from ..common import tr
from ..layers import styles
from ..layers.files import deliver_raster
from ..operations.extraction import resolution_of
from ..operations.scratch import scratch_folder
from .outputs import style_on_load
from .pairs import PairAlgorithm
from .parameters import Values


class EvaluateRoads(PairAlgorithm):
    def name(self) -> str:
        return "evaluate"

    def displayName(self) -> str:
        return tr("Evaluate a model or a mask")

    def shortHelpString(self) -> str:
        return tr(
            "Scores a model on imagery, or a finished mask, against roads that you trust.\n"
            "It gives pixel scores (IoU, F1, precision, recall, accuracy), scores of the network "
            "by length and by route (APLS), a map of correct, false and missed road, and a report "
            "with the worst places. Ground that the model was trained on gives flattering scores."
        )

    def initAlgorithm(self, config: object = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery, or a road mask")))
        self.add(
            QgsProcessingParameterBoolean("IS_MASK", tr("It is a road mask: run no model"), False)
        )
        self.add_model(tr("Model (default: the bundled one)"))
        self.add_labels()
        self.add_machine_options()
        self.add(
            QgsProcessingParameterRasterDestination("ERRORS", tr("Error map"), None, True, True)
        )
        self.add(
            QgsProcessingParameterFileDestination(
                "REPORT", tr("Report"), "HTML (*.html)", None, True, True
            )
        )
        for score in fields(Scores):
            self.addOutput(
                QgsProcessingOutputNumber(score.name.upper(), score.name.replace("_", " "))
            )
        self.addOutput(QgsProcessingOutputNumber("OFFSET_M", tr("Offset of the labels (m)")))

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        self._model, self._device = (
            self.model(values, context),
            self.device(values, context),
        )
        self._source = self.pair(values, context, resolution_of(self._model))

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        is_mask = self.parameterAsBoolean(values, "IS_MASK", context)
        with scratch_folder() as scratch:
            dataset = Dataset(pairs=(self._source.pair(scratch, feedback),))
            request = Evaluate(
                dataset, self._model, is_mask, str(Path(scratch, "out")), self._device
            )
            result = self.engine.run(request, feedback)
            outputs = {name.upper(): value for name, value in asdict(result.scores).items()}
            outputs["OFFSET_M"] = result.offset.median_m
            if path := self.parameterAsOutputLayer(values, "ERRORS", context):
                deliver_raster(Path(result.error_maps[0]), Path(path))
                style_on_load(context, path, styles.errors, "errors")
                outputs["ERRORS"] = path
            if path := self.parameterAsFileOutput(values, "REPORT", context):
                with staged_file(Path(path)) as partial:
                    shutil.move(str(result.report), partial)
                outputs["REPORT"] = path
        for name, value in result.scores.table():
            feedback.emit(Notice(f"{name}: {value}"))
        return outputs
