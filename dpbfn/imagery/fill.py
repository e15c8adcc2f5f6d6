"""Makes no-data of the fill that a file does not declare, such as a collar.

Imagery with no flat ground costs next to nothing. Where there is some, a coarse picture of the
fixed cell around it says whether it is fill, so the answer does not depend on the view.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..geo.grid import Array, Grid, Window
from ..shared.imagery_rules import CELL_MARGIN_PX, CELL_PX
from ..shared.pixel_rules import LATTICE_PX, RUN_PX, flat_runs
from .flat_regions import Fill, find_fill, grown, near
from .resampling import Reader

#: Gives a window's values and validity at every so many pixels, and that step.
Surveyor = Callable[[Window], tuple[Array, Array, int]]

#: Fill runs along at least this much of the border, which few saturated roofs do.
LEAST_BORDER_M = 100
#: Where a picture ends but the imagery goes on, a region must be three times as long.
CUT_SIDE = 1 / 3
#: How far fill is followed from flat ground: into corners, and through the blur of its edge.
REACH_PX = 28
#: In levels of an 8-bit picture: how much lossy compression disturbs the fill.
BLUR_LEVELS = 12
#: In that blur, gaps of up to twice the first are closed, and a rim of the second is added.
CLOSING_PX, RIM_PX = 3, 2
MARGIN_PX = RUN_PX + REACH_PX + 2 * CLOSING_PX + LATTICE_PX


class WithoutFill:
    """A `Reader` that gives what `read` does, with the fill as no-data."""

    def __init__(self, read: Reader, survey: Surveyor, grid: Grid) -> None:
        self._read, self._survey, self._whole = read, survey, grid.window
        # A small chip has no 100 m of border, nor has a cell of very fine imagery.
        self.least_px = min(
            LEAST_BORDER_M / max(grid.pixel_m), CELL_PX / 2, max(0.9 * min(grid.window.shape), 64)
        )
        self._fills = lru_cache(maxsize=32)(self._find)

    def __call__(self, window: Window) -> tuple[Array, Array]:
        wide = window.grown(MARGIN_PX)
        left, top = (start // LATTICE_PX * LATTICE_PX for start in wide[:2])
        wide = Window.covering(left, top, wide.right, wide.bottom).clipped(self._whole)
        values, valid = self._read(wide)
        rows, cols = np.nonzero(flat_runs(values, valid))
        if len(rows):
            valid &= ~self._fill_in(values, wide, rows * LATTICE_PX, cols * LATTICE_PX)
        inner = window.within(wide)
        return np.ascontiguousarray(values[inner]), np.ascontiguousarray(valid[inner])

    def _fill_in(self, values: Array, window: Window, rows: Array, cols: Array) -> Array:
        """`rows` and `cols` are where the ground is flat."""
        found, blurred = np.zeros((2, *window.shape), bool)
        down, across = rows + window.row, cols + window.col
        for cell in window.cells(CELL_PX):
            inside = (down // CELL_PX * CELL_PX == cell.row) & (
                across // CELL_PX * CELL_PX == cell.col
            )
            if not inside.any():
                continue
            sheet, step, fills = self._fills(cell)
            row, col = rows[inside], cols[inside]
            place = ((down[inside] - sheet.row) // step, (across[inside] - sheet.col) // step)
            for fill in fills:
                chosen = fill.where[place]
                if chosen.any():
                    more = _follow(values, fill, (row[chosen], col[chosen]))
                    found |= more
                    blurred |= more & ~near(values, fill.value, 0)
        if blurred.any():  # then its ringing has left specks that are far from the fill's value
            closed = ~grown(~grown(found, CLOSING_PX), CLOSING_PX)
            found |= grown(blurred, RIM_PX) | (grown(blurred, 2 * CLOSING_PX) & closed)
        return np.asarray(found)

    def _find(self, cell: Window) -> tuple[Window, int, list[Fill]]:
        whole = self._whole
        sheet = cell.grown(CELL_MARGIN_PX).clipped(whole)
        values, valid, step = self._survey(sheet)
        borders = np.equal(sheet.ranges, whole.ranges).ravel()
        sides = tuple(1 if border else CUT_SIDE for border in borders)
        return sheet, step, find_fill(values, valid, step, self.least_px, sides)


def _follow(values: Array, fill: Fill, seeds: tuple[Array, Array]) -> Array:
    """The pixels of the fill that `seeds` lie in."""
    allowed = near(values, fill.value, BLUR_LEVELS * fill.level)
    found = np.zeros_like(allowed)
    found[seeds] = allowed[seeds]
    for _ in range(REACH_PX):
        found = grown(found, 1) & allowed
    return found
