"""The folder that holds a project's results and corrections."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from qgis.core import QgsProject

from ...dpbfn.shared.fingerprints import fingerprint
from ..common import profile_folder
from ..layers.files import copy_file


def unsaved_folder() -> Path:
    """Shared by all projects that have no file yet, so that corrections outlive a crash."""
    return profile_folder() / "unsaved"


def folder_beside(project: QgsProject) -> Path | None:
    """None for an unsaved project. One in a database on a server has a folder in the profile."""
    if path := project.absoluteFilePath():
        return Path(path).with_name(f"{Path(path).stem}_roads")
    address = project.fileName()
    return profile_folder() / "projects" / fingerprint(address) if address else None


def find_folder(project: QgsProject, recorded: str | None) -> Path:
    """A recorded name is looked for beside the project, so that the two can move together."""
    beside = folder_beside(project)
    if recorded is None:
        return beside or unsaved_folder()
    return (beside.parent if beside else unsaved_folder()) / recorded


def record_of(project: QgsProject, folder: Path) -> str:
    beside = folder_beside(project)
    return folder.name if beside and beside.parent == folder.parent else str(folder)


def copy_files(files: Iterable[str], source: Path, target: Path, replace: bool) -> None:
    for file in files:
        if (source / file).exists() and (replace or not (target / file).exists()):
            copy_file(source / file, target / file)
