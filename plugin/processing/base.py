"""How every algorithm runs: its two stages, its feedback and its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Callable

from qgis.core import (
    Qgis,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon

from ...dpbfn.shared.errors import DpbfnError
from ...dpbfn.shared.events import Event, Feedback, Notice, Progress
from ..common import icon, log, tr
from ..runtime.jobs import describe_os_error
from .parameters import Parameters, Values

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine

EngineGetter = Callable[[], "Engine"]


class Algorithm(Parameters):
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


@contextmanager
def _as_processing_errors() -> Iterator[None]:
    try:
        yield
    except DpbfnError as error:
        log(f"{error}\n{error.details}".strip(), Qgis.MessageLevel.Critical)
        raise QgsProcessingException(str(error)) from None
    except OSError as error:
        raise QgsProcessingException(describe_os_error(error)) from None
