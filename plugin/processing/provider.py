"""The `dpbfn` provider."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..common import NAME, icon
from .base import EngineGetter
from .compare import CompareRoads
from .evaluate import EvaluateRoads
from .export import ExportLabels
from .extract import ExtractRoads
from .train import TrainModel
from .update import UpdateRoads


class Provider(QgsProcessingProvider):
    def __init__(self, engine: EngineGetter) -> None:
        super().__init__()
        self._engine = engine

    def id(self) -> str:
        return "dpbfn"

    def name(self) -> str:
        return NAME

    def icon(self) -> QIcon:
        return icon("roads")

    def loadAlgorithms(self) -> None:
        for kind in (
            ExtractRoads,
            UpdateRoads,
            ExportLabels,
            CompareRoads,
            TrainModel,
            EvaluateRoads,
        ):
            self.addAlgorithm(kind(self._engine))
