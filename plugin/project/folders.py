"""Finding a project's folder. A folder is known by the marker that it carries, not by its name."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsProject
from qgis.PyQt.QtCore import QLockFile

from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.serial import from_plain
from ...dpbfn.shared.staging import staged_file
from ..common import profile_folder
from .records import Records

MARKER_FILE = "dpbfn_folder.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Marker:
    id: str
    #: The project that may write here: its file's name, or a fingerprint if it lies elsewhere.
    project: str = ""
    #: The save of that project which the folder serves, and that file's identity on disk.
    save: str = ""
    file: str = ""
    format_version: int = FORMAT_VERSION


class Folder(NamedTuple):
    """One of version 1, or of an unsaved project, has no marker."""

    path: Path
    marker: Marker | None = None


def new_id() -> str:
    return uuid.uuid4().hex


def unsaved_home() -> Path:
    """Each project that has no file yet has a folder in here, so that its work outlives a crash."""
    return profile_folder() / "unsaved"


def spare_home() -> Path:
    """For projects in a database, and those beside which nothing can be written."""
    return profile_folder() / "projects"


def read_marker(folder: Path) -> Marker | None:
    with suppress(OSError, ValueError, TypeError):
        return from_plain(Marker, json.loads((folder / MARKER_FILE).read_bytes()))
    return None


def write_marker(folder: Path, marker: Marker) -> None:
    with staged_file(folder / MARKER_FILE) as partial:
        partial.write_text(json.dumps(asdict(marker), indent=1))


def try_lock(folder: Path) -> QLockFile | None:
    """None if another QGIS window is using the folder. The lock ends with its object."""
    (locks := profile_folder() / "locks").mkdir(parents=True, exist_ok=True)
    lock = QLockFile(str(locks / fingerprint(str(folder))))
    lock.setStaleLockTime(0)  # it is stale only when its process has gone
    return lock if lock.tryLock(0) else None


def find_unsaved(records: Records) -> tuple[Folder, bool] | None:
    """The folder of an unsaved project that was open before the plugin was loaded."""
    path = unsaved_home() / records.folder
    is_free = records.folder and path.is_dir() and not read_marker(path) and try_lock(path)
    return (Folder(path), True) if is_free else None


class ProjectFile(NamedTuple):
    """Where a saved project is. One in a database counts as lying in the profile."""

    home: Path
    name: str
    folder_name: str
    address: str

    @classmethod
    def of(cls, project: QgsProject) -> ProjectFile | None:
        address = project.fileName()
        if text := project.absoluteFilePath():
            path = Path(text)
            return cls(path.parent, path.name, f"{path.stem}_roads", address)
        name = fingerprint(address)
        return cls(spare_home(), name, name, address) if address else None

    def marker_for(self, folder: Path, folder_id: str, save: str) -> Marker:
        return Marker(folder_id, self.name_in(folder), save, self._identity())

    def name_in(self, folder: Path) -> str:
        return self.name if folder.parent == self.home else fingerprint(self.address)

    def owns(self, folder: Folder) -> bool:
        return folder.marker is not None and folder.marker.project == self.name_in(folder.path)

    def free_folder(self) -> Path:
        numbered = (self.home / f"{self.folder_name}_{number}" for number in count(2))
        first = self.home / self.folder_name
        return first if not os.path.lexists(first) else next(p for p in numbered if not p.exists())

    def find(self, records: Records) -> tuple[Folder, bool] | None:
        """The folder that holds the project's work, and whether the project may write to it."""
        marked = list(self._marked())
        found = [
            (path, marker)
            for path, marker in marked
            if marker.id == records.folder_id
            or (marker.save == records.save and self._was_made_for_me(path, marker))
        ]
        if not found:
            is_early = not records.folder_id and (records.folder or not records.save)
            return self._by_name(records.folder) if is_early else None

        def rank(candidate: tuple[Path, Marker]) -> tuple[bool, ...]:
            path, marker = candidate
            named, mine = path.name == self.folder_name, self._was_made_for_me(path, marker)
            return (
                named and mine,
                marker.save == records.save,
                mine,
                named,
                path.name == records.folder,
            )

        path, marker = max(found, key=rank)
        # The user copied the folder along with the project, so its owner still has the original.
        twins = sum(other.id == marker.id for _, other in marked) > 1
        own = self._was_made_for_me(path, marker) or self._has_no_owner(path, marker)
        return Folder(path, marker), own or (twins and path.name == self.folder_name)

    def _marked(self) -> Iterator[tuple[Path, Marker]]:
        for home in {self.home, unsaved_home(), spare_home()}:
            for file in sorted(home.glob(f"*/{MARKER_FILE}")):
                if (marker := read_marker(file.parent)) is not None:
                    yield file.parent, marker

    def _was_made_for_me(self, path: Path, marker: Marker) -> bool:
        """Also where the project was renamed since, alone or with its folder."""
        return (
            marker.project == self.name_in(path)
            or (bool(marker.file) and marker.file == self._identity())
            or (path.name == self.folder_name and self._has_no_owner(path, marker))
        )

    def _has_no_owner(self, path: Path, marker: Marker) -> bool:
        beside = path.parent == self.home != spare_home()
        return beside and marker.project not in os.listdir(self.home)

    def _by_name(self, recorded: str) -> tuple[Folder, bool] | None:
        """For a project of version 1, or one that was not saved after its first work."""
        paths = [self.home / name for name in (recorded, self.folder_name) if name]
        if recorded == unsaved_home().name:
            paths.insert(0, unsaved_home())
        for path in filter(Path.is_dir, paths):
            folder = Folder(path, read_marker(path))
            if folder.marker is None:
                return folder, path.name == self.folder_name
            if path.name == recorded:
                return folder, self.owns(folder)
        return None

    def _identity(self) -> str:
        """It outlives a rename, but not a copy or a save."""
        with suppress(OSError):
            status = (self.home / self.name).stat()
            return fingerprint(status.st_ino, status.st_mtime_ns)
        return ""
