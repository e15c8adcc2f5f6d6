"""Closes gaps under trees and shadows, where direction and probability support it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely

from ..imagery.grid import Array
from ..levels import CERTAIN
from .graph import Edge, Graph, Node, sample

LONGEST_PX = 60
LONGEST_TO_SIDE_PX = 35
WIDEST_ANGLE = math.radians(40)
#: The mean probability that a bridge needs: nothing when short, rising to this at full length.
NEEDED_PROBABILITY = 0.15
FREE_PX = 12
#: A bridge must save a detour of this many times its length.
DETOUR_FACTOR = 3
SNAP_PX = 5
SIDE_ANGLES = np.radians([0, -12, 12, -25, 25])


class _Candidate(NamedTuple):
    cost: float
    start: Node
    end: Node
    to_side: bool


def bridge(graph: Graph, probability: Array, barred: Array) -> None:
    """Bridges never cross `barred`: no-data, and ground that the user called not road."""
    headings = {
        node: -edges[0].heading(node, 2, 14)
        for node, edges in graph.at.items()
        if len(edges) == 1 and edges[0].length > 5
    }
    if not headings:
        return
    edges = list(graph)
    index = shapely.STRtree([shapely.linestrings(edge.points) for edge in edges])
    candidates = []
    for start, end, angle, to_side in [*facing(headings), *_side_hits(headings, index)]:
        length = math.dist(start, end)
        path = np.linspace(start, end, math.ceil(length) + 1)
        support = (
            sample(probability, path[len(path) // 5 : len(path) - len(path) // 5]).mean() / CERTAIN
        )
        needed = NEEDED_PROBABILITY * (length - FREE_PX) / (LONGEST_PX - FREE_PX)
        if support >= needed * (2 if to_side else 1) and not sample(barred, path).any():
            cost = length * (1 + angle) * (1.1 - support) * (1.5 if to_side else 1)
            candidates.append(_Candidate(cost, start, end, to_side))
    built: list[shapely.LineString] = []
    for _, start, end, to_side in sorted(candidates):
        if graph.degree(start) != 1 or (not to_side and graph.degree(end) != 1):
            continue
        span = np.array([start, end])
        inner = shapely.linestrings(span + np.array([[0.02], [-0.02]]) * (span[1] - span[0]))
        if len(index.query(inner, "intersects")) or shapely.intersects(inner, built).any():
            continue
        if to_side:
            end = _node_at(graph, end)
        if end not in graph.within(start, DETOUR_FACTOR * math.dist(start, end) + 20):
            graph.add(Edge(np.array([start, end]), bridged=True))
            built.append(inner)
    graph.dissolve()


def facing(
    headings: dict[Node, Array], longest: float = LONGEST_PX
) -> list[tuple[Node, Node, float, bool]]:
    """Pairs of dead ends that point at each other, with the larger of their two angles."""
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
    aimed = angle < np.where(length < FREE_PX, 2 * WIDEST_ANGLE, WIDEST_ANGLE)
    return [
        (nodes[one], nodes[other], off, False)
        for one, other, off in zip(first[aimed], second[aimed], angle[aimed], strict=True)
    ]


def _side_hits(
    headings: dict[Node, Array], index: shapely.STRtree
) -> list[tuple[Node, Node, float, bool]]:
    """Where rays from the dead ends strike other roads."""
    nodes = list(headings)
    ahead = np.array([headings[node] for node in nodes])
    angles = (np.arctan2(ahead[:, 1], ahead[:, 0])[:, None] + SIDE_ANGLES).ravel()
    origins = np.repeat(nodes, len(SIDE_ANGLES), axis=0)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    rays = shapely.linestrings(
        np.stack([origins + directions, origins + LONGEST_TO_SIDE_PX * directions], 1)
    )
    ray, line = index.query(rays, "intersects")
    hits = shapely.intersection(rays[ray], index.geometries[line])
    places, hit = shapely.get_coordinates(hits, return_index=True)
    return [
        (
            nodes[number // len(SIDE_ANGLES)],
            tuple(place),
            abs(SIDE_ANGLES[number % len(SIDE_ANGLES)]),
            True,
        )
        for number, place in zip(ray[hit], places.tolist(), strict=True)
    ]


def _node_at(graph: Graph, place: Node) -> Node:
    """A node of the road at `place`: one that is close by already, or else a new one."""
    edges = list(graph)
    sizes = np.array([len(edge.points) for edge in edges])
    nearest = np.abs(np.vstack([edge.points for edge in edges]) - place).sum(1).argmin()
    number = np.searchsorted(sizes.cumsum(), nearest, side="right")
    edge, vertex = edges[number], nearest - sizes[:number].sum()
    if edge.along[vertex] < SNAP_PX:
        return edge.start
    if edge.length - edge.along[vertex] < SNAP_PX:
        return edge.end
    graph.replace(edge, edge.points[: vertex + 1], edge.points[vertex:])
    return tuple(edge.points[vertex].tolist())
