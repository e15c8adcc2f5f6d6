"""The user's models: files in the QGIS profile, each known by its file's name."""

from __future__ import annotations

import re
from pathlib import Path

from ...dpbfn.shared.description import SUFFIX, read_description
from ...dpbfn.shared.errors import InputError
from ..common import profile_folder, tr
from ..layers.files import copy_file


def folder() -> Path:
    return profile_folder() / "models"


def installed() -> list[Path]:
    return sorted(folder().glob(f"*{SUFFIX}"), key=lambda path: path.stem.casefold())


def free_path(name: str) -> Path:
    """A file for a model called `name`, numbered if that name is taken."""
    name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name).strip(" .")[:80]
    if not name:
        raise InputError(tr("Give the model a name."))
    path, number = folder() / f"{name}{SUFFIX}", 1
    while path.exists():
        number += 1
        path = folder() / f"{name} {number}{SUFFIX}"
    return path


def add(source: Path) -> Path:
    read_description(source)
    copy_file(source, target := free_path(source.stem))
    return target


def rename(model: Path, name: str) -> Path:
    return model if name == model.stem else model.rename(free_path(name))
