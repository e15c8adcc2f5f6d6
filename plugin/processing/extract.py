"""dpbfn:extractroads"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorLayer,
)

from ...dpbfn.requests import Extract
from ...dpbfn.shared.errors import OutputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.outputs import CENTRELINES_LAYER, POLYGONS_LAYER
from ...dpbfn.shared.staging import scratch_in, staged
from ..common import tr
from ..layers import styles
from ..layers.files import deliver_raster
from ..layers.imagery import ImagerySource
from ..layers.labels import LabelSource
from ..operations.extraction import extract, resolution_of
from .base import Algorithm
from .outputs import fill_sink, style_on_load
from .parameters import SOURCES, Values


class ExtractRoads(Algorithm):
    def name(self) -> str:
        return "extractroads"

    def displayName(self) -> str:
        return tr("Extract roads")

    def shortHelpString(self) -> str:
        return tr(
            "Finds the roads in aerial or satellite imagery with pixels of 3 m or finer.\n"
            "The mask holds 1 for road, 0 for other ground and 255 for no-data. The centrelines "
            "are split at junctions and ready for routing. A lower threshold finds more roads, "
            "and more false ones."
        )

    def initAlgorithm(self, config: object = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Imagery")))
        self.add_area(tr("Area (default: the whole layer)"))
        self.add_model(tr("Model (default: the bundled one)"))
        self.add_number("THRESHOLD", tr("Threshold (default: the model's)"), None, (0.01, 0.99))
        self.add(
            QgsProcessingParameterBoolean("BEST_QUALITY", tr("Best quality (slower)"), False),
            True,
        )
        self.add(
            QgsProcessingParameterVectorLayer(
                "ROADS",
                tr("Your roads, which the found ones are joined to"),
                [SOURCES.VectorLine],
                optional=True,
            )
        )
        self.add_corrections()
        self.add_machine_options()
        self.add(QgsProcessingParameterRasterDestination("OUTPUT", tr("Road mask")))
        self.add(
            QgsProcessingParameterFeatureSink(
                "CENTRELINES", tr("Centrelines"), SOURCES.VectorLine, None, True, True
            )
        )
        self.add(
            QgsProcessingParameterFeatureSink(
                "POLYGONS", tr("Road polygons"), SOURCES.VectorPolygon, None, True, False
            )
        )
        self.add(
            QgsProcessingParameterRasterDestination(
                "PROBABILITY", tr("Road probability"), None, True, False
            )
        )

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        layer, model = self.raster(values, "INPUT", context), self.model(values, context)
        area, pixel_m = (
            self.area(values, context, layer),
            self.number(values, "PIXEL_SIZE", context),
        )
        self._source = ImagerySource(layer, area, resolution_of(model), pixel_m)
        roads = self.parameterAsVectorLayer(values, "ROADS", context)
        self._roads = None if roads is None else LabelSource(roads)
        self._rasters = {
            name: path
            for name in ("OUTPUT", "PROBABILITY")
            if (path := self.parameterAsOutputLayer(values, name, context))
        }
        if Path(layer.source()).resolve() in (
            Path(path).resolve() for path in self._rasters.values()
        ):
            raise OutputError(
                tr("{0} is the imagery itself. Choose another output.").format(layer.source())
            )
        self._request = Extract(
            self._source.described,
            output_dir="",
            model=model,
            device=self.device(values, context),
            threshold=self.number(values, "THRESHOLD", context),
            best_quality=self.parameterAsBoolean(values, "BEST_QUALITY", context),
            corrections=self.text(values, "CORRECTIONS", context),
            centrelines=values.get("CENTRELINES") is not None,
            polygons=values.get("POLYGONS") is not None,
        )

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        outputs: Values = dict(self._rasters)
        # Beside the output, so that an unwritable folder shows at once, and delivery is a rename.
        with (
            staged(Path(outputs["OUTPUT"]).absolute().parent) as beside,
            scratch_in(beside) as scratch,
        ):
            request = replace(self._request, output_dir=str(scratch))
            if self._roads is not None:
                own = self._roads.lines(scratch / "own.gpkg", feedback, all_fields=True)
                request = replace(request, roads=own)
            result = extract(self.engine, self._source, request, feedback)
            for name, made, style in (
                ("OUTPUT", result.mask, styles.mask),
                (
                    "PROBABILITY",
                    result.probability,
                    partial(styles.probability, threshold=result.threshold),
                ),
            ):
                if name in outputs:
                    deliver_raster(Path(made), Path(outputs[name]))
                    style_on_load(context, outputs[name], style, name.lower())
            for name, table, style in (
                ("CENTRELINES", CENTRELINES_LAYER, styles.centrelines),
                ("POLYGONS", POLYGONS_LAYER, styles.polygons),
            ):
                if values.get(name) is not None:
                    outputs[name] = fill_sink(
                        self, values, name, context, Path(str(result.roads)), table
                    )
                    style_on_load(context, outputs[name], style)
        feedback.emit(Notice(f"{result} {result.bands}."))
        return outputs
