"""How far road lines lie from the roads that a model sees, place by place.

For each cell of ground, the probability along its lines is summed at every shift within reach.
A place takes the best shift of its neighbourhood or, where that has little road, of the whole.
Lines and points are in the grid's plane of metres (`Grid.to_metres`).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter, map_coordinates

from ..geo.grid import Array, Grid, Window
from ..inputs import DEFAULT_WIDTH_M
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from ..shared.offset import REACH_M, Offset

SPACING_M, CELL_M, MOST_CELLS, BLOCK_PX = 5, 250, 5000, 2048
#: With less line than this on the imagery, nothing can be told.
LEAST_LINES_M = 500
#: In each neighbourhood, the whole layer counts as this much line.
WHOLE_LAYER_M = 500
#: The share of its score that a shift loses for each square metre from the expected one. Along
#: parallel roads all shifts score alike, and this chooses among them.
PULL_TO_ZERO, PULL_TO_WHOLE = 2e-4, 5e-4
#: Lines are moved only for this gain in probability, and only if it is this many standard errors.
LEAST_GAIN, LEAST_ERRORS = 0.03, 3
#: Lines that match lie on this many times the probability that they would by chance.
LEAST_LIFT = 1.75
#: Lines also match if they cover this share of the found roads, whatever else they hold.
ENOUGH_EXPLAINED = 0.65
#: Shifts that differ by more than this from cell to cell fit a street grid to the wrong streets.
LARGEST_JUMP_M = 8


@dataclass(frozen=True)
class Shifts:
    """What takes the lines onto the imagery: `cells` is (rows, columns, 2), from `corner` on."""

    cells: Array
    corner: tuple[float, float] = (0, 0)
    cell_m: float = CELL_M

    def at(self, points: Array) -> Array:
        places = ((points - self.corner) / self.cell_m - 0.5).T[::-1]
        axes = np.moveaxis(self.cells, 2, 0)
        return np.column_stack(
            [map_coordinates(one, places, order=1, mode="nearest") for one in axes]
        )

    def onto_imagery(self, geometry: Any) -> Any:
        return shapely.transform(geometry, lambda points: points + self.at(points))

    def onto_layer(self, geometry: Any) -> Any:
        """The inverse: for roads found in the imagery, which must fit the lines."""

        def back(points: Array) -> Array:
            guess = points
            for _ in range(4):
                guess = points - self.at(guess)
            return guess

        return shapely.transform(geometry, back)


NO_SHIFTS = Shifts(np.zeros((1, 1, 2)))


class Alignment(NamedTuple):
    """`shifts` are `NO_SHIFTS` for lines that fit already, and for those that are too far off."""

    shifts: Shifts
    offset: Offset


def find_offset(
    lines: Array,
    grid: Grid,
    read_probability: Callable[[Window], Array],
    feedback: Feedback,
    window: Window | None = None,
) -> Alignment:
    """Give it only lines that a model could see: no tunnels or footpaths.

    `window` limits the ground that is read, which is by default the whole grid.
    """
    reader = _Reader(grid, read_probability, window or grid.window, feedback)
    points, angles = _stations(lines, reader.bounds)
    unmoved = reader.values(points)
    points, angles, unmoved = (one[np.isfinite(unmoved)] for one in (points, angles, unmoved))
    length_m = SPACING_M * len(points)
    if length_m < LEAST_LINES_M:
        return Alignment(NO_SHIFTS, Offset())
    shifts, chance, found_m = _best_shifts(points, reader)
    vectors = shifts.at(points)
    moved = np.nan_to_num(reader.values(points + vectors))
    at_limit = np.median(np.abs(vectors).max(1)) > REACH_M - 3
    explains_found = SPACING_M * moved.sum() > ENOUGH_EXPLAINED * found_m
    jumps = np.hypot(*(shifts.at(points + CELL_M) - vectors).T)
    is_erratic = np.percentile(jumps, 75) > LARGEST_JUMP_M
    if at_limit or is_erratic or not (explains_found or _match(moved, angles, chance)):
        # A model that finds hardly any road here is no judge of the lines.
        is_sure = length_m > 3 * LEAST_LINES_M and found_m > length_m / 5
        return Alignment(NO_SHIFTS, Offset(length_m / 1000, too_far=is_sure))
    if not _is_gain(moved, unmoved):
        return Alignment(NO_SHIFTS, Offset(length_m / 1000))
    distances = np.percentile(np.hypot(*vectors.T), (50, 95)).tolist()
    east_m, north_m = (-vectors.mean(0) @ _compass(grid)).tolist()
    return Alignment(shifts, Offset(length_m / 1000, east_m, north_m, *distances))


class _Reader:
    """Reads the probability block by block, and only where there are points."""

    def __init__(
        self, grid: Grid, read: Callable[[Window], Array], window: Window, feedback: Feedback
    ) -> None:
        self._read, self._window, self._feedback = read, window, feedback
        self.pixel_m = np.array(grid.pixel_m, float)
        self.bounds = np.array(window.box.bounds) * np.tile(self.pixel_m, 2)

    def blocks(self, points: Array, margin_px: int) -> Iterator[tuple[Array, Array, Array]]:
        """A block with its margin, which points it has, and their pixels without that margin."""
        pixels = (points // self.pixel_m).astype(int)
        for chosen in _groups(pixels // BLOCK_PX):
            self._feedback.check()
            low, high = pixels[chosen].min(0), pixels[chosen].max(0) + 1
            frame = Window.covering(*low, *high).grown(margin_px)
            probability = np.full(frame.shape, NO_DATA, np.uint8)
            if not (inside := frame.clipped(self._window)).empty:
                probability[inside.within(frame)] = self._read(inside)
            yield probability, chosen, pixels[chosen] - low

    def values(self, points: Array) -> Array:
        """From 0 to 1, or NaN where there is no imagery."""
        values = np.empty(len(points))
        for probability, chosen, pixels in self.blocks(points, 0):
            values[chosen] = probability[pixels[:, 1], pixels[:, 0]]
        return np.where(values == NO_DATA, np.nan, values / CERTAIN)


def _groups(keys: Array) -> list[Array]:
    """The indices of equal rows, a group at a time."""
    order = np.lexsort(keys.T)
    changes = np.flatnonzero(np.diff(keys[order], axis=0).any(1)) + 1
    return np.split(order, changes) if len(keys) else []


def _stations(lines: Array, bounds: Array) -> tuple[Array, Array]:
    """Evenly spaced points along the lines, with the lines' angles there."""
    parts = shapely.get_parts(shapely.clip_by_rect(lines, *bounds))
    vertices, owner = shapely.get_coordinates(parts, return_index=True)
    steps = np.diff(vertices, axis=0) * (np.diff(owner) == 0)[:, None]
    along = np.concatenate([[0], np.hypot(*steps.T).cumsum()])
    stations = np.arange(SPACING_M / 2, along[-1], SPACING_M)
    step = np.searchsorted(along, stations, side="right") - 1
    share = (stations - along[step]) / np.diff(along)[step]
    return vertices[step] + share[:, None] * steps[step], np.arctan2(*steps[step].T)


def _best_shifts(points: Array, reader: _Reader) -> tuple[Shifts, float, float]:
    """Also gives the mean probability at any shift, and about how much road the model found."""
    corner, size = points.min(0), np.ptp(points, axis=0) + CELL_M
    cell_m = max(CELL_M, math.sqrt(size.prod() / MOST_CELLS))
    cells = ((points - corner) // cell_m).astype(int)
    stride = max(1, round(1 / reader.pixel_m.min()))
    step_m = stride * reader.pixel_m
    reach = math.ceil(REACH_M / step_m.min())
    scores = np.zeros((*(cells.max(0)[::-1] + 1), 2 * reach + 1, 2 * reach + 1), np.float32)
    found_px = 0.0
    for probability, chosen, pixels in reader.blocks(points, reach * stride):
        probability[probability == NO_DATA] = 0
        found_px += probability.sum() / CERTAIN
        around = sliding_window_view(probability, (2 * reach * stride + 1,) * 2)
        for own in _groups(cells[chosen]):
            col, row = cells[chosen[own[0]]]
            patches = around[pixels[own, 1], pixels[own, 0], ::stride, ::stride]
            scores[row, col] += patches.sum(0, np.uint32)
    # A wide road scores alike over several shifts: the blur finds its middle.
    scores = gaussian_filter(scores, 2 / step_m[::-1], axes=(2, 3), mode="nearest")
    whole = scores.sum((0, 1)) / len(points)
    near = 2 * math.pi * gaussian_filter(scores, 1, axes=(0, 1), mode="constant")
    near += WHOLE_LAYER_M / SPACING_M * whole
    overall = _peak(whole, np.zeros(2), PULL_TO_ZERO, step_m)
    local = [[_peak(one, overall, PULL_TO_WHOLE, step_m) for one in row] for row in near]
    found_m = found_px * float(reader.pixel_m.prod()) / DEFAULT_WIDTH_M
    return Shifts(np.array(local), tuple(corner), cell_m), whole.mean() / CERTAIN, found_m


def _peak(scores: Array, expected: Array, pull: float, step_m: Array) -> Array:
    """The best shift, to a fraction of a step."""
    reach = len(scores) // 2
    across, down = (np.arange(-reach, reach + 1) * step_m[:, None] - expected[:, None]) ** 2
    pulled = (scores + 1e-6) / (1 + pull * (across + down[:, None]))
    row, col = np.clip(np.unravel_index(pulled.argmax(), pulled.shape), 1, 2 * reach - 1)
    before, best, after = np.array(
        [pulled[row, col - 1 : col + 2], pulled[row - 1 : row + 2, col]]
    ).T
    fraction = (after - before) / np.maximum(2 * (2 * best - before - after), 1e-12)
    return (np.array([col, row]) - reach + fraction.clip(-1, 1)) * step_m


def _match(values: Array, angles: Array, chance: float) -> bool:
    """Each common direction must: a layer that is far off along its streets fits only those."""
    direction = np.round(angles / (math.pi / 4)).astype(int) % 4
    counts, sums = np.bincount(direction), np.bincount(direction, values)
    return bool((sums > LEAST_LIFT * chance * counts)[counts >= 0.2 * len(values)].all())


def _is_gain(moved: Array, unmoved: Array) -> bool:
    """Neighbouring points are alike, so the error is that of stretches of 100 m."""
    gains = np.add.reduceat(moved - unmoved, np.arange(0, len(moved), 100 // SPACING_M))
    error = gains.std(ddof=1) * math.sqrt(len(gains))
    return bool(gains.sum() > max(LEAST_GAIN * moved.sum(), LEAST_ERRORS * error))


def _compass(grid: Grid) -> Array:
    """East and north, for a metre along the grid's rows and then down its columns."""
    if grid.crs is None:
        return np.array([[1, 0], [0, -1]])
    axes = np.array(grid.transform.column_vectors[:2])
    return axes / np.hypot(*axes.T)[:, None]
