"""Parts two carriageways where their masks touch, which thinning draws as a star or a waist."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from ..geo.grid import Array
from .graph import Edge, Graph, Node
from .paths import Paths
from .rasters import Raster
from .smoothing import JUNCTION_REACH

#: An arm has its own course this far beyond the junction's reach.
SETTLED_M = 7
HEADING_M = 15
SHORTEST_ARM_M = 20
PARALLEL_COSINE = math.cos(math.radians(12))
#: The two sides of a pinch must point at each other this well, which allows for a curve.
FACING_COSINE = math.cos(math.radians(20))
NARROWEST_M, WIDEST_M = 5, 25
LONGEST_WAIST_M = 60


class Approach(NamedTuple):
    """An edge as it leaves `node`. It has its own course from `place`, `cut_m` along it."""

    node: Node
    edge: Edge
    cut_m: float
    place: Array
    heading: Array


Pair = tuple[Approach, Approach]


def unpinch(graph: Graph, clearance: Raster) -> None:
    pinches = _pinches(_parallel_pairs(graph, clearance))
    #: What is left of each edge that an earlier pinch has shortened.
    left_of: dict[Edge, Edge] = {}
    for one, other in pinches:
        if graph.degree(one[0].node) and graph.degree(other[0].node):
            arms = [arm._replace(edge=_latest(arm.edge, left_of)) for arm in (*one, *other)]
            if all(arm.edge in graph for arm in arms) and len({arm.edge for arm in arms}) == 4:
                _part(graph, arms, clearance, left_of)
    if pinches:
        graph.dissolve()


def _latest(edge: Edge, left_of: dict[Edge, Edge]) -> Edge:
    while edge in left_of:
        edge = left_of[edge]
    return edge


def _courses(leaving: list[tuple[Node, Edge]], clearance: Raster) -> tuple[Array, Array, Array]:
    """The last three fields of these arms."""
    paths = Paths.of([edge.leaving(node) for node, edge in leaving])
    reach = JUNCTION_REACH * clearance.at(paths.points[paths.first]) + SETTLED_M
    # Less than half, since there may be a pinch at the other end too.
    cut, every = np.minimum(reach, 0.45 * paths.lengths), np.arange(len(leaving))
    # An arm between two close pinches bulges all the way, so its ends give its course.
    short = paths.lengths < 2 * cut + HEADING_M
    near, far = np.where(short, (0 * cut, paths.lengths), (cut, cut + HEADING_M))
    return cut, paths.at(every, cut), paths.heading(every, near, far)


def _parallel_pairs(graph: Graph, clearance: Raster) -> list[Pair]:
    """Arms that leave one junction and then run side by side. The left one is first."""
    leaving = [
        (node, edge)
        for node, edges in graph.at.items()
        if len(edges) > 2
        for edge in edges
        if edge.length > SHORTEST_ARM_M and edge.start != edge.end
    ]
    if not leaving:
        return []
    cut, place, heading = _courses(leaving, clearance)
    nodes = shapely.points([node for node, _ in leaving])
    one, other = shapely.STRtree(nodes).query(nodes)
    apart = _cross(heading[one], place[other] - place[one])
    parallel = (heading[one] * heading[other]).sum(1) > PARALLEL_COSINE
    chosen = parallel & (apart > NARROWEST_M) & (apart < WIDEST_M)

    def arm(number: int) -> Approach:
        return Approach(*leaving[number], cut[number], place[number], heading[number])

    return [(arm(a), arm(b)) for a, b in zip(one[chosen], other[chosen], strict=True)]


def _pinches(pairs: list[Pair]) -> list[tuple[Pair, Pair]]:
    """Pairs of pairs that lie back to back, the closest first."""
    if not pairs:
        return []
    nodes = shapely.points([left.node for left, _ in pairs])
    middle = np.array([(left.place + right.place) / 2 for left, right in pairs])
    heading = np.array([(left.heading + right.heading) / 2 for left, right in pairs])
    one, other = shapely.STRtree(nodes).query(nodes, "dwithin", LONGEST_WAIST_M)
    across = middle[one] - middle[other]
    length = np.hypot(*across.T)
    outward = np.minimum((heading[one] * across).sum(1), -(heading[other] * across).sum(1))
    chosen = np.flatnonzero((one < other) & (outward > FACING_COSINE * length))
    return [(pairs[one[n]], pairs[other[n]]) for n in chosen[np.argsort(length[chosen])]]


def _part(graph: Graph, arms: list[Approach], clearance: Raster, left_of: dict[Edge, Edge]) -> None:
    """Run both carriageways straight through, unless that would take a line off the road."""
    start, end = arms[0].node, arms[2].node
    from_start, from_end = (graph.within(node, LONGEST_WAIST_M) for node in (start, end))
    if end not in from_start:
        return
    waist = [
        node
        for node, distance in from_start.items()
        if distance + from_end.get(node, math.inf) < from_start[end] + 1e-3
    ]
    main = [arm.edge for arm in arms]
    around = [(node, edge) for node in waist for edge in graph.at[node] if edge not in main]
    inner = {edge for node, edge in around if edge.other(node) in waist}
    returning = any(arm.edge.other(arm.node) in waist for arm in arms)
    if returning or any(edge.length > LONGEST_WAIST_M for edge in inner):
        return
    leaving = [(node, edge) for node, edge in around if edge not in inner]
    courses = _courses(leaving, clearance) if leaving else ((), (), ())
    sides = [Approach(*at, *course) for at, *course in zip(leaving, *courses, strict=True)]
    # Seen from the far side, left and right change places.
    ways = np.array([[arms[0].place, arms[3].place], [arms[1].place, arms[2].place]])
    if (links := _links(ways, sides, clearance)) is None:
        return
    for edge in inner:
        graph.remove(edge)
    for arm in (*arms, *sides):
        graph.remove(arm.edge)
        left_of[arm.edge] = Edge(np.vstack([arm.place, arm.edge.beyond(arm.node, arm.cut_m)]))
        graph.add(left_of[arm.edge])
    for link in links:
        graph.add(Edge(link))


def _links(ways: Array, sides: list[Approach], clearance: Raster) -> list[Array] | None:
    """The two `ways`, cut where side roads land on them; those roads; and their crossings."""
    along = ways[:, 1] - ways[:, 0]
    stops: tuple[list[float], list[float]] = ([], [])

    def place(way: int, share: float) -> Array:
        return ways[way, 0] + share * along[way]

    links = []
    for side in sides:
        outside = _cross(along, side.place - ways[:, 0]) * (1, -1) > 0
        if np.count_nonzero(outside) != 1:
            return None
        way = int(outside.argmax())
        slant = _cross(along[way], side.heading)
        share = _cross(side.place - ways[way, 0], side.heading) / slant if slant else 0.5
        stops[way].append(float(np.clip(share, 0.05, 0.95)))
        links.append(np.array([side.place, place(way, stops[way][-1])]))
    # A side road crosses to the road opposite it, or else straight over.
    near = math.dist(*ways[:, 0]) / math.hypot(*along[0])
    rungs = {
        (share, _opposite(share, stops[1 - way], near))[:: 1 - 2 * way]
        for way in (0, 1)
        for share in stops[way]
    }
    crossings = [np.array([place(0, one), place(1, other)]) for one, other in sorted(rungs)]
    for way in (0, 1):
        cuts = [place(way, share) for share in sorted({rung[way] for rung in rungs})]
        links += [np.array(ends) for ends in pairwise([ways[way, 0], *cuts, ways[way, 1]])]
    if not all(_on_road(link, clearance) for link in links):
        return None
    return links + [link for link in crossings if _on_road(link, clearance)]


def _opposite(share: float, others: list[float], near: float) -> float:
    nearest = min(others, key=lambda other: abs(other - share), default=share)
    return nearest if abs(nearest - share) < near else share


def _on_road(ends: Array, clearance: Raster) -> bool:
    steps = math.ceil(2 * math.dist(*ends) / clearance.pixel_m) + 1
    return bool(clearance.at(np.linspace(ends[0], ends[1], steps)).min() > clearance.pixel_m / 2)


def _cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
