"""Grids of pixels, and rectangular windows on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray

from . import ground

Array = NDArray[Any]


class Window(NamedTuple):
    """Whole pixels. A window may reach outside its grid."""

    col: int
    row: int
    width: int
    height: int

    @classmethod
    def covering(cls, left: float, top: float, right: float, bottom: float) -> Window:
        slack = 1e-6  # an edge that lies on a pixel boundary must not take in the next pixel
        col, row = math.floor(left + slack), math.floor(top + slack)
        return cls(col, row, math.ceil(right - slack) - col, math.ceil(bottom - slack) - row)

    @property
    def right(self) -> int:
        return self.col + self.width

    @property
    def bottom(self) -> int:
        return self.row + self.height

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @property
    def box(self) -> shapely.Polygon:
        return shapely.box(self.col, self.row, self.right, self.bottom)

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The window as rasterio takes it."""
        return (self.row, self.bottom), (self.col, self.right)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.row, self.bottom), slice(self.col, self.right)

    def of(self, array: Array) -> Array:
        return array[self.slices]

    def grown(self, px: int) -> Window:
        return Window(self.col - px, self.row - px, self.width + 2 * px, self.height + 2 * px)

    def shifted(self, cols: int, rows: int) -> Window:
        return Window(self.col + cols, self.row + rows, self.width, self.height)

    def clipped(self, other: Window) -> Window:
        col, row = max(self.col, other.col), max(self.row, other.row)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window(col, row, max(right - col, 0), max(bottom - row, 0))

    def within(self, outer: Window) -> tuple[slice, slice]:
        """The slices that pick this window from an array of `outer`."""
        return self.shifted(-outer.col, -outer.row).slices

    def cells(self, size: int) -> Iterator[Window]:
        """The cells that the window touches, of a lattice anchored at the grid's origin."""
        for row in range(self.row // size * size, self.bottom, size):
            for col in range(self.col // size * size, self.right, size):
                yield Window(col, row, size, size)

    def blocks(self, size: int) -> Iterator[Window]:
        """The window cut into pieces along that lattice."""
        return (cell.clipped(self) for cell in self.cells(size))

    def split(self, most: int) -> list[Window]:
        """The window cut into equal pieces, with sides of at most `most`."""
        cols, rows = (
            np.linspace(start, stop, math.ceil((stop - start) / most) + 1).astype(int).tolist()
            for start, stop in self.ranges[::-1]
        )
        return [
            Window.covering(left, top, right, bottom)
            for top, bottom in pairwise(rows)
            for left, right in pairwise(cols)
        ]

    def take_mirrored(self, whole: Window, read: Callable[[Window], Array]) -> Array:
        """Read this window, mirroring what lies outside `whole` (which starts at 0, 0)."""
        if self.clipped(whole) == self:
            return read(self)
        rows, cols = (
            np.minimum(folded := np.arange(*span) % (2 * size), 2 * size - 1 - folded)
            for span, size in zip(self.ranges, whole.shape, strict=True)
        )
        inside = Window.covering(cols.min(), rows.min(), cols.max() + 1, rows.max() + 1)
        return read(inside).take(rows - inside.row, 0).take(cols - inside.col, 1)


@dataclass(frozen=True)
class Grid:
    """`crs` is WKT, or None with no georeference. `pixel_m` is a pixel's size on the ground."""

    crs: str | None
    transform: Affine
    width: int
    height: int
    pixel_m: tuple[float, float]

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def pixel_km2(self) -> float:
        return self.pixel_m[0] * self.pixel_m[1] / 1e6

    def cut(self, window: Window) -> Grid:
        transform = self.transform * Affine.translation(window.col, window.row)
        return replace(self, transform=transform, width=window.width, height=window.height)

    def resized(self, width: int, height: int) -> Grid:
        """The same ground in another number of pixels."""
        across, down = self.width / width, self.height / height
        pixel_m = (self.pixel_m[0] * across, self.pixel_m[1] * down)
        return Grid(self.crs, self.transform * Affine.scale(across, down), width, height, pixel_m)

    def offset_in(self, other: Grid) -> tuple[int, int] | None:
        """Where this grid starts in `other`, if their pixels coincide."""
        if not ground.same_crs(self.crs, other.crs):
            return None
        relative = ~other.transform * self.transform
        col, row = round(relative.c), round(relative.f)
        corners = ((0, 0), (self.width, 0), (0, self.height))
        if all(math.dist(relative * (x, y), (x + col, y + row)) < 0.01 for x, y in corners):
            return col, row
        return None

    def to_pixels(self, geometry: Any, crs: str | None = None) -> Any:
        """Geometries in `crs` (by default the grid's own) -> pixel coordinates."""
        return apply(~self.transform, ground.reproject(geometry, crs, self.crs))

    def to_map(self, geometry: Any) -> Any:
        return apply(self.transform, geometry)

    def to_metres(self, geometry: Any, crs: str | None = None) -> Any:
        """Geometries in `crs` -> a plane of ground metres, with the grid's corner as origin."""
        return apply(Affine.scale(*self.pixel_m), self.to_pixels(geometry, crs))

    def metres_to_pixels(self, geometry: Any) -> Any:
        return apply(~Affine.scale(*self.pixel_m), geometry)

    def footprint(self, crs: str | None = None) -> Any:
        """The grid's outline in `crs` (by default its own)."""
        outline = shapely.segmentize(self.window.box, max(self.width, self.height) / 16)
        return ground.reproject(self.to_map(outline), self.crs, crs)


def apply(transform: Affine, geometry: Any) -> Any:
    """An affine transform of one geometry or an array of them."""
    return shapely.transform(geometry, lambda xy: np.column_stack(transform * tuple(xy.T)))
