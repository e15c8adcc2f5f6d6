"""probability + corrections -> mask: the one place where that is decided."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ..geo.grid import Array, Grid, Window
from ..imagery.opening import grid_of, open_raster, reading
from ..imagery.writing import FORMAT_TAG, FORMAT_VERSION, THRESHOLD_TAG
from ..labels import ROAD, UNLABELLED
from ..labels.corrections import CorrectionPixels
from ..shared.editing import Roads
from ..shared.errors import InputError
from ..shared.levels import CERTAIN, NO_DATA, level_of


class Evidence(NamedTuple):
    """`mask` is 1, 0 or no-data. `probability` is certain, either way, where `decided`."""

    mask: Array
    probability: Array
    decided: Array
    #: The lowest probability that is road.
    level: int
    #: The probability of road surface, encoded as `probability` is, where the result has one.
    surface: Array | None = None


class MaskMaker:
    def __init__(self, grid: Grid, threshold: float, corrections: str | None = None) -> None:
        check_threshold(threshold)
        self.grid, self.threshold = grid, threshold
        self.corrections = CorrectionPixels(corrections, grid)

    def decide(self, window: Window, probability: Array) -> Evidence:
        missing = probability == NO_DATA
        decided = np.zeros(window.shape, bool)
        if self.corrections.touch(window.box):
            by_user = self.corrections.read(window)
            decided = (by_user != UNLABELLED) & ~missing
            probability = np.where(decided, (by_user == ROAD) * np.uint8(CERTAIN), probability)
        level = level_of(self.threshold)
        mask = (probability >= level).view(np.uint8)
        mask[missing] = NO_DATA
        return Evidence(mask, probability, decided, level)


class RoadSource(MaskMaker):
    """A mask maker with probability to read."""

    def __init__(
        self,
        grid: Grid,
        read_probability: Callable[[Window], Array],
        threshold: float,
        corrections: str | None = None,
    ) -> None:
        super().__init__(grid, threshold, corrections)
        self.read_probability = read_probability

    @classmethod
    def of_array(cls, grid: Grid, probability: Array, threshold: float = 0.5) -> RoadSource:
        return cls(grid, lambda window: window.of(probability), threshold)

    def read(self, window: Window) -> Evidence:
        return self.decide(window, self.read_probability(window))


def check_threshold(threshold: float) -> None:
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold:g}.")


@contextmanager
def open_roads(roads: Roads) -> Iterator[RoadSource]:
    path = roads.probability
    with open_raster(path, path) as dataset:
        if FORMAT_TAG not in dataset.tags() or dataset.scales[0] == 1:
            raise InputError(f"{path} is not the probability raster of an extraction. Choose that.")
        if int(dataset.tags()[FORMAT_TAG]) > FORMAT_VERSION:
            raise InputError(f"{path} was made by a newer DPBFN Roads. Update DPBFN Roads.")

        def read(window: Window) -> Array:
            with reading(path):
                return dataset.read(1, window=window.ranges)

        stored = float(dataset.tags().get(THRESHOLD_TAG, 0.5))
        threshold = stored if roads.threshold is None else roads.threshold
        yield RoadSource(grid_of(dataset, path), read, threshold, roads.corrections)
