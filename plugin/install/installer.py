"""Builds the engine's private environment with uv, and verifies it."""

from __future__ import annotations

import re
import shutil
import sys
from contextlib import suppress
from functools import lru_cache

from ...dpbfn.shared.errors import EngineError
from ...dpbfn.shared.events import Feedback, Notice, Progress
from ...dpbfn.shared.health import SelfTest
from ...dpbfn.shared.results import DeviceInUse
from ..common import log, tr
from ..runtime.engine import Engine
from ..runtime.installation import PYTHON_VERSION, Environment, Installation
from . import libraries, uv
from .commands import CommandError, run_command
from .hardware import Build, choose_build, find_gpu, machine

#: Spelt out for macOS, where a uv that came through an Intel QGIS would fetch an Intel Python.
PYTHON = f"cpython-{PYTHON_VERSION}-macos-aarch64" if sys.platform == "darwin" else PYTHON_VERSION
#: Where uv can neither download nor find that one, any of these on the computer will do.
USABLE_PYTHONS = f">={PYTHON_VERSION},<3.16"
DOWNLOAD = re.compile(r"Downloading (\S+) \(([\d.]+)(MiB|GiB)\)")


@lru_cache(maxsize=1)
def build_for_this_computer() -> Build:
    return choose_build(sys.platform, machine(), find_gpu())


def install(
    engine: Engine, home: Installation, build: Build, feedback: Feedback, afresh: bool = False
) -> DeviceInUse:
    """The engine in use, and its jobs, go on until the new one is verified.

    One that a plugin update has put out of use is updated in place, unless `afresh`.
    """
    with home.changing():
        outdated = None if afresh else home.updatable
        target = outdated or home.new_environment()
        try:
            _fill(home, target, build, feedback)
            feedback.progress(tr("Testing the engine"), 0.95)
            device = engine.run(SelfTest(), feedback, str(target.python))
            feedback.check()
            # They are links to the engine's own files, which a later repair must not trust.
            shutil.rmtree(home.downloads, ignore_errors=True)
            target.mark_verified()
        except BaseException:
            if outdated is None:
                target.discard()
            raise
        engine.close_idle()
        home.discard_leftovers()
    return device


def remove(engine: Engine, home: Installation) -> None:
    engine.close_idle()
    home.remove()


def tidy(home: Installation) -> None:
    """Delete the engines that were replaced while a job or another window still used them."""
    with suppress(EngineError, OSError), home.changing():  # else the next start does it
        home.discard_leftovers()


def _fill(home: Installation, target: Environment, build: Build, feedback: Feedback) -> None:
    is_new = not target.can_be_updated
    if is_new:
        _need_space(home, target, build)
    else:
        target.mark_outdated()  # for the release that it was verified for, too
    feedback.progress(tr("Getting the installer"), 0.02)
    program = uv.obtain(home.downloads, feedback)
    environment = uv.environment(home.downloads / "cache", target.folder / "python", feedback)

    def run_uv(*arguments: object) -> None:
        command = [program, "--directory", target.folder, *arguments]
        run_command(command, environment, feedback, DownloadProgress(feedback))

    try:
        if is_new:
            feedback.progress(tr("Getting Python"), 0.05)
            _create_venv(run_uv, target)
        feedback.progress(tr("Choosing libraries"), 0.1)
        choice = libraries.choose(run_uv, target, build)
        for notice in choice.notices:
            feedback.emit(Notice(notice))
        if choice.build != build:
            _need_space(home, target, choice.build)
        options = ["--compile-bytecode", *libraries.index_options(choice.build)]
        run_uv("pip", "sync", "--python", target.python, *options, libraries.VERSIONS)
    except CommandError as error:
        advice = (
            tr("The package index offers no libraries that suit this computer.")
            if libraries.has_no_solution(error)
            else tr(
                "Check the connection, QGIS's proxy settings and the free space, then try again."
            )
        )
        message = tr("The engine could not be installed. {0} The installer said: {1}")
        raise EngineError(message.format(advice, error)) from error


def _need_space(home: Installation, target: Environment, build: Build) -> None:
    # Finished downloads are linked into place, and an update replaces what is there.
    files = (one for folder in (home.downloads, target.venv) for one in folder.rglob("*"))
    needed_bytes = build.disk_gb * 1e9 - sum(file.lstat().st_size for file in files)
    if shutil.disk_usage(home.folder).free >= needed_bytes:
        return
    advice = (
        tr("Free some space, or remove the present engine in the options, and try again.")
        if home.current or any(one.folder != target.folder for one in home.leftovers)
        else tr("Free some space, and try again.")
    )
    raise EngineError(
        tr("The engine needs {0:g} GB in {1}. {2}").format(build.disk_gb, home.folder, advice)
    )


def _create_venv(run_uv: libraries.RunUv, target: Environment) -> None:
    command = ("venv", "--no-project", "--clear", target.venv, "--python")
    for python in ((PYTHON, "--managed-python"), (PYTHON, "--no-python-downloads")):
        try:
            return run_uv(*command, *python)
        except CommandError as error:
            log(f"Looking for another Python on this computer: {error}")
    return run_uv(*command, USABLE_PYTHONS, "--no-python-downloads")


class DownloadProgress:
    """Follows uv's lines, which announce each large download with its size, and then its end."""

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._sizes_mb: dict[str, float] = {}
        self._done_mb = 0.0

    def __call__(self, line: str) -> None:
        log(line)
        if match := DOWNLOAD.match(line):
            self._sizes_mb[match[1]] = float(match[2]) * (1024 if match[3] == "GiB" else 1)
        elif line.startswith("Downloaded "):
            self._done_mb += self._sizes_mb.get(line.split()[1], 0)
        elif line.startswith("Prepared "):
            self._feedback.emit(Progress(tr("Installing libraries"), 0.85))
            return
        else:
            return
        total_mb = max(sum(self._sizes_mb.values()), 1)
        stage = tr("Downloaded {0:,.0f} of {1:,.0f} MB").format(self._done_mb, total_mb)
        self._feedback.emit(Progress(stage, 0.1 + 0.75 * self._done_mb / total_mb))
