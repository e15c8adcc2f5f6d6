"""The names of the files in a project's folder. The plugin touches no file that is named otherwise.

Names come from project files, which may come from anyone.
"""

from __future__ import annotations

import re
from pathlib import Path

KEY = re.compile(r"[0-9a-f]{10,32}")
RESULT_FOLDER = re.compile(r"run-[0-9a-z-]{1,40}")
RESULT_FILE = re.compile(
    r"(mask|probability|surface)\.tif|roads\.gpkg"
    r"|mask-[0-9a-f]{8}\.tif|(centrelines|polygons)-[0-9a-f]{8}\.gpkg"
)
CORRECTIONS_FILE = re.compile(rf"corrections-({KEY.pattern})\.gpkg")
HEAT_MAP = re.compile(r"heat-[0-9a-z-]{1,40}/[0-9a-z_-]{1,40}\.tif")
#: A file that a layer may show, named from the project's folder.
LAYER_FILE = re.compile(
    rf"{RESULT_FOLDER.pattern}/(?:{RESULT_FILE.pattern})"
    rf"|{CORRECTIONS_FILE.pattern}|{HEAT_MAP.pattern}"
)


def corrections_file(key: str) -> str:
    return f"corrections-{key}.gpkg"


def model_file(digest: str) -> str:
    return f"models/{digest}.dpbfn"


def stays_inside(folder: Path, file: str) -> bool:
    """False where a link leads out of the folder."""
    return (folder / file).resolve().is_relative_to(folder.resolve())


def result_files(result_folder: Path) -> list[Path]:
    """By exact pattern: the user may have saved files of their own in the folder."""
    files = () if result_folder.is_symlink() else result_folder.glob("*")
    return [path for path in files if RESULT_FILE.fullmatch(path.name)]


def stand_in_for(path: Path) -> Path | None:
    """Another version of a result's mask, lines or polygons, where this one has been replaced."""
    part = path.stem.split("-")[0].replace("roads", "centrelines")
    return next((one for one in result_files(path.parent) if one.stem.startswith(part)), None)
