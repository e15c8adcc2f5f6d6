"""Scores of a road network: by length, and by average path length similarity (APLS).

Lines are in metres, and are linked only where they share an end point exactly.
"""

from __future__ import annotations

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..geo.grid import Array
from ..roads.matching import matched_length
from .pixels import harmonic_mean, ratio

TOLERANCE_M = 5.0
CONTROL_SPACING_M = 50
MOST_CONTROL_POINTS = 600
SHORTEST_ROUTE_M = 10


class NetworkTally:
    def __init__(self) -> None:
        #: A row for the labels against the found lines, and one for the reverse. The columns are
        #: matched length, length, route similarity, routes, routes linked, routes with both ends.
        self.sums = np.zeros((2, 6))

    def add(self, found: Array, truth: Array) -> None:
        for row, (lines, others) in enumerate(((truth, found), (found, truth))):
            if len(lines):
                lengths = (matched_length(lines, others, TOLERANCE_M), shapely.length(lines).sum())
                self.sums[row] += (*lengths, *_compare_routes(lines, others))

    def scores(self) -> dict[str, float]:
        completeness, correctness = (ratio(row[0], row[1]) for row in self.sums)
        return {
            "completeness": completeness,
            "correctness": correctness,
            "length_f1": harmonic_mean(completeness, correctness),
            "apls": harmonic_mean(*(ratio(row[2], row[3]) for row in self.sums)),
            "pairs_linked": ratio(*self.sums[0, 4:]),
        }


def _compare_routes(lines: Array, others: Array) -> tuple[float, int, int, int]:
    """Drive between points spread along `lines`, and between their nearest points on `others`."""
    along = np.concatenate([[0], shapely.length(lines).cumsum()])
    spacing = max(CONTROL_SPACING_M, along[-1] / MOST_CONTROL_POINTS)
    stations = np.arange(min(spacing, along[-1]) / 2, along[-1], spacing)
    on_line = np.searchsorted(along, stations, side="right") - 1
    positions = stations - along[on_line]
    expected = _route_lengths(lines, on_line, positions)
    points = shapely.line_interpolate_point(lines[on_line], positions)
    seen, nearest = shapely.STRtree(others).query_nearest(points, TOLERANCE_M, all_matches=False)
    driven = np.full(expected.shape, np.nan)
    if len(seen):
        positions = shapely.line_locate_point(others[nearest], points[seen])
        driven[np.ix_(seen, seen)] = _route_lengths(others, nearest, positions)
    routes = np.isfinite(expected) & (expected > SHORTEST_ROUTE_M)
    expected, driven = expected[routes], driven[routes]
    linked = np.isfinite(driven)
    similarity = (1 - np.abs(driven - expected)[linked] / expected[linked]).clip(0).sum()
    return similarity, len(expected), int(linked.sum()), int((~np.isnan(driven)).sum())


def _route_lengths(lines: Array, on_line: Array, positions: Array) -> Array:
    """Shortest distances between all pairs of points, each given by a line and a place along it."""
    count, numbers = len(on_line), np.arange(len(lines))
    ends = np.vstack([shapely.get_coordinates(shapely.get_point(lines, end)) for end in (0, -1)])
    junction = count + np.unique(ends, axis=0, return_inverse=True)[1].ravel()
    node = np.concatenate([junction[: len(lines)], np.arange(count), junction[len(lines) :]])
    line = np.concatenate([numbers, on_line, numbers])
    place = np.concatenate([np.zeros(len(lines)), positions, shapely.length(lines)])
    order = np.lexsort((place, line))
    node, linked = node[order], np.diff(line[order]) == 0
    steps = np.column_stack([node[:-1], node[1:], np.diff(place[order]) + 1e-9])[linked]
    # A sparse matrix would add up parallel lines, so keep only the shortest of them.
    steps = steps[np.argsort(steps[:, 2])]
    pairs, shortest = np.unique(np.sort(steps[:, :2]).astype(np.int32), axis=0, return_index=True)
    graph = coo_array((steps[shortest, 2], tuple(pairs.T)), shape=(node.max() + 1,) * 2)
    return dijkstra(graph.tocsr(), directed=False, indices=np.arange(count))[:, :count]
