"""Starting child processes free of QGIS's own Python, GDAL and libraries."""

from __future__ import annotations

import ntpath
import posixpath
import subprocess  # nosec B404
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

#: Each of these would make the engine load QGIS's libraries or data, or install into QGIS.
DROPPED_PREFIXES = ("PYTHON", "PROJ_", "GDAL_", "DYLD_", "QT_", "CONDA_", "OSGEO4W")
DROPPED_NAMES = {
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "GEOTIFF_CSV",
    "VIRTUAL_ENV",
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_USER",
    "__PYVENV_LAUNCHER__",
}
CERTIFICATES = {"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}
SYSTEM_FOLDERS = {"", "/", "/usr", "/usr/local"}


def child_environment(
    parent: Mapping[str, str], qgis_folders: Iterable[str], windows: bool
) -> dict[str, str]:
    paths: Any = ntpath if windows else posixpath

    def tidy(path: str) -> str:
        return paths.normcase(paths.normpath(path)) if path else ""

    # A QGIS from the system's packages shares its folders with everything else.
    own = [folder + paths.sep for folder in map(tidy, qgis_folders) if folder not in SYSTEM_FOLDERS]

    def is_qgis(path: str) -> bool:
        return (tidy(path) + paths.sep).startswith(tuple(own))

    child = {}
    for name, value in parent.items():
        key = name.upper()
        if key == "PATH":
            child[name] = paths.pathsep.join(
                p for p in value.split(paths.pathsep) if not is_qgis(p)
            )
        elif not (
            key.startswith(DROPPED_PREFIXES)
            or key in DROPPED_NAMES
            or (key in CERTIFICATES and is_qgis(value))
        ):
            child[name] = value
    return {**child, "PROJ_NETWORK": "OFF"}


def creation_flags(windows: bool, low_priority: bool) -> int:
    no_console, below_normal = 0x08000000, 0x00004000
    return (no_console | (below_normal if low_priority else 0)) if windows else 0


def start(
    command: Sequence[str],
    environment: Mapping[str, str],
    low_priority: bool = False,
    **streams: Any,
) -> subprocess.Popen[bytes]:
    """Always a list of arguments, never a shell."""
    flags = creation_flags(sys.platform == "win32", low_priority)
    return subprocess.Popen(command, env=environment, creationflags=flags, **streams)  # nosec B603


def lines_of(stream: Any) -> Iterator[str]:
    """What a child prints, until it ends."""
    with stream:
        yield from filter(None, (line.decode(errors="replace").strip() for line in stream))
