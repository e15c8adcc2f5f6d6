"""Works out how the masks of one dataset spell "road", or says why that is unclear."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from ..geo.grid import Array, Window
from ..imagery.opening import open_raster, reading
from ..imagery.writing import FORMAT_TAG
from ..inputs import Labels
from ..shared.errors import InputError
from . import UNLABELLED

#: Masks with more road than this are the other way round.
MOST_ROAD_SHARE = 0.7
WIDER_THAN_ROADS = np.ones((31, 31), np.uint8)
ADVICE = "Use 1 or 255 for road and 0 for the rest."


@dataclass(frozen=True)
class MaskRule:
    """`holes` is what no-data stands for: road (True), background (False) or no label (None)."""

    road_from: float = 0.5
    unlabelled: int | None = None
    holes: bool | None = None


class _Census(NamedTuple):
    """`counts` are of the values 0 to 255, with fractions rounded and larger values at 255."""

    label: str
    counts: Array
    is_8bit: bool
    nodata: float | None
    holes: int
    #: Those far inside a patch of no-data, as few of a road's pixels are.
    deep_holes: int


def read_values(dataset: Any, window: Window) -> tuple[Array, Array]:
    """The brightest band, and where it is not no-data."""
    kinds = dict(enumerate(dataset.colorinterp, 1))
    bands = [band for band, kind in kinds.items() if kind != ColorInterp.alpha]
    values = dataset.read(bands, window=window.ranges).max(0)
    known = np.isfinite(values)
    # Rasterising tools often declare the background, 0, to be no-data.
    if dataset.nodata:
        known &= values != dataset.nodata
    if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
        known &= dataset.read_masks(1, window=window.ranges) > 0
    return values, known


def is_ours(dataset: Any) -> bool:
    """A mask that we wrote needs no guessing, and follows the default rule."""
    return FORMAT_TAG in dataset.tags() and dataset.count == 1 and dataset.scales[0] == 1


def find_rule(masks: Iterable[Labels]) -> MaskRule:
    files = [file for file in map(_census, masks) if file is not None]
    if not files:
        return MaskRule()
    counts = np.sum([file.counts for file in files], 0)
    present = (np.flatnonzero(counts[1:]) + 1).tolist()
    if not present:
        return MaskRule(holes=True if _roads_are_no_data(files) else None)
    road_from, unlabelled = _road_values(files, counts, present)
    if counts[0] == 0 and len(present) == 1 and any(file.holes for file in files):
        return MaskRule(road_from, holes=False)
    road = counts[int(np.ceil(road_from)) : unlabelled].sum()
    if road > MOST_ROAD_SHARE * counts[:unlabelled].sum():
        raise InputError(
            f"Nearly all of {files[0].label} reads as road, so its roads may be dark on a light "
            f"ground. {ADVICE}"
        )
    return MaskRule(road_from, unlabelled)


def _roads_are_no_data(files: list[_Census]) -> bool:
    """Of masks with nothing but background and no-data. 0/255 masks often declare 255 no-data."""
    if any(file.nodata != UNLABELLED for file in files):
        return False
    if sum(file.deep_holes for file in files) > sum(file.holes for file in files) / 5:
        raise InputError(
            f"{max(files, key=lambda file: file.deep_holes).label} holds only 0 and its no-data "
            "value, 255, which may be wide roads or unlabelled ground. If it is road, remove the "
            "no-data value. If not, put these masks in one dataset with some that have roads."
        )
    return True


def _road_values(
    files: list[_Census], counts: Array, present: list[int]
) -> tuple[float, int | None]:
    def example(value: int) -> str:
        return next(file.label for file in files if file.counts[value])

    if len(present) == 1:
        return present[0] / 2, None
    if present == [1, UNLABELLED]:
        if any(file.counts[1] and file.counts[UNLABELLED] for file in files):
            return 0.5, UNLABELLED
        raise InputError(
            f"{example(1)} marks road with 1, and {example(255)} holds 255 instead, which may be "
            "road or unlabelled. Use one value for road, and declare any other as no-data."
        )
    # JPEG, or smoothed edges: many values, but mostly near white where they are not near black.
    lossy = len(present) > 16 and counts[224:].sum() > 2 * counts[112:144].sum()
    if lossy and all(file.is_8bit for file in files):
        return 128, None
    raise InputError(
        f"{example(present[1])} is not a road mask: the labels hold the values "
        f"{', '.join(map(str, present[:10]))}, and it is unclear which is road. {ADVICE}"
    )


def _census(labels: Labels) -> _Census | None:
    counts, holes, deep_holes = np.zeros(256, np.int64), 0, 0
    with open_raster(labels.path, labels.label) as dataset, reading(labels.label):
        if is_ours(dataset):
            return None
        is_8bit = dataset.dtypes[0] == "uint8"
        for block in Window(0, 0, dataset.width, dataset.height).blocks(4096):
            values, known = read_values(dataset, block)
            if not known.all():
                holes += int(np.count_nonzero(~known))
                deep_holes += cv2.countNonZero(cv2.erode((~known).view(np.uint8), WIDER_THAN_ROADS))
            values = values[known] if holes else values.ravel()
            values = values if is_8bit else (values + 0.5).clip(0, 255).astype(np.uint8)
            counts += np.bincount(values[values > 0], minlength=256)
            counts[0] += values.size - np.count_nonzero(values)
        return _Census(labels.label, counts, is_8bit, dataset.nodata, holes, deep_holes)
