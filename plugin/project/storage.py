"""The open project's folder. A project writes only to a folder that is its own.

Where its work lies in another project's folder, as after a copy or Save As, it gets a copy first.
No folder is ever merged into, or written over.
"""

from __future__ import annotations

import shutil
import time
import uuid
from contextlib import suppress
from pathlib import Path

from qgis.core import QgsProject
from qgis.PyQt.QtCore import QLockFile, QObject, pyqtSignal

from ...dpbfn.shared.errors import InputError, OutputError
from ...dpbfn.shared.outputs import PROBABILITY_FILE
from ...dpbfn.shared.staging import scratch_in
from ..common import tr
from ..layers.files import checkpoint, copy_file
from . import folders, names
from .folders import Folder, ProjectFile
from .library import Library
from .records import PARTS, Result
from .retention import Retention


class MissingFolderError(InputError):
    """The caller may start again without the folder."""


class Storage(QObject):
    """`moved` tells that the files are now in another folder."""

    moved = pyqtSignal()

    def __init__(self, project: QgsProject, library: Library, retention: Retention) -> None:
        super().__init__()
        self._project, self._library, self._retention = project, library, retention
        self._lock: QLockFile | None = None
        self._is_missing = False
        self._use(Folder(folders.unsaved_home() / folders.new_id()), own=True)

    @property
    def folder(self) -> Path:
        """For reading. It need not exist yet."""
        return self._folder.path

    @property
    def has_project_file(self) -> bool:
        return ProjectFile.of(self._project) is not None

    def open(self) -> None:
        """After the records are loaded. Raises if the work is missing or cannot be copied."""
        file, records = ProjectFile.of(self._project), self._library.records
        found = self._lock = None
        if self._library.refusal is None:
            found = file.find(records) if file else folders.find_unsaved(records)
        # With no folder found, one is made at the first write.
        self._use(*(found or (Folder(folders.unsaved_home() / folders.new_id()), file is None)))
        self._retention.opened(self._library.files())
        self._is_missing = not found and bool(records.folder_id or records.results)
        self._refuse_missing()
        if file is None or found is None:
            return
        self.moved.emit()
        with suppress(OutputError, OSError):  # a project on a read-only disk can still be viewed
            self._claim(file) if self._own else self._copy_beside(file)

    def close(self) -> None:
        self._lock = None

    def writable(self) -> Path:
        if self._library.refusal is not None:
            raise self._library.refusal
        self._refuse_missing()
        if (file := ProjectFile.of(self._project)) is None:
            self._library.records.folder = self.folder.name  # for when the plugin is loaded again
        elif not self._own:
            try:
                self._copy_beside(file)
            except (OutputError, OSError):
                self._copy_to(folders.spare_home() / folders.new_id(), file)
        return self.folder

    def path(self, result: Result, part: str) -> Path:
        return self.inside(f"{result.id}/{result.files[part]}")

    def probability(self, result: Result) -> Path:
        return self.inside(f"{result.id}/{PROBABILITY_FILE}")

    def new_path(self, result: Result, part: str) -> Path:
        """A file that QGIS has open is never written over."""
        self.writable()
        return self.inside(f"{result.id}/{part}-{uuid.uuid4().hex[:8]}{PARTS[part]}")

    def new_folder(self, kind: str) -> Path:
        return self.writable() / f"{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"

    def inside(self, file: str) -> Path:
        if not names.stays_inside(self.folder, file):
            raise InputError(
                tr("{0} is a link that leads out of its folder. Replace it by a copy.").format(
                    self.folder / file
                )
            )
        return self.folder / file

    def take_in(self, made: Path) -> None:
        """The project may have been saved elsewhere while a job made this folder."""
        if made.parent != self.writable():
            self.folder.mkdir(parents=True, exist_ok=True)
            shutil.move(made, self.folder / made.name)
            with suppress(OSError):
                made.parent.rmdir()

    def follow_save(self) -> None:
        """While the project is written. Raises if the work could not be brought beside it."""
        file, source = ProjectFile.of(self._project), self._folder
        if file is None or self._library.refusal is not None:
            return
        if not source.path.exists():
            self._own, records = False, self._library.records
            # It must not come to be taken for the project that it replaces.
            if not self._is_missing and (records.folder or file.find(records)):
                self._library.set_folder("", "", folders.new_id())
            return
        self._library.records.save = folders.new_id()
        is_own = self._own and (source.marker is None or file.owns(source))
        if is_own and source.path.parent == file.home:
            self._claim(file, keep_marker=True)
            return
        try:
            self._copy_beside(file)
        except (OutputError, OSError) as error:
            self._own = is_own
            self._claim(file) if is_own else self.writable()
            message = tr(
                "The roads could not be saved beside the project ({0}) They are safe in {1}, and "
                "will be moved at the next save."
            )
            raise OutputError(message.format(error, self.folder)) from error
        if is_own:  # it lay in the profile for this project alone
            self._retention.drop_folder_after_save(source.path)

    def settle(self) -> None:
        """After the project is written."""
        if (file := ProjectFile.of(self._project)) is not None and self._own:
            self._mark(file, self._library.records.folder_id)
            for name in self._contents():
                if name.endswith(".gpkg"):
                    checkpoint(self.folder / name)
            self._retention.saved(self._library.files())
            for result in self._library.results:
                self.tidy(result)

    def tidy(self, result: Result) -> None:
        """Delete the earlier versions of a result's files."""
        if self._own:
            self._retention.tidy(self.folder / result.id, self._library.files())

    def drop(self, result: Result, superseded: bool) -> None:
        if self._own:
            self._retention.drop_result(self.folder / result.id, superseded)

    def _refuse_missing(self) -> None:
        """New work in a new folder would hide the old, once that is put back."""
        if self._is_missing:
            raise MissingFolderError(
                tr(
                    "The folder {0}, with this project's roads, is missing. Put it beside the "
                    "project, under any name, and open the project again."
                ).format(self._library.records.folder)
            )

    def _use(self, folder: Folder, own: bool) -> None:
        self._lock = None
        self._folder, self._own, self._lock = folder, own, folders.try_lock(folder.path)

    def _claim(self, file: ProjectFile, keep_marker: bool = False) -> None:
        """A folder that changes hands gets a new id, as a copy of it may carry the old one."""
        marker, records = self._folder.marker, self._library.records
        folder_id = marker.id if marker and file.owns(self._folder) else folders.new_id()
        if not (keep_marker and marker) and not (marker and marker.id == folder_id):
            self._own = False
            self._mark(file, folder_id)
            self._own = True
        if keep_marker or (records.folder, records.folder_id) != (self.folder.name, folder_id):
            self._library.set_folder(self.folder.name, folder_id, records.save)

    def _mark(self, file: ProjectFile, folder_id: str) -> None:
        marker = file.marker_for(self.folder, folder_id, self._library.records.save)
        folders.write_marker(self.folder, marker)
        self._folder = Folder(self.folder, marker)

    def _copy_beside(self, file: ProjectFile) -> None:
        """The folder of a project that this one replaces gives up its name, and is kept."""
        usual = file.home / file.folder_name
        replaced = usual != self.folder and file.owns(Folder(usual, folders.read_marker(usual)))
        if replaced and folders.try_lock(usual):
            with suppress(OSError):
                usual.rename(f"{usual}_replaced-{time.strftime('%Y%m%d-%H%M%S')}")
        self._copy_to(file.free_folder(), file)

    def _copy_to(self, target: Path, file: ProjectFile) -> None:
        """The new folder appears whole or not at all."""
        marker = file.marker_for(target, folders.new_id(), self._library.records.save)
        with scratch_in(target.parent) as scratch:
            for name in self._contents():
                copy_file(self.folder / name, scratch / name)
            folders.write_marker(scratch, marker)
            scratch.rename(target)
        self._use(Folder(target, marker), own=True)
        self.moved.emit()
        self._library.set_folder(target.name, marker.id, marker.save)

    def _contents(self) -> list[str]:
        """The plugin's files in the folder, less those of results that are no longer wanted."""
        folder, results = self.folder, self._library.results
        paths = [path for result in results for path in names.result_files(folder / result.id)]
        paths += [*folder.glob("corrections*.gpkg"), *folder.glob("heat-*/*.tif")]
        paths += [folder / names.model_file(one.model.digest) for one in results if one.model]
        files = {path.relative_to(folder).as_posix() for path in paths if path.is_file()}
        return sorted(name for name in files if names.stays_inside(folder, name))
