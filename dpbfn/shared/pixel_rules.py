"""From a raster's values to colours and no-data, for the engine and for QGIS alike.

The arrays are numpy's, used through their methods alone: the two sides have different numpys.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..inputs import Imagery

#: Values this low, or this high, are a fill value, not imagery.
LOWEST_VALUE, HIGHEST_VALUE = -9999, 1e30
#: Flat ground is looked for at every so many pixels, in runs that reach so far each way.
LATTICE_PX, RUN_PX = 4, 12


@dataclass(frozen=True)
class PixelRules:
    """What `imagery` says wins over what the file does, which is the rest."""

    imagery: Imagery
    colours: tuple[int, ...]
    file_nodata: float | None
    alpha: int | None
    #: Red, green, blue and alpha (4, N) by index.
    palette: Any
    #: GDAL's IMAGE_STRUCTURE tags.
    structure: Mapping[str, str]

    @property
    def needed(self) -> list[int]:
        """The bands to read."""
        others = {part.band for colour in self.imagery.transparent for part in colour}
        others |= {self.alpha} if self.alpha else set()
        return [*self.colours, *sorted(others - set(self.colours))]

    @property
    def inverts(self) -> bool:
        is_grey = len(self.colours) == 1 and self.palette is None
        return is_grey and (self.imagery.zero_is_white or self.structure.get("MINISWHITE") == "YES")

    def apply(self, needed: Any) -> tuple[Any, Any]:
        """The needed bands (N, H, W) -> one or three colours (uint8 or float32), and validity."""
        bands = needed[: len(self.colours)]
        blank = self._blank(bands)
        # One band at the no-data value is a shadow or a bright roof, not a hole.
        valid = ~blank.all(0) & self._shown(dict(zip(self.needed, needed)))
        if self.palette is not None:
            rgba = self.palette.take(bands[0].astype("int32"), axis=1, mode="clip")
            return rgba[:3], valid & (rgba[3] > 0)
        if bands.dtype == "uint8":
            return (255 - bands if self.inverts else bands), valid
        values = _without(bands, blank)
        return (self._white(bands.dtype) - values if self.inverts else values), valid

    def _white(self, dtype: Any) -> int:
        bits = int(self.structure.get("NBITS", 8 * dtype.itemsize))
        return int(2**bits - 1) if dtype == "uint16" else 0

    def _blank(self, bands: Any) -> Any:
        if bands.dtype.kind == "u":
            blank = bands < 0  # nowhere
        else:
            blank = ~((bands > LOWEST_VALUE) & (bands < HIGHEST_VALUE))
        ranges = self.imagery.nodata
        if ranges is None:
            ranges = () if self.file_nodata is None else ((self.file_nodata,) * 2,)
        for low, high in ranges:
            blank |= _within(bands, low, high)
        return blank

    def _shown(self, bands: Mapping[int, Any]) -> Any:
        shown = bands[self.alpha] > 0 if self.alpha else True
        for colour in self.imagery.transparent:
            matches = (_within(bands[part.band], part.low, part.high) for part in colour)
            shown = shown & (sum(matches) < len(colour))
        return shown


def alpha_spots(width: int, height: int) -> list[tuple[int, int, int, int]]:
    """Column, row, width and height of the places by which an alpha band is judged."""
    across, down = min(width, 64), min(height, 64)
    return [
        ((width - across) * x // 6, (height - down) * y // 6, across, down)
        for y in (1, 3, 5)
        for x in (1, 3, 5)
    ]


def is_true_alpha(values: Any) -> bool:
    """Real alpha is nearly all clear or at one opaque value. Near-infrared has many values."""
    values = values[values > 0]
    return bool(values.size == 0 or (values == values.max()).mean() > 0.5)


def flat_runs(values: Any, valid: Any) -> Any:
    """Of the lattice over `values` (H, W, C): the middles of rows or columns of one value."""
    valid = valid[::LATTICE_PX, ::LATTICE_PX]
    # Band by band in memory, which numpy compares several times faster.
    values = values[::LATTICE_PX, ::LATTICE_PX].transpose(2, 0, 1).copy().transpose(1, 2, 0)
    found, reach = valid & False, RUN_PX // LATTICE_PX
    for lines, middles in ((values, found), (values.swapaxes(0, 1), found.T)):
        if (count := len(lines) - 2 * reach) > 0:
            same = is_same(lines[1:], lines[:-1])
            middles[reach:-reach] |= math.prod(same[at : at + count] for at in range(2 * reach)) > 0
    return found & valid


def is_same(values: Any, other: Any) -> Any:
    """In every band (the last axis), but for the rounding that resampling leaves."""
    same = values == other if values.dtype == "uint8" else abs(values - other) <= 1e-5 * abs(other)
    return same[..., 0] & same[..., same.shape[-1] // 2] & same[..., -1]


def _within(values: Any, low: float, high: float) -> Any:
    low, high = (min(max(end, -HIGHEST_VALUE), HIGHEST_VALUE) for end in (low, high))
    return (values >= low) & (values <= high)


def _without(bands: Any, blank: Any) -> Any:
    """As float32, a blank band taking the mean of the others: -9999 would ruin the stretch."""
    if not blank.any():
        return bands.astype("float32")
    kept = bands.copy()
    kept[blank] = 0
    kept = kept.astype("float32")
    kept += (blank & (bands != 0)) * (kept.sum(0) / (~blank).sum(0).clip(1))
    return kept
