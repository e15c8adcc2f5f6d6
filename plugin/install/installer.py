"""Builds the engine's private environment with uv, and proves it."""

from __future__ import annotations

import re
import shutil
import sys
from functools import lru_cache
from typing import Callable

from ...dpbfn.shared.errors import EngineError
from ...dpbfn.shared.events import Feedback, Notice, Progress
from ...dpbfn.shared.health import SelfTest
from ...dpbfn.shared.results import DeviceInUse
from ..common import log, tr
from ..runtime import host
from ..runtime.engine import Engine
from ..runtime.installation import REQUIREMENTS, Installation
from . import uv
from .commands import CommandError, run_command
from .hardware import Build, choose_build, find_gpu, machine

#: Spelt out for macOS, where a uv that came through an Intel QGIS would fetch an Intel Python.
PYTHON = "cpython-3.12-macos-aarch64" if sys.platform == "darwin" else "3.12"
#: Where uv cannot download that one, any of these on the computer will do.
USABLE_PYTHONS = ">=3.11,<3.14"
DOWNLOAD = re.compile(r"Downloading (\S+) \(([\d.]+)(MiB|GiB)\)")


@lru_cache(maxsize=1)
def build_for_this_computer() -> Build:
    return choose_build(sys.platform, machine(), find_gpu())


def install(
    engine: Engine, target: Installation, build: Build, feedback: Feedback, afresh: bool = False
) -> DeviceInUse:
    """An environment that was proven before is updated in place, unless `afresh`."""
    keep = target.was_verified and not afresh
    target.folder.mkdir(parents=True, exist_ok=True)
    if not keep and shutil.disk_usage(target.folder).free < build.disk_gb * 1e9:
        raise EngineError(
            tr("The engine needs {0:g} GB in {1}. Free some space, and try again.").format(
                build.disk_gb, target.folder
            )
        )
    feedback.progress(tr("Getting the installer"), 0.02)
    program = uv.obtain(target.folder, feedback)
    environment = {
        **uv.site_index(feedback),
        **host.environment(),
        # A stopped install keeps its downloads here for the next try.
        "UV_CACHE_DIR": str(target.folder / "downloads"),
        "UV_PYTHON_INSTALL_DIR": str(target.folder / "python"),
        "UV_SYSTEM_CERTS": "1",
        "NO_COLOR": "1",
    }

    def run_uv(*arguments: object) -> None:
        command = [program, "--directory", target.folder, *arguments]
        run_command(command, environment, feedback, DownloadProgress(feedback))

    target.mark_outdated()
    try:
        if not keep:
            target.mark_unverified()
            feedback.progress(tr("Getting Python"), 0.05)
            _create_environment(run_uv, target)
        feedback.progress(tr("Choosing libraries"), 0.1)
        _install_libraries(run_uv, target, build, feedback)
    except CommandError as error:
        raise EngineError(
            tr(
                "The engine could not be installed. Check the connection, QGIS's proxy settings "
                "and the free space, then try again. The installer said: {0}"
            ).format(error)
        ) from error
    feedback.progress(tr("Testing the engine"), 0.95)
    device = engine.run(SelfTest(), feedback, str(target.python))
    target.mark_verified()
    shutil.rmtree(target.folder / "downloads", ignore_errors=True)
    return device


def _create_environment(run_uv: Callable[..., None], target: Installation) -> None:
    shutil.rmtree(target.environment, ignore_errors=True)
    if target.environment.exists():
        raise EngineError(
            tr("The old engine in {0} is in use. Close other QGIS windows, and try again.").format(
                target.environment
            )
        )
    command = ("venv", "--no-project", "--clear", target.environment, "--python")
    try:
        run_uv(*command, PYTHON, "--managed-python")
    except CommandError as error:
        log(f"Looking for a Python on this computer instead: {error}")
        run_uv(*command, USABLE_PYTHONS, "--no-python-downloads")


def _install_libraries(
    run_uv: Callable[..., None], target: Installation, build: Build, feedback: Feedback
) -> None:
    # A copy, because uv reads a path with a space or "#" in it as something else.
    shutil.copy(REQUIREMENTS, target.folder)
    command: tuple[object, ...] = (
        "pip",
        "install",
        "--compile-bytecode",
        "--python",
        target.python,
    )
    command += ("--only-binary", ":all:", "-r", REQUIREMENTS.name)
    if build.backend is not None:
        try:
            run_uv(*command, "--torch-backend", build.backend, "--dry-run")
        except CommandError as error:
            log(str(error))
            notice = tr(
                "PyTorch's own index is out of reach, so the usual package index is used. On "
                "Linux that download is about 3 GB; on Windows it cannot use a GPU."
            )
            feedback.emit(Notice(notice))
        else:
            run_uv(*command, "--torch-backend", build.backend)
            return
    run_uv(*command)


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
