"""dpbfn:exportlabels"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorDestination,
)

from ...dpbfn.shared.editing import Derive, Roads
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback
from ..common import tr
from ..layers import styles
from ..layers.imagery import ImagerySource
from ..operations.exports import derive_from_corrections, export_dataset, refuse_open_files
from ..operations.pairs import area_of_corrections
from .base import Algorithm
from .outputs import style_on_load
from .parameters import SOURCES, Values

STYLES = {"MASK": styles.mask, "CENTRELINES": styles.centrelines, "POLYGONS": styles.polygons}


class ExportLabels(Algorithm):
    def name(self) -> str:
        return "exportlabels"

    def displayName(self) -> str:
        return tr("Export roads and labels")

    def shortHelpString(self) -> str:
        return tr(
            "Writes roads with your corrections applied.\n"
            "The mask (GeoTIFF), lines and polygons (GeoPackage, GeoJSON or Shapefile) come from a "
            "result's probability raster or, with none, from the corrections alone.\n"
            "The training dataset needs the imagery and the corrections. Ground that you have not "
            "signed off is marked unlabelled in it.\n"
            "Results and corrections are in the folder beside the project whose name ends in "
            "_roads."
        )

    def initAlgorithm(self, config: object = None) -> None:
        self.add(
            QgsProcessingParameterRasterLayer(
                "PROBABILITY", tr("Probability raster of a result"), optional=True
            )
        )
        self.add_number(
            "THRESHOLD", tr("Threshold (default: the extraction's)"), None, (0.01, 0.99)
        )
        self.add_corrections(advanced=False)
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery"), optional=True))
        self.add_number("RESOLUTION", tr("Pixel size of the dataset (m)"), 1.0, (0.01, 30), True)
        self.add(QgsProcessingParameterBoolean("OVERWRITE", tr("Replace files that exist"), False))
        self.add(QgsProcessingParameterRasterDestination("MASK", tr("Road mask"), None, True, True))
        for name, text, kind in (
            ("CENTRELINES", tr("Centrelines"), SOURCES.VectorLine),
            ("POLYGONS", tr("Road polygons"), SOURCES.VectorPolygon),
        ):
            self.add(QgsProcessingParameterVectorDestination(name, text, kind, None, True, False))
        self.add(
            QgsProcessingParameterFolderDestination(
                "DATASET", tr("Training dataset"), None, True, False
            )
        )

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        self._files = {
            name: path
            for name in STYLES
            if (path := self.parameterAsOutputLayer(values, name, context))
        }
        self._dataset = self.parameterAsFileOutput(values, "DATASET", context)
        if not (self._files or self._dataset):
            raise InputError(tr("Choose at least one output."))
        if context.project() is not None:
            refuse_open_files(context.project(), *map(Path, self._files.values()))
        self._corrections = self.text(values, "CORRECTIONS", context)
        probability = self.parameterAsRasterLayer(values, "PROBABILITY", context)
        self._probability = probability and probability.source()
        uses = bool(self._dataset) + bool(self._files and not self._probability)
        self._sources = [self._corrected_imagery(values, context) for _ in range(uses)]

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        outputs, corrections = dict(self._files), str(self._corrections)
        threshold = self.number(values, "THRESHOLD", context)
        request = Derive(
            Roads(self._probability or "", threshold, self._corrections),
            self._files.get("MASK"),
            self._files.get("CENTRELINES"),
            self._files.get("POLYGONS"),
            self.parameterAsBoolean(values, "OVERWRITE", context),
        )
        if self._files and self._probability:
            self.engine.run(request, feedback)
        elif self._files:
            derive_from_corrections(self.engine, self._sources.pop(), request, feedback)
        if self._dataset:
            export_dataset(self.engine, self._sources.pop(), corrections, self._dataset, feedback)
            outputs["DATASET"] = self._dataset
        for name, path in self._files.items():
            style_on_load(context, path, STYLES[name], "mask" if name == "MASK" else None)
        return outputs

    def _corrected_imagery(self, values: Values, context: QgsProcessingContext) -> ImagerySource:
        layer = self.parameterAsRasterLayer(values, "INPUT", context)
        if layer is None or self._corrections is None:
            raise InputError(
                tr(
                    "A dataset, or an export with no probability raster, needs the imagery and a "
                    "corrections file."
                )
            )
        area = area_of_corrections(Path(self._corrections), layer)
        return ImagerySource(layer, area, self.parameterAsDouble(values, "RESOLUTION", context))
