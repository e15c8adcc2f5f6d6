"""Takes an earlier result's ground into a new extraction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from ..geo.grid import Array, Grid, Window
from ..imagery.resampling import resample
from ..imagery.scene import Scene
from ..inference.stream import BLOCK_PX
from ..roads.source import RoadSource
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.levels import NO_DATA


def window_with(scene: Scene, earlier: Grid) -> Window:
    outline = scene.grid.to_pixels(earlier.footprint(), earlier.crs)
    window = Window.covering(*shapely.total_bounds([outline, scene.window.box]))
    if window.width * window.height > 20_000**2 + 4 * (outline.area + scene.window.box.area):
        raise InputError("This area is too far from the result to extend it. Start a new result.")
    return window


def over_earlier(
    earlier: Sequence[RoadSource],
    grid: Grid,
    new: Iterator[tuple[Window, Array]],
    layers: int,
    feedback: Feedback,
) -> Iterator[tuple[Window, Array]]:
    """Every block of `grid`: the new maps, and the earlier ones where there are none.

    `earlier` has a raster for each of the first layers. With none, `new` is given as it is.
    """
    if not earlier:
        yield from new
        return

    def filled(block: Window, maps: Array) -> tuple[Window, Array]:
        feedback.check()
        maps = maps.copy()
        for source, values in zip(earlier, maps, strict=False):
            _fill(values, source, grid.cut(block))
        return block, maps

    left = dict.fromkeys(grid.window.blocks(BLOCK_PX))
    for block, maps in new:
        del left[block]
        yield filled(block, maps)
    for block in left:
        yield filled(block, np.full((layers, *block.shape), NO_DATA, np.uint8))


def _fill(values: Array, earlier: RoadSource, grid: Grid) -> None:
    def read(window: Window) -> tuple[Array, Array]:
        old = earlier.read_probability(window)
        return old[..., None], old != NO_DATA

    if (found := resample(read, earlier.grid, grid)) is not None:
        np.copyto(values, found[0][..., 0], where=found[1] & (values == NO_DATA))
