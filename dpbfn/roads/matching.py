"""Which stretches of one set of lines lie near another. Coordinates are metres."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..geo.grid import Array
from .paths import distances_along

#: Lines are sampled this many times within one tolerance.
SAMPLES = 8
BATCH_CELL_M = 4000


def stretches(lines: Array, others: Array, tolerance_m: float) -> Iterator[tuple[Array, Array]]:
    """For each line: its points (N, 2), and whether each of its steps is near."""
    step_m, index = tolerance_m / SAMPLES, shapely.STRtree(others)
    cells = shapely.get_coordinates(shapely.get_point(lines, 0)) // BATCH_CELL_M
    batch_of = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(batch_of, kind="stable")
    for batch in np.split(order, np.flatnonzero(np.diff(batch_of[order])) + 1):
        near = np.unique(index.query(lines[batch], "dwithin", tolerance_m)[1])
        tree = KDTree(shapely.get_coordinates(shapely.segmentize(others[near], step_m)))
        for number in batch:
            points = shapely.get_coordinates(shapely.segmentize(lines[number], step_m))
            middles = (points[:-1] + points[1:]) / 2
            distance = tree.query(middles, distance_upper_bound=tolerance_m)[0]
            yield points, np.isfinite(distance)


def matched_length(lines: Array, others: Array, tolerance_m: float) -> float:
    return sum(
        float(np.diff(distances_along(points))[near].sum())
        for points, near in stretches(lines, others, tolerance_m)
    )


def classified(lines: Array, others: Array, tolerance_m: float) -> Iterator[tuple[Array, bool]]:
    """The lines cut into matched and unmatched paths.

    A road that only crosses or ends at another is near it for a few metres. That is no match.
    """
    for points, near in stretches(lines, others, tolerance_m):
        along = distances_along(points)
        if not near.all():
            for first, last in _runs(near):
                if along[last] - along[first] < 3 * tolerance_m:
                    near[first:last] = False
        for first, last in _runs(near):
            yield points[first : last + 1], bool(near[first])


def _runs(flags: Array) -> list[tuple[int, int]]:
    return list(pairwise([0, *(np.flatnonzero(np.diff(flags)) + 1).tolist(), len(flags)]))
