"""Counts what a mask holds."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from rasterio.enums import ColorInterp, Compression

from ..geo.grid import Array, Window
from ..imagery.opening import open_raster, reading
from ..imagery.writing import FORMAT_TAG
from ..inputs import Classes, Labels
from .mask_codes import colour_bands, hex_of, read_codes, rounded

WIDER_THAN_ROADS = np.ones((31, 31), np.uint8)
#: Of each block, only the commonest codes are counted: a photograph has millions.
MOST_CODES = 4096


@dataclass
class Census:
    label: str
    is_8bit: bool
    is_jpeg: bool
    in_colour: bool
    nodata: int | None
    #: The colour of each value, in a mask with a colour table.
    palette: dict[int, str]
    #: Pixels by code, without the holes.
    counts: Counter[int] = field(default_factory=Counter)
    #: Pixels that are no-data or negative, by code.
    unset: Counter[int] = field(default_factory=Counter)
    #: Those, and the transparent pixels.
    holes: int = 0
    #: Those far inside a patch of holes, as few of a road's pixels are.
    deep_holes: int = 0


def follows_rule(dataset: Any, labels: Labels) -> bool:
    """A mask that we wrote needs no guessing, unless the user has chosen its classes."""
    is_ours = FORMAT_TAG in dataset.tags() and dataset.count == 1 and dataset.scales[0] == 1
    return not is_ours or labels.classes != Classes()


def needs_rule(labels: Labels) -> bool:
    with open_raster(labels.path, labels.label) as dataset:
        return follows_rule(dataset, labels)


def nodata_of(dataset: Any) -> int | None:
    """Rasterising tools often declare the background, 0, to be no-data. That does not count."""
    return int(rounded(dataset.nodata or 0)) or None


def is_unset(codes: Array, nodata: int | None) -> Array:
    """Training frameworks mark the pixels to ignore with a negative value, such as -100."""
    return np.asarray((codes < 0) | (codes == nodata) if nodata else codes < 0)


def census_of(labels: Labels) -> Census:
    with open_raster(labels.path, labels.label) as dataset, reading(labels.label):
        table = dataset.colormap(1) if dataset.colorinterp[0] == ColorInterp.palette else {}
        census = Census(
            labels.label,
            dataset.dtypes[0] == "uint8",
            dataset.driver == "JPEG" or dataset.compression == Compression.jpeg,
            len(colour_bands(dataset)) > 1,
            nodata_of(dataset),
            {value: hex_of(colour) for value, colour in table.items()},
        )
        for block in Window(0, 0, dataset.width, dataset.height).blocks(2048):
            codes, visible = read_codes(dataset, block)
            unset = is_unset(codes, census.nodata)
            if (holes := unset | ~visible).any():
                census.holes += int(np.count_nonzero(holes))
                census.deep_holes += cv2.countNonZero(
                    cv2.erode(holes.view(np.uint8), WIDER_THAN_ROADS)
                )
                census.unset += _counted(codes[unset & visible])
                codes = codes[~holes]
            census.counts += _counted(codes)
        return census


def _counted(codes: Array) -> Counter[int]:
    marked = codes[codes != 0]
    if codes.dtype == np.uint8:
        found, amounts = np.arange(256), np.bincount(marked, minlength=256)
    else:
        found, amounts = np.unique(marked, return_counts=True)
    commonest = np.argsort(amounts)[-MOST_CODES:]
    counts = Counter(dict(zip(found[commonest].tolist(), amounts[commonest].tolist(), strict=True)))
    counts[0] = codes.size - marked.size
    return counts
