"""The open project's results and corrections, kept in step with its file and folder."""

from __future__ import annotations

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtXml import QDomDocument

from ...dpbfn.shared.editing import Roads
from ...dpbfn.shared.errors import DpbfnError, OutputError
from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.outputs import PROBABILITY_FILE
from ..common import tr
from ..layers.files import checkpoint
from ..layers.imagery import is_imagery
from . import storage
from .corrections import Corrections, create_file
from .legend import FILE, Legend
from .records import Records, Result, read_records, write_records
from .retention import Retention, own_files


class Library(QObject):
    changed = pyqtSignal()
    closing = pyqtSignal()
    corrected = pyqtSignal(object, object)  # the corrections, and the box around the edit
    failed = pyqtSignal(object)

    def __init__(self, project: QgsProject, retention: Retention) -> None:
        super().__init__()
        self._retention = retention
        self._project, self.legend = project, Legend(project)
        self._open: dict[str, Corrections] = {}
        self._links = [
            (project.readProject, self._load),
            (project.aboutToBeCleared, self.closing),
            (project.cleared, self._load),
            (project.writeProject, self._on_write),
            (project.projectSaved, self._settle),
        ]
        for signal, slot in self._links:
            signal.connect(slot)
        self._load()

    def close(self) -> None:
        for signal, slot in self._links:
            signal.disconnect(slot)
        self._close_corrections()

    @property
    def results(self) -> tuple[Result, ...]:
        return self._records.runs

    def key_of(self, imagery: QgsRasterLayer) -> str:
        return self._records.imagery.get(imagery.id()) or fingerprint(imagery.source())[:10]

    def remember(self, imagery: QgsRasterLayer) -> str:
        """Tie a layer to its work from now on. Gives its key."""
        if self._refusal is not None:
            raise self._refusal
        self._records.imagery[imagery.id()] = key = self.key_of(imagery)
        return key

    def new_folder(self, kind: str) -> Path:
        return self.folder / f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"

    def add_result(self, result: Result, made_in: Path) -> None:
        self._take_in(made_in)
        self._records.runs += (result,)
        self.legend.show_result(result, self.folder)
        self.record()

    def add_heat_maps(self, paths: list[Path], imagery_name: str) -> None:
        self._take_in(paths[0].parent)
        files = [f"{path.parent.name}/{path.name}" for path in paths]
        self.legend.show_heat_maps(files, self.folder, imagery_name)
        self.record()

    def _take_in(self, made: Path) -> None:
        """The project may have been saved elsewhere while a job ran."""
        if made.parent != self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.move(made, self.folder / made.name)

    def delete_result(self, result: Result, superseded: bool = False) -> None:
        self._records.runs = tuple(other for other in self.results if other is not result)
        self.legend.remove_result(result)
        self._retention.drop_result(self.folder / result.id, superseded)
        self.record()

    def path(self, result: Result, part: str) -> Path:
        return self.folder / result.id / result.files[part]

    def has_lost(self, result: Result, part: str) -> bool:
        """Whether a derived file has gone, and can be made again."""
        return self.probability(result).exists() and not self.path(result, part).exists()

    def probability(self, result: Result) -> Path:
        return self.folder / result.id / PROBABILITY_FILE

    def roads(self, result: Result) -> Roads:
        corrections = self.corrections(result.imagery)
        return Roads(
            str(self.probability(result)), result.threshold, corrections and str(corrections.path)
        )

    def stamp(self, imagery: str) -> int:
        corrections = self.corrections(imagery)
        return corrections.stamp if corrections else 0

    def new_path(self, result: Result, part: str) -> Path:
        """A file that QGIS has open is never written over."""
        suffix = Path(result.files[part]).suffix
        return self.folder / result.id / f"{part}-{uuid.uuid4().hex[:8]}{suffix}"

    def replace_files(self, result: Result, paths: dict[str, Path], state: str) -> None:
        for part, path in paths.items():
            if path.parent.parent == self.folder and path.exists():  # else a save intervened
                result.files[part], result.made_from[part] = path.name, state
                for layer in self.legend.layers(result, part):
                    self.legend.point(layer, self.folder, f"{result.id}/{path.name}")
        self._retention.tidy(self.folder / result.id, self._files())
        self.record()

    def corrections_file(self, imagery: str) -> str:
        return f"corrections-{self._records.shared.get(imagery, imagery)}.gpkg"

    def corrections(self, imagery: str) -> Corrections | None:
        file = self.corrections_file(imagery)
        if file not in self._open and (self.folder / file).exists():
            self._open[file] = opened = Corrections(self.folder / file)
            opened.changed.connect(lambda box: self._on_edit(file, box))
            opened.failed.connect(self.failed)
        return self._open.get(file)

    def corrections_for_editing(self, imagery: QgsRasterLayer) -> Corrections:
        """Creates the file on first use."""
        key = self.remember(imagery)
        if (corrections := self.corrections(key)) is None:
            create_file(self.folder / self.corrections_file(key), imagery.crs())
            return self.corrections_for_editing(imagery)
        self.show_corrections(imagery)
        return corrections

    def show_corrections(self, imagery: QgsRasterLayer) -> None:
        key = self.key_of(imagery)
        if self.corrections(key) is not None:
            file = self.corrections_file(self.remember(imagery))
            self.legend.show_corrections(file, self.folder, imagery.name())
            for result in self.results:
                if result.imagery == key:
                    self.legend.erase_with(result, file, self.folder)

    def share_corrections(self, imagery: QgsRasterLayer, owner: QgsRasterLayer) -> None:
        """Use another layer's corrections; with the layer itself as `owner`, its own again."""
        key, other = self.remember(imagery), self.remember(owner)
        before = self.corrections_file(key)
        self._records.shared[key] = key if key == other else self._records.shared.get(other, other)
        if before not in map(self.corrections_file, self._records.imagery.values()):
            self.legend.remove_corrections(before)
        self.corrections_for_editing(imagery)
        self.record()

    def record(self) -> None:
        self._records.folder = storage.record_of(self._project, self.folder)
        write_records(self._project, self._records)
        self.changed.emit()

    def _on_edit(self, file: str, box: object) -> None:
        self.legend.repaint(file)
        self.corrected.emit(self._open[file], box)
        self.record()

    def _load(self, *_: object) -> None:
        self._close_corrections()
        self._refusal: DpbfnError | None = None
        try:
            self._records = read_records(self._project)
        except DpbfnError as error:
            self._records, self._refusal = Records(), error
        self.folder = storage.find_folder(self._project, self._records.folder)
        self._retention.opened(self._files())
        if self._records.folder and self.folder.exists():
            self.legend.point_all(self.folder)
            # A copy of a project file must not edit the original's roads.
            self._follow_project(replace=False)
        self.changed.emit()

    def _files(self) -> list[str]:
        corrections = map(self.corrections_file, self._records.imagery.values())
        own = (f"corrections-{key}.gpkg" for key in self._records.imagery.values())
        results = (
            f"{r.id}/{name}" for r in self.results for name in (PROBABILITY_FILE, *r.files.values())
        )
        shown = (layer.customProperty(FILE) for layer in self.legend.layers())
        return sorted({*corrections, *own, *results, *shown})

    def _on_write(self, document: QDomDocument) -> None:
        """QGIS has written the legend by now, but not yet the layers."""
        self._follow_project(replace=True)
        self.legend.correct_sources(document)

    def _follow_project(self, replace: bool) -> None:
        """Bring the files into the folder beside the project."""
        source, target = self.folder, storage.folder_beside(self._project)
        if target is None or target == source or self._refusal is not None:
            return
        for layer in filter(is_imagery, self._project.mapLayers().values()):
            if (source / self.corrections_file(self.key_of(layer))).exists():
                self.remember(layer)  # corrections from before a crash, not yet touched again
        superseded = [path for result in self.results for path in own_files(source / result.id)]
        try:
            storage.copy_files(self._files(), source, target, replace)
        except OutputError as error:
            message = tr("{0} The project goes on using the roads in {1}.")
            self.failed.emit(OutputError(message.format(error, source)))
        else:
            self.folder = target
            self.legend.point_all(target)
            for file, corrections in self._open.items():
                if (target / file).exists():
                    with self._reporting():
                        corrections.open(target / file)
            if replace and source == storage.unsaved_folder():
                self._retention.drop_after_save([source / f for f in self._files()] + superseded)
        if self._files():
            self.record()

    def _settle(self) -> None:
        files = self._files()
        for file in files:
            if file.endswith(".gpkg"):
                with self._reporting():
                    checkpoint(self.folder / file)
        self._retention.saved(files)
        for result in self.results:
            self._retention.tidy(self.folder / result.id, files)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """In the project's slots, where a raised error would reach the user as a traceback."""
        try:
            yield
        except DpbfnError as error:
            self.failed.emit(error)

    def _close_corrections(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
