"""probability + corrections -> mask: the one place where that is decided."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..geo.grid import Array, Grid, Window
from ..imagery.opening import grid_of, open_raster, reading
from ..imagery.writing import FORMAT_TAG, FORMAT_VERSION, THRESHOLD_TAG
from ..labels import ROAD, UNLABELLED
from ..labels.corrections import FOR_FINDING, FOR_OUTLINES, FOR_OUTPUT, Paint
from ..labels.edits import Edits
from ..shared.editing import Roads
from ..shared.errors import InputError
from ..shared.levels import CERTAIN, NO_DATA, level_of
from ..shared.outputs import SURFACE_FILE

Read = Callable[[Window], Array]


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
    def __init__(self, edits: Edits, threshold: float) -> None:
        check_threshold(threshold)
        self.grid, self.edits, self.threshold = edits.grid, edits, threshold

    def decide(self, window: Window, probability: Array) -> Evidence:
        """What lines are found in. Only road, not road and reviewed ground change it."""
        return self._painted(self._for_finding, window, probability)

    def mask_of(self, window: Window, probability: Array) -> Array:
        """The mask that the user gets, with sign-offs and their own lines too."""
        return self._painted(self._for_output, window, probability).mask

    @cached_property
    def _for_finding(self) -> Paint:
        return Paint(self.edits, FOR_FINDING)

    @cached_property
    def _for_output(self) -> Paint:
        return Paint(self.edits, FOR_OUTPUT, self.edits.lines.in_mask)

    def _painted(self, paint: Paint, window: Window, probability: Array) -> Evidence:
        missing = probability == NO_DATA
        decided = np.zeros(window.shape, bool)
        if paint.touch(window.box):
            by_user = paint.read(window)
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
        edits: Edits,
        threshold: float,
        read_probability: Read,
        read_surface: Read | None = None,
        is_stored: Callable[[Window], bool] = lambda _: True,
    ) -> None:
        super().__init__(edits, threshold)
        self.read_probability, self.read_surface = read_probability, read_surface
        self._is_stored = is_stored

    @classmethod
    def of_array(cls, grid: Grid, probability: Array, threshold: float = 0.5) -> RoadSource:
        return cls(Edits(grid, None), threshold, lambda window: window.of(probability))

    def around(self, near: Any) -> RoadSource:
        """A source that is right only near a shape on the map, and reads no edits elsewhere."""
        edits = self.edits.around(near)
        return RoadSource(edits, self.threshold, self.read_probability, self.read_surface)

    def with_data(self, blocks: Iterable[Window]) -> list[Window]:
        """Without those in the gaps of a vast raster, which may be most of it."""
        return [one for one in blocks if self._is_stored(one.grown(1).clipped(self.grid.window))]

    def read(self, window: Window) -> Evidence:
        """For finding lines."""
        return self._read(self._for_finding, window)

    def read_output(self, window: Window) -> Evidence:
        """For road polygons. A sign-off decides the mask, but must not change their outlines."""
        evidence = self._read(self._for_output, window)
        if evidence.surface is None or not evidence.decided.any():
            return evidence
        by_hand = self._for_outlines.read(window) != UNLABELLED
        return evidence._replace(decided=evidence.decided & by_hand)

    @cached_property
    def _for_outlines(self) -> Paint:
        return Paint(self.edits, FOR_OUTLINES, self.edits.lines.in_mask)

    def mask(self, window: Window) -> Array:
        return self.mask_of(window, self.read_probability(window))

    def _read(self, paint: Paint, window: Window) -> Evidence:
        evidence = self._painted(paint, window, self.read_probability(window))
        return evidence._replace(surface=self.read_surface(window) if self.read_surface else None)


def check_threshold(threshold: float) -> None:
    if not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold:g}.")


@contextmanager
def open_roads(roads: Roads) -> Iterator[RoadSource]:
    path = roads.probability
    with open_raster(path, path) as dataset, ExitStack() as stack:
        if FORMAT_TAG not in dataset.tags() or dataset.scales[0] == 1:
            raise InputError(f"{path} is not the probability raster of an extraction. Choose that.")
        if int(dataset.tags()[FORMAT_TAG]) > FORMAT_VERSION:
            raise InputError(f"{path} was made by a newer DPBFN Roads. Update DPBFN Roads.")
        read_surface = None
        if (beside := Path(path).with_name(SURFACE_FILE)).exists():
            surface = stack.enter_context(open_raster(str(beside), str(beside)))
            # A folder may hold the probability of several results, but only one surface.
            if (surface.transform, surface.shape) == (dataset.transform, dataset.shape):
                read_surface = partial(_read, surface, str(beside))
        stored = float(dataset.tags().get(THRESHOLD_TAG, 0.5))
        threshold = stored if roads.threshold is None else roads.threshold
        edits = Edits(grid_of(dataset, path), roads.corrections, roads.user_lines)
        read = partial(_read, dataset, path)
        yield RoadSource(edits, threshold, read, read_surface, partial(_is_stored, dataset))


def _read(dataset: Any, path: str, window: Window) -> Array:
    with reading(path):
        return dataset.read(1, window=window.ranges)


def _is_stored(dataset: Any, window: Window) -> bool:
    """A sparse GeoTIFF has no offset for a tile that was never written."""
    height, width = dataset.block_shapes[0]
    return dataset.driver != "GTiff" or any(
        dataset.get_tag_item(f"BLOCK_OFFSET_{col}_{row}", "TIFF", bidx=1)
        for row in range(window.row // height, (window.bottom - 1) // height + 1)
        for col in range(window.col // width, (window.right - 1) // width + 1)
    )
