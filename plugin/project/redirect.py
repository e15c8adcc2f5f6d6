"""Leads QGIS to the plugin's layers when a project's folder has been renamed or moved.

QGIS opens a project's layers before it tells plugins of the project, and asks the user about each
one that it cannot find.
"""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from qgis.core import QgsProject

from ...dpbfn.shared.errors import DpbfnError
from .names import LAYER_FILE, stand_in_for

SOURCE = re.compile(rf"(?P<folder>.+)/(?P<file>{LAYER_FILE.pattern})(?P<table>\|.*)?", re.DOTALL)


def redirected(source: str) -> str:
    """A path preprocessor, which QGIS calls for every path that it reads from a project."""
    if (parts := SOURCE.fullmatch(source)) is None:
        return source
    from .folders import ProjectFile
    from .records import read_records

    project = QgsProject.instance()
    with suppress(DpbfnError, OSError):
        if (file := ProjectFile.of(project)) is None:
            return source
        if Path(file.home, parts["folder"], parts["file"]).exists():
            return source
        if (found := file.find(read_records(project))) is not None:
            path = found[0].path / parts["file"]
            if there := path if path.exists() else stand_in_for(path):
                return f"{there.as_posix()}{parts['table'] or ''}"
    return source
