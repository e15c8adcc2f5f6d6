"""One block of ground as the scores see it: probability and labels, turned into lines."""

from __future__ import annotations

import numpy as np

from ..geo.grid import Array, Grid
from ..labels import ROAD, UNLABELLED
from ..roads.centrelines import network_of
from ..roads.lines import in_pixels
from ..roads.source import RoadSource
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA


def as_probability(mask: Array) -> Array:
    return np.where(mask == UNLABELLED, np.uint8(NO_DATA), (mask == ROAD) * np.uint8(CERTAIN))


def lines_of(
    grid: Grid,
    probability: Array,
    ignored: Array,
    feedback: Feedback,
    threshold: float = 0.5,
    bridges: bool = False,
) -> Array:
    """In the grid's plane of metres, and only off the `ignored` pixels."""
    quiet = Feedback()
    quiet.cancelled = feedback.cancelled
    source = RoadSource.of_array(grid, np.where(ignored, NO_DATA, probability), threshold)
    pieces = [piece for batch in network_of(source, quiet, bridges) for piece in batch]
    return grid.to_metres(grid.to_map(in_pixels(pieces)))
