"""The classes of labels: what they can mean, the fields that hold them, and listing them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Optional

from ..inputs import Classes, Labels
from .operation import Request

#: What a class means. These are the fields of `Classes` too.
AS_ROAD, AS_IGNORED, AS_NOT_ROAD = MEANINGS = ("road", "ignored", "not_road")
#: OpenStreetMap's class, and Geofabrik's name for it.
CLASS_FIELDS = ("highway", "fclass")
TUNNEL_FIELD = "tunnel"
#: Where GDAL puts the OpenStreetMap tags that have no field of their own.
TAGS_FIELD = "other_tags"
#: Fields that mark a layer as OpenStreetMap's, even where none of its lines has a class.
OSM_FIELDS = (TAGS_FIELD, "osm_id", "waterway")
#: The class of a feature whose class field is empty.
NO_CLASS = "(empty)"
#: A second class, which the features in tunnels have.
TUNNEL = "tunnel"
#: Features farther than this from the imagery are not read.
NEAR_M = 200


@dataclass(frozen=True)
class LabelClass:
    """`count` is of features, or of a mask's pixels. `meaning` is None where it is unclear."""

    name: str
    count: int
    meaning: Optional[str]
    colour: Optional[str] = None


@dataclass(frozen=True)
class ClassList:
    """The commonest first. `field` is the one that a vector layer's classes come from."""

    classes: tuple[LabelClass, ...]
    field: Optional[str] = None


@dataclass(frozen=True)
class ListClasses(Request[ClassList]):
    pipeline = "classes.list_classes"

    labels: Labels


def fields_for(classes: Classes, *others: Optional[str]) -> set[str]:
    """The fields that reading by class may use, and `others`, all in lower case."""
    names = (*CLASS_FIELDS, TUNNEL_FIELD, *OSM_FIELDS, classes.field, *others)
    return {name.lower() for name in names if name}


def typed_classes(
    road: Iterable[str], ignored: Iterable[str], not_road: Iterable[str], field: Optional[str]
) -> Classes:
    """From texts as people type them, in which commas or semicolons part the classes."""

    def split(texts: Iterable[str]) -> tuple[str, ...]:
        names = (name.strip() for text in texts for name in text.replace(";", ",").split(","))
        return tuple(filter(None, names))

    return Classes(split(road), split(ignored), split(not_road), field)
