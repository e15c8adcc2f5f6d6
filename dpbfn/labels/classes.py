"""Sorts a vector layer's features by class into road, unlabelled and not road."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..geo.grid import Array
from ..inputs import Classes
from ..shared import classes as names
from ..shared.classes import LabelClass
from ..shared.errors import InputError
from . import NOT_ROAD, ROAD, UNLABELLED

VALUES = {names.AS_ROAD: ROAD, names.AS_IGNORED: UNLABELLED, names.AS_NOT_ROAD: NOT_ROAD}
MEANINGS = {value: meaning for meaning, value in VALUES.items()}
OSM_CLASSES = {
    name: value
    for value, listed in {
        ROAD: "motorway trunk primary secondary tertiary unclassified residential living_street "
        "motorway_link trunk_link primary_link secondary_link tertiary_link",
        # Some of these look like roads and some do not, so they would teach both ways.
        UNLABELLED: "service track track_grade1 track_grade2 track_grade3 track_grade4 "
        "track_grade5 pedestrian road busway bus_guideway raceway escape construction",
        NOT_ROAD: "footway path cycleway bridleway steps corridor platform elevator via_ferrata "
        "proposed planned abandoned razed runway taxiway taxilane river stream canal drain ditch "
        "rail light_rail subway tram narrow_gauge monorail funicular",
    }.items()
    for name in listed.split()
}
#: OpenStreetMap's values, Geofabrik's T, and a true boolean.
IN_TUNNEL = {"yes", "y", "t", "true", "1", "building_passage", "avalanche_protector", "culvert"}


class Sorted(NamedTuple):
    """For each feature: ROAD, UNLABELLED or NOT_ROAD, and whether it lies in a tunnel."""

    meanings: Array
    in_tunnel: Array
    field: str | None
    classes: list[LabelClass]


def sort_features(fields: dict[str, Array], count: int, choice: Classes, label: str) -> Sorted:
    chosen = chosen_values(choice)
    tunnel = chosen.pop(names.TUNNEL, NOT_ROAD)
    field, texts, is_osm = _class_field(fields, choice, bool(chosen), label if count else None)
    meanings, classes = np.full(count, ROAD, np.uint8), []
    if field is not None:
        rest = NOT_ROAD if ROAD in chosen.values() else ROAD
        usual = {**OSM_CLASSES, names.NO_CLASS: NOT_ROAD} if is_osm else {}
        values = {}
        for name, amount in Counter(texts).most_common():
            values[name] = (usual | chosen).get(name.casefold(), UNLABELLED if is_osm else rest)
            classes.append(LabelClass(name, amount, MEANINGS[values[name]]))
        meanings[:] = [values[text] for text in texts]
    in_tunnel = np.zeros(count, bool)
    if (column := column_of(fields, names.TUNNEL_FIELD)) is not None:
        in_tunnel[:] = [text_of(value).lower() in IN_TUNNEL for value in column]
    if (hidden := in_tunnel & (meanings != NOT_ROAD)).any():
        classes.append(LabelClass(names.TUNNEL, int(hidden.sum()), MEANINGS[tunnel]))
        if tunnel != ROAD:
            meanings[hidden] = tunnel
    return Sorted(meanings, in_tunnel, field, classes)


def chosen_values(choice: Classes) -> dict[str, int]:
    """ROAD, UNLABELLED or NOT_ROAD for each class that the user named, by its casefolded name."""
    chosen: dict[str, int] = {}
    for meaning, value in VALUES.items():
        for name in getattr(choice, meaning):
            if chosen.setdefault(text_of(name).casefold(), value) != value:
                raise InputError(f"The class {name} is given two meanings. Choose one.")
    return chosen


def column_of(fields: dict[str, Array], name: str) -> Iterable[Any] | None:
    """A field in any letter case, or else the OpenStreetMap tag of that name."""
    columns = {key.lower(): column for key, column in fields.items()}
    if name.lower() in columns:
        return fields.get(name, columns[name.lower()])
    if names.TAGS_FIELD not in columns:
        return None
    # As GDAL writes tags, or as JSON, which a database's tags become in a copy.
    tag = re.compile(rf'"{re.escape(name)}"(?:=>|: ?)"((?:[^"\\]|\\.)*)"')
    found = (tag.search(text_of(tags)) for tags in columns[names.TAGS_FIELD])
    return [match and match[1].replace('\\"', '"') for match in found]


def text_of(value: Any) -> str:
    """Empty for null. A field of integers with nulls is read as floats, so 3.0 is "3"."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return str(value).strip()


def _class_field(
    fields: dict[str, Array], choice: Classes, has_choices: bool, label: str | None
) -> tuple[str | None, list[str], bool]:
    """The field, each feature's class, and whether those are OpenStreetMap's classes.

    With no features, and so no `label`, a file need have no fields.
    """
    present = {name.lower() for name in fields}
    usual = [name for name in names.CLASS_FIELDS if name in present]
    for field in usual if choice.field is None else filter(None, [choice.field]):
        if (column := column_of(fields, field)) is None:
            break
        texts = [text_of(value) or names.NO_CLASS for value in column]
        distinct = {text.casefold() for text in set(texts)} - {names.NO_CLASS}
        known = len(distinct & OSM_CLASSES.keys())
        if field.lower() in names.CLASS_FIELDS:  # a county's `highway` may hold route numbers
            is_osm = known > 0 or (not distinct and not present.isdisjoint(names.OSM_FIELDS))
        else:
            is_osm = known > 0.75 * len(distinct)
        if is_osm or choice.field or has_choices:
            return field, texts, is_osm
    if label and choice.field:
        raise InputError(f"{label} has no field named {choice.field!r}. Name another class field.")
    if label and has_choices:
        raise InputError(f"{label} has no highway or fclass field. Name the field of its classes.")
    return None, [], False
