"""Resampling from one grid to another, for imagery and labels alike.

GDAL's own resampling applies no-data band by band and trusts a band that is tagged alpha. Here the
caller says which pixels are valid, and only those are averaged.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from ..geo import ground
from ..geo.grid import Array, Grid, Window

#: Gives values (H, W, C) and validity (H, W) for a window that lies inside the source.
Reader = Callable[[Window], tuple[Array, Array]]

LATTICE_PX = 32
READ_AT_ONCE_PX = 1 << 24


def resample(read: Reader, source: Grid, target: Grid) -> tuple[Array, Array] | None:
    """The source's values and validity on `target`; None where the two do not meet."""
    if (offset := target.offset_in(source)) is not None:
        return _padded(read, source, target.window.shifted(*offset))
    cols, rows = _source_positions(source, target)
    if not (np.isfinite(cols).all() and np.isfinite(rows).all()):
        return None
    # Average whole boxes of source pixels first, so that bilinear sampling skips none.
    steps = (np.hypot(np.diff(cols, axis=axis), np.diff(rows, axis=axis)) for axis in (0, 1))
    box = max(1, math.floor(min(step.mean() for step in steps) / LATTICE_PX + 0.01))
    origin = Window.covering(cols.min() / box, rows.min() / box, 0, 0)
    map_x = _interpolate(cols / box - origin.col, target)
    map_y = _interpolate(rows / box - origin.row, target)
    boxed = Window(0, 0, math.ceil(source.width / box), math.ceil(source.height / box))
    reach = Window.covering(map_x.min(), map_y.min(), map_x.max(), map_y.max())
    needed = reach.shifted(origin.col, origin.row).grown(1).clipped(boxed)
    if needed.empty:
        return None
    values, valid = _read_boxed(read, source, needed, box)
    map_x -= needed.col - origin.col + 0.5
    map_y -= needed.row - origin.row + 0.5

    def sample(array: Array) -> Array:
        return cv2.remap(array, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    values, valid = _over_valid(sample, values, valid)
    if needed.grown(1).clipped(boxed) != needed.grown(1):
        valid &= (map_x >= -0.5) & (map_x <= source.width / box - needed.col - 0.5)
        valid &= (map_y >= -0.5) & (map_y <= source.height / box - needed.row - 0.5)
    return values, valid


def _padded(read: Reader, source: Grid, window: Window) -> tuple[Array, Array] | None:
    inside = window.clipped(source.window)
    if inside.empty:
        return None
    values, valid = read(inside)
    if inside == window:
        return values, valid
    margins = [
        (inside.row - window.row, window.bottom - inside.bottom),
        (inside.col - window.col, window.right - inside.right),
    ]
    return np.pad(values, [*margins, (0, 0)]), np.pad(valid, margins)


def _source_positions(source: Grid, target: Grid) -> tuple[Array, Array]:
    """Where a coarse lattice over the target, one cell wider all round, falls in the source."""
    across, down = (
        (np.arange(-1, math.ceil(size / LATTICE_PX) + 1) + 0.5) * LATTICE_PX
        for size in (target.width, target.height)
    )
    lattice: Any = np.meshgrid(across, down)
    xy = target.transform * lattice
    if source.crs and target.crs and not ground.same_crs(source.crs, target.crs):
        xy = ground.transformer(target.crs, source.crs).transform(*xy)
    with np.errstate(invalid="ignore"):
        cols, rows = ~source.transform * xy
    return cols, rows


def _interpolate(lattice: Array, target: Grid) -> Array:
    dense = cv2.resize(lattice.astype(np.float32), None, fx=LATTICE_PX, fy=LATTICE_PX)
    return np.ascontiguousarray(dense[LATTICE_PX:, LATTICE_PX:][: target.height, : target.width])


def _read_boxed(read: Reader, source: Grid, window: Window, box: int) -> tuple[Array, Array]:
    """Means over `box` x `box` source pixels, read in strips so that memory stays bounded."""
    if box == 1:
        return read(window)

    def shrink(array: Array) -> Array:
        lack_down, lack_across = (-size % box for size in array.shape[:2])
        if lack_down or lack_across:
            array = cv2.copyMakeBorder(array, 0, lack_down, 0, lack_across, cv2.BORDER_REPLICATE)
        size = (array.shape[1] // box, array.shape[0] // box)
        return cv2.resize(array, size, interpolation=cv2.INTER_AREA)

    step = max(1, READ_AT_ONCE_PX // (window.width * box * box))
    strips = []
    for row in range(window.row, window.bottom, step):
        height = min(step, window.bottom - row)
        strip = Window(window.col * box, row * box, window.width * box, height * box)
        strips.append(_over_valid(shrink, *read(strip.clipped(source.window))))
    values, valid = zip(*strips, strict=True)
    return np.concatenate(values), np.concatenate(valid)


def _over_valid(
    blend: Callable[[Array], Array], values: Array, valid: Array
) -> tuple[Array, Array]:
    """Apply a linear filter to the valid pixels alone."""
    if valid.all():
        result = np.atleast_3d(blend(values))
        return result, np.ones(result.shape[:2], bool)
    weight = valid.astype(np.float32)
    total, share = np.atleast_3d(blend(values * weight[..., None])), blend(weight)
    mean = total / np.maximum(share, 1e-6)[..., None]
    return (mean.round() if values.dtype == np.uint8 else mean).astype(values.dtype), share >= 0.5
