"""Carries a street on to the layer, where it stops just short of it.

The model often loses a street in its last metres: under a tree, or on a junction's paving.
"""

from __future__ import annotations

import numpy as np
import shapely

from ...geo.grid import Array
from ..noding import TOUCH_M, ends_of, lines_of, paths_of
from ..splice.joints import SNAP_M
from .layer import RoadLayer
from .streets import headings_of

#: A road is reached this far straight ahead, and any line of the layer this far to the side.
AHEAD_M, ASIDE_M = 20, 12


def loose_ends(lines: Array, layer: RoadLayer) -> Array:
    """(line, start or end): whether it touches neither a road of the layer nor another street."""
    places = ends_of(lines).reshape(-1, 2)
    end, line = shapely.STRtree(lines).query(shapely.points(places), "dwithin", TOUCH_M)
    loose = ~layer.roads.touch(places) & ~shapely.is_closed(lines).repeat(2)
    loose[end[end // 2 != line]] = False
    return loose.reshape(-1, 2)


def joined(lines: Array, layer: RoadLayer) -> Array:
    if not len(lines):
        return lines
    points, headings = paths_of(lines).apart(), headings_of(lines)
    footpaths = shapely.STRtree(layer.lines[layer.is_path & (layer.levels == 0)])
    for line, side in np.argwhere(loose_ends(lines, layer)).tolist():
        path = points[line][:: 1 if side else -1]
        target = _target(path[-1], -headings[line, side], layer, footpaths)
        if target is not None:
            points[line] = np.vstack([path, target])[:: 1 if side else -1]
    return shapely.remove_repeated_points(lines_of(points))


def _target(
    place: Array, heading: Array, layer: RoadLayer, footpaths: shapely.STRtree
) -> Array | None:
    roads, end = layer.roads.on_ground, shapely.Point(place)
    ray = shapely.linestrings([place, place + AHEAD_M * heading])
    for reachable in (
        shapely.intersection(ray, roads.geometries[roads.query(ray, "intersects")]),
        roads.geometries[roads.query(end, "dwithin", ASIDE_M)],
        footpaths.geometries[footpaths.query(end, "dwithin", ASIDE_M)],
    ):
        if len(reachable):
            nearest = reachable[shapely.distance(reachable, end).argmin()]
            target = shapely.get_coordinates(shapely.shortest_line(nearest, end))[0]
            return next(iter(layer.roads.nodes_near(target, SNAP_M)), target)
    return None
