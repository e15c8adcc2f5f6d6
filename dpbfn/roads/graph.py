"""A road graph in pixel coordinates, where (0.5, 0.5) is the centre of the first pixel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..imagery.grid import Array

Node = tuple[float, float]


class Edge:
    """A path (N, 2) between two nodes, which are its end points. It is never changed in place."""

    def __init__(self, points: Array, bridged: bool = False) -> None:
        self.points, self.bridged = points, bridged
        self.start: Node = tuple(points[0].tolist())
        self.end: Node = tuple(points[-1].tolist())

    @cached_property
    def along(self) -> Array:
        return distances_along(self.points)

    @property
    def length(self) -> float:
        return float(self.along[-1])

    def other(self, node: Node) -> Node:
        return self.end if node == self.start else self.start

    def leaving(self, node: Node) -> Array:
        return self.points if node == self.start else self.points[::-1]

    def at(self, node: Node, distance: float) -> Array:
        """The place `distance` along the edge from `node`."""
        position = distance if node == self.start else self.length - distance
        return np.array([np.interp(position, self.along, axis) for axis in self.points.T])

    def heading(self, node: Node, near: float, far: float) -> Array:
        """The unit vector along the edge between two distances from `node`."""
        step = self.at(node, far) - self.at(node, min(near, self.length / 2))
        return step / max(float(np.hypot(*step)), 1e-9)


class Graph:
    def __init__(self) -> None:
        self.at: dict[Node, list[Edge]] = defaultdict(list)
        self._edges: dict[Edge, None] = {}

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

    def replace(self, old: Edge, *paths: Array) -> None:
        self.remove(old)
        for points in paths:
            self.add(Edge(points, old.bridged))

    def dissolve(self) -> None:
        """Join the edges wherever just two of one kind meet."""
        for node in list(self.at):
            if self.degree(node) != 2:
                continue
            first, second = self.at[node]
            if first is not second and first.bridged == second.bridged:
                self.remove(second)
                self.replace(
                    first, np.vstack([first.leaving(node)[::-1], second.leaving(node)[1:]])
                )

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


def distances_along(points: Array) -> Array:
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def sample(image: Array, points: Array) -> Array:
    """Bilinear values of an image at points (N, 2)."""
    size = np.array(image.shape[::-1]) - 1
    place = np.minimum(np.maximum(points - 0.5, 0), size)
    low = place.astype(int)
    (x0, y0), (x1, y1), (fx, fy) = low.T, np.minimum(low + 1, size).T, (place - low).T
    top = image[y0, x0] * (1 - fx) + image[y0, x1] * fx
    return top * (1 - fy) + (image[y1, x0] * (1 - fx) + image[y1, x1] * fx) * fy
