"""Where lines join, and the cutting of lines there. Coordinates are metres."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..geo.grid import Array
from .paths import Paths

#: Closer than this, things touch. Snapping and reprojection leave gaps of a few millimetres.
TOUCH_M = 0.01
#: Two lines that cross this close to an end that they share are joined well enough already.
HOOK_M = 2.0


class Segments:
    """The straight steps of some lines, in order. None may have zero length."""

    def __init__(self, lines: Array) -> None:
        self.paths = paths = paths_of(lines)
        self.vertex = np.delete(np.arange(len(paths.points)), paths.last)
        self.line, self.start = paths.owner[self.vertex], paths.points[self.vertex]
        self.end = paths.points[self.vertex + 1]
        self.length = np.hypot(*(self.end - self.start).T)
        self.unit = (self.end - self.start) / self.length[:, None]
        self.along = paths.along[self.vertex]

    def offsets(self, segment: Array, points: Array) -> Array:
        """How far along these segments the points lie. That may be past either end."""
        return ((points - self.start[segment]) * self.unit[segment]).sum(-1)

    def at(self, segment: Array, offsets: Array) -> Array:
        offsets = offsets.clip(0, self.length[segment])
        return self.start[segment] + offsets[:, None] * self.unit[segment]


def paths_of(lines: Array) -> Paths:
    return Paths(shapely.get_coordinates(lines), shapely.get_num_coordinates(lines).astype(int))


def lines_of(paths: Sequence[Array]) -> Array:
    return Paths.of(paths).lines() if len(paths) else np.empty(0, object)


def ends_of(lines: Array) -> Array:
    """(line, start or end, xy)."""
    paths = paths_of(lines)
    return np.stack([paths.points[paths.first], paths.points[paths.last]], 1)


def spread(counts: Array) -> tuple[Array, Array]:
    """Each index as often as `counts` says, and beside it 0, 1, 2..."""
    index = np.repeat(np.arange(len(counts)), counts)
    return index, np.arange(len(index)) - (counts.cumsum() - counts)[index]


def groups_of(count: int, links: Array) -> Array:
    """A label for each of `count` things, shared by those that `links` (N, 2) connect."""
    if not len(links):
        return np.arange(count)
    matrix = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    return connected_components(matrix, directed=False)[1]


def snapped(points: Array, targets: Array, reach_m: float) -> Array:
    if not len(targets):
        return points
    distance, nearest = KDTree(targets).query(points)
    return np.where((distance <= reach_m)[..., None], targets[nearest], points)


def distinct(*ranks: Array) -> Array:
    """One point of each group that touch. A point of an earlier rank is preferred."""
    # As complex numbers, which sort many times faster than rows do.
    keys = np.concatenate([np.unique(rank[..., 0] + 1j * rank[..., 1]) for rank in ranks])
    keys = keys[np.sort(np.unique(keys, return_index=True)[1])]
    points = np.column_stack([keys.real, keys.imag])
    groups = groups_of(len(points), KDTree(points).query_pairs(TOUCH_M, output_type="ndarray"))
    return points[np.unique(groups, return_index=True)[1]]


def nodes_of(lines: Array, levels: Array) -> Array:
    """All ends, and the places where lines of one level cross."""
    one, other = shapely.STRtree(lines).query(lines, "intersects")
    wanted = (one < other) & (levels[one] == levels[other])
    crossed = np.vstack([crossings(lines[one[wanted]], lines[other[wanted]]), _knots(lines)])
    return distinct(ends_of(lines), snapped(crossed, shapely.get_coordinates(lines), TOUCH_M))


def untangled(lines: Array) -> tuple[Array, Array]:
    """A network cut where its lines still cross, and each piece's line."""
    one, other = shapely.STRtree(lines).query(lines, "crosses")
    crossed = crossings(lines[one[one < other]], lines[other[one < other]])
    return cut(lines, distinct(_knots(lines), crossed))


def _knots(lines: Array) -> Array:
    """Where lines cross themselves, and the ends of those that do."""
    return ends_of(shapely.get_parts(shapely.node(lines[~shapely.is_simple(lines)]))).reshape(-1, 2)


def crossings(first: Array, second: Array) -> Array:
    """Where pairs of lines must be given a node in order to join."""
    points, pair = meetings(first, second)
    one, other = ends_of(first)[pair], ends_of(second)[pair]
    shared = (np.linalg.norm(one[:, :, None] - other[:, None], axis=-1) <= TOUCH_M).any(2)
    return points[~(shared & (np.linalg.norm(one - points[:, None], axis=-1) < HOOK_M)).any(1)]


def meetings(first: Array, second: Array) -> tuple[Array, Array]:
    """The points where pairs of lines cross, or begin or cease to overlap, and each one's pair."""
    shared = shapely.intersection(first, second)
    overlaps = np.flatnonzero(shapely.get_dimensions(shared) == 1)
    parts, pair = shapely.get_parts(shared, return_index=True)
    single = shapely.get_dimensions(parts) == 0
    places = np.append(parts[single], shapely.boundary(shapely.line_merge(shared[overlaps])))
    points, number = shapely.get_coordinates(places, return_index=True)
    return points, np.append(pair[single], overlaps)[number]


def cut(lines: Array, nodes: Array) -> tuple[Array, Array]:
    """The lines in pieces that end exactly on the nodes they touch, and each piece's line."""
    if not (len(lines) and len(nodes)):
        return lines, np.arange(len(lines))
    steps = Segments(lines)
    paths = steps.paths
    segment, offset, place = _passes(steps, lines, nodes)
    points, ends = paths.points.copy(), np.append(paths.first, paths.last)
    points[ends] = snapped(points[ends], nodes, 2 * TOUCH_M)
    # A node stands in for a vertex that it touches.
    keep = np.ones(len(points), bool)
    for vertex in (steps.vertex[segment], steps.vertex[segment] + 1):
        keep[vertex[np.hypot(*(points[vertex] - place).T) <= 2 * TOUCH_M]] = False
    keep[ends] = True
    opens = np.zeros(len(points), bool)
    opens[paths.first] = True
    # Each node goes in twice: it closes one piece and opens the next.
    at = steps.vertex[segment] + 0.25 + 0.5 * offset / steps.length[segment]
    order = np.argsort(np.concatenate([np.flatnonzero(keep), at.repeat(2)]), kind="stable")
    opens = np.concatenate([opens[keep], np.arange(2 * len(at)) % 2 == 1])[order]
    owner = np.concatenate([paths.owner[keep], steps.line[segment].repeat(2)])[order]
    xy = np.vstack([points[keep], place.repeat(2, 0)])[order]
    pieces = shapely.linestrings(xy, indices=opens.cumsum() - 1)
    real = shapely.length(pieces) > 0
    return shapely.remove_repeated_points(pieces[real]), owner[opens][real]


def _passes(steps: Segments, lines: Array, nodes: Array) -> tuple[Array, Array, Array]:
    """Each time that a line passes a node between its ends: segment, offset on it, and node."""
    node, line = shapely.STRtree(lines).query(shapely.points(nodes), "dwithin", TOUCH_M)
    pair, step = spread(steps.paths.sizes[line] - 1)
    node, line = node[pair], line[pair]
    segment = steps.paths.first[line] - line + step
    offset = steps.offsets(segment, nodes[node]).clip(0, steps.length[segment])
    along = steps.along[segment] + offset
    hits = np.flatnonzero(
        (np.hypot(*(steps.at(segment, offset) - nodes[node]).T) <= TOUCH_M)
        & (np.minimum(along, steps.paths.lengths[line] - along) > 2 * TOUCH_M)
    )
    # Both segments at a vertex see the same pass.
    same = (np.diff(pair[hits], prepend=-1) == 0) & (np.diff(along[hits], prepend=0) < 4 * TOUCH_M)
    hits = hits[~same]
    return segment[hits], offset[hits], nodes[node[hits]]
