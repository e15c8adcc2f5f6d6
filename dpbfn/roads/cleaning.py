"""Removes what thinning invents: spurs, ladders, doubled junctions and specks.

`clearance` is each road pixel's distance to the nearest other pixel: about half the local width.
"""

from __future__ import annotations

from itertools import compress

import numpy as np

from ..geo.grid import Array
from ..shared.levels import CERTAIN
from .graph import Edge, Graph, Node
from .paths import STATION_M, Paths
from .rasters import Raster

#: A dead end must reach this many half-widths from its junction, and this far past the kerb.
SPUR_FACTOR, SPUR_EXTRA_M = 1.5, 4
SHORTEST_LOOP_M = 20
SHORTEST_NETWORK_M = 25
#: A line is faint while its confidence is less than this far from the threshold to certainty.
FAINT_BELOW = 0.6
LONGEST_FAINT_M = 50
#: Two arms that are this straight across a crossing are one road.
STRAIGHT_COSINE = 0.94


def prune(graph: Graph, clearance: Raster) -> None:
    for _ in range(3):
        for edge in graph:
            if edge.start == edge.end and edge.length < SHORTEST_LOOP_M:
                graph.remove(edge)
        spurs = [edge for edge in graph.loose() if _is_spur(graph, edge, clearance)]
        for edge in sorted(spurs, key=lambda spur: (spur.length, spur.start)):
            # Of a forked end, the longer prong stays, as the road's own end.
            if max(graph.degree(edge.start), graph.degree(edge.end)) > 2:
                graph.remove(edge)
        graph.dissolve()
        if not spurs:
            break


def _is_spur(graph: Graph, edge: Edge, clearance: Raster) -> bool:
    """`edge` starts or ends at a dead end."""
    root = edge.end if graph.degree(edge.start) == 1 else edge.start
    longest = SPUR_FACTOR * clearance.under(root) + SPUR_EXTRA_M
    return graph.degree(root) > 2 and edge.length < longest


def merge_junctions(graph: Graph, clearance: Raster) -> None:
    """Thinning splits a crossroads into two forks, the further apart the sharper its angle."""
    widths = {
        edge: clearance.under(edge.start) + clearance.under(edge.end)
        for edge in graph
        if edge.start != edge.end and min(graph.degree(edge.start), graph.degree(edge.end)) > 2
    }
    links = [edge for edge, width in widths.items() if edge.length < 0.9 * width]
    forks = {
        edge: width
        for edge, width in widths.items()
        if 0.9 * width <= edge.length < 3 * width
        and graph.degree(edge.start) + graph.degree(edge.end) == 6
    }
    links += _crossings(graph, forks) if forks else []
    members: dict[Node, list[Node]] = {}
    for edge in sorted(links, key=lambda link: (link.length, min(link.start, link.end))):
        first, second = (members.get(node, [node]) for node in (edge.start, edge.end))
        joined = first if first is second else first + second
        widest = max(clearance.under(node) for node in joined)
        # Without this limit a ladder would collapse into one point.
        if len(joined) == 2 or np.ptp(joined, axis=0).max() < 3 * widest:
            members.update(dict.fromkeys(joined, joined))
            graph.remove(edge)
    graph.move({node: np.mean(sorted(group), axis=0) for node, group in members.items()})
    graph.dissolve()


def _crossings(graph: Graph, links: dict[Edge, float]) -> list[Edge]:
    """The links between two forks whose four arms form two straight roads."""
    arms = Paths.of(
        [
            arm.leaving(node)
            for link in links
            for node in (link.start, link.end)
            for arm in graph.at[node]
            if arm is not link
        ]
    )
    every, width = np.arange(4 * len(links)), np.repeat(list(links.values()), 4)
    place = arms.at(every, width).reshape(-1, 4, 2)
    heading = arms.heading(every, width / 2, 2.5 * width).reshape(-1, 4, 2)

    def straight(one: int, other: int) -> Array:
        across = place[:, one] - place[:, other]
        outward = np.minimum(
            (heading[:, one] * across).sum(1), -(heading[:, other] * across).sum(1)
        )
        return outward > STRAIGHT_COSINE * np.hypot(*across.T)

    crossing = (straight(0, 2) & straight(1, 3)) | (straight(0, 3) & straight(1, 2))
    return list(compress(links, crossing))


def prune_faint(graph: Graph, probability: Raster, level: int) -> None:
    """Remove short dead ends that barely pass `level`, and bridges that then lead nowhere."""
    sure = level + FAINT_BELOW * (CERTAIN - level)
    if loose := [edge for edge in graph.loose() if edge.length < LONGEST_FAINT_M]:
        stations = Paths.of([edge.points for edge in loose]).resampled(STATION_M)
        for edge in compress(loose, stations.means(probability.at(stations.points)) < sure):
            graph.remove(edge)
    for node in list(graph.at):
        if _is_hairpin(graph, node):
            graph.remove(graph.at[node][0])
    while dangling := [edge for edge in graph.loose() if edge.bridged]:
        for edge in dangling:
            graph.remove(edge)
    graph.dissolve()


def _is_hairpin(graph: Graph, node: Node) -> bool:
    """Two bridges came from the same side to a line that is now gone."""
    if graph.degree(node) != 2 or not all(edge.bridged for edge in graph.at[node]):
        return False
    one, other = (np.subtract(edge.other(node), node) for edge in graph.at[node])
    return bool(one @ other > 0)


def drop_specks(graph: Graph, keep: Raster, clearance: Raster) -> None:
    """Remove short networks and blobs, unless they reach a pixel of `keep`."""
    for edge in graph:
        if edge not in graph:
            continue
        shortest = max(SHORTEST_NETWORK_M, 2 * clearance.under(edge.start))
        if edge.length >= shortest:
            continue
        nodes = graph.within(edge.start, shortest)
        edges = {near: None for node in nodes for near in graph.at[node]}
        if sum(near.length for near in edges) < shortest and not any(
            keep.under(node) for node in nodes
        ):
            for near in edges:
                graph.remove(near)
