"""All that the open project stores. It joins the parts, and keeps them in step with QGIS."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

from qgis.core import QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtXml import QDomDocument

from ...dpbfn.shared.editing import Roads
from ...dpbfn.shared.errors import DpbfnError
from ...dpbfn.shared.outputs import CENTRELINES_LAYER
from ..layers.files import open_vector
from ..layers.imagery import is_imagery
from ..runtime.jobs import describe_os_error
from . import names
from .abandoned import remove_abandoned_results
from .corrections import Corrections
from .legend import Legend
from .library import Library
from .records import CENTRELINES, Result
from .retention import Retention
from .shelf import Shelf
from .storage import Storage


class ProjectStore(QObject):
    closing = pyqtSignal()
    failed = pyqtSignal(object)

    def __init__(self, project: QgsProject, is_busy: Callable[[], bool]) -> None:
        """No file is deleted while `is_busy`, as a job may be reading it. Call `load` next."""
        super().__init__()
        self._project, self.retention = project, Retention(is_busy)
        self.library, self.legend = Library(project), Legend(project)
        self.storage = Storage(project, self.library, self.retention)
        self.shelf = Shelf(self.library, self.storage)
        self.shelf.failed.connect(self.failed)
        self.shelf.written.connect(self._on_edit)
        self.storage.moved.connect(self._on_move)
        self._links = [
            (project.readProject, self.load),
            (project.aboutToBeCleared, self.closing),
            (project.cleared, self.load),
            (project.writeProject, self._on_write),
            (project.projectSaved, self._on_saved),
        ]
        for signal, slot in self._links:
            signal.connect(slot)

    def load(self, *_: object) -> None:
        self.shelf.close()
        self.library.load()
        with self._reporting():
            self.storage.open()
            remove_abandoned_results()
        self.library.changed.emit()

    def close(self) -> None:
        for signal, slot in self._links:
            signal.disconnect(slot)
        self.shelf.close()
        self.storage.close()

    def start_again(self) -> None:
        """For a project whose folder is gone for good."""
        for result in self.library.results:
            self.legend.remove_result(result)
        self._project.removeMapLayers([layer.id() for layer in self.legend.layers()])
        self.library.forget()
        self.load()

    def roads(self, result: Result) -> Roads:
        corrections = self.shelf.of(result.imagery)
        path = str(corrections.path) if corrections else None
        return Roads(str(self.storage.probability(result)), result.threshold, path)

    def lines(self, result: Result) -> QgsVectorLayer:
        """The result's network: the layer that shows it, where there is one."""
        shown = self.legend.layers(result, CENTRELINES)
        path = self.storage.path(result, CENTRELINES)
        return shown[0] if shown else open_vector(path, CENTRELINES_LAYER)

    def add_result(self, result: Result, made_in: Path) -> None:
        self.storage.take_in(made_in)
        self.legend.show_result(result, self.storage.folder)
        self.library.add(result)

    def delete_result(self, result: Result, superseded: bool = False) -> None:
        self.legend.remove_result(result)
        self.storage.drop(result, superseded)
        self.library.remove(result)

    def replace_parts(self, result: Result, paths: dict[str, Path], state: str) -> None:
        """The result's new mask, lines or polygons take the place of the old."""
        folder = self.storage.folder
        for part, path in paths.items():
            if path.parent.parent == folder and path.exists():  # else a save intervened
                self._set_part(result, part, state, path.name)
        self.storage.tidy(result)
        self.library.record()

    def add_heat_maps(self, paths: list[Path], name: str, imagery: QgsRasterLayer | None) -> None:
        self.storage.take_in(paths[0].parent)
        files = [f"{path.parent.name}/{path.name}" for path in paths]
        self.legend.show_heat_maps(files, self.storage.folder, name, imagery)
        self.library.record()

    def corrections_for_editing(self, imagery: QgsRasterLayer) -> Corrections:
        corrections = self.shelf.for_editing(imagery)
        self.show_corrections(imagery)
        return corrections

    def show_corrections(self, imagery: QgsRasterLayer) -> None:
        if (corrections := self.shelf.of(self.library.key_of(imagery))) is not None:
            results = self.library.results_of(self.library.remember(imagery))
            self.legend.show_corrections(corrections, imagery, results)

    def use_corrections(self, imagery: QgsRasterLayer, corrections_id: str) -> None:
        """Those that it had stay in the folder."""
        library = self.library
        before = library.corrections_id(library.key_of(imagery))
        library.share(imagery, corrections_id)
        layers = filter(is_imagery, self._project.mapLayers().values())
        if all(library.corrections_id(library.key_of(layer)) != before for layer in layers):
            self.legend.remove_corrections(names.corrections_file(before))
        self.corrections_for_editing(imagery)

    def _set_part(self, result: Result, part: str, state: str, name: str) -> None:
        self.library.set_part(result, part, state, name)
        for layer in self.legend.layers(result, part):
            self.legend.point(layer, self.storage.folder, f"{result.id}/{name}")

    def _on_edit(self, corrections: Corrections) -> None:
        self.legend.repaint(corrections.path.name)
        self.library.record()

    def _on_move(self) -> None:
        folder = self.storage.folder
        for result in self.library.results:
            for part, name in result.files.items():
                # An older copy of a project file names versions that have been replaced since.
                path = folder / result.id / name
                if not path.exists() and (other := names.stand_in_for(path)) is not None:
                    self._set_part(result, part, "", other.name)
        self.legend.point_all(folder)
        with self._reporting():
            self.shelf.reopen()

    def _on_write(self, document: QDomDocument) -> None:
        """QGIS has written the legend by now, but not yet the layers."""
        with self._reporting():
            self.storage.follow_save()
        self.legend.correct_sources(document)

    def _on_saved(self) -> None:
        with self._reporting():
            self.storage.settle()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """In the project's slots, where a raised error would reach the user as a traceback."""
        try:
            yield
        except DpbfnError as error:
            self.failed.emit(error)
        except OSError as error:
            self.failed.emit(DpbfnError(describe_os_error(error)))
