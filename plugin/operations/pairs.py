"""Imagery with its labels, for training and evaluation."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsGeometry, QgsRasterLayer

from ...dpbfn.inputs import Area, Pair
from ...dpbfn.shared import corrections_format
from ...dpbfn.shared.events import Feedback
from ..common import tr
from ..layers import areas
from ..layers.files import copy_file, open_vector
from ..layers.imagery import ImagerySource
from ..layers.labels import LabelSource


class PairSource(NamedTuple):
    """Taken on the main thread. `area` is where the labels are complete."""

    imagery: ImagerySource
    labels: LabelSource | None
    area: Area | None
    corrections: Path | None = None

    def pair(self, folder: Path, feedback: Feedback) -> Pair:
        """All that may change later is copied into `folder`, so that training can resume."""
        labels = self.labels.labels(folder / "labels.gpkg", feedback) if self.labels else None
        corrections = None
        if self.corrections is not None:
            corrections = str(folder / "corrections.gpkg")
            copy_file(self.corrections, Path(corrections))
        return Pair(self.imagery.imagery(folder, feedback), labels, self.area, corrections)


def area_of_corrections(path: Path, layer: QgsRasterLayer) -> QgsGeometry:
    """The ground that they touch, so that no more of a remote layer is fetched."""
    corrections = open_vector(path, corrections_format.LAYER)
    boxes = (
        QgsGeometry.fromRect(one.geometry().boundingBox()) for one in corrections.getFeatures()
    )
    merged = QgsGeometry.unaryUnion(list(boxes))
    return areas.of_shapes([merged], corrections.crs(), layer, tr("The corrections"))
