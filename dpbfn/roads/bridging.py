"""Closes gaps under trees and shadows, where direction and probability support it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely

from ..geo.grid import Array
from ..shared.levels import CERTAIN
from .graph import Edge, Graph, Node
from .paths import Paths, distances_along
from .rasters import Raster

LONGEST_M = 60
LONGEST_TO_SIDE_M = 35
WIDEST_ANGLE = math.radians(40)
#: The mean probability that a bridge needs: nothing when short, rising to this at full length.
NEEDED_PROBABILITY = 0.25
FREE_M = 12
#: A bridge must save a detour of this many times its length, and this much more.
DETOUR_FACTOR, DETOUR_EXTRA_M = 3, 20
SNAP_M = 5
SHORTEST_DEAD_END_M = 5
SIDE_ANGLES = np.radians([0, -12, 12, -25, 25])


class Gap(NamedTuple):
    """From a dead end to another, or to the `side` of an edge. `angle` is how far off it points."""

    start: Node
    end: Node
    angle: float
    side: Edge | None = None


def bridge(graph: Graph, probability: Raster, barred: Raster) -> None:
    """Bridges never cross `barred`: no-data, and ground that the user called not road."""
    if not (headings := graph.dead_ends(SHORTEST_DEAD_END_M)):
        return
    edges = list(graph)
    index = shapely.STRtree(Paths.of([edge.points for edge in edges]).lines())
    if not (gaps := [*facing(headings), *_side_hits(headings, index, edges)]):
        return
    gaps, spans = _supported(gaps, probability, barred, index)
    crossing = shapely.STRtree(spans).query(spans, "intersects")
    blocked = np.zeros(len(gaps), bool)
    parts: dict[Edge, list[Edge]] = {}
    for number, (start, end, _, side) in enumerate(gaps):
        if blocked[number] or graph.degree(start) != 1 or (not side and graph.degree(end) != 1):
            continue
        if side:
            end = _node_at(graph, parts.setdefault(side, [side]), end)
        if end not in graph.within(start, DETOUR_FACTOR * math.dist(start, end) + DETOUR_EXTRA_M):
            graph.add(Edge(np.array([start, end]), bridged=True))
            blocked[crossing[1, crossing[0] == number]] = True
    graph.dissolve()


def facing(headings: dict[Node, Array], longest: float = LONGEST_M) -> list[Gap]:
    """Pairs of dead ends that point at each other."""
    nodes = sorted(headings)
    places, ahead = np.array(nodes), np.array([headings[node] for node in nodes])
    points = shapely.points(places)
    first, second = shapely.STRtree(points).query(points, "dwithin", longest)
    first, second = first[first < second], second[first < second]
    across = places[second] - places[first]
    length = np.hypot(*across.T)
    cosine = np.minimum((ahead[first] * across).sum(1), -(ahead[second] * across).sum(1)) / length
    angle = np.arccos(cosine.clip(-1, 1))
    # Across a very short gap, the direction from one end to the other means little.
    aimed = angle < np.where(length < FREE_M, 2 * WIDEST_ANGLE, WIDEST_ANGLE)
    return [
        Gap(nodes[one], nodes[other], off)
        for one, other, off in zip(first[aimed], second[aimed], angle[aimed], strict=True)
    ]


def _supported(
    gaps: list[Gap], probability: Raster, barred: Raster, roads: shapely.STRtree
) -> tuple[list[Gap], Array]:
    """The gaps that may be bridged, best first, and the line across each without its very ends."""
    ends = np.array([gap[:2] for gap in gaps])
    across = ends[:, 1] - ends[:, 0]
    length, to_side = np.hypot(*across.T), np.array([gap.side is not None for gap in gaps])
    places = ends[:, :1] + np.linspace(0.02, 0.98, 50)[:, None] * across[:, None]
    # Capped, or a span that runs along a road would outbid the one that crosses the gap.
    middle = probability.at(places[:, 10:-10].reshape(-1, 2)).reshape(len(gaps), -1)
    support = np.minimum(middle / CERTAIN, 0.5).mean(1)
    needed = NEEDED_PROBABILITY * (length - FREE_M) / (LONGEST_M - FREE_M) * (1 + to_side)
    good = (support >= needed) & ~barred.at(places.reshape(-1, 2)).reshape(len(gaps), -1).any(1)
    spans = shapely.linestrings(places[:, [0, -1]])
    good[roads.query(spans, "intersects")[0]] = False
    cost = (
        length * (1 + np.array([gap.angle for gap in gaps])) * (1.1 - support) * (1 + to_side / 2)
    )
    order = np.flatnonzero(good)[np.argsort(cost[good])]
    return [gaps[number] for number in order], spans[order]


def _side_hits(headings: dict[Node, Array], index: shapely.STRtree, edges: list[Edge]) -> list[Gap]:
    """Where rays from the dead ends strike other roads."""
    nodes = list(headings)
    ahead = np.array([headings[node] for node in nodes])
    angles = (np.arctan2(ahead[:, 1], ahead[:, 0])[:, None] + SIDE_ANGLES).ravel()
    origins = np.repeat(nodes, len(SIDE_ANGLES), axis=0)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    rays = shapely.linestrings(
        np.stack([origins + directions, origins + LONGEST_TO_SIDE_M * directions], 1)
    )
    ray, line = index.query(rays, "intersects")
    hits = shapely.intersection(rays[ray], index.geometries[line])
    places, hit = shapely.get_coordinates(hits, return_index=True)
    source, turn = np.divmod(ray[hit], len(SIDE_ANGLES))
    return [
        Gap(nodes[node], tuple(place), angle, edges[edge])
        for node, place, angle, edge in zip(
            source, places.tolist(), abs(SIDE_ANGLES[turn]), line[hit], strict=True
        )
    ]


def _node_at(graph: Graph, parts: list[Edge], place: Node) -> Node:
    """A node at `place` on an edge, which is now in `parts`: one that is close by, or a new one."""
    offsets = [np.abs(part.points - place).sum(1) for part in parts]
    number = min(range(len(parts)), key=lambda n: offsets[n].min())
    edge, vertex = parts[number], offsets[number].argmin()
    along = distances_along(edge.points)[vertex]
    if min(along, edge.length - along) < SNAP_M:
        return edge.start if 2 * along < edge.length else edge.end
    halves = [
        Edge(edge.points[: vertex + 1], length=along),
        Edge(edge.points[vertex:], length=edge.length - along),
    ]
    graph.remove(edge)
    for half in halves:
        graph.add(half)
    parts[number : number + 1] = halves
    return halves[0].end
