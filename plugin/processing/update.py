"""dpbfn:updateroads"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorLayer,
)

from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.updating import MERGED_LAYER, NEW_LAYER, NOT_SEEN_LAYER
from ..common import tr
from ..layers import styles
from ..layers.files import copy_file
from ..layers.imagery import ImagerySource
from ..operations.extraction import resolution_of
from ..operations.scratch import scratch_folder
from ..operations.updating import UpdateSource
from .base import Algorithm
from .outputs import fill_sink, style_on_load
from .parameters import SOURCES, Values


class UpdateRoads(Algorithm):
    def name(self) -> str:
        return "updateroads"

    def displayName(self) -> str:
        return tr("Update roads")

    def shortHelpString(self) -> str:
        return tr(
            "Finds the streets that your road layer lacks. It first learns what the layer calls a "
            "road, and how far it lies from the imagery. Your layer is not changed.\n"
            "New streets are whole, best first, and end exactly on your lines. Not seen are the "
            "stretches of your layer on open ground that shows no road. Merged is all of your "
            "layer with the new streets, sharing a vertex at every join.\n"
            "For the next area, give the learnt model as the model and turn learning off."
        )

    def initAlgorithm(self, config: object = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery")))
        self.add(QgsProcessingParameterVectorLayer("ROADS", tr("Your roads"), [SOURCES.VectorLine]))
        self.add_area(tr("Area (default: the whole layer)"))
        self.add_model(tr("Model (default: the bundled one)"))
        self.add(QgsProcessingParameterBoolean("LEARN", tr("Learn from your roads first"), True))
        self.add_corrections()
        self.add_machine_options()
        for name, text in (
            ("NEW", tr("New streets")),
            ("NOT_SEEN", tr("Not seen")),
            ("MERGED", tr("Merged")),
        ):
            self.add(QgsProcessingParameterFeatureSink(name, text, SOURCES.VectorLine, None, True))
        self.add(
            QgsProcessingParameterFileDestination(
                "LEARNT", tr("Learnt model"), tr("Models (*.dpbfn)"), None, True, False
            )
        )
        for name, text in (("NEW_KM", tr("New (km)")), ("NOT_SEEN_KM", tr("Not seen (km)"))):
            self.addOutput(QgsProcessingOutputNumber(name, text))

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        imagery, model = self.raster(values, "INPUT", context), self.model(values, context)
        if (roads := self.parameterAsVectorLayer(values, "ROADS", context)) is None:
            raise InputError(self.invalidSourceError(values, "ROADS"))
        area = self.area(values, context, imagery)
        pixel_m = self.number(values, "PIXEL_SIZE", context)
        source = ImagerySource(imagery, area, resolution_of(model), pixel_m)
        self._request = partial(
            UpdateSource(source, imagery, area, roads).request,
            model=model,
            device=self.device(values, context),
            learn=self.parameterAsBoolean(values, "LEARN", context),
            corrections=self.text(values, "CORRECTIONS", context),
            merged=values.get("MERGED") is not None,
        )

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        with scratch_folder() as scratch:
            result = self.engine.run(self._request(scratch, feedback), feedback)
            outputs: Values = {"NEW_KM": result.new_km, "NOT_SEEN_KM": result.not_seen_km}
            for name, table, style in (
                ("NEW", NEW_LAYER, styles.new_streets),
                ("NOT_SEEN", NOT_SEEN_LAYER, styles.not_seen),
                ("MERGED", MERGED_LAYER, None),
            ):
                if values.get(name) is not None:
                    # The merged layer has the user's own fields, and no key of ours.
                    source = (Path(result.output), table, table != MERGED_LAYER)
                    outputs[name] = fill_sink(self, values, name, context, *source)
                    if style is not None:
                        style_on_load(context, outputs[name], style)
            if result.learnt and (path := self.parameterAsFileOutput(values, "LEARNT", context)):
                copy_file(Path(result.learnt), Path(path))
                outputs["LEARNT"] = path
        feedback.emit(Notice(str(result)))
        return outputs
