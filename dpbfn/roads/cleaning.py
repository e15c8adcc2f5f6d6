"""Removes what thinning invents: spurs, ladders, doubled junctions and specks.

`clearance` is each road pixel's distance to the nearest other pixel: about half the local width.
"""

from __future__ import annotations

import numpy as np

from ..imagery.grid import Array
from .graph import Edge, Graph, Node

#: A dead end must reach this many half-widths from its junction, and this far past the kerb.
SPUR_FACTOR, SPUR_EXTRA_PX = 1.5, 4
SHORTEST_LOOP_PX = 20
SHORTEST_NETWORK_PX = 25
#: Two arms that are this straight across a crossing are one road.
STRAIGHT_COSINE = 0.94


def radius_at(clearance: Array, node: Node) -> float:
    return float(clearance[_pixel(clearance, node)])


def _pixel(image: Array, node: Node) -> tuple[int, int]:
    return min(int(node[1]), image.shape[0] - 1), min(int(node[0]), image.shape[1] - 1)


def prune(graph: Graph, clearance: Array) -> None:
    for _ in range(3):
        for edge in graph:
            if edge.start == edge.end and edge.length < SHORTEST_LOOP_PX:
                graph.remove(edge)
        spurs = [edge for edge in graph if _is_spur(graph, edge, clearance)]
        for edge in sorted(spurs, key=lambda spur: (spur.length, spur.start)):
            # Of a forked end, the longer prong stays, as the road's own end.
            if max(graph.degree(edge.start), graph.degree(edge.end)) > 2:
                graph.remove(edge)
        graph.dissolve()


def _is_spur(graph: Graph, edge: Edge, clearance: Array) -> bool:
    tip, root = sorted((edge.start, edge.end), key=graph.degree)
    if graph.degree(tip) != 1 or graph.degree(root) < 3:
        return False
    return edge.length < SPUR_FACTOR * radius_at(clearance, root) + SPUR_EXTRA_PX


def merge_junctions(graph: Graph, clearance: Array) -> None:
    """Thinning splits a crossroads into two forks, the further apart the sharper its angle."""
    links = [edge for edge in graph if _is_inside_junction(graph, edge, clearance)]
    members: dict[Node, list[Node]] = {}
    for edge in sorted(links, key=lambda link: (link.length, min(link.start, link.end))):
        first, second = (members.get(node, [node]) for node in (edge.start, edge.end))
        joined = first if first is second else first + second
        widest = max(radius_at(clearance, node) for node in joined)
        # Without this limit a ladder would collapse into one point.
        if len(joined) == 2 or np.ptp(joined, axis=0).max() < 3 * widest:
            members.update(dict.fromkeys(joined, joined))
            graph.remove(edge)
    centres = {node: np.mean(sorted(group), axis=0) for node, group in members.items()}
    for edge in graph:
        if edge.start in centres or edge.end in centres:
            start, end = centres.get(edge.start, edge.start), centres.get(edge.end, edge.end)
            graph.replace(edge, np.vstack([start, edge.points[1:-1], end]))
    graph.dissolve()


def _is_inside_junction(graph: Graph, edge: Edge, clearance: Array) -> bool:
    ends = (edge.start, edge.end)
    if edge.start == edge.end or min(map(graph.degree, ends)) < 3:
        return False
    width = sum(radius_at(clearance, node) for node in ends)
    if edge.length < 0.9 * width:
        return True
    if edge.length > 3 * width or max(map(graph.degree, ends)) > 3:
        return False
    here, there = (
        [
            (arm.at(node, width), arm.heading(node, width / 2, 2.5 * width))
            for arm in graph.at[node]
            if arm is not edge
        ]
        for node in ends
    )
    return any(all(map(_in_line, here, order)) for order in (there, there[::-1]))


def _in_line(first: tuple[Array, Array], second: tuple[Array, Array]) -> bool:
    """Whether two arms, each a place and a heading, lead straight away from each other."""
    across = first[0] - second[0]
    least = STRAIGHT_COSINE * np.hypot(*across)
    return bool(first[1] @ across > least and -second[1] @ across > least)


def drop_specks(graph: Graph, keep: Array, clearance: Array) -> None:
    """Remove short networks and blobs, unless they reach a pixel of `keep`."""
    for edge in graph:
        if edge not in graph:
            continue
        shortest = max(SHORTEST_NETWORK_PX, 2 * radius_at(clearance, edge.start))
        if edge.length >= shortest:
            continue
        nodes = graph.within(edge.start, shortest)
        edges = {near: None for node in nodes for near in graph.at[node]}
        if sum(near.length for near in edges) < shortest and not any(
            keep[_pixel(keep, node)] for node in nodes
        ):
            for near in edges:
                graph.remove(near)
