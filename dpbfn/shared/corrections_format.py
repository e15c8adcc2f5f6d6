"""The GeoPackage of corrections, which the plugin writes and the engine reads."""

from typing import Optional

from .errors import InputError

FORMAT_VERSION = 1
#: A table with one row and one column, `version`.
FORMAT_TABLE = "dpbfn_format"
#: Polygons with the fields below. Of road and not road, the higher `sequence` wins.
LAYER = "corrections"
KIND, SEQUENCE, TOOL = "kind", "sequence", "tool"
PAINTED, ERASED = "road", "not_road"
#: Here the model has no say: what no correction calls road is not road.
REVIEWED = "reviewed"


def check_version(version: Optional[int], path: str) -> None:
    """`version` is None where it could not be read."""
    if version is None:
        raise InputError(
            f"Cannot read the corrections in {path}: the file is missing, damaged or of another "
            "kind. Restore it from a copy."
        )
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was made by a newer DPBFN Roads. Update DPBFN Roads.")
