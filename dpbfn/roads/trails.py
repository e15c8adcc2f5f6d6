"""Follows weak probability onward from dead ends, all of them at once, to the lines they reach.

Away from home the model is under-confident, and a road fades below the threshold and returns.
But so do paths and railways. So the more sure road lies behind a dead end, the further it may go.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from ..geo.grid import Array
from ..shared.levels import CERTAIN
from .paths import STATION_M, Paths
from .rasters import Raster

LONGEST_M = 105
STEP_M = 3
#: A trail turns towards the best of these directions, judged at these distances.
TURNS = np.radians([0, -9, 9, -25, 25])
LOOK_M = np.array([4, 8, 13])
#: What a turn of one radian costs, as a share of the probability found that way.
TURN_COST = 0.5
#: A trail takes this share of each turn, which keeps it from weaving.
STEERING = 0.7
#: Below this share of the threshold there is no evidence, and a trail crosses only so much of that.
WEAK_SHARE, BLIND_M = 0.15, 24
#: A trail's shortfall is its length, less the share of the threshold that it found on the way.
#: Any may have this much, and earns more for each metre of sure road among the last before it.
FREE_SHORTFALL_M, EARNED_SHARE, BEHIND_M = 11, 0.75, 60
#: A trail to the side of a road is more often wrong than one to a dead end, and earns less.
SIDE_SHARE = 0.3
#: Road is sure this far from the threshold to certainty.
SURE_ABOVE = 0.7
#: A trail reaches a line that it comes this close to, on the mask.
ARRIVAL_M = 4
#: After this far on the mask, a trail has passed whatever line it could reach.
ON_MASK_M = 15


class Trail(NamedTuple):
    """`points` stop short of the `line` that they reach at `place`."""

    points: Array
    line: int
    place: Array
    shortfall_m: float


def follow(
    behind: Paths, ahead: Array, probability: Raster, level: int, lines: shapely.STRtree
) -> list[Trail]:
    """`behind` are lines that start at dead ends, and `ahead` points on past those ends."""
    tips = behind.points[behind.first]
    earned = EARNED_SHARE * _sure_m(behind, probability, level)
    paths, shortfall = _walk(tips, ahead, FREE_SHORTFALL_M + earned, probability, level)
    away = paths.along > ARRIVAL_M + 1
    # A step adds no shortfall only on the mask.
    on_mask = np.flatnonzero(away & (np.diff(shortfall, prepend=0) == 0))
    points = shapely.points(paths.points[on_mask])
    near, line = lines.query_nearest(points, ARRIVAL_M, all_matches=False)
    trail, first = np.unique(paths.owner[on_mask[near]], return_index=True)
    last, line = on_mask[near[first]], line[first]
    links = shapely.shortest_line(lines.geometries[line], points[near[first]])
    places = shapely.get_coordinates(links)[::2]
    to_side = KDTree(tips).query(places)[0] > ARRIVAL_M
    allowed = FREE_SHORTFALL_M + np.where(to_side, SIDE_SHARE, 1) * earned[trail]
    return [
        Trail(paths.points[paths.first[trail[n]] : last[n]], line[n], places[n], shortfall[last[n]])
        for n in np.flatnonzero(shortfall[last] <= allowed)
    ]


def _sure_m(behind: Paths, probability: Raster, level: int) -> Array:
    path, station = np.nonzero(np.arange(0, BEHIND_M, STATION_M) < behind.lengths[:, None])
    values = probability.at(behind.at(path, station * STATION_M))
    return STATION_M * np.bincount(path, values >= level + SURE_ABOVE * (CERTAIN - level))


def _walk(
    tips: Array, ahead: Array, allowed_m: Array, probability: Raster, level: int
) -> tuple[Paths, Array]:
    """A path from each tip until the evidence gives out, and the shortfall at each point."""
    count, steps = len(tips), int(LONGEST_M / STEP_M) + 1
    places, shortfall = np.zeros((count, steps, 2)), np.zeros((count, steps))
    places[:, 0], sizes = tips, np.ones(count, int)
    going, angle = np.arange(count), np.arctan2(ahead[:, 1], ahead[:, 0])
    blind_m, on_mask_m = np.zeros((2, count))
    for step in range(1, steps):
        here = places[going, step - 1]
        rays = _direction(angle[:, None] + TURNS)[:, :, None] * LOOK_M[:, None]
        seen = np.minimum(probability.at(here[:, None, None] + rays) / level, 1)
        # The constant keeps a trail straight where there is nothing to see.
        best = ((seen.mean(2) + 0.02) * (1 - TURN_COST * np.abs(TURNS))).argmax(1)
        # With the mask dead ahead, turning would only bend the trail along the road that it meets.
        angle = angle + np.where(seen[:, 0].max(1) == 1, 0, STEERING * TURNS[best])
        places[going, step] = here = here + STEP_M * _direction(angle)
        sizes[going] += 1
        found = np.minimum(probability.at(here) / level, 1)
        shortfall[going, step] = shortfall[going, step - 1] + STEP_M * (1 - found)
        blind_m = (blind_m + STEP_M) * (found < WEAK_SHARE)
        on_mask_m = (on_mask_m + STEP_M) * (found == 1)
        on = (shortfall[going, step] <= allowed_m[going]) & (blind_m <= BLIND_M)
        on &= on_mask_m < ON_MASK_M
        going, angle, blind_m, on_mask_m = going[on], angle[on], blind_m[on], on_mask_m[on]
        if not len(going):
            break
    walked = np.arange(steps) < sizes[:, None]
    return Paths(places[walked], sizes), shortfall[walked]


def _direction(angle: Array) -> Array:
    return np.stack([np.cos(angle), np.sin(angle)], -1)
