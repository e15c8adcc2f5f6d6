"""A network as the checks see it: its arms, its roads, and what the user has settled."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...geo.grid import Array, Window
from ...shared import corrections_format as layout
from ...shared.editing import BRIDGED, BY_USER, CONFIDENCE, SOURCE, WIDTH
from ...shared.levels import NO_DATA
from ..graph import Edge, Graph
from ..lines import Rows
from ..noding import ends_of, groups_of, paths_of
from ..source import RoadSource

#: An arm's heading is taken between these distances from its node.
HEADING_SPAN_M = (2, 25)
#: Two arms that turn less than this are one road through a junction.
THROUGH_COSINE = math.cos(math.radians(35))
#: A line that ends this close to no-data, or to the edge of the result, may well go on.
EDGE_M = 12
#: An earlier answer applies to what lies this close to it.
ANSWERED_M = 3


class Doubt(NamedTuple):
    kind: str
    shape: Any
    width_m: float
    doubt: float


class Survey:
    """Line `n` has the arms `2 * n` at its start and `2 * n + 1` at its end."""

    def __init__(self, network: Rows, source: RoadSource) -> None:
        self.source, self.lines, self.index = source, network.lines, shapely.STRtree(network.lines)
        self.length_m, self.width_m = shapely.length(self.lines), network.column(WIDTH)
        self.confidence, self.bridged = network.column(CONFIDENCE), network.column(BRIDGED, bool)
        self.is_found = network.column(SOURCE, object) != BY_USER
        self.level = np.nan_to_num(network.column(layout.LEVEL))
        self.places = ends_of(self.lines).reshape(-1, 2)
        _, node, counts = np.unique(self.places, axis=0, return_inverse=True, return_counts=True)
        self.node, self.degree = node.ravel(), counts[node.ravel()]
        self.paths, arms = paths_of(self.lines), np.arange(len(self.places))
        #: Away from the node.
        self.headings = self.paths.heading(arms // 2, *HEADING_SPAN_M, arms % 2 == 1)
        self.arms_at: dict[int, list[int]] = defaultdict(list)
        for arm, number in enumerate(self.node.tolist()):
            self.arms_at[number].append(arm)
        firsts = np.unique(self.node, return_index=True)[1][self.node]
        #: Pairs of lines that share a node, and the connected part of the network that each is in.
        self.touching = np.column_stack([firsts, arms]) // 2
        self.part = groups_of(len(self.lines), self.touching)
        self.graph, self.edges = Graph(), []
        for points, length_m in zip(self.paths.apart(), self.length_m.tolist(), strict=True):
            self.edges.append(Edge(points, length=length_m))
            self.graph.add(self.edges[-1])
        #: Pairs of arms that are one road.
        self.through = np.array(
            [pair for arms in self.arms_at.values() for pair in self._through(arms)], int
        ).reshape(-1, 2)

    def _through(self, arms: list[int]) -> list[tuple[int, int]]:
        pairs, free = [], set(arms)
        turns = ((self.headings[a] @ self.headings[b], a, b) for a, b in combinations(arms, 2))
        for cosine, one, other in sorted(turns):
            if {one, other} <= free and (len(arms) == 2 or -cosine > THROUGH_COSINE):
                pairs.append((one, other))
                free -= {one, other}
        return pairs

    def in_areas(self, points: Array, *kinds: str) -> Array:
        """Which points lie on corrections of these kinds."""
        areas = shapely.STRtree(self.source.edits.areas.of(*kinds).shapes)
        return _hit(areas.query(self.source.grid.metres_to_pixels(points), "intersects"), points)

    def is_signed_off(self, points: Array) -> Array:
        return self.in_areas(points, layout.SIGNED_OFF, layout.SIGNING, layout.REVIEWED)

    def is_answered(self, points: Array, *kinds: str) -> Array:
        shapes, answers = self.source.edits.checked
        return self.is_near(points, shapes[np.isin(answers, kinds)])

    def is_near(self, points: Array, on_map: Array) -> Array:
        index = shapely.STRtree(self.source.grid.to_metres(on_map))
        return _hit(index.query(points, "dwithin", ANSWERED_M), points)

    def probability(self, places: Array) -> Array:
        """At places that are close together. It is no-data outside the result."""
        grid = self.source.grid
        pixels = np.floor(places / grid.pixel_m).astype(int)
        window = Window.covering(*pixels.min(0), *(pixels.max(0) + 1))
        values = np.full(window.shape, NO_DATA, np.uint8)
        if not (known := window.clipped(grid.window)).empty:
            values[known.within(window)] = self.source.read_probability(known)
        return values[pixels[:, 1] - window.row, pixels[:, 0] - window.col]

    def is_at_edge(self, arm: int) -> bool:
        around = EDGE_M * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
        return bool((self.probability(self.places[arm] + around) == NO_DATA).any())


def _hit(pairs: Array, points: Array) -> Array:
    return np.isin(np.arange(len(points)), pairs[0])
