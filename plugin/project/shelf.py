"""The open project's files of corrections. Each is opened once, and keeps its undo history."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from qgis.core import QgsRasterLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import DpbfnError, OutputError
from ..layers.files import copy_file, open_vector
from . import corrections_file, folders, names
from .abandoned import abandoned_corrections
from .corrections import Corrections
from .library import Library
from .retention import delete
from .storage import Storage


class Shelf(QObject):
    corrected = pyqtSignal(object, object)  # the corrections, and the ground of the edit
    #: Follows `corrected`. Slow work belongs here, where it runs beside the engine's.
    written = pyqtSignal(object)
    failed = pyqtSignal(object)

    def __init__(self, library: Library, storage: Storage) -> None:
        super().__init__()
        self._library, self._storage = library, storage
        self._open: dict[str, Corrections] = {}

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def reopen(self) -> None:
        """After the project's folder has changed."""
        for corrections in self._open.values():
            corrections.open(self._storage.inside(corrections.path.name))

    def of(self, imagery_key: str) -> Corrections | None:
        return self._with_id(self._library.corrections_id(imagery_key))

    def mark_changed(self, file: str) -> None:
        """Where QGIS writes to a file of corrections itself."""
        if (name := names.CORRECTIONS_FILE.fullmatch(file)) and (one := self._with_id(name[1])):
            one.mark_changed()

    def stamp(self, imagery_key: str) -> int:
        corrections = self.of(imagery_key)
        return corrections.stamp if corrections else 0

    def for_editing(self, imagery: QgsRasterLayer) -> Corrections:
        """Creates or upgrades the file where needed, in a folder of the project's own."""
        key, folder = self._library.remember(imagery), self._storage.writable()
        file_id = self._library.corrections_id(key)
        if (corrections := self.of(key)) is None:
            path = folder / names.corrections_file(file_id)
            corrections_file.create(path, imagery.crs(), file_id, imagery.name())
            return self.for_editing(imagery)
        if not corrections.is_current:
            corrections.upgrade(file_id, imagery.name())
        return corrections

    def recover(self, imagery: QgsRasterLayer) -> None:
        """An unsaved project goes on with the corrections that a crash or a closed one left."""
        key = self._library.key_of(imagery)
        name = names.corrections_file(key)
        if not self._storage.has_project_file and not self._find(key):
            for path in abandoned_corrections(name)[:1]:
                copy_file(path, self._storage.writable() / name)
                self._library.remember(imagery)
                delete(path)

    def take_copy(self, source: Path) -> str:
        """Bring any file of corrections into the project. Gives the id that it has there."""
        header = corrections_file.header_of(source)
        file_id = folders.new_id()[:10]
        copy_file(source, path := self._storage.writable() / names.corrections_file(file_id))
        if header.id and not corrections_file.write_header(
            open_vector(path, layout.FORMAT_TABLE), id=file_id
        ):
            raise corrections_file.cannot_save(path)
        return file_id

    def _with_id(self, file_id: str) -> Corrections | None:
        if file_id not in self._open and (path := self._find(file_id)) is not None:
            self._open[file_id] = opened = Corrections(path)
            opened.changed.connect(lambda area: self.corrected.emit(self._open[file_id], area))
            opened.changed.connect(lambda _: self.written.emit(self._open[file_id]))
            opened.failed.connect(self.failed)
        return self._open.get(file_id)

    def _find(self, file_id: str) -> Path | None:
        """A file that was renamed is known by the id that it carries, and gets its name back."""
        path = self._storage.inside(names.corrections_file(file_id))
        if path.exists():
            return path
        for other in self._storage.folder.glob("*.gpkg"):
            with suppress(DpbfnError):
                is_known = names.CORRECTIONS_FILE.fullmatch(other.name) or other.is_symlink()
                if not is_known and corrections_file.header_of(other).id == file_id:
                    with suppress(OutputError):
                        copy_file(other, path)
                    return path if path.exists() else None
        return None
