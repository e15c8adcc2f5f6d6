"""The user's lines, with their nodes, ready for questions of position."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import shapely
from scipy.spatial import KDTree

from ...geo.grid import Array
from ..noding import TOUCH_M, ends_of, nodes_of


class OwnLines:
    def __init__(self, lines: Array, levels: Array) -> None:
        self.lines, self.levels, self.ends = lines, levels, ends_of(lines)
        self.index = shapely.STRtree(lines)
        self.nodes = nodes_of(lines, levels)
        self._node_index = KDTree(self.nodes)
        self.on_ground = shapely.STRtree(lines[levels == 0])

    def nodes_near(self, place: Array, reach_m: float) -> Array:
        """Nearest first."""
        nodes = self.nodes[self._node_index.query_ball_point(place, reach_m, return_sorted=True)]
        return nodes[np.hypot(*(nodes - place).T).argsort(kind="stable")]

    def node_distances_m(self, places: Array) -> Array:
        return self._node_index.query(places)[0]

    def through(self, place: Array) -> Array:
        return self.index.query(shapely.points(place), "dwithin", TOUCH_M)

    def touch(self, places: Array) -> Array:
        touching = np.zeros(len(places), bool)
        touching[self.index.query(shapely.points(places), "dwithin", TOUCH_M)[0]] = True
        return touching

    def are_dead_ends(self, places: Array) -> Array:
        return KDTree(self.dead_ends).query(places)[0] <= 2 * TOUCH_M

    @cached_property
    def dead_ends(self) -> Array:
        node, line = self.index.query(shapely.points(self.nodes), "dwithin", TOUCH_M)
        ends_here = (np.hypot(*(self.ends[line] - self.nodes[node, None]).T) <= 2 * TOUCH_M).sum(0)
        arms = np.bincount(node, np.where(ends_here, ends_here, 2), len(self.nodes))
        return self.nodes[arms == 1]
