"""The last step: no line may end just short of another without joining it."""

from __future__ import annotations

import numpy as np
import shapely

from ..geo.grid import Window
from .graph import Edge, Graph, Node
from .paths import Paths
from .pieces import split_at

#: One metre, with room for the simplifying of lines when they are stored.
TOUCH_M = 1.5
#: Two lines between the same nodes are one road, if both are shorter than this.
SLIVER_M = 8
#: A join moves a line a little, which may bring it close to another end.
MOST_ROUNDS = 6


def clip(graph: Graph, window: Window, pixel_m: float) -> None:
    """Lines that meet just outside a raster end side by side at its edge, and must be joined."""
    if not (edges := list(graph)):
        return
    lowest, highest = Paths.of([edge.points for edge in edges]).boxes()
    # A little inside, so that no later cut along the same edge takes off more.
    low = np.array([window.col, window.row]) * pixel_m
    high = (np.array([window.right, window.bottom]) - 0.002) * pixel_m
    for number in np.flatnonzero(((lowest < low) | (highest > high)).any(1)):
        graph.remove(edge := edges[number])
        for points, inside, _ in split_at(edge.points / pixel_m, window):
            if inside:
                part = (points * pixel_m).clip(low, high)
                # Scaling there and back must not part a line from its nodes.
                for end in (0, -1):
                    if np.abs(part[end] - edge.points[end]).max() < 1e-6:
                        part[end] = edge.points[end]
                graph.add(Edge(part, edge.bridged))


def join_near_ends(graph: Graph) -> None:
    for _ in range(MOST_ROUNDS):
        if not (misses := _near_misses(graph)):
            break
        for node, edge in misses:
            if edge in graph and graph.degree(node):
                _join(graph, node, edge)
        graph.dissolve()


def _near_misses(graph: Graph) -> list[tuple[Node, Edge]]:
    if not (edges := list(graph)):
        return []
    nodes = sorted(graph.at)
    lines = shapely.STRtree(Paths.of([edge.points for edge in edges]).lines())
    pairs = lines.query(shapely.points(nodes), "dwithin", TOUCH_M).T.tolist()
    near = ((nodes[node], edges[edge]) for node, edge in pairs)
    return [(node, edge) for node, edge in near if node not in (edge.start, edge.end)]


def _join(graph: Graph, node: Node, edge: Edge) -> None:
    along = shapely.linestrings(edge.points).project(shapely.Point(node))
    graph.move({graph.node_on(edge, along, TOUCH_M): node})
    shortest: dict[Node, Edge] = {}
    for arm in sorted(dict.fromkeys(graph.at[node]), key=lambda arm: arm.length):
        other = arm.other(node)
        doubled = shortest.setdefault(other, arm) is not arm
        if arm.length < SLIVER_M and (other == node or doubled):
            graph.remove(arm)
