"""The entries of the Export menu."""

from __future__ import annotations

from functools import partial

from qgis.core import Qgis, QgsProject
from qgis.PyQt.QtWidgets import QFileDialog, QWidget

from ...dpbfn.shared.editing import Roads
from ...dpbfn.shared.errors import InputError, OutputError
from ...dpbfn.shared.results import Files
from .. import settings
from ..common import tr
from ..layers.imagery import ImagerySource
from ..operations import exports
from ..operations.extraction import resolution_of
from ..operations.pairs import area_of_corrections
from ..project import names
from ..project.records import CENTRELINES, MASK, POLYGONS, derive_request
from ..workbench.bench import Workbench
from . import prompts, widgets
from .consent import source_of

VECTORS = {".gpkg": "GeoPackage", ".geojson": "GeoJSON", ".shp": "Shapefile"}
RASTERS = {".tif": "GeoTIFF", ".tiff": "TIFF"}


class ExportMenu:
    def __init__(self, bench: Workbench, parent: QWidget) -> None:
        self._bench, self._parent = bench, parent

    def entries(self) -> dict[str, widgets.Slot]:
        actions: dict[str, widgets.Slot] = {
            tr("Centrelines…"): partial(
                self._export, CENTRELINES, {**VECTORS, ".osm": "OpenStreetMap"}
            ),
            tr("Road polygons…"): partial(self._export, POLYGONS, VECTORS),
            tr("Mask…"): partial(self._export, MASK, RASTERS),
            tr("Training dataset…"): self._export_dataset,
        }
        return {text: self._bench.on_click(action) for text, action in actions.items()}

    def _export(self, part: str, kinds: dict[str, str]) -> None:
        """A GeoPackage that exists gets a new layer, and loses none."""
        bench, suggestion = self._bench, prompts.home_folder() / f"{part}{next(iter(kinds))}"
        path = prompts.file_to_save(self._parent, tr("Export"), suggestion, kinds, adds_to=".gpkg")
        if path is None:
            return
        if names.CORRECTIONS_FILE.fullmatch(path.name) or (
            names.RESULT_FOLDER.fullmatch(path.parent.name)
            and names.RESULT_FILE.fullmatch(path.name)
        ):
            raise OutputError(
                tr("{0} is one of the plugin's own files. Choose another.").format(path)
            )
        adding = path.suffix.lower() == ".gpkg" and path.exists()
        if not adding:
            exports.refuse_open_files(QgsProject.instance(), path)
        if bench.result is not None:
            roads, run = bench.store.roads(bench.result), bench.engine.run
        elif (found := self._corrected_imagery()) is not None:
            roads = Roads("", None, found[1])
            run = partial(exports.derive_from_corrections, bench.engine, found[0])  # type: ignore[assignment]
        else:
            return
        if adding:
            work = partial(exports.add_to_package, run, roads, part, path)
        else:
            work = partial(run, derive_request(roads, {part: path}, overwrite=True))
        bench.start(work, self._announce, tr("Exporting roads"))

    def _export_dataset(self) -> None:
        if (found := self._corrected_imagery()) is None:
            return
        title = tr("Choose an empty folder, or a dataset to add to")
        if folder := QFileDialog.getExistingDirectory(
            self._parent, title, str(prompts.home_folder())
        ):
            work = partial(exports.export_dataset, self._bench.engine, *found, folder)
            self._bench.start(work, self._announce, tr("Exporting a training dataset"))

    def _corrected_imagery(self) -> tuple[ImagerySource, str] | None:
        layer, corrections = self._bench.needs_imagery(), self._bench.corrections
        if corrections is None or not corrections.stamp:
            raise InputError(
                tr("Nothing is labelled yet. Correct the roads in an area, and sign it off.")
            )
        area = area_of_corrections(corrections.path, layer)
        source = source_of(self._bench, layer, area, resolution_of(settings.MODEL.get()))
        return (source, str(corrections.path)) if source else None

    def _announce(self, files: Files) -> None:
        self._bench.say(tr("Exported to {0}").format(files.paths[0]), Qgis.MessageLevel.Success)
