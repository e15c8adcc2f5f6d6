"""Works out how the masks of one dataset spell "road", or says why that is unclear."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..geo.grid import Array
from ..inputs import Classes, Labels
from ..shared.errors import ClassesNeededError, InputError
from . import NOT_ROAD, ROAD, UNLABELLED
from .classes import VALUES
from .mask_census import Census, census_of, is_unset, needs_rule
from .mask_codes import (
    BLUR,
    COLOUR,
    WHITE,
    codes_named,
    name_of,
    nearest,
    rgb_of,
    true_colours,
    true_greys,
)

#: Masks with more road than this are the other way round.
MOST_ROAD_SHARE = 0.7
#: An 8-bit mask with more codes than this may have smoothed edges, or have been a JPEG.
MOST_EXACT_CODES = 16
ADVICE = "Name the value or colour that is road."


@dataclass(frozen=True)
class MaskRule:
    """The label of each code. By default, that of the masks that we write."""

    #: Other codes are not road or, if `blurred`, count as the nearest of these.
    values: dict[int, int] = field(default_factory=lambda: {1: ROAD})
    blurred: bool = False
    #: The label of no-data, of negative values and of transparent pixels.
    holes: int = UNLABELLED
    #: The codes that the user named, which are no holes.
    chosen: tuple[int, ...] = ()

    def labels(self, codes: Array, visible: Array, nodata: int | None) -> Array:
        if self.blurred:
            values = np.array(list(self.values.values()), np.uint8)
            labels = values[nearest(codes, list(self.values))]
        else:
            labels = np.full(codes.shape, NOT_ROAD, np.uint8)
            for code, value in self.values.items():
                labels[codes == code] = value
        if (unset := is_unset(codes, nodata)).any():
            labels[unset & ~np.isin(codes, self.chosen)] = self.holes
        labels[~visible] = self.holes
        return np.asarray(labels)


def find_rule(masks: Iterable[Labels]) -> MaskRule:
    """For masks that all have the same choice of classes."""
    masks = list(filter(needs_rule, masks))
    return rule_for([census_of(mask) for mask in masks], masks[0].classes) if masks else MaskRule()


def rule_for(files: list[Census], choice: Classes) -> MaskRule:
    chosen = _chosen(files, choice)
    counts, blurred = classes_in(files, list(chosen))
    values = dict.fromkeys(counts, NOT_ROAD) if blurred else {}
    marks = sorted(code for code in counts if code not in chosen and not _is_black(code, blurred))
    if choice.road:
        _refuse_absent(files, counts, chosen)
    elif marks:
        values |= _guess(files, marks)
    elif not chosen and _roads_are_no_data(files):
        return MaskRule({}, holes=ROAD)
    values |= chosen
    totals: Counter[int] = Counter()
    for code, count in counts.items():
        totals[values.get(code, NOT_ROAD)] += count
    only_roads = totals[ROAD] == counts.total() > 0 and any(file.holes for file in files)
    if not (choice.road or only_roads) and totals[ROAD] > MOST_ROAD_SHARE * (
        totals[ROAD] + totals[NOT_ROAD]
    ):
        raise ClassesNeededError(
            f"Nearly all of {files[0].label} reads as road, so its roads may be dark on a light "
            f"ground. {ADVICE}"
        )
    return MaskRule(values, blurred, NOT_ROAD if only_roads else UNLABELLED, tuple(chosen))


def classes_in(files: list[Census], given: Sequence[int] = ()) -> tuple[Counter[int], bool]:
    """Pixels by class, and whether the classes' colours are blurred."""
    counts: Counter[int] = Counter()
    for file in files:
        counts.update(file.counts)
    is_jpeg = any(file.is_jpeg for file in files)
    is_exact = len(counts) <= (2 if is_jpeg else MOST_EXACT_CODES)
    if is_exact or not all(file.is_8bit for file in files):
        return counts, False
    if max(counts) >= COLOUR:
        colours = true_colours(counts, given)
        # A map of land cover has dozens of true colours. A smoothed mask has mostly two.
        pure = sum(counts[colour] for colour in colours) / counts.total()
        if is_jpeg or len(counts) > 4 * MOST_EXACT_CODES or (len(colours) == 2 and pure > 0.9):
            return colours, True
        return counts, False
    if is_jpeg and len(greys := true_greys(counts, given)) > 1:
        return greys, True
    # Many greys are two blurred ones if they run from black to white, and few lie half way.
    levels = np.array([counts[level] for level in range(256)])
    is_blurred = (
        np.count_nonzero(levels[128:]) > 4 and levels[224:].sum() > 2 * levels[112:144].sum()
    )
    if is_blurred and set(given) <= {0, WHITE}:
        return Counter({0: int(levels[:128].sum()), WHITE: int(levels[128:].sum())}), True
    return counts, False


def _chosen(files: list[Census], choice: Classes) -> dict[int, int]:
    in_colour, chosen = any(file.in_colour for file in files), dict[int, int]()
    for meaning, value in VALUES.items():
        for code in codes_named(getattr(choice, meaning), in_colour, files[0].palette):
            if chosen.setdefault(code, value) != value:
                raise InputError(f"The class {name_of(code)} is given two meanings. Choose one.")
    return chosen


def _is_black(code: int, blurred: bool) -> bool:
    return code == 0 or (blurred and bool(np.linalg.norm(rgb_of(code)) < BLUR / 2))


def _refuse_absent(files: list[Census], counts: Counter[int], chosen: dict[int, int]) -> None:
    roads = [code for code, value in chosen.items() if value == ROAD]
    if not any(counts[code] or any(file.unset[code] for file in files) for code in roads):
        raise ClassesNeededError(
            f"{files[0].label} has no pixel of {', '.join(map(name_of, roads))}. The labels hold "
            f"{_listed(sorted(+counts))}. {ADVICE}"
        )


def _roads_are_no_data(files: list[Census]) -> bool:
    """Of masks with nothing but background and no-data. 0/255 masks often declare 255 no-data."""
    if any(file.nodata != WHITE for file in files):
        return False
    if sum(file.deep_holes for file in files) > sum(file.holes for file in files) / 5:
        raise ClassesNeededError(
            f"{max(files, key=lambda file: file.deep_holes).label} holds only 0 and its no-data "
            "value, 255, which may be wide roads or unlabelled ground. Name 255 as road, or as "
            "ignored."
        )
    return True


def _guess(files: list[Census], marks: list[int]) -> dict[int, int]:
    def example(code: int) -> str:
        return next((file for file in files if file.counts[code]), files[0]).label

    if len(marks) == 1:
        return {marks[0]: ROAD}
    if len(marks) == 2 and marks[0] == 1 and WHITE <= (high := marks[1]) < COLOUR:
        if any(file.counts[1] and file.counts[high] for file in files):
            return {1: ROAD, high: UNLABELLED}
        raise ClassesNeededError(
            f"{example(1)} marks road with 1, and {example(high)} holds {high} instead, which may "
            "be road or unlabelled. Name the values that are road, and any to ignore."
        )
    raise ClassesNeededError(
        f"{example(marks[1])} holds several classes ({_listed(marks)}), and it is unclear which is "
        f"road. {ADVICE}"
    )


def _listed(codes: list[int]) -> str:
    return ", ".join(map(name_of, codes[:10])) + (" and more" if len(codes) > 10 else "")
