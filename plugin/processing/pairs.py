"""The parameters of the algorithms that take imagery with labels."""

from __future__ import annotations

from pathlib import Path
from typing import cast

from qgis.core import (
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterField,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterString,
)

from ...dpbfn.inputs import DEFAULT_WIDTH_M, Classes, Dataset
from ...dpbfn.shared.classes import typed_classes
from ..common import tr
from ..layers.imagery import ImagerySource, Resolution
from ..layers.labels import LabelSource
from ..operations.pairs import Complete, PairSource, pair_source
from .base import Algorithm
from .parameters import SOURCES, Values


class PairAlgorithm(Algorithm):
    def add_labels(self) -> None:
        kinds = [SOURCES.VectorLine, SOURCES.VectorPolygon, SOURCES.Raster]
        text = tr("Labels: road lines, polygons or a mask")
        self.add(QgsProcessingParameterMapLayer("LABELS", text, types=kinds), optional=True)
        self.add_number("WIDTH", tr("Width of line labels (m)"), DEFAULT_WIDTH_M, (0.1, 200))
        for name, text, advanced in (
            ("WIDTH_FIELD", tr("Width field"), False),
            ("CLASS_FIELD", tr("Class field (default: highway or fclass)"), True),
        ):
            self.add(QgsProcessingParameterField(name, text, None, "LABELS"), advanced, True)
        for name, text, advanced in (
            ("ROAD", tr("Classes that are road, such as 3 or #ff0000 or service,track"), False),
            ("IGNORE", tr("Classes that are ignored"), True),
            ("NOT_ROAD", tr("Classes that are not road"), True),
        ):
            self.add(QgsProcessingParameterString(name, text), advanced, True)
        self.add_area(tr("Where the labels are complete (default: their extent)"))
        self.add_corrections()
        text = tr("The labels are complete in the corrections' signed-off areas instead")
        self.add(QgsProcessingParameterBoolean("IN_REVIEWED", text, False), True)

    def pair(
        self, values: Values, context: QgsProcessingContext, resolution: Resolution
    ) -> PairSource:
        """The parameters of `add_labels`, for the imagery in INPUT."""
        imagery, labels = self.raster(values, "INPUT", context), None
        if (layer := self.parameterAsLayer(values, "LABELS", context)) is not None:
            labels = LabelSource(layer, *self._reading(values, context))
        complete = self.area(values, context, imagery) or Complete.IN_EXTENT
        if self.parameterAsBoolean(values, "IN_REVIEWED", context):
            complete = Complete.IN_REVIEWED
        corrections = Path(path) if (path := self.text(values, "CORRECTIONS", context)) else None
        pixel_m = self.number(values, "PIXEL_SIZE", context)

        def read(area: QgsGeometry) -> ImagerySource:
            return ImagerySource(imagery, area, resolution, pixel_m)

        return cast(PairSource, pair_source(imagery, labels, complete, corrections, read))

    def dataset(self, values: Values, context: QgsProcessingContext, folder: str) -> Dataset:
        """The same parameters, for the labels of a dataset folder."""
        width_m, width_field, classes = self._reading(values, context)
        return Dataset(
            str(Path(folder).absolute()),
            pixel_size_m=self.number(values, "PIXEL_SIZE", context),
            width_m=width_m,
            width_field=width_field,
            classes=classes,
        )

    def _reading(
        self, values: Values, context: QgsProcessingContext
    ) -> tuple[float, str | None, Classes]:
        road, ignored, not_road = (
            [self.text(values, name, context) or ""] for name in ("ROAD", "IGNORE", "NOT_ROAD")
        )
        return (
            self.parameterAsDouble(values, "WIDTH", context),
            self.text(values, "WIDTH_FIELD", context),
            typed_classes(road, ignored, not_road, self.text(values, "CLASS_FIELD", context)),
        )
