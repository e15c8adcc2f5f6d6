"""The entries of the Export and More menus."""

from __future__ import annotations

import html
from functools import partial
from pathlib import Path

from qgis.core import Qgis, QgsProject, QgsRasterLayer
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog, QWidget

from ...dpbfn.shared.editing import Roads
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.outputs import CENTRELINES_LAYER
from ...dpbfn.shared.results import Files
from .. import settings
from ..common import NAME, tr
from ..layers import areas, styles
from ..layers.files import open_vector
from ..layers.imagery import ImagerySource, is_imagery
from ..operations.exports import derive_from_corrections, export_dataset, refuse_open_files
from ..operations.extraction import resolution_of
from ..operations.pairs import area_of_corrections
from ..project.records import CENTRELINES, MASK, POLYGONS, derive_request
from ..workbench.bench import Workbench
from . import prompts, widgets
from .consent import source_of

VECTORS = {".gpkg": "GeoPackage", ".geojson": "GeoJSON", ".shp": "Shapefile"}


class ExportActions:
    def __init__(self, bench: Workbench, parent: QWidget) -> None:
        self._bench, self._parent = bench, parent

    def exports(self) -> dict[str, widgets.Slot]:
        on_click = self._bench.on_click
        return {
            tr("Centrelines…"): on_click(partial(self._export, CENTRELINES, VECTORS)),
            tr("Road polygons…"): on_click(partial(self._export, POLYGONS, VECTORS)),
            tr("Mask…"): on_click(
                partial(self._export, MASK, {".tif": "GeoTIFF", ".tiff": "TIFF"})
            ),
            tr("Training dataset…"): on_click(self._export_dataset),
        }

    def others(self) -> dict[str, widgets.Slot]:
        return {
            tr("Compare with a road layer…"): self._bench.on_click(self._compare),
            tr("Make an editable copy of the lines…"): self._bench.on_click(self._editable_copy),
            tr("Use another layer's corrections…"): self._bench.on_click(self._share),
            tr("Clear corrections in the view…"): self._bench.on_click(self._clear),
        }

    @property
    def _home(self) -> Path:
        return Path(QgsProject.instance().absolutePath() or Path.home())

    def _export(self, part: str, kinds: dict[str, str], then: widgets.Slot | None = None) -> None:
        bench = self._bench
        path = prompts.file_to_save(
            self._parent, tr("Export"), self._home / f"{part}{next(iter(kinds))}", kinds
        )
        if path is None:
            return
        refuse_open_files(QgsProject.instance(), path)
        if bench.result is not None:
            request = derive_request(
                bench.library.roads(bench.result), {part: path}, overwrite=True
            )
            bench.ask(request, then or self._announce, tr("Exporting roads"))
        elif (found := self._corrected_imagery()) is not None:
            source, corrections = found
            request = derive_request(Roads("", None, corrections), {part: path}, overwrite=True)
            work = partial(derive_from_corrections, bench.engine, source, request)
            bench.start(work, then or self._announce, tr("Exporting roads"))

    def _export_dataset(self) -> None:
        if (found := self._corrected_imagery()) is None:
            return
        folder = QFileDialog.getExistingDirectory(
            self._parent, tr("Choose a new folder, or a dataset to add to"), str(self._home)
        )
        if folder:
            work = partial(export_dataset, self._bench.engine, *found, folder)
            self._bench.start(work, self._announce, tr("Exporting a training dataset"))

    def _corrected_imagery(self) -> tuple[ImagerySource, str] | None:
        layer, corrections = self._bench.needs_imagery(), self._bench.corrections
        if corrections is None or not corrections.stamp:
            raise InputError(
                tr(
                    "Nothing is labelled yet. Correct the roads in an area, and mark it as "
                    "reviewed."
                )
            )
        area = area_of_corrections(corrections.path, layer)
        source = source_of(self._bench, layer, area, resolution_of(settings.MODEL.get()))
        return (source, str(corrections.path)) if source else None

    def _announce(self, files: Files) -> None:
        self._bench.say(tr("Exported to {0}").format(files.paths[0]), Qgis.MessageLevel.Success)

    def _editable_copy(self) -> None:
        def add(files: Files) -> None:
            path = Path(files.paths[0])
            layer = open_vector(path, CENTRELINES_LAYER, path.stem)
            styles.centrelines(layer)
            QgsProject.instance().addMapLayer(layer)

        self._export(CENTRELINES, {".gpkg": VECTORS[".gpkg"]}, add)

    def _compare(self) -> None:
        import processing  # QGIS's own plugin, which may load after this one

        library, result = self._bench.library, self._bench.needs_result()
        shown = library.legend.layers(result, CENTRELINES)
        found = {"FOUND": shown[0].id()} if shown else {}
        processing.execAlgorithmDialog(
            "dpbfn:compare", {**found, "COVERAGE": str(library.probability(result))}
        )

    def _share(self) -> None:
        bench, layer = self._bench, self._bench.needs_imagery()
        others: list[QgsRasterLayer] = [
            other
            for other in QgsProject.instance().mapLayers().values()
            if is_imagery(other)
            and other is not layer
            and bench.library.corrections(bench.library.key_of(other))
        ]
        names = [
            tr("Its own"),
            *(f"{number}. {other.name()}" for number, other in enumerate(others, 1)),
        ]
        question = tr("<p>Which corrections should {0} use?</p>").format(html.escape(layer.name()))
        name, accepted = QInputDialog.getItem(self._parent, NAME, question, names, 0, False)
        if accepted:
            bench.library.share_corrections(layer, [layer, *others][names.index(name)])
            bench.choose_result(bench.result)

    def _clear(self) -> None:
        layer, corrections = self._bench.needs_imagery(), self._bench.corrections
        if corrections is None or not corrections.stamp:
            raise InputError(tr("{0} has no corrections.").format(layer.name()))
        view = areas.in_view(self._bench.iface.mapCanvas(), layer)
        question = tr(
            "Clear your corrections and reviewed areas in the view? Undo brings them back until "
            "the project is closed."
        )
        if prompts.confirm(self._parent, question):
            corrections.clear(view, layer.crs())
