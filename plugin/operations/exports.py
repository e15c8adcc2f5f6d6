"""Exporting corrected roads and training datasets."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from qgis.core import QgsProject, QgsProviderRegistry

from ...dpbfn.inputs import Pair
from ...dpbfn.requests import ExportDataset, Extract
from ...dpbfn.shared.editing import Derive, Roads
from ...dpbfn.shared.errors import OutputError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.results import Files
from ..common import tr
from ..layers.files import append_layer
from ..layers.imagery import ImagerySource
from ..project.records import derive_request
from .extraction import extract
from .scratch import scratch_folder

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine


def derive_from_corrections(
    engine: Engine, source: ImagerySource, request: Derive, feedback: Feedback
) -> Files:
    """The mask, lines or polygons of labels that were drawn with no extraction."""
    with scratch_folder() as folder:
        no_roads = Extract(source.described, str(folder), blank=True, centrelines=False)
        blank = extract(engine, source, no_roads, feedback)
        roads = replace(request.roads, probability=blank.probability)
        return engine.run(replace(request, roads=roads), feedback)


def add_to_package(
    derive: Callable[[Derive, Feedback], Files],
    roads: Roads,
    part: str,
    package: Path,
    feedback: Feedback,
) -> Files:
    """Export lines or polygons as a new layer of a GeoPackage, which QGIS may have open."""
    with scratch_folder() as scratch:
        derive(derive_request(roads, {part: (made := scratch / "export.gpkg")}), feedback)
        feedback.check()
        name = append_layer(made, part, package)
    return Files((tr("{0}, layer {1}").format(package, name),))


def export_dataset(
    engine: Engine, source: ImagerySource, corrections: str, folder: str, feedback: Feedback
) -> Files:
    with scratch_folder() as scratch:
        pair = Pair(source.imagery(scratch, feedback), corrections=corrections)
        return engine.run(ExportDataset(pair, folder, source.resolution_m), feedback)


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
