"""What the plugin keeps in a project file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Optional

from qgis.core import QgsProject

from ...dpbfn.shared.editing import Derive, Roads
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.serial import from_plain
from ..common import PROJECT_SCOPE, tr

FORMAT_VERSION = 1
KEY = "records"
#: The parts of a result that are derived from its probability and the corrections.
MASK, CENTRELINES, POLYGONS = "mask", "centrelines", "polygons"


@dataclass
class Result:
    """One extraction. Its files are in a folder named `id`."""

    id: str
    name: str
    imagery: str
    threshold: float
    #: For each derived part: its file's name, and the threshold and corrections it was made from.
    files: dict[str, str]
    made_from: dict[str, str]


def derive_request(roads: Roads, paths: dict[str, Path], overwrite: bool = False) -> Derive:
    """Writes each part to its path."""
    named = {part: str(path) for part, path in paths.items()}
    return Derive(roads, named.get(MASK), named.get(CENTRELINES), named.get(POLYGONS), overwrite)


def state_of(threshold: float, corrections_stamp: int) -> str:
    """Equal states give equal masks and lines."""
    return f"{threshold:g}/{corrections_stamp}"


@dataclass
class Records:
    #: The name of the folder beside the project, or a whole path where it is elsewhere.
    folder: Optional[str] = None  # noqa: UP045 (Python 3.9 evaluates this)
    runs: tuple[Result, ...] = ()
    #: Layer id -> imagery key, so that a layer keeps its work when its file moves.
    imagery: dict[str, str] = field(default_factory=dict)
    #: Imagery key -> the key of other imagery whose corrections it shares.
    shared: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


def read_records(project: QgsProject) -> Records:
    text, found = project.readEntry(PROJECT_SCOPE, KEY)
    if not found:
        return Records()
    plain = json.loads(text)
    if plain["format_version"] > FORMAT_VERSION:
        raise InputError(
            tr(
                "{0} was saved with a newer DPBFN Roads. Update the plugin to work on its roads."
            ).format(project.fileName())
        )
    return from_plain(Records, plain)


def write_records(project: QgsProject, records: Records) -> None:
    project.writeEntry(PROJECT_SCOPE, KEY, json.dumps(asdict(records)))
