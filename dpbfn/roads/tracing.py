"""The likeliest road between two points."""

from __future__ import annotations

import math

import cv2
import numpy as np
import shapely
from skimage.graph import route_through_array

from ..geo.grid import Array, Window
from ..shared.errors import InputError
from ..shared.levels import CERTAIN, NO_DATA
from .paths import Paths
from .source import RoadSource

LONGEST_PX = 3000
#: A larger search is made on a coarser copy, so that a trace stays quick.
MOST_SEARCHED_PX = 250_000
#: Added to every probability: crossing bare ground costs about 1 / this times as much as road.
BARE_GROUND = 0.02


def trace(source: RoadSource, ends: Array) -> shapely.LineString:
    """`ends` is (2, 2), in the grid's pixels, and so is the line."""
    apart = math.dist(*ends)
    if not shapely.intersects_xy(source.grid.window.box, *ends.T).all():
        raise InputError("Both points must lie inside the result. Extract roads there first.")
    if apart > LONGEST_PX:
        limit_km = LONGEST_PX * source.grid.pixel_m[0] / 1000
        raise InputError(f"The points are over {limit_km:.0f} km apart. Trace in shorter steps.")
    window = Window.covering(*ends.min(0), *ends.max(0)).grown(int(60 + apart / 3))
    window = window.clipped(source.grid.window)
    probability = source.read(window).probability
    known = np.where(probability == NO_DATA, 0, probability).astype(np.float32)
    # Blurring gives a flat-topped road a ridge, which keeps the path to its middle.
    likelihood = cv2.GaussianBlur(known / CERTAIN, (0, 0), 2)
    step = math.ceil(math.sqrt(likelihood.size / MOST_SEARCHED_PX))
    cost = 1 / (BARE_GROUND + likelihood[::step, ::step]) ** 1.5
    corner = np.array([window.col, window.row]) + 0.5
    cells = ((ends - corner) / step).round().astype(int)[:, ::-1].clip(0, np.array(cost.shape) - 1)
    path, _ = route_through_array(cost, *map(tuple, cells))
    points = np.vstack([ends[0], (np.array(path)[:, ::-1] * step + corner)[1:-1], ends[1]])
    return Paths.of([points]).blurred().lines()[0].simplify(0.2)
