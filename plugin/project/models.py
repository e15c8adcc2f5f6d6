"""The user's models: files in the QGIS profile, and the copies that travel with a project."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from ...dpbfn.shared.description import BUNDLED, SUFFIX, digest_of, model_path, read_description
from ...dpbfn.shared.errors import InputError, ModelError
from ..common import profile_folder, tr
from ..layers.files import copy_file
from . import names
from .records import ModelUsed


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


def add(source: Path, name: str = "") -> Path:
    read_description(source)
    copy_file(source, target := free_path(name or source.stem))
    return target


def rename(model: Path, name: str) -> Path:
    return model if name == model.stem else model.rename(free_path(name))


def identify(model: str) -> ModelUsed:
    path = model_path(model)
    return ModelUsed(tr("Bundled model") if model == BUNDLED else path.stem, digest_of(path))


def keep_with_project(model: str, project_folder: Path) -> None:
    """So that its result can be extended on any computer."""
    if model != BUNDLED:
        target = project_folder / names.model_file(digest_of(Path(model)))
        if not target.exists():
            copy_file(Path(model), target)


def find(used: ModelUsed, project_folder: Path) -> str | None:
    """The very model that made a result. The project's copy of it is added to the user's models."""
    for model in (BUNDLED, *map(str, installed())):
        with suppress(ModelError):
            if digest_of(model_path(model)) == used.digest:
                return model
    file = names.model_file(used.digest)
    if (copy := project_folder / file).exists() and names.stays_inside(project_folder, file):
        return str(add(copy, used.name))
    return None
