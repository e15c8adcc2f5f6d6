"""What projects that were never saved have left in the profile."""

from __future__ import annotations

from pathlib import Path
from typing import Callable

from . import folders
from .retention import delete_all, remakable_files


def abandoned_corrections(name: str = "corrections-*.gpkg") -> list[Path]:
    """The newest first."""
    return sorted(_abandoned(lambda folder: [*folder.glob(name)]), key=_last_written, reverse=True)


def remove_abandoned_results() -> None:
    """Results can be made again, and no project lists these. Corrections stay."""
    delete_all(_abandoned(remakable_files))


def _abandoned(files_in: Callable[[Path], list[Path]]) -> list[Path]:
    """Of the folders that no QGIS window has open, and that no saved project refers to."""
    home = folders.unsaved_home()
    found = files_in(home)  # version 1 kept its files in `home` itself
    for folder in home.glob("?" * len(folders.new_id())):
        files = files_in(folder)
        if files and not folders.read_marker(folder) and folders.try_lock(folder):
            found += files
    return found


def _last_written(package: Path) -> float:
    return max(path.stat().st_mtime for path in package.parent.glob(f"{package.name}*"))
