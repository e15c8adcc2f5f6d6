"""The found lines after fitting: cut where they meet the user's, rid of slivers, and merged."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import shapely

from ...geo.grid import Array
from ..graph import Edge, Graph, Node
from ..noding import crossings, cut, distinct, ends_of, lines_of, meetings, paths_of
from .own import OwnLines

#: A sliver's ends are also joined by the user's lines, within this many times its length.
DETOUR = 1.5
#: A changed line must lead this many times as far as a user's line reaches.
STUB_REACHES = 2


@dataclass(frozen=True, eq=False)
class Part:
    """`origins` are the found lines that it is made of, each with its weight in the whole."""

    edge: Edge
    origins: tuple[tuple[int, float], ...]
    #: It is a stub if it is shorter than this and leads nowhere.
    stub_m: float = 0
    #: It may be a sliver within this distance of the user's lines. 0 if it was not changed.
    reach_m: float = 0
    #: Whether it is what is left of a line of which more was dropped.
    is_rest: bool = False

    @classmethod
    def of(cls, points: Array, line: int, reach_m: float = 0, is_rest: bool = False) -> Part:
        edge = Edge(points)
        return cls(edge, ((line, edge.length),), STUB_REACHES * reach_m, reach_m, is_rest)


def shapes_of(parts: Sequence[Part]) -> Array:
    return lines_of([part.edge.points for part in parts])


def noded(parts: Sequence[Part], own: OwnLines, reach_m: Array) -> list[Part]:
    """Cut where they cross each other or a user's line on the ground, or pass a node."""
    shapes = shapes_of(parts)
    others = np.append(shapes, own.on_ground.geometries)
    one, other = np.hstack(
        [
            shapely.STRtree(shapes).query(shapes, "intersects"),
            own.on_ground.query(shapes, "intersects") + [[0], [len(shapes)]],
        ]
    )
    crossed = crossings(shapes[one[one < other]], others[other[one < other]])
    return cut_parts(parts, distinct(own.nodes, ends_of(shapes), crossed), reach_m)


def cut_parts(parts: Sequence[Part], nodes: Array, reach_m: Array) -> list[Part]:
    pieces, owner = cut(shapes_of(parts), nodes)
    counts, result = np.bincount(owner), []
    for piece, number in zip(pieces, owner.tolist(), strict=True):
        part = parts[number]
        stub_m = STUB_REACHES * reach_m[part.origins[0][0]] if counts[number] > 1 else part.stub_m
        result.append(replace(part, edge=Edge(shapely.get_coordinates(piece)), stub_m=stub_m))
    return result


def outside(parts: Sequence[Part], areas: Array, reach_m: Array) -> list[Part]:
    if not len(areas):
        return list(parts)
    shapes, borders = shapes_of(parts), shapely.boundary(areas)
    border, part = shapely.STRtree(shapes).query(borders, "intersects")
    crossed = meetings(shapes[part], borders[border])[0]
    parts = cut_parts(parts, distinct(ends_of(shapes), crossed), reach_m)
    middles = shapely.line_interpolate_point(shapes_of(parts), 0.5, normalized=True)
    inside = set(shapely.STRtree(middles).query(areas, "intersects")[1].tolist())
    return [part for number, part in enumerate(parts) if number not in inside]


def away_from(parts: Sequence[Part], lines: Array, reach_m: float) -> list[Part]:
    """The parts that do not lie wholly within reach of some lines."""
    if not len(lines):
        return list(parts)
    shapes, index, keep = shapes_of(parts), shapely.STRtree(lines), np.ones(len(parts), bool)
    middles = shapely.line_interpolate_point(shapes, 0.5, normalized=True)
    near = np.unique(index.query(middles, "dwithin", reach_m)[0])
    keep[near] = _farthest_m(shapes[near], index) > reach_m
    return list(compress(parts, keep))


def _farthest_m(lines: Array, others: shapely.STRtree) -> Array:
    """How far each line strays from the others."""
    points, line = shapely.get_coordinates(shapely.segmentize(lines, 2), return_index=True)
    (point, _), apart_m = others.query_nearest(shapely.points(points), return_distance=True)
    farthest = np.zeros(len(lines))
    np.maximum.at(farthest, line[point], apart_m)
    return farthest


def without_slivers(parts: Sequence[Part], own: OwnLines) -> list[Part]:
    """A sliver stays close to the user's lines, ends on them, and joins nothing that needs it."""
    shapes = shapes_of(parts)
    ends, reach_m = ends_of(shapes), np.array([part.reach_m for part in parts])
    is_rest = np.array([part.is_rest for part in parts], bool)
    suspects = np.flatnonzero((reach_m > 0) & own.touch(ends[:, 0]) & own.touch(ends[:, 1]))
    strays = np.zeros(len(parts))
    strays[suspects] = _farthest_m(shapes[suspects], own.index) / reach_m[suspects]
    # Where a found line wavers between two of the user's, the rest of it is no link between them.
    rests = suspects[is_rest[suspects] & (strays[suspects] <= 1)]
    keep = np.ones(len(parts), bool)
    keep[rests] = own.are_dead_ends(ends[rests]).any(1)
    suspects = suspects[keep[suspects] & (strays[suspects] <= 1 + is_rest[suspects])]
    if len(suspects):
        near = np.unique(own.index.query(shapes[suspects], "dwithin", 4 * reach_m[suspects])[1])
        graph = Graph.of(paths_of(cut(own.lines[near], distinct(ends[suspects], own.nodes))[0]))
        for number in suspects.tolist():
            edge = parts[number].edge
            keep[number] = edge.end not in graph.within(edge.start, DETOUR * edge.length + 2)
    return list(compress(parts, keep))


def without_stubs(parts: Sequence[Part], own: OwnLines) -> list[Part]:
    short = [part for part in parts if part.edge.length < part.stub_m]
    joined = own.touch(ends_of(shapes_of(short)).reshape(-1, 2)).reshape(-1, 2)
    arms = Counter(node for part in parts for node in (part.edge.start, part.edge.end))
    stubs = {
        part
        for part, (start, end) in zip(short, joined, strict=True)
        if (arms[part.edge.start] == 1 and not start) or (arms[part.edge.end] == 1 and not end)
    }
    return [part for part in parts if part not in stubs]


def merged(parts: Sequence[Part], allowed: Callable[[Node, Part, Part], bool]) -> list[Part]:
    """Parts are joined at the nodes that have just two arms, where that is `allowed`."""
    at: dict[Node, list[Part]] = defaultdict(list)
    left = dict.fromkeys(parts)
    for part in parts:
        at[part.edge.start].append(part)
        at[part.edge.end].append(part)
    for node in sorted(at):
        if len(at[node]) != 2:
            continue
        first, second = at[node]
        if first is second or not allowed(node, first, second):
            continue
        points = np.vstack([first.edge.leaving(node)[::-1], second.edge.leaving(node)[1:]])
        both = replace(first, edge=Edge(points), origins=first.origins + second.origins)
        for part in (first, second):
            del left[part]
            arms = at[part.edge.other(node)]
            arms[arms.index(part)] = both
        left[both] = None
    return list(left)
