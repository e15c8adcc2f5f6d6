"""Lists the classes of labels, with what each would mean, so that the user can choose."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ..inputs import Labels
from ..labels.classes import MEANINGS
from ..labels.mask_census import census_of
from ..labels.mask_codes import name_of
from ..labels.mask_values import classes_in, rule_for
from ..labels.pairs import is_vector
from ..labels.road_files import read_roads
from ..shared.classes import AS_IGNORED, ClassList, LabelClass, ListClasses
from ..shared.errors import ClassesNeededError
from ..shared.events import Feedback

MOST_LISTED = 256


def list_classes(request: ListClasses, feedback: Feedback) -> ClassList:
    if not is_vector(request.labels):
        return ClassList(tuple(_of_mask(request.labels)))
    roads = read_roads(request.labels)
    return ClassList(tuple(roads.classes[:MOST_LISTED]), roads.class_field)


def _of_mask(labels: Labels) -> list[LabelClass]:
    file, rule = census_of(labels), None
    with suppress(ClassesNeededError):
        rule = rule_for([file], labels.classes)
    counts = classes_in([file], rule.chosen if rule else ())[0] + file.unset
    classes = []
    for code, count in counts.most_common(MOST_LISTED):
        name, meaning = name_of(code, file.in_colour and 0 <= code < 256), None
        if rule is not None:
            meaning = MEANINGS[rule.labels(np.array([code]), np.array([True]), file.nodata)[0]]
        elif code in file.unset:
            meaning = AS_IGNORED
        colour = name if name.startswith("#") else file.palette.get(code)
        classes.append(LabelClass(name, count, meaning, colour))
    return classes
