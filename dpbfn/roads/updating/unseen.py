"""The stretches of a road layer where the imagery shows open ground, and no road."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import shapely
from scipy.ndimage import uniform_filter1d

from ...geo.grid import Array, Window
from ...imagery.scene import Scene
from ...shared.events import Feedback
from ...shared.levels import CERTAIN, NO_DATA
from ..matching import NONE, SAMPLES, Match, runs_of, stretches
from ..offset import Shifts
from ..paths import distances_along
from ..source import RoadSource
from .offers import TOLERANCE_M

#: A shorter stretch is mostly a shadow or a lorry.
SHORTEST_M = 40
#: With this probability within `BESIDE_M`, the model has seen something of a road.
FAINT, BESIDE_M = 0.15, 4
#: A crown is green, and its brightness changes by this share from one bough to the next.
CROWN_M, BOUGH_M, LEAST_GREEN, LEAST_ROUGH = 9, 2.5, 0.04, 0.1
#: A place is open if this share of the line around it is.
AROUND_M, LEAST_OPEN = 30, 0.6
BLOCK_PX = 1024

#: Whether each point, in metres, is on open ground with no road, as `bare_ground` says.
Judge = Callable[[Array], Array]


def not_seen(lines: Array, found: Array, shifts: Shifts, is_bare: Judge) -> Iterator[Match]:
    """`lines` and `found` are both where the layer has them."""
    missed = [
        one
        for one in stretches(lines, found, TOLERANCE_M)
        if one.other == NONE and distances_along(one.points)[-1] >= SHORTEST_M
    ]
    if not missed:
        return
    points = np.vstack([one.points for one in missed])
    ends = np.cumsum([len(one.points) for one in missed])
    around = round(AROUND_M * SAMPLES / TOLERANCE_M)
    for one, bare in zip(missed, np.split(is_bare(points + shifts.at(points)), ends), strict=False):
        is_open = uniform_filter1d(np.nan_to_num(bare), around, mode="nearest") >= LEAST_OPEN
        is_open &= np.isfinite(bare)
        for first, last in runs_of(is_open):
            if is_open[first] and distances_along(one.points[first:last])[-1] >= SHORTEST_M:
                yield one._replace(points=one.points[first:last])


def bare_ground(points: Array, source: RoadSource, scene: Scene, feedback: Feedback) -> Array:
    """1 on open ground with no road, 0 under trees or on a faint road, NaN with no imagery.

    `points` are in the metres of `source`, whose grid is the scene's window.
    """
    grid, bare = source.grid, np.full(len(points), np.nan)
    pixels = (points // grid.pixel_m).astype(int)
    index, pixel_m = shapely.STRtree(shapely.points(pixels + 0.5)), min(grid.pixel_m)
    for block in grid.window.blocks(BLOCK_PX):
        feedback.check()
        if len(chosen := index.query(block.box)):
            low, high = pixels[chosen].min(0), pixels[chosen].max(0) + 1
            frame = Window.covering(*low, *high).grown(round(CROWN_M / pixel_m))
            frame = frame.clipped(grid.window)
            rgb = scene.read(frame.shifted(scene.window.col, scene.window.row)).rgb
            probability = source.read_probability(frame)
            missing = probability == NO_DATA
            beside = np.ones((2 * round(BESIDE_M / pixel_m) + 1,) * 2, np.uint8)
            faint = cv2.dilate(probability * ~missing, beside) >= FAINT * CERTAIN
            here = np.where(missing, np.nan, ~faint & ~canopy(rgb, pixel_m))
            cols, rows = (pixels[chosen] - (frame.col, frame.row)).T
            bare[chosen] = here[rows, cols]
    return bare


def canopy(rgb: Array, pixel_m: float) -> Array:
    """Where trees would hide a road. A crop's rows are rough too, but only across them."""
    colours, size = rgb.astype(np.float32), (round(CROWN_M / pixel_m) | 1,) * 2
    grey, step = colours.mean(2), max(1, round(BOUGH_M / pixel_m))
    red, green, blue = cv2.split(cv2.blur(colours, size))
    shifts = ((step, 0), (0, step), (step, step), (step, -step))
    roughness = np.min(
        [cv2.blur(abs(grey - np.roll(grey, one, (0, 1))), size) for one in shifts], 0
    )
    total = red + green + blue
    return (2 * green - red - blue > LEAST_GREEN * total) & (3 * roughness > LEAST_ROUGH * total)
