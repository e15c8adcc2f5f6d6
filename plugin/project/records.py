"""What the plugin keeps in a project file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Optional

from qgis.core import QgsProject

from ...dpbfn.shared.editing import Derive, Roads
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.serial import from_plain
from ..common import PROJECT_SCOPE, tr
from . import names

FORMAT_VERSION = 2
KEY = "records"
#: The parts of a result that are derived from its probability and the corrections.
MASK, CENTRELINES, POLYGONS = "mask", "centrelines", "polygons"
PARTS = {MASK: ".tif", CENTRELINES: ".gpkg", POLYGONS: ".gpkg"}


@dataclass(frozen=True)
class ModelUsed:
    name: str
    digest: str


@dataclass
class Result:
    """One extraction. Its files are in a folder named `id`. Only `Library` changes it."""

    id: str
    name: str
    imagery: str
    threshold: float
    #: For each derived part: its file's name, and the threshold and corrections it was made from.
    files: dict[str, str]
    made_from: dict[str, str]
    #: Version 1 did not record it.
    model: Optional[ModelUsed] = None  # noqa: UP045 (Python 3.9 evaluates this)


def derive_request(roads: Roads, paths: dict[str, Path], overwrite: bool = False) -> Derive:
    """Writes each part to its path."""
    named = {part: str(path) for part, path in paths.items()}
    return Derive(roads, named.get(MASK), named.get(CENTRELINES), named.get(POLYGONS), overwrite)


def state_of(threshold: float, corrections_stamp: int) -> str:
    """Equal states give equal masks and lines."""
    return f"{threshold:g}/{corrections_stamp}"


@dataclass
class Records:
    #: The folder's name when it was last seen, and the id that it carries.
    folder: str = ""
    folder_id: str = ""
    #: Changes with each save, and so tells a project from an older copy of it.
    save: str = ""
    results: tuple[Result, ...] = ()
    #: Layer id -> imagery key, so that a layer keeps its work when its file moves.
    imagery: dict[str, str] = field(default_factory=dict)
    #: Imagery key -> the id of its corrections, where that is not the key itself.
    shared: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION


def read_records(project: QgsProject) -> Records:
    text, found = project.readEntry(PROJECT_SCOPE, KEY)
    if not found:
        return Records()
    try:
        plain = json.loads(text)
        if plain["format_version"] > FORMAT_VERSION:
            raise InputError(
                tr(
                    "{0} was saved with a newer DPBFN Roads. Update the plugin to work on its "
                    "roads."
                ).format(project.fileName())
            )
        records = from_plain(Records, _from_version_1(plain, text))
        _check(records)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            tr(
                "What {0} records of its roads is damaged ({1}), so they are left untouched. "
                "Restore the project from a copy. Or start a new one, and choose More > Use other "
                "corrections."
            ).format(project.fileName(), error)
        ) from error
    return records


def write_records(project: QgsProject, records: Records) -> None:
    project.writeEntry(PROJECT_SCOPE, KEY, json.dumps(asdict(records)))


def _from_version_1(plain: dict[str, Any], text: str) -> dict[str, Any]:
    if plain["format_version"] != 1:
        return plain
    # It held a whole path where the folder was not beside the project. Only the name is trusted.
    folder = PureWindowsPath(plain.pop("folder", None) or "")
    return {
        "results": plain.pop("runs", []),
        **plain,
        "folder": folder.name if folder.root else folder.as_posix() if folder.parts else "",
        "save": fingerprint(text),
        "format_version": FORMAT_VERSION,
    }


def _check(records: Records) -> None:
    """All that becomes part of a path must be a name that the plugin itself would give."""
    keys = [*records.imagery.values(), *records.shared, *records.shared.values()]
    faults = {
        "version": records.format_version != FORMAT_VERSION,
        "folder": records.folder in (".", "..") or bool(set(records.folder) & set("/\0")),
        "imagery": not all(map(names.KEY.fullmatch, keys)),
        "results": len({result.id for result in records.results}) < len(records.results)
        or not all(map(_is_sound, records.results)),
    }
    if wrong := [name for name, fault in faults.items() if fault]:
        raise ValueError(", ".join(wrong))


def _is_sound(result: Result) -> bool:
    return bool(
        names.RESULT_FOLDER.fullmatch(result.id)
        and names.KEY.fullmatch(result.imagery)
        and 0 < result.threshold < 1
        and {MASK} <= result.files.keys() == result.made_from.keys() <= PARTS.keys()
        and all(map(names.RESULT_FILE.fullmatch, result.files.values()))
        and (result.model is None or names.KEY.fullmatch(result.model.digest))
    )
