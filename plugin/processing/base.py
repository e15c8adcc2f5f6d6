"""What the algorithms share: declaring and reading parameters, feedback, errors and styles."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable

from qgis.core import (
    Qgis,
    QgsFeatureSink,
    QgsGeometry,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterNumber,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon

from ...dpbfn.inputs import DEFAULT_WIDTH_M
from ...dpbfn.shared.description import BUNDLED
from ...dpbfn.shared.errors import DpbfnError, InputError
from ...dpbfn.shared.events import Event, Feedback, Notice, Progress
from .. import settings
from ..common import icon, log, tr
from ..layers import areas
from ..layers.files import open_vector
from ..layers.geometry import as_area
from ..layers.imagery import ROLE, ImagerySource, Resolution
from ..layers.labels import LabelSource
from ..operations.pairs import PairSource, area_of_corrections
from ..runtime.jobs import describe_os_error

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine

EngineGetter = Callable[[], "Engine"]
Values = dict[str, Any]
DEVICES = ("default", "auto", "cpu", "cuda", "mps")
SOURCES = Qgis.ProcessingSourceType


class Algorithm(QgsProcessingAlgorithm):
    """Layers are read in `prepare_job`, on the main thread; `run_job` runs in the background."""

    def __init__(self, engine: EngineGetter) -> None:
        super().__init__()
        self._get_engine = engine

    def prepare_job(self, values: Values, context: QgsProcessingContext) -> None:
        raise NotImplementedError

    def run_job(self, values: Values, context: QgsProcessingContext, feedback: Feedback) -> Values:
        raise NotImplementedError

    def createInstance(self) -> Algorithm:
        return type(self)(self._get_engine)

    def icon(self) -> QIcon:
        return icon("roads")

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: Any
    ) -> bool:
        self.engine = self._get_engine()
        self._refusal: Exception | None = None
        try:
            self.prepare_job(values, context)
        except (DpbfnError, OSError) as error:
            self._refusal = error  # raised from here, scripts would get no message
        return True

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        stage = ""

        def show(event: Event) -> None:
            nonlocal stage
            if isinstance(event, Progress):
                if event.stage != stage:
                    feedback.setProgressText(stage := event.stage)
                feedback.setProgress(100 * event.fraction)
            elif isinstance(event, Notice):
                feedback.pushInfo(event.text)
            elif event.iou is not None:
                feedback.pushInfo(
                    tr("Road IoU on held-out ground: {0:.1f}").format(100 * event.iou)
                )

        ours = Feedback(show)
        feedback.canceled.connect(ours.cancelled.set, Qt.ConnectionType.DirectConnection)
        if feedback.isCanceled():
            ours.cancelled.set()
        with _as_processing_errors():
            if self._refusal is not None:
                raise self._refusal
            return self.run_job(values, context, ours)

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

    def add_labels(self) -> None:
        kinds = [SOURCES.VectorLine, SOURCES.VectorPolygon, SOURCES.Raster]
        self.add(
            QgsProcessingParameterMapLayer(
                "LABELS", tr("Labels: road lines, polygons or a mask"), types=kinds
            ),
            optional=True,
        )
        self.add_number("WIDTH", tr("Width of line labels (m)"), DEFAULT_WIDTH_M, (0.1, 200))
        self.add(
            QgsProcessingParameterField(
                "WIDTH_FIELD", tr("Width field"), None, "LABELS", optional=True
            )
        )
        self.add_area(tr("Where the labels are complete (default: their extent)"))
        self.add_corrections()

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

    def pair(
        self, values: Values, context: QgsProcessingContext, resolution: Resolution
    ) -> PairSource:
        """The parameters of `add_labels`, for the imagery in INPUT."""
        imagery = self.raster(values, "INPUT", context)
        layer = self.parameterAsLayer(values, "LABELS", context)
        corrections = Path(path) if (path := self.text(values, "CORRECTIONS", context)) else None
        labels, complete, needed = None, None, []
        if layer is not None:
            width_m = self.parameterAsDouble(values, "WIDTH", context)
            labels = LabelSource(layer, width_m, self.text(values, "WIDTH_FIELD", context))
            needed.append(self.area(values, context, imagery) or areas.of_extent(layer, imagery))
            complete = as_area(needed[0], imagery.crs())
        if corrections is not None:
            needed.append(area_of_corrections(corrections, imagery))
        if not needed:
            raise InputError(tr("Choose the labels, or a corrections file."))
        pixel_m = self.number(values, "PIXEL_SIZE", context)
        source = ImagerySource(imagery, QgsGeometry.unaryUnion(needed), resolution, pixel_m)
        return PairSource(source, labels, complete, corrections)

    def fill_sink(
        self, values: Values, name: str, context: QgsProcessingContext, package: Path, table: str
    ) -> str:
        """Copy one of the engine's layers to wherever, and in whatever format, the user chose."""
        layer = open_vector(package, table)
        sink, target = self.parameterAsSink(
            values, name, context, layer.fields(), layer.wkbType(), layer.crs()
        )
        if sink is None or not sink.addFeatures(
            layer.getFeatures(), QgsFeatureSink.Flag.FastInsert
        ):
            raise InputError(self.invalidSinkError(values, name))
        return target


class _Styler(QgsProcessingLayerPostProcessorInterface):
    #: QGIS calls a styler after its algorithm is gone, and needs the Python object to be alive.
    waiting: set[_Styler] = set()  # noqa: RUF012

    def __init__(self, style: Callable[[Any], None], role: str | None) -> None:
        super().__init__()
        self._style, self._role = style, role
        self.waiting.add(self)

    def postProcessLayer(self, layer: QgsMapLayer, context: Any, feedback: Any) -> None:
        self._style(layer)
        if self._role:
            layer.setCustomProperty(ROLE, self._role)


def style_on_load(
    context: QgsProcessingContext,
    output: str,
    style: Callable[[Any], None],
    role: str | None = None,
) -> None:
    """A `role` keeps a raster from being taken for imagery."""
    if context.willLoadLayerOnCompletion(output):
        context.layerToLoadOnCompletionDetails(output).setPostProcessor(_Styler(style, role))


@contextmanager
def _as_processing_errors() -> Iterator[None]:
    try:
        yield
    except DpbfnError as error:
        log(f"{error}\n{error.details}".strip(), Qgis.MessageLevel.Critical)
        raise QgsProcessingException(str(error)) from None
    except OSError as error:
        raise QgsProcessingException(describe_os_error(error)) from None
