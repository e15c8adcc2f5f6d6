"""dpbfn:compare"""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterVectorLayer,
)

from ...dpbfn.shared.comparing import Compare
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.outputs import COMPARISON_LAYER
from ..common import tr
from ..layers import styles
from ..layers.labels import LabelSource
from ..operations.scratch import scratch_folder
from .base import Algorithm
from .outputs import fill_sink, style_on_load
from .parameters import SOURCES, Values


class CompareRoads(Algorithm):
    def name(self) -> str:
        return "compare"

    def displayName(self) -> str:
        return tr("Compare with a road layer")

    def shortHelpString(self) -> str:
        return tr(
            "Compares found roads with a road layer that you have, in any CRS.\n"
            "Each stretch comes out as matched, new (found, but not in your layer) or not seen "
            "(in your layer, but not found). Only ground that was looked at can be not seen: the "
            "result's mask or probability raster if you give it, or else the found roads' extent. "
            "Each stretch keeps the fields of the lines that it comes from."
        )

    def initAlgorithm(self, config: object = None) -> None:
        for name, text in (("FOUND", tr("Found roads")), ("EXISTING", tr("Existing roads"))):
            self.add(QgsProcessingParameterVectorLayer(name, text, [SOURCES.VectorLine]))
        self.add_number("TOLERANCE", tr("Tolerance (m)"), 5.0, (0.5, 500))
        self.add(
            QgsProcessingParameterRasterLayer(
                "COVERAGE", tr("The result's mask or probability"), optional=True
            )
        )
        self.add(QgsProcessingParameterFeatureSink("OUTPUT", tr("Comparison"), SOURCES.VectorLine))
        for name, text in (
            ("MATCHED_KM", tr("Matched (km)")),
            ("NEW_KM", tr("New (km)")),
            ("NOT_SEEN_KM", tr("Not seen (km)")),
        ):
            self.addOutput(QgsProcessingOutputNumber(name, text))

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        self._sources = {}
        for name in ("FOUND", "EXISTING"):
            if (layer := self.parameterAsVectorLayer(values, name, context)) is None:
                raise InputError(self.invalidSourceError(values, name))
            self._sources[name] = LabelSource(layer)
        coverage = self.parameterAsRasterLayer(values, "COVERAGE", context)
        self._coverage = coverage and coverage.source()

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        with scratch_folder() as scratch:
            found, existing = (
                source.lines(Path(scratch, f"{name}.gpkg"), feedback, all_fields=True)
                for name, source in self._sources.items()
            )
            path, tolerance_m = (
                Path(scratch, "out.gpkg"),
                self.parameterAsDouble(values, "TOLERANCE", context),
            )
            result = self.engine.run(
                Compare(found, existing, str(path), tolerance_m, self._coverage), feedback
            )
            output = fill_sink(self, values, "OUTPUT", context, path, COMPARISON_LAYER)
        style_on_load(context, output, styles.comparison)
        totals = {
            "MATCHED_KM": result.matched_km,
            "NEW_KM": result.new_km,
            "NOT_SEEN_KM": result.not_seen_km,
        }
        feedback.emit(
            Notice(
                tr("Matched {0:.2f} km, new {1:.2f} km, not seen {2:.2f} km.").format(
                    *totals.values()
                )
            )
        )
        return {"OUTPUT": output, **totals}
