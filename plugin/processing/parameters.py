"""Declaring and reading the parameters that several algorithms have."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    Qgis,
    QgsGeometry,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsRasterLayer,
)

from ...dpbfn.shared.description import BUNDLED
from ...dpbfn.shared.errors import InputError
from .. import settings
from ..common import tr
from ..layers import areas

Values = dict[str, Any]
DEVICES = ("default", "auto", "cpu", "cuda", "mps")
SOURCES = Qgis.ProcessingSourceType


class Parameters(QgsProcessingAlgorithm):
    def add(self, parameter: Any, advanced: bool = False, optional: bool = False) -> None:
        flags = Qgis.ProcessingParameterFlag
        for flag, wanted in ((flags.Advanced, advanced), (flags.Optional, optional)):
            if wanted:
                parameter.setFlags(parameter.flags() | flag)
        self.addParameter(parameter)

    def add_number(
        self,
        name: str,
        text: str,
        default: float | None,
        limits: tuple[float, float],
        advanced: bool = False,
    ) -> None:
        kind = Qgis.ProcessingNumberParameterType.Double
        number = QgsProcessingParameterNumber(name, text, kind, default, default is None, *limits)
        decimals = len(f"{limits[0]:g}".partition(".")[2])
        number.setMetadata({"widget_wrapper": {"decimals": decimals}})
        self.add(number, advanced)

    def add_model(self, text: str) -> None:
        self.add(QgsProcessingParameterFile("MODEL", text, extension="dpbfn", optional=True))

    def add_area(self, text: str) -> None:
        self.add(
            QgsProcessingParameterExtent("EXTENT", tr("{0}: extent").format(text), optional=True)
        )
        polygons = tr("{0}: polygons").format(text)
        self.add(
            QgsProcessingParameterFeatureSource(
                "AREA", polygons, [SOURCES.VectorPolygon], optional=True
            )
        )

    def add_corrections(self, advanced: bool = True) -> None:
        self.add(
            QgsProcessingParameterFile(
                "CORRECTIONS", tr("Corrections file"), extension="gpkg", optional=True
            ),
            advanced,
        )

    def add_machine_options(self) -> None:
        self.add_number(
            "PIXEL_SIZE",
            tr("Pixel size in metres, for imagery with no CRS"),
            None,
            (0.001, 1000),
            True,
        )
        self.add(QgsProcessingParameterEnum("DEVICE", tr("Device"), DEVICES, defaultValue=0), True)

    def text(self, values: Values, name: str, context: QgsProcessingContext) -> str | None:
        return self.parameterAsString(values, name, context) or None

    def number(self, values: Values, name: str, context: QgsProcessingContext) -> float | None:
        given = self.text(values, name, context) is not None
        return self.parameterAsDouble(values, name, context) if given else None

    def model(self, values: Values, context: QgsProcessingContext) -> str:
        return self.text(values, "MODEL", context) or BUNDLED

    def device(self, values: Values, context: QgsProcessingContext) -> str:
        index = self.parameterAsEnum(values, "DEVICE", context)
        return DEVICES[index] if index else settings.DEVICE.get()

    def raster(self, values: Values, name: str, context: QgsProcessingContext) -> QgsRasterLayer:
        if (layer := self.parameterAsRasterLayer(values, name, context)) is None:
            raise InputError(self.invalidRasterError(values, name))
        return layer

    def area(
        self, values: Values, context: QgsProcessingContext, layer: QgsRasterLayer
    ) -> QgsGeometry | None:
        area = None
        if (polygons := self.parameterAsSource(values, "AREA", context)) is not None:
            polygons.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
            shapes = (feature.geometry() for feature in polygons.getFeatures())
            area = areas.of_shapes(shapes, polygons.sourceCrs(), layer, polygons.sourceName())
        if not (extent := self.parameterAsExtent(values, "EXTENT", context)).isNull():
            crs = self.parameterAsExtentCrs(values, "EXTENT", context)
            box = areas.of_shapes([QgsGeometry.fromRect(extent)], crs, layer, tr("The extent"))
            area = box if area is None else box.intersection(area)
        return area
