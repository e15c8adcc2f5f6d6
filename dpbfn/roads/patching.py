"""How a stored network changes after an edit, worked out from the ground around the edit alone.

The network is made again in a zone around the edit, and its lines are joined to the stored ones
where they leave the zone. If they do not fit there, the edit reached further, and the zone grows.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..geo.grid import Array, Window
from ..shared.editing import BY_MODEL, CONFIDENCE, SOURCE, WIDTH
from ..shared.errors import InputError
from ..shared.events import Feedback
from . import centrelines
from .graph import Node
from .lines import Rows, blended, found_rows, pixel_side_m, read_rows
from .network import Splicer
from .noding import cut, distinct, ends_of, lines_of, meetings, paths_of
from .pieces import join
from .source import RoadSource
from .splice import INFLUENCE_M
from .splice.parts import Part, merged
from .splice.stretches import without_straight_vertex

#: The zones that are tried before the whole result. The second only moves the border a little.
ZONES_M = tuple(centrelines.INFLUENCE_M * factor for factor in (1, 1.2, 3))
#: The same ground gives lines this close to each other, whatever window it is seen through.
SAME_M = 0.6
#: The splice places a node on a user's line to within its step, which depends on the window too.
SAME_ON_LINE_M = 1.5
#: Differences that the window can make to a long found line's values.
SAME_VALUE = {WIDTH: 0.35, CONFIDENCE: 0.015}


def changes(source: RoadSource, path: str, edited: Any, feedback: Feedback) -> tuple[Array, Rows]:
    """The ids of the lines to remove, and the lines to add. `edited` is a shape in metres."""
    grid = source.grid
    for reach_m in ZONES_M:
        if patch := _patch(source, path, edited.buffer(reach_m, quad_segs=2), feedback):
            return patch
    everything = shapely.envelope(edited.envelope | grid.to_metres(grid.footprint()))
    patch = _patch(source, path, everything.buffer(ZONES_M[-1], join_style="mitre"), feedback)
    if patch is None:
        raise InputError(f"The lines in {path} are not of this result. Extract the roads again.")
    return patch


def _patch(
    source: RoadSource, path: str, zone: Any, feedback: Feedback
) -> tuple[Array, Rows] | None:
    grid, context = source.grid, zone.buffer(INFLUENCE_M, join_style="mitre")
    shapely.prepare(zone)
    seen = grid.metres_to_pixels(context.envelope.buffer(1.1 * centrelines.MARGIN_M).envelope)
    source = source.around(grid.to_map(seen))
    splicer = Splicer(source.edits)
    ids, stored = read_rows(path, grid.to_map(grid.metres_to_pixels(zone)))
    if any(SOURCE not in values for values in stored.values[:1]):
        raise InputError(f"{path} was made by an earlier DPBFN Roads. Extract the roads again.")
    stored = Rows(splicer.plane.in_metres(stored.lines), stored.values)
    touching = shapely.intersects(zone, stored.lines)
    ids, stored = ids[touching], stored.where(touching)
    margin_px = math.ceil(centrelines.MARGIN_M / pixel_side_m(grid))
    windows = _windows_over(grid.metres_to_pixels(context), grid.window, margin_px)
    pieces = join(piece for window in windows for piece in centrelines.pieces_in(source, window))
    nodes = np.unique(ends_of(stored.lines).reshape(-1, 2), axis=0)
    found = _on_stored_nodes(splicer.found(found_rows(pieces, grid), feedback), nodes, splicer)
    by_model = stored.column(SOURCE, object) == BY_MODEL
    if (grafted := _grafted(found, stored.where(by_model), zone)) is None:
        return None
    fresh = distinct(splicer.own.nodes, ends_of(found.lines))
    every = np.vstack([fresh[_inside(zone, fresh)], nodes[~_inside(zone, nodes)]])
    users = splicer.users(*cut(splicer.own.lines, every))
    new = Rows.of(grafted, users.where(shapely.intersects(zone, users.lines)))
    gone, added = _difference(stored, new)
    return ids[gone], splicer.finished(new.where(added))


def _inside(zone: Any, places: Array) -> Array:
    return shapely.intersects_xy(zone, places[..., 0], places[..., 1])


def _windows_over(region: Any, whole: Window, margin_px: int) -> list[Window]:
    """Few windows that cover a region: a chain of them for the ground along a slanting line."""

    def pixels(windows: list[Window]) -> int:
        return sum(math.prod(window.grown(margin_px).shape) for window in windows)

    if (region := region & whole.box).area == 0:
        return []
    window = Window.covering(*region.bounds).clipped(whole)
    if max(window.shape) < 4 * margin_px or region.area > 0.7 * window.box.area:
        return [window]
    halves = window.split(math.ceil(max(window.shape) / 2))
    parts = [part for half in halves for part in _windows_over(region, half, margin_px)]
    return min([window], parts, key=pixels)


def _on_stored_nodes(found: Rows, nodes: Array, splicer: Splicer) -> Rows:
    """A node that is where it was, as near as can be told, stays exactly there."""
    if not (len(nodes) and len(found.lines)):
        return found
    own, paths = splicer.own, paths_of(found.lines)
    ends = np.append(paths.first, paths.last)
    places, number = np.unique(paths.points[ends], axis=0, return_inverse=True)
    apart_m, nearest = KDTree(nodes).query(places)
    old, on_line = nodes[nearest], own.touch(places)
    same = (
        (apart_m <= np.where(on_line, SAME_ON_LINE_M, SAME_M / 2))
        & (KDTree(places).query(old)[1] == np.arange(len(places)))
        & (on_line == own.touch(old))
        & (np.minimum(own.node_distances_m(places), own.node_distances_m(old)) > 0)
    )
    paths.points[ends] = np.where(same[:, None], old, places)[number.ravel()]
    return Rows(shapely.remove_repeated_points(paths.lines()), found.values)


def _grafted(found: Rows, stored: Rows, zone: Any) -> Rows | None:
    """`found` inside the zone, continued by `stored` outside it. None if the two do not fit."""
    seams = np.unique(meetings(stored.lines, np.array([zone.boundary]))[0], axis=0)
    old, old_line = cut(stored.lines, seams)
    outer = ~_inside(zone, _middles(old))
    seam, line = shapely.STRtree(found.lines).query_nearest(
        shapely.points(seams), 2 * SAME_M, all_matches=False
    )
    if len(seam) < len(seams):
        return None
    feet = ends_of(shapely.shortest_line(found.lines[line], shapely.points(seams)))[:, 0]
    new, new_line = cut(found.lines, feet)
    inner = _inside(zone, _middles(new))
    if shapely.intersects(zone.buffer(-3 * SAME_M), new[~inner]).any():
        return None
    moves = dict(zip(map(tuple, feet.tolist()), seams, strict=True))
    parts, at_seams = [], set(map(tuple, seams.tolist()))
    for points, number in zip(paths_of(new[inner]).apart(), new_line[inner], strict=True):
        for end in (0, -1):
            points[end] = moves.get(tuple(points[end].tolist()), points[end])
        parts.append(Part.of(points, number))
    inner_ends = Counter(node for part in parts for node in (part.edge.start, part.edge.end))
    loose = np.array(list(inner_ends.keys() - at_seams)).reshape(-1, 2)
    if any(inner_ends[node] != 1 for node in at_seams) or not _inside(zone, loose).all():
        return None
    for points, number in zip(paths_of(old[outer]).apart(), old_line[outer], strict=True):
        parts.append(Part.of(points, len(found.lines) + number))
    parts, values = merged(parts, lambda node, *_: node in at_seams), found.values + stored.values
    lines = lines_of([_without_seams(part.edge.points, at_seams) for part in parts])
    return Rows(lines, [blended(values, part.origins) for part in parts])


def _middles(lines: Array) -> Array:
    return shapely.get_coordinates(shapely.line_interpolate_point(lines, 0.5, normalized=True))


def _without_seams(points: Array, seams: set[Node]) -> Array:
    for index, point in reversed(list(enumerate(points[1:-1].tolist(), 1))):
        if tuple(point) in seams:
            points = without_straight_vertex(points, index)
    return points


def _difference(stored: Rows, new: Rows) -> tuple[Array, Array]:
    """Which stored lines have no equal among the new ones, and the reverse."""
    gone, added = np.ones(len(stored.lines), bool), np.ones(len(new.lines), bool)
    between: dict[tuple[Node, ...], list[int]] = defaultdict(list)
    for number, ends in enumerate(ends_of(stored.lines).tolist()):
        between[tuple(sorted(map(tuple, ends)))].append(number)
    for number, ends in enumerate(ends_of(new.lines).tolist()):
        for old in between[tuple(sorted(map(tuple, ends)))]:
            if gone[old] and added[number] and _is_same(stored, old, new, number):
                gone[old] = added[number] = False
    return gone, added


def _is_same(stored: Rows, old: int, new: Rows, number: int) -> bool:
    before, after = stored.values[old], new.values[number]
    by_model = after[SOURCE] == BY_MODEL
    slack = SAME_VALUE if by_model else {}
    for name, value in after.items():
        if abs(before[name] - value) > slack[name] if name in slack else before.get(name) != value:
            return False
    if by_model:
        return bool(shapely.hausdorff_distance(stored.lines[old], new.lines[number]) <= SAME_M)
    return bool(shapely.equals_exact(stored.lines[old], new.lines[number]))
