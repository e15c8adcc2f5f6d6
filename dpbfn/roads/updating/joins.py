"""Puts new streets into the layer's own coordinates, so that they meet its lines exactly.

A line that is straight in degrees is not straight in metres, so a join is not reprojected: it is
placed at the same share of the same segment.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from ...geo.grid import Array
from ..noding import TOUCH_M, paths_of
from .layer import RoadLayer

#: By a feature's id: the places on it where a street joins.
Joins = dict[int, list[Array]]


def in_layer(
    lines: Array, layer: RoadLayer, from_metres: Callable[[Array], Array]
) -> tuple[Array, Joins]:
    """A street joins a bridge only with its ends, and a footpath likewise."""
    joins: Joins = defaultdict(list)
    if not len(lines):
        return lines, joins
    paths, moved = paths_of(lines), from_metres(lines)
    places = shapely.get_coordinates(moved)
    vertex, line = shapely.STRtree(layer.lines).query(
        shapely.points(paths.points), "dwithin", 2 * TOUCH_M
    )
    ends = paths.points[np.append(paths.first, paths.last)]
    is_end = np.isin(paths.points @ (1, 1j), ends @ (1, 1j))[vertex]
    on_ground = layer.is_road[line] & (layer.levels[line] == 0)
    wanted = on_ground | (is_end & (layer.is_road | layer.is_path)[line])
    placed: dict[tuple[float, ...], Array] = {}
    for number, other in zip(vertex[wanted], line[wanted], strict=True):
        point = paths.points[number]
        place = _same_place(point, layer.lines[other], layer.stored[other])
        places[number] = placed.setdefault(tuple(point), place)
        joins[int(layer.features.ids[layer.owner[other]])].append(places[number])
    return shapely.set_coordinates(moved, places), joins


def with_vertices(geometry: Any, places: list[Array]) -> Any:
    """A line or multiline with a vertex at each of the places. Heights are interpolated."""
    parts = shapely.get_parts(geometry)
    for place in places:
        part = shapely.distance(parts, shapely.Point(place)).argmin()
        points = shapely.get_coordinates(parts[part], include_z=geometry.has_z)
        if not (points[:, :2] == place).all(1).any():
            segment, share = _nearest(points[:, :2], place)
            height = points[segment, 2:] + share * (points[segment + 1] - points[segment])[2:]
            parts[part] = shapely.linestrings(np.insert(points, segment + 1, [*place, *height], 0))
    return parts[0] if geometry.geom_type == "LineString" else type(geometry)(list(parts))


def _same_place(point: Array, line: Any, stored: Any) -> Array:
    points, originals = shapely.get_coordinates(line), shapely.get_coordinates(stored)
    if (apart_m := np.hypot(*(points - point).T)).min() <= 2 * TOUCH_M:
        return originals[apart_m.argmin()]
    segment, share = _nearest(points, point)
    return originals[segment] + share * (originals[segment + 1] - originals[segment])


def _nearest(points: Array, place: Array) -> tuple[int, float]:
    """A path's nearest segment, and the share of it that lies before the place."""
    steps, offsets = np.diff(points, axis=0), place - points[:-1]
    shares = ((offsets * steps).sum(1) / np.maximum((steps**2).sum(1), 1e-300)).clip(0, 1)
    segment = int(np.hypot(*(offsets - shares[:, None] * steps).T).argmin())
    return segment, float(shares[segment])
