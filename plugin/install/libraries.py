"""Chooses the libraries to install: the index for PyTorch, and the versions for this computer."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import Callable, NamedTuple

from ..common import log, tr
from ..runtime import installation
from .commands import CommandError
from .hardware import Build

#: The exact list that uv writes, in the environment's folder.
VERSIONS = "versions.txt"
RunUv = Callable[..., None]


class LibraryChoice(NamedTuple):
    """`notices` say how it differs from what was offered."""

    build: Build
    notices: list[str]


def has_no_solution(error: CommandError) -> bool:
    """The indexes answered, but what they hold does not suit."""
    return "No solution found" in error.details


def index_options(build: Build) -> list[str]:
    backend = ["--torch-backend", build.backend] if build.backend else []
    return ["--only-binary", ":all:", *backend]


def choose(run_uv: RunUv, target: installation.Environment, build: Build) -> LibraryChoice:
    """Writes `VERSIONS`, and downloads no library yet."""
    try:
        return LibraryChoice(build, _resolve(run_uv, target, build))
    except CommandError as error:
        if build.spare is None:
            raise
        log(str(error))
        # If this fails too, then the fault was not in PyTorch's index, and its error says so.
        notices = _resolve(run_uv, target, build.spare)
        cause = (
            tr("PyTorch's own index offered no build for this computer.")
            if has_no_solution(error)
            else tr("PyTorch's own index could not be read.")
        )
    instead = tr("The usual package index is used instead: about {0:g} GB to download. {1}")
    notice = f"{cause} {instead.format(build.spare.download_gb, build.spare.note)}".strip()
    return LibraryChoice(build.spare, [notice, *notices])


def _resolve(run_uv: RunUv, target: installation.Environment, build: Build) -> list[str]:
    # Copies, because uv reads a path with a space or "#" in it as something else.
    wanted = Path(shutil.copyfile(installation.REQUIREMENTS, target.folder / "requirements.txt"))
    tested = Path(shutil.copyfile(installation.CONSTRAINTS, target.folder / "constraints.txt"))
    chosen = target.folder / VERSIONS
    chosen.unlink(missing_ok=True)
    command = ["pip", "compile", "--quiet", "--python", target.python, *index_options(build)]
    command += [wanted.name, "--output-file", chosen.name]
    try:
        run_uv(*command, "--constraints", tested.name)
    except CommandError as error:
        if not has_no_solution(error):
            raise
        log(str(error))
    else:
        return []
    # An older system, or a site's index, lacks some. uv keeps what it can of an earlier output.
    shutil.copyfile(tested, chosen)
    run_uv(*command)
    tested_pins = pins_in(tested)
    names = {name for name, _ in tested_pins}
    others = [" ".join(pin) for pin in sorted(pins_in(chosen) - tested_pins) if pin[0] in names]
    notice = tr("Some tested library versions are not available here, so these are used: {0}.")
    return [notice.format(", ".join(others))] if others else []


def pins_in(file: Path) -> set[tuple[str, str]]:
    """Names with their versions, less a build's suffix such as "+cpu"."""
    return set(re.findall(r"^([\w.-]+)==([\w.]+)", file.read_text("utf-8"), re.MULTILINE))
