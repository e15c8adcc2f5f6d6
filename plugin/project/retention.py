"""When a project's old files may go: not while a job or the project's last save needs them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Callable

from ...dpbfn.shared.outputs import PROBABILITY_FILE
from ...dpbfn.shared.staging import remove_sidecars

RESULT_FILE = re.compile(
    r"(mask|probability)\.tif|roads\.gpkg|(mask|centrelines|polygons)-[0-9a-f]{8}\.(tif|gpkg)"
)


class Retention:
    """Files given as text are named from the project's folder, as in "run-1/mask.tif"."""

    def __init__(self, is_busy: Callable[[], bool]) -> None:
        self._is_busy = is_busy
        self._saved: set[str] = set()
        self._unneeded: list[Path] = []
        self._after_save: list[Path] = []

    def opened(self, files: Iterable[str]) -> None:
        self._saved, self._after_save = set(files), []

    def saved(self, files: Iterable[str]) -> None:
        self._unneeded += self._after_save
        self.opened(files)
        self.sweep()

    def drop_after_save(self, paths: Iterable[Path]) -> None:
        self._after_save += paths

    def drop_result(self, result_folder: Path, superseded: bool) -> None:
        """A `superseded` result's files stay while the project's last save refers to them."""
        if superseded and f"{result_folder.name}/{PROBABILITY_FILE}" in self._saved:
            self.drop_after_save(own_files(result_folder))
        else:
            self._unneeded += own_files(result_folder)
            self.sweep()

    def tidy(self, result_folder: Path, in_use: Iterable[str]) -> None:
        """Delete the earlier versions of a result's files."""
        needed = {*self._saved, *in_use}
        for path in own_files(result_folder):
            if f"{result_folder.name}/{path.name}" not in needed:
                _delete(path)

    def sweep(self) -> None:
        """Delete what nothing refers to any more, unless a job may still be reading it."""
        while self._unneeded and not self._is_busy():
            _delete(self._unneeded.pop())


def own_files(result_folder: Path) -> list[Path]:
    """By exact pattern: the user may have saved files of their own in the folder."""
    return [path for path in result_folder.glob("*") if RESULT_FILE.fullmatch(path.name)]


def _delete(path: Path) -> None:
    """A file, and its result's folder once that is empty. What Windows still has open stays."""
    with contextlib.suppress(OSError):
        path.unlink()
        remove_sidecars(path)
        if path.parent.name.startswith(("run-", "heat-")):
            path.parent.rmdir()
