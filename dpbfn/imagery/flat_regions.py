"""Tells fill from flat ground, in a coarse picture of a scene or of a part of it.

Fill is a solid region of one value that runs along the border, and ends at an edge. A saturated
roof is too short for that, and water, shadow and snow fade into ground of nearly the same value.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from ..geo.grid import Array
from ..shared.pixel_rules import LATTICE_PX, flat_runs, is_same

MOST_VALUES = 6
#: Lossy compression disturbs the fill for up to this many of the file's pixels from its edge.
BLUR_PX = 18
#: In levels of an 8-bit picture: ground within this of a region's value is more of the same.
ALIKE_LEVELS = 3
#: A region is ground if more than this share of what surrounds it is alike.
MOST_ALIKE, MOST_ALIKE_WATER = 0.3, 0.08
#: A sliver's area is at most this share of the square of its length along the border.
SLIVER = 0.25
#: With fewer uneven pixels than this, the file is a drawing or a blank, and has no fill.
LEAST_PICTURE_PX = 500


class Fill(NamedTuple):
    """`level` is what one level of an 8-bit picture is in the file's values."""

    value: Array
    level: float
    where: Array


def find_fill(
    values: Array, valid: Array, step: int, least_px: float, sides: tuple[float, ...]
) -> list[Fill]:
    """`values` (H, W, 3) has every `step`th pixel. Fill runs along `least_px` of the file's.

    `sides` says how much the top, bottom, left and right count as the border, from 0 to 1.
    """
    if len(candidates := _candidates(values, valid, least_px / step)) == 0:
        return []
    masks = [is_same(values, value) & valid for value in candidates]
    uneven = ~grown(~valid[1:, 1:] | is_same(values[1:, 1:], values[:-1, :-1]), 1)
    if uneven.sum() < LEAST_PICTURE_PX and min(sides) == 1:
        return []
    picture = values[1:, 1:][uneven][::16]
    low, high = np.percentile(picture, (2, 98)) if len(picture) else (0, 0)
    level = 1.0 if values.dtype == np.uint8 else float(high - low) / 200
    blur = -(-BLUR_PX // step)
    found: dict[int, Fill] = {}
    outside = ~grown(valid, 2)
    for _round in range(3):  # a collar may lie inside another
        before = np.count_nonzero(outside)
        for index, (value, mask) in enumerate(zip(candidates, masks, strict=True)):
            solid = _solid(mask, step).view(np.uint8)
            count, labels, stats, _ = cv2.connectedComponentsWithStats(solid)
            reach = _along_border(labels, count, sides) + _along(outside, labels, count, blur)
            reach[0] = 0
            fits = reach * step >= least_px
            if value.max() < min(0, low - (high - low)):  # no light is so far below the rest
                fits[1:] = True
            where = _ending_abruptly(values, valid, value, level, labels * fits[labels], blur)
            if where.any():
                # That proves the value, so its slivers along the border count too.
                slivers = ~fits & (stats[:, cv2.CC_STAT_AREA] <= SLIVER * reach**2)
                where |= slivers[labels]
                if index in found:  # as part of the outside, it no longer runs along it
                    where |= found[index].where
                found[index] = Fill(value, level, where)
                outside |= where
        if np.count_nonzero(outside) == before or len(found) == len(masks) == 1:
            break
    return list(found.values())


def near(values: Array, value: Array, tolerance: float) -> Array:
    value = value.astype(float)
    tolerance = max(tolerance, 1e-5 * np.abs(value).max())
    return np.asarray(cv2.inRange(values, value - tolerance, value + tolerance) > 0)


def grown(mask: Array, px: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), _square(px))).view(bool)


def _candidates(values: Array, valid: Array, least: float) -> Array:
    """The likeliest values of flat ground; none if no flat ground can reach the border."""
    flat = values[::LATTICE_PX, ::LATTICE_PX][flat_runs(values, valid)]
    found, counts = np.unique(flat[:: 1 + len(flat) // 4000], axis=0, return_counts=True)
    found = found[np.argsort(-counts, kind="stable")[:64]]
    outline = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    likely = (is_same(outline, found[:, None]).sum(1) >= least) | (found.max(1) < 0)
    if valid.all() and not likely.any():
        return found[:0]
    return found[np.argsort(~likely, kind="stable")[:MOST_VALUES]]


def _square(px: int) -> Array:
    return np.ones((2 * px + 1,) * 2, np.uint8)


def _solid(mask: Array, step: int) -> Array:
    px = 2 if step == 1 else 1
    return grown(~grown(~mask, px), px)


def _along_border(labels: Array, count: int, sides: tuple[float, ...]) -> Array:
    lines = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
    lengths = [np.bincount(line, minlength=count) for line in lines]
    return np.asarray(np.dot(sides, lengths))


def _along(outside: Array, labels: Array, count: int, blur: int) -> Array:
    """How far each region runs beside no-data or other fill."""
    others = outside & (labels == 0)
    outline = others & grown(~outside, 1)
    if not outline.any():
        return np.zeros(count)
    beside = _spread(labels, blur)[outline]
    return np.asarray(np.bincount(beside, minlength=count) - 2 * blur).clip(0)


def _ending_abruptly(
    values: Array, valid: Array, value: Array, level: float, labels: Array, blur: int
) -> Array:
    """Those of the numbered regions that the ground around is unlike, from their edge on."""
    if (count := int(labels.max()) + 1) == 1:
        return labels > 0

    def ring(distance: int) -> tuple[Array, Array]:
        """The region that each of its pixels belongs to, and how far that is from the value."""
        owners = _spread(labels, distance + 2)
        chosen = (owners > 0) & valid & ~grown(labels > 0, distance)
        return owners[chosen], np.abs(values[chosen].astype(float) - value).max(1)

    def mean(owners: Array, amounts: Array) -> Array:
        total = np.bincount(owners, amounts, count)
        return np.asarray(total / np.maximum(np.bincount(owners, minlength=count), 1))

    (inner, close), (outer, far) = ring(blur), ring(3 * blur)
    # JPEG flattens water into terraces of nearly one colour, but water is not black or white.
    may_be_water = values.dtype == np.uint8 and value.max() > 4 and value.min() < 251
    alike = mean(outer, far <= ALIKE_LEVELS * level)
    fades = mean(inner, close) < mean(outer, far) / 2
    abrupt = ~fades & (alike <= (MOST_ALIKE_WATER if may_be_water else MOST_ALIKE))
    return np.asarray(abrupt[labels] & (labels > 0))


def _spread(labels: Array, px: int) -> Array:
    return np.asarray(cv2.dilate(labels.astype(np.uint16), _square(px)))
