"""When a project's old files may go: not while a job or the project's last save needs them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Callable

from qgis.PyQt.QtCore import QTimer

from ...dpbfn.shared.outputs import PROBABILITY_FILE, SURFACE_FILE
from ...dpbfn.shared.staging import remove_sidecars
from . import folders
from .names import result_files

#: These belong to a result for good. Its other files are replaced as it is edited.
LASTING = (PROBABILITY_FILE, SURFACE_FILE)
RETRY_MS = 1000


class Retention:
    """Files given as text are named from the project's folder, as in "run-1/mask.tif"."""

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        self._is_busy = is_busy
        self._saved: set[str] = set()
        self._unneeded: list[Path] = []
        self._after_save: list[Path] = []
        self._copied: Path | None = None

    def opened(self, files: Iterable[str]) -> None:
        self._saved, self._after_save, self._copied = set(files), [], None

    def saved(self, files: Iterable[str]) -> None:
        if self._copied is not None and self._after_save:
            # What cannot be deleted yet must not pass for the abandoned work of a project.
            folders.write_marker(self._copied, folders.Marker(folders.new_id()))
        self._unneeded += self._after_save
        self.opened(files)
        self.sweep()

    def drop_folder_after_save(self, folder: Path) -> None:
        """For a folder in the profile that has been copied beside the project."""
        corrections = folder.glob("corrections*.gpkg")
        self._after_save += [*corrections, *remakable_files(folder)]
        self._copied = folder

    def drop_result(self, result_folder: Path, superseded: bool) -> None:
        """A `superseded` result's files stay while the project's last save refers to them."""
        if superseded and f"{result_folder.name}/{PROBABILITY_FILE}" in self._saved:
            self._after_save += result_files(result_folder)
        else:
            self._unneeded += result_files(result_folder)
            self.sweep()

    def tidy(self, result_folder: Path, in_use: Iterable[str]) -> None:
        """Delete the earlier versions of a result's files."""
        needed = {*self._saved, *in_use}
        for path in result_files(result_folder):
            if path.name not in LASTING and f"{result_folder.name}/{path.name}" not in needed:
                delete(path)

    def sweep(self) -> None:
        """Delete what nothing refers to any more, unless a job may still be reading it."""
        if self._unneeded and not self._is_busy():
            # QGIS closes a file a moment after its last layer. Windows cannot delete it before.
            delete_all(self._unneeded)
            QTimer.singleShot(
                RETRY_MS, partial(delete_all, [p for p in self._unneeded if p.exists()])
            )
            self._unneeded = []


def remakable_files(folder: Path) -> list[Path]:
    """Results and heat maps, and the copies of the models that made them."""
    results = [path for one in folder.glob("run-*") for path in result_files(one)]
    return [*results, *folder.glob("heat-*/*.tif"), *folder.glob("models/*.dpbfn")]


def delete_all(paths: Iterable[Path]) -> None:
    for path in paths:
        delete(path)


def delete(path: Path) -> None:
    """A file, and the folders that it leaves empty. What Windows still has open stays."""
    with contextlib.suppress(OSError):
        path.unlink(missing_ok=True)
        remove_sidecars(path)
        folder = path.parent
        if folder.name.startswith(("run-", "heat-", "models")):
            folder.rmdir()
            folder = folder.parent
        if folder.parent in (folders.unsaved_home(), folders.spare_home()):
            if os.listdir(folder) == [folders.MARKER_FILE]:
                (folder / folders.MARKER_FILE).unlink()
            folder.rmdir()
