"""Gets uv, the tool that builds the engine's environment."""

from __future__ import annotations

import hashlib
import io
import os
import platform
import shutil
import sys
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Callable

from qgis.core import QgsBlockingNetworkRequest, QgsFeedback
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from ...dpbfn.shared.errors import EngineError
from ...dpbfn.shared.events import Feedback
from ..common import log, tr
from ..runtime import host
from .commands import CommandError, run_command

VERSION = "0.14.0"
RELEASES = f"https://github.com/astral-sh/uv/releases/download/{VERSION}"
SYSTEMS = {"win32": "pc-windows-msvc.zip", "darwin": "apple-darwin.tar.gz"}


def archive_name(system: str, machine: str) -> str:
    processor = "aarch64" if machine.lower() in ("arm64", "aarch64") else "x86_64"
    return f"uv-{processor}-{SYSTEMS.get(system, 'unknown-linux-gnu.tar.gz')}"


def qgis_python(system: str, prefix: Path, executable: Path) -> Path:
    """On Windows and macOS `sys.executable` is QGIS itself."""
    if system == "win32":
        return prefix / "python.exe"
    beside = executable.with_name("python")
    return beside if system == "darwin" and beside.exists() else prefix / "bin" / "python3"


def program_in(folder: Path) -> Path:
    """Named by its version, so that one which an earlier release fetched is never run."""
    return folder / f"uv-{VERSION}" / ("uv.exe" if sys.platform == "win32" else "uv")


def obtain(folder: Path, feedback: Feedback) -> Path:
    """Through pip, which knows a site's own package index; else from uv's makers."""
    program = program_in(folder)
    if not program.exists():
        scratch = folder / "uv-download"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            _with_pip(scratch, feedback)
        except CommandError as error:
            log(f"pip could not fetch uv: {error}")
            download(RELEASES, scratch / program.name, feedback)
        program.parent.mkdir(exist_ok=True)
        next(path for path in scratch.rglob(program.name) if path.is_file()).replace(program)
        shutil.rmtree(scratch)
    return program


def environment(cache: Path, pythons: Path, feedback: Feedback) -> dict[str, str]:
    """For uv, which then writes only in these two folders and the environment that it builds."""
    variables = {**site_index(feedback), **host.environment()}
    if sys.platform == "darwin":
        variables["PATH"] = without_apple_stubs(variables.get("PATH", ""))
    own = {"UV_CACHE_DIR": str(cache), "UV_PYTHON_INSTALL_DIR": str(pythons)}
    return {**variables, **own, "UV_SYSTEM_CERTS": "1", "NO_COLOR": "1"}


def without_apple_stubs(path: str) -> str:
    """On a Mac with no developer tools, stubs in /usr/bin open a dialog that offers to get them.

    uv would run two: `python3`, as it looks for Pythons, and `install_name_tool`, on the Python
    that it fetched. Without the second it only warns, as that matters only for compiling.
    """
    return (
        ":".join(one for one in path.split(":") if one.rstrip("/") not in ("", "/usr/bin"))
        or "/bin"
    )


def site_index(feedback: Feedback) -> dict[str, str]:
    """The variable that gives uv the package index of pip's settings, which it does not read."""
    lines: list[str] = []
    with suppress(CommandError):  # pip may be missing
        _run_pip(["config", "list"], feedback, lines.append)
    # pip lists the environment's settings first.
    index = next((one.split("'")[1] for one in lines if ".index-url='" in one), None)
    return {"UV_DEFAULT_INDEX": index} if index and "UV_INDEX_URL" not in os.environ else {}


def _with_pip(target: Path, feedback: Feedback) -> None:
    # --target keeps QGIS's Python unchanged.
    options = ["--no-deps", "--no-user", "--only-binary", ":all:", "--no-input", "--target", target]
    _run_pip(["install", *options, f"uv=={VERSION}"], feedback, log)


def _run_pip(arguments: list[object], feedback: Feedback, on_line: Callable[[str], None]) -> None:
    """QGIS's Python needs QGIS's environment."""
    python = qgis_python(sys.platform, Path(sys.prefix), Path(sys.executable))
    variables = {**os.environ, **host.qgis_proxy()}
    run_command([python, "-m", "pip", *arguments], variables, feedback, on_line)


def download(releases: str, program: Path, feedback: Feedback) -> None:
    name = archive_name(sys.platform, platform.machine())
    data = _fetch(f"{releases}/{name}", feedback)
    expected = _fetch(f"{releases}/{name}.sha256", feedback)
    if not expected.startswith(hashlib.sha256(data).hexdigest().encode()):
        raise EngineError(tr("The download of {0} arrived damaged. Try again.").format(name))
    if name.endswith(".zip"):
        program.write_bytes(zipfile.ZipFile(io.BytesIO(data)).read(program.name))
    else:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            member = archive.extractfile(f"{name.removesuffix('.tar.gz')}/{program.name}")
            program.write_bytes(member.read() if member else b"")
    program.chmod(0o700)


def _fetch(url: str, feedback: Feedback) -> bytes:
    request, stop = QgsBlockingNetworkRequest(), QgsFeedback()
    with feedback.calling_on_cancel(stop.cancel):
        failed = request.get(QNetworkRequest(QUrl(url)), True, stop)
    feedback.check()
    if failed != QgsBlockingNetworkRequest.ErrorCode.NoError:
        raise EngineError(
            tr("Cannot download {0}: {1}. Check the connection and QGIS's proxy settings.").format(
                url, request.errorMessage()
            )
        )
    return bytes(request.reply().content())
