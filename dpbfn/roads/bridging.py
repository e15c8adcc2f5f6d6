"""Closes gaps under trees and shadows, where direction and probability support it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely

from ..geo.grid import Array
from ..shared.levels import CERTAIN
from . import trails
from .graph import Edge, Graph, Node
from .paths import Paths
from .rasters import Raster

#: Of a straight bridge between two dead ends.
LONGEST_M = 60
WIDEST_ANGLE = math.radians(40)
#: The mean probability that a bridge needs: nothing when short, rising to this at full length.
NEEDED_PROBABILITY = 0.25
FREE_M = 12
#: A bridge must save a detour of this many times its length, and this much more.
DETOUR_FACTOR, DETOUR_EXTRA_M = 3, 20
LONGEST_DETOUR_M = 200
SNAP_M = 5
SHORTEST_DEAD_END_M = 5


class Gap(NamedTuple):
    """From a dead end to another. `angle` is how far off the worse of them points."""

    start: Node
    end: Node
    angle: float


class Span(NamedTuple):
    """A possible bridge, from a dead end to another or to a place on the edge `target`."""

    points: Array
    cost: float
    target: Edge | None = None


def bridge(graph: Graph, probability: Raster, level: int, barred: Raster) -> None:
    """Bridges never cross `barred`: no-data, and ground that the user called not road."""
    if not (headings := graph.dead_ends(SHORTEST_DEAD_END_M)):
        return
    edges = list(graph)
    roads = shapely.STRtree(Paths.of([edge.points for edge in edges]).lines())
    behind = Paths.of([graph.at[tip][0].leaving(tip) for tip in headings])
    spans = _straight(headings, probability)
    for trail in trails.follow(behind, np.array([*headings.values()]), probability, level, roads):
        cost = len(trail.points) * trails.STEP_M + trail.shortfall_m
        spans.append(Span(np.vstack([trail.points, trail.place]), cost, edges[trail.line]))
    if spans:
        spans.sort(key=lambda span: (round(span.cost, 6), *span.points[0]))
        _build(graph, spans, roads, barred)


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


def _straight(headings: dict[Node, Array], probability: Raster) -> list[Span]:
    if not (gaps := facing(headings)):
        return []
    ends = np.array([(gap.start, gap.end) for gap in gaps])
    across = ends[:, 1] - ends[:, 0]
    length = np.hypot(*across.T)
    middle = ends[:, :1] + np.linspace(0.2, 0.8, 30)[:, None] * across[:, None]
    # Capped, or a span that runs along a road would outbid the one that crosses the gap.
    support = np.minimum(probability.at(middle) / CERTAIN, 0.5).mean(1)
    needed = NEEDED_PROBABILITY * (length - FREE_M) / (LONGEST_M - FREE_M)
    cost = length * (1 + np.array([gap.angle for gap in gaps])) * (1.1 - support)
    return [Span(ends[n], cost[n]) for n in np.flatnonzero(support >= needed)]


def _build(graph: Graph, spans: list[Span], roads: shapely.STRtree, barred: Raster) -> None:
    """Add each span in turn, unless it crosses something or is no longer needed."""
    lines = _without_ends(Paths.of([span.points for span in spans])).lines()
    blocked = np.zeros(len(spans), bool)
    blocked[roads.query(lines, "intersects")[0]] = True
    crossing = shapely.STRtree(lines).query(lines, "intersects")
    parts: dict[Edge, list[Edge]] = {}
    for number, (points, _, target) in enumerate(spans):
        start, end = tuple(points[0].tolist()), tuple(points[-1].tolist())
        if blocked[number] or graph.degree(start) != 1 or (not target and graph.degree(end) != 1):
            continue
        if target:
            end = _node_at(graph, parts.setdefault(target, [target]), end)
        edge = Edge(np.vstack([points[:-1], end]), bridged=True)
        detour_m = min(DETOUR_FACTOR * edge.length + DETOUR_EXTRA_M, LONGEST_DETOUR_M)
        if end not in graph.within(start, detour_m) and not _crosses(edge, barred):
            graph.add(edge)
            blocked[crossing[1, crossing[0] == number]] = True
    graph.dissolve()


def _without_ends(paths: Paths) -> Paths:
    """A bridge touches the lines that it joins, and that is no crossing."""
    points = paths.points.copy()
    for end, inward in ((paths.first, 1), (paths.last, -1)):
        points[end] += 0.02 * (paths.points[end + inward] - paths.points[end])
    return Paths(points, paths.sizes)


def _crosses(edge: Edge, barred: Raster) -> bool:
    dense = shapely.segmentize(shapely.linestrings(edge.points), barred.pixel_m / 2)
    return bool(barred.at(shapely.get_coordinates(dense)).any())


def _node_at(graph: Graph, parts: list[Edge], place: Node) -> Node:
    """A node at `place` on an edge, which earlier bridges may have cut into `parts`."""
    point = shapely.Point(place)
    lines = [shapely.linestrings(part.points) for part in parts]
    number = int(shapely.distance(lines, point).argmin())
    node = graph.node_on(parts[number], lines[number].project(point), SNAP_M)
    if parts[number] not in graph:
        parts[number : number + 1] = graph.at[node]
    return node
