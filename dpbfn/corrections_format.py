"""The GeoPackage of corrections, which the plugin writes and the engine reads.

Standard library only, Python 3.9: the QGIS plugin imports this module too.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from .errors import InputError

FORMAT_VERSION = 1
#: A table with one row and one column, `version`.
FORMAT_TABLE = "dpbfn_format"
#: Polygons with the fields below. Of road and not road, the higher `sequence` wins.
LAYER = "corrections"
KIND, SEQUENCE, TOOL = "kind", "sequence", "tool"
ROAD, NOT_ROAD = "road", "not_road"
#: Here the model has no say: what no correction calls road is not road.
REVIEWED = "reviewed"


def check_version(path: str) -> None:
    try:
        address = f"{Path(path).absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True)) as database:
            (version,) = database.execute("SELECT version FROM dpbfn_format").fetchone()
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot read the corrections in {path}: the file is missing, damaged or of another "
            f"kind ({error})."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was made by a newer DPBFN Roads. Update DPBFN Roads.")
