"""Imagery with its labels, for training and evaluation. The dock and Processing both build here."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Callable, NamedTuple

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsRasterLayer,
)

from ...dpbfn.inputs import DEFAULT_WIDTH_M, Area, Pair
from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.classes import ClassList, ListClasses
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback
from ..common import tr
from ..layers import areas
from ..layers.files import copy_file, opened_vector
from ..layers.geometry import Ground, as_area
from ..layers.imagery import ImagerySource
from ..layers.labels import LabelSource
from .scratch import scratch_folder

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine

REVIEWED_KINDS = (layout.REVIEWED, layout.SIGNED_OFF)


class Complete(enum.Enum):
    """Where labels are complete, if the user gives no area."""

    IN_EXTENT = enum.auto()
    IN_REVIEWED = enum.auto()


class PairSource(NamedTuple):
    """Taken on the main thread. With no `area`, the labels are complete in their extent."""

    imagery: ImagerySource
    labels: LabelSource | None
    area: Area | None
    corrections: Path | None = None

    def pair(self, folder: Path, feedback: Feedback) -> Pair:
        """All that may change later is copied into `folder`, so that training can resume."""
        labels, area, corrections = None, self.area, None
        if self.labels is not None:
            extent = self.labels.extent(feedback, may_be_empty=area is not None)
            area = area or extent or self.imagery.area
            labels = self.labels.labels(folder / "labels.gpkg", feedback)
        if self.corrections is not None:
            corrections = str(folder / "corrections.gpkg")
            copy_file(self.corrections, Path(corrections))
        return Pair(self.imagery.imagery(folder, feedback), labels, area, corrections)


def pair_source(
    imagery: QgsRasterLayer,
    labels: LabelSource | None,
    complete: QgsGeometry | Complete,
    corrections: Path | None,
    read: Callable[[QgsGeometry], ImagerySource | None],
) -> PairSource | None:
    """`read` takes the imagery of an area. If it gives None, as the user backed out, so does this.

    Corrections overrule the labels. But of labels that count only on reviewed ground they would
    leave nothing, so there the corrections give the area and no more.
    """
    if complete is Complete.IN_REVIEWED:
        complete = _reviewed_ground(corrections, imagery)
        corrections = None if labels else corrections
    needed = [area_of_corrections(corrections, imagery)] if corrections else []
    if labels is not None:
        area = labels.rough_area(imagery) if complete is Complete.IN_EXTENT else complete
        needed.append(area)
    if not needed:
        raise InputError(tr("Choose the labels, or a corrections file."))
    if (source := read(QgsGeometry.unaryUnion(needed))) is None:
        return None
    if labels is None:
        return PairSource(source, None, None, corrections)
    labels.place(area, imagery, is_fetched=source.fetch is not None)
    chosen = None if complete is Complete.IN_EXTENT else as_area(area, imagery.crs())
    return PairSource(source, labels, chosen, corrections)


def list_classes(engine: Engine, labels: LabelSource, feedback: Feedback) -> ClassList:
    with scratch_folder() as scratch:
        return engine.run(ListClasses(labels.labels(scratch / "labels.gpkg", feedback)), feedback)


def area_of_corrections(path: Path, layer: QgsRasterLayer) -> QgsGeometry:
    """The ground that they touch, so that no more of a remote layer is fetched."""
    polygons, crs = _polygons(path)
    boxes = [one.geometry().boundingBox() for one in polygons]
    with opened_vector(path, layout.ROADS_LAYER) as lines:  # version 1 lacks it: no features
        for line in filter(QgsFeature.hasGeometry, lines.getFeatures()):
            box = line.geometry().boundingBox()
            ground, width_m = Ground(crs, box.center()), line[layout.WIDTH] or DEFAULT_WIDTH_M
            boxes.append(box.buffered(width_m / min(ground.across_m, ground.up_m)))
    merged = QgsGeometry.unaryUnion([QgsGeometry.fromRect(box) for box in boxes])
    return areas.of_shapes([merged], crs, layer, tr("The corrections"))


def _reviewed_ground(path: Path | None, imagery: QgsRasterLayer) -> QgsGeometry:
    if path is not None:
        polygons, crs = _polygons(path)
        if shapes := [one.geometry() for one in polygons if one[layout.KIND] in REVIEWED_KINDS]:
            return areas.of_shapes(shapes, crs, imagery, tr("The signed-off area"))
    raise InputError(
        tr(
            "No area of {0} is signed off yet. Correct the roads in an area and "
            "sign it off, or choose a road layer as the labels."
        ).format(imagery.name())
    )


def _polygons(path: Path) -> tuple[list[QgsFeature], QgsCoordinateReferenceSystem]:
    with opened_vector(path, layout.LAYER) as polygons:
        if not polygons.isValid():
            layout.check_version(None, str(path))
        return list(polygons.getFeatures()), polygons.crs()
