"""Background work that the dock and the Processing algorithms share."""

from __future__ import annotations

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qgis.core import QgsGeometry, QgsProject, QgsProviderRegistry, QgsRasterLayer

from ..dpbfn import corrections_format
from ..dpbfn.description import model_path, read_description
from ..dpbfn.errors import OutputError
from ..dpbfn.events import Feedback
from ..dpbfn.files import scratch_in
from ..dpbfn.inputs import Area, Pair
from ..dpbfn.requests import Derive, ExportDataset, Extract, Roads, is_long_job
from ..dpbfn.results import Extraction, Files
from .common import profile_folder, tr
from .layers import areas
from .layers.files import copy_file, open_vector
from .layers.imagery import ImagerySource
from .layers.labels import LabelSource

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from .runtime.engine import Engine


def resolution_of(model: str | None) -> float:
    return read_description(model_path(model)).resolution_m


def scratch_folder() -> AbstractContextManager[Path]:
    """On the profile's disk: a system's temporary folder may be small, or held in memory."""
    return scratch_in(profile_folder())


def extract(
    engine: Engine, source: ImagerySource, folder: Path, feedback: Feedback, **options: Any
) -> Extraction:
    """A long job that is stopped leaves its downloads and finished blocks for the next attempt."""
    home = profile_folder() / "unfinished"
    resumable = is_long_job(source.area_km2, options.get("best_quality", False))
    try:
        imagery = source.imagery(home, feedback)
        request = Extract(imagery, str(folder), area=source.area, resume_dir=str(home), **options)
        result = engine.run(request, feedback)
        resumable = False
        return result
    finally:
        if source.fetch is not None and not resumable:
            source.fetch.discard(home)


def derive_from_corrections(
    engine: Engine, source: ImagerySource, corrections: str, feedback: Feedback, **outputs: Any
) -> Files:
    """The mask, lines or polygons of labels that were drawn with no extraction."""
    with scratch_folder() as folder:
        blank = extract(engine, source, folder, feedback, blank=True, centrelines=False)
        return engine.run(Derive(Roads(blank.probability, 0.5, corrections), **outputs), feedback)


class PairSource(NamedTuple):
    """Imagery with its labels, taken on the main thread. `area` is where they are complete."""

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


def export_dataset(
    engine: Engine, source: ImagerySource, corrections: str, folder: str, feedback: Feedback
) -> Files:
    with scratch_folder() as scratch:
        pair = Pair(source.imagery(scratch, feedback), corrections=corrections)
        return engine.run(ExportDataset(pair, folder, source.resolution_m), feedback)


def area_of_corrections(path: Path, layer: QgsRasterLayer) -> QgsGeometry:
    """The ground that they touch, so that no more of a remote layer is fetched."""
    corrections = open_vector(path, corrections_format.LAYER)
    boxes = (
        QgsGeometry.fromRect(one.geometry().boundingBox()) for one in corrections.getFeatures()
    )
    merged = QgsGeometry.unaryUnion(list(boxes))
    return areas.of_shapes([merged], corrections.crs(), layer, tr("The corrections"))


def refuse_open_files(project: QgsProject, *paths: Path) -> None:
    """Replacing a file under an open layer loses that layer's features."""
    for layer in project.mapLayers().values():
        source = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if source.get("path") and Path(source["path"]).resolve() in map(Path.resolve, paths):
            raise OutputError(
                tr(
                    "{0} is open as the layer {1}. Choose another name, or remove that layer."
                ).format(source["path"], layer.name())
            )
