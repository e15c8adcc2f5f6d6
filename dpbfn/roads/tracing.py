"""The likeliest road through some points. Coordinates are a grid's ground metres."""

from __future__ import annotations

import math
from itertools import pairwise

import cv2
import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d, map_coordinates, median_filter
from skimage.graph import route_through_array

from ..geo.grid import Array, Window
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from .paths import Paths, distances_along
from .source import RoadSource

LONGEST_M = 3000
#: The search looks this far beyond the two points, and a third of their distance more.
AROUND_M = 60
#: The search is made on cells of at least this size, and larger ones where it would be slow.
CELL_M, MOST_CELLS = 2.0, 250_000
#: Added to every probability, so that bare ground can be crossed, at a high cost.
BARE_GROUND = 0.02
STEP_M = 2.0
#: The path is moved to the middle of what looks like road within this distance of it.
CENTRING_M = 6
#: A point that was clicked off the middle of the road draws the line aside over this distance.
EASING_M = 20
SIMPLIFY_M = 0.5


class _Ground:
    """How likely each place of a window is to be road. Outside the result, nothing is known."""

    def __init__(self, source: RoadSource, low: Array, high: Array) -> None:
        grid = source.grid
        self._pixel_m = np.array(grid.pixel_m)
        window = Window.covering(*(low / self._pixel_m), *(high / self._pixel_m))
        self._corner = np.array([window.col, window.row]) * self._pixel_m
        self._values = np.zeros(window.shape, np.float32)
        if not (known := window.clipped(grid.window)).empty:
            near = source.around(grid.to_map(known.box))
            probability = near.decide(known, near.read_probability(known)).probability
            self._values[known.within(window)] = np.where(probability == NO_DATA, 0, probability)
        self._values /= CERTAIN
        size_m = np.array(window.shape[::-1]) * self._pixel_m
        cells = np.ceil(size_m / max(CELL_M, math.sqrt(size_m.prod() / MOST_CELLS))).astype(int)
        self._cell_m = size_m / cells
        coarse = cv2.resize(self._values, cells.tolist(), interpolation=cv2.INTER_AREA)
        # Blurring gives a flat-topped road a ridge, which keeps the path to its middle.
        self._cost = 1 / (BARE_GROUND + cv2.GaussianBlur(coarse, (0, 0), 0.8)) ** 1.5

    def likelihood(self, places: Array) -> Array:
        return self._sample(self._values, places, self._pixel_m)

    def cost(self, path: Array) -> float:
        stations = Paths.of([path]).resampled(self._cell_m.min() / 2)
        return self._sample(self._cost, stations.points, self._cell_m).mean() * stations.lengths[0]

    def route(self, ends: Array) -> Array:
        cells = ((ends - self._corner) / self._cell_m).astype(int)[:, ::-1]
        path, _ = route_through_array(self._cost, *map(tuple, cells))
        centres = (np.array(path)[1:-1, ::-1] + 0.5) * self._cell_m + self._corner
        return np.vstack([ends[0], centres, ends[1]])

    def _sample(self, image: Array, places: Array, side_m: Array) -> Array:
        at = np.moveaxis((places - self._corner) / side_m - 0.5, -1, 0)[::-1]
        return map_coordinates(image, at, order=1, mode="nearest")


def trace(source: RoadSource, waypoints: Array, feedback: Feedback) -> shapely.LineString:
    """`waypoints` is (N, 2). Each of them is a vertex of the line."""
    if not np.ptp(waypoints, axis=0).any():
        raise InputError("A trace needs two points. Click where the road begins and ends.")
    legs = [waypoints[:1]]
    for start, end in pairwise(waypoints):
        feedback.check()
        legs.append(_leg(source, np.array([start, end]))[1:])
    return shapely.LineString(np.vstack(legs))


def _leg(source: RoadSource, ends: Array) -> Array:
    if (apart_m := math.dist(*ends)) > LONGEST_M:
        raise InputError(
            f"The points are over {LONGEST_M / 1000:.0f} km apart. Trace in shorter steps."
        )
    if apart_m < 2 * STEP_M:
        return ends
    around_m = AROUND_M + apart_m / 3
    ground = _Ground(source, ends.min(0) - around_m, ends.max(0) + around_m)
    path = _centred(Paths.of([_taut(ground.route(ends), ground)]).resampled(STEP_M), ground)
    along = distances_along(path)
    for end, miss, distance in zip(
        (0, -1), ends - path[[0, -1]], (along, along[-1] - along), strict=True
    ):
        path += miss * (1 - distance / max(min(EASING_M, along[-1]), 1e-9)).clip(0)[:, None]
        path[end] = ends[end]
    line = Paths.of([path]).blurred(1.5).lines()[0]
    return shapely.get_coordinates(line.simplify(SIMPLIFY_M, preserve_topology=False))


def _taut(path: Array, ground: _Ground) -> Array:
    """A route over cells has only eight directions. It goes straight wherever that is no dearer."""
    if len(path) < 3 or ground.cost(path[[0, -1]]) <= ground.cost(path):
        return path[[0, -1]]
    aside = shapely.distance(shapely.points(path[1:-1]), shapely.linestrings(path[[0, -1]]))
    if aside.max() < CELL_M:
        return path[[0, -1]]
    corner = int(aside.argmax()) + 1
    return np.vstack([_taut(path[: corner + 1], ground), _taut(path[corner:], ground)[1:]])


def _centred(path: Paths, ground: _Ground) -> Array:
    offsets = np.linspace(-CENTRING_M, CENTRING_M, 25)
    for _ in range(2):
        normals = path.blurred().normals()
        weights = ground.likelihood(path.points[:, None] + offsets[:, None] * normals[:, None])
        shifts = (weights * offsets).sum(1) / (weights.sum(1) + 0.2)
        # The median keeps side roads from pulling the path towards them.
        shifts = gaussian_filter1d(median_filter(shifts, 9, mode="reflect"), 1)
        path = Paths(path.points + shifts[:, None] * normals, path.sizes)
    return path.points
