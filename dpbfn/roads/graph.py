"""A road graph, with coordinates in metres."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from ..geo.grid import Array
from .paths import Paths, distances_along

Node = tuple[float, float]
#: A dead end's heading is taken between these distances from its tip.
HEADING_SPAN_M = (2, 14)


class Edge:
    """A path (N, 2) between two nodes, which are its end points. It is never changed in place."""

    def __init__(self, points: Array, bridged: bool = False, length: float | None = None) -> None:
        self.points, self.bridged = points, bridged
        self.start: Node = tuple(points[0].tolist())
        self.end: Node = tuple(points[-1].tolist())
        self.length = float(distances_along(points)[-1]) if length is None else length

    def other(self, node: Node) -> Node:
        return self.end if node == self.start else self.start

    def leaving(self, node: Node) -> Array:
        return self.points if node == self.start else self.points[::-1]

    def beyond(self, node: Node, distance: float) -> Array:
        """The points that lie more than `distance` along the edge from `node`."""
        points = self.leaving(node)
        return points[distances_along(points) > distance]


class Graph:
    def __init__(self) -> None:
        self.at: dict[Node, list[Edge]] = defaultdict(list)
        self._edges: dict[Edge, None] = {}

    @classmethod
    def of(cls, paths: Paths, wanted: Array | None = None) -> Graph:
        graph = cls()
        for index, (points, length) in enumerate(
            zip(paths.apart(), paths.lengths.tolist(), strict=True)
        ):
            if wanted is None or wanted[index]:
                # Rounded, so that a tie between two lengths falls the same way in every block.
                graph.add(Edge(points, length=round(length, 6)))
        return graph

    def __iter__(self) -> Iterator[Edge]:
        return iter(list(self._edges))

    def __contains__(self, edge: Edge) -> bool:
        return edge in self._edges

    def degree(self, node: Node) -> int:
        return len(self.at.get(node, ()))

    def add(self, edge: Edge) -> None:
        self._edges[edge] = None
        self.at[edge.start].append(edge)
        self.at[edge.end].append(edge)

    def remove(self, edge: Edge) -> None:
        del self._edges[edge]
        for node in (edge.start, edge.end):
            self.at[node].remove(edge)
            if not self.at[node]:
                del self.at[node]

    def move(self, places: Mapping[Node, Node | Array]) -> None:
        """Move nodes, with the ends of their edges. Nodes that come to one place become one."""
        for edge in dict.fromkeys(edge for node in places for edge in self.at.get(node, ())):
            start, end = places.get(edge.start, edge.start), places.get(edge.end, edge.end)
            self.remove(edge)
            self.add(Edge(np.vstack([start, edge.points[1:-1], end]), edge.bridged))

    def node_on(self, edge: Edge, distance: float, snap: float) -> Node:
        """A node `distance` along an edge: an end that is within `snap`, or else a new one."""
        if min(distance, edge.length - distance) < snap:
            return edge.start if 2 * distance < edge.length else edge.end
        along = distances_along(edge.points)
        place = [np.interp(distance, along, axis) for axis in edge.points.T]
        before = Edge(np.vstack([edge.points[along < distance - 1e-6], place]), edge.bridged)
        self.remove(edge)
        self.add(before)
        self.add(Edge(np.vstack([place, edge.points[along > distance + 1e-6]]), edge.bridged))
        return before.end

    def dissolve(self) -> None:
        """Join the edges wherever just two of one kind meet."""
        for node in [node for node, edges in self.at.items() if len(edges) == 2]:
            first, second = self.at[node]
            if first is not second and first.bridged == second.bridged:
                self.remove(first)
                self.remove(second)
                points = np.concatenate([first.leaving(node)[::-1], second.leaving(node)[1:]])
                self.add(Edge(points, first.bridged, first.length + second.length))

    def loose(self) -> list[Edge]:
        """The edges that have a dead end."""
        return list({edges[0]: None for edges in self.at.values() if len(edges) == 1})

    def dead_ends(self, shortest: float = 0) -> dict[Node, Array]:
        """Each one's unit vector, pointing on past the end."""
        ends = {n: e[0] for n, e in self.at.items() if len(e) == 1 and e[0].length > shortest}
        if not ends:
            return {}
        paths = Paths.of([edge.leaving(node) for node, edge in ends.items()])
        return dict(zip(ends, -paths.heading(np.arange(len(ends)), *HEADING_SPAN_M), strict=True))

    def within(self, node: Node, reach: float) -> dict[Node, float]:
        """The nodes that can be driven to within `reach`, with their distances."""
        found, waiting = {node: 0.0}, [node]
        while waiting:
            here = waiting.pop()
            for edge in self.at[here]:
                there, distance = edge.other(here), found[here] + edge.length
                if distance < found.get(there, reach):
                    found[there] = distance
                    waiting.append(there)
        return found
