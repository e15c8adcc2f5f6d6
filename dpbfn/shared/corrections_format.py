"""The GeoPackage of corrections, which the plugin writes and the engine reads."""

from typing import Optional

from .errors import InputError

FORMAT_VERSION = 2
#: A table with one row and one column, `version`.
FORMAT_TABLE = "dpbfn_format"

#: Polygons with the fields below. Of road, not road and cleared, the higher `sequence` wins.
LAYER = "corrections"
KIND, SEQUENCE, TOOL, SOURCE = "kind", "sequence", "tool", "source"
PAINTED, ERASED = "road", "not_road"
#: Here the model has no say: what no correction calls road is not road.
REVIEWED = "reviewed"

# Version 2 added `source` and all that follows.
# These kinds change the mask, but not the mask in which lines are found.
#: An area whose lines are all the user's, and where only frozen polygons are road.
SIGNED_OFF = "signed_off"
#: A sign-off whose frozen polygons are still to come. It counts for the lines only.
SIGNING = "signing"
#: The model's mask at the time of a sign-off.
FROZEN = "frozen"
#: The mask under a line that was removed or moved.
CLEARED = "cleared"

#: The user's lines, with the fields below and any of the user's own.
ROADS_LAYER = "roads"
NAME, CLASS, SURFACE = "name", "class", "surface"
#: An integer; null is 0. Lines that cross join only if it is equal.
LEVEL = "level"
#: Null or one of the values below.
ONEWAY = "oneway"
BOTH_WAYS, FORWARD, REVERSE = "no", "yes", "reverse"
WIDTH = "width_m"
#: False for a line that a sign-off adopted: it is in the labels, but not the mask. Null is true.
IN_MASK = "in_mask"

#: Lines with `width_m`, where a found line must not come back.
REMOVED_LAYER = "removed"
#: Geometries with `kind`: questions about the network that the user has answered.
CHECKED_LAYER = "checked"


def check_version(version: Optional[int], path: str) -> None:
    """`version` is None where it could not be read."""
    if version is None:
        raise InputError(
            f"Cannot read the corrections in {path}: the file is missing, damaged or of another "
            "kind. Restore it from a copy."
        )
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was made by a newer DPBFN Roads. Update DPBFN Roads.")
