"""Which stretches of one set of lines lie near another. Coordinates are metres."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..geo.grid import Array
from .paths import distances_along

#: Lines are sampled this many times within one tolerance.
SAMPLES = 8
BATCH_CELL_M = 4000
NONE = -1


class Match(NamedTuple):
    """Of line number `line`. `other` is the line that it runs along, or else `NONE`."""

    line: int
    points: Array
    other: int


def steps_of(lines: Array, others: Array, tolerance_m: float) -> Iterator[tuple[int, Array, Array]]:
    """For each line: its number, its points (N, 2), and the other line near each of its steps."""
    if not len(lines):
        return
    step_m, index = tolerance_m / SAMPLES, shapely.STRtree(others)
    cells = shapely.get_coordinates(shapely.get_point(lines, 0)) // BATCH_CELL_M
    batch_of = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(batch_of, kind="stable")
    for batch in np.split(order, np.flatnonzero(np.diff(batch_of[order])) + 1):
        near = np.unique(index.query(lines[batch], "dwithin", tolerance_m)[1])
        samples, owner = shapely.get_coordinates(
            shapely.segmentize(others[near], step_m), return_index=True
        )
        # The tree gives one past its last index where nothing is near.
        tree, owner = KDTree(samples), np.append(near[owner], NONE)
        for number in batch.tolist():
            points = shapely.get_coordinates(shapely.segmentize(lines[number], step_m))
            middles = (points[:-1] + points[1:]) / 2
            yield number, points, owner[tree.query(middles, distance_upper_bound=tolerance_m)[1]]


def matched_length(lines: Array, others: Array, tolerance_m: float) -> float:
    return sum(
        float(np.diff(distances_along(points))[other != NONE].sum())
        for _, points, other in steps_of(lines, others, tolerance_m)
    )


def stretches(lines: Array, others: Array, tolerance_m: float) -> Iterator[Match]:
    """The lines, cut wherever they begin to run along another line, or along none.

    A road that only crosses or ends at another is near it for a few metres. That is no match.
    """
    for line, points, other in steps_of(lines, others, tolerance_m):
        along, near = distances_along(points), other != NONE
        for first, last in runs_of(near):
            if along[last] - along[first] < 3 * tolerance_m and not near.all():
                other[first:last] = NONE
            elif near[first]:
                other[first:last] = _steady(other[first:last])
        for first, last in runs_of(other):
            yield Match(line, points[first : last + 1], int(other[first]))


def classified(lines: Array, others: Array, tolerance_m: float) -> Iterator[tuple[Array, bool]]:
    """Paths, and whether each is matched."""
    return ((one.points, one.other != NONE) for one in stretches(lines, others, tolerance_m))


def runs_of(values: Array) -> list[tuple[int, int]]:
    """Where each run of equal values starts and stops."""
    return list(pairwise([0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]))


def _steady(other: Array) -> Array:
    """At a junction, a side street is the nearest line for a few steps. Those go to a long run."""
    starts, stops = np.array(runs_of(other)).T
    sizes = stops - starts
    long = sizes >= min(2 * SAMPLES, sizes.max())
    before = np.searchsorted(starts[long], np.arange(len(other)), "right") - 1
    return other[starts[long]][before.clip(0)]
