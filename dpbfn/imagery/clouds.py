"""Finds the ground that should set the stretch: not cloud, which is bright, smooth and wide."""

from __future__ import annotations

import cv2
import numpy as np

from ..geo.grid import Array
from .flat_regions import grown

#: Cloud is judged in squares of this many sampled pixels, which no roof's glint fills.
BLOCK_PX = 8
#: The darkest pixel of a block of cloud is this much brighter than nearly all detailed ground.
BRIGHTER = 1.2
FRINGE_BLOCKS = 2
#: Under a cloudy sky, what is this much brighter is a wisp too small to fill a block.
WISP = 2


def clear_ground(values: Array, valid: Array) -> Array:
    """Where `values` (H, W, 3) is valid and shows neither cloud nor the haze around it."""
    rows, cols = (size // BLOCK_PX for size in valid.shape)

    def blocks(array: Array) -> Array:
        cut = array[: rows * BLOCK_PX, : cols * BLOCK_PX].reshape(rows, BLOCK_PX, cols, BLOCK_PX)
        return cut.swapaxes(1, 2).reshape(rows, cols, BLOCK_PX**2)

    whole = blocks(valid).all(2)
    if whole.sum() < 16:
        return valid
    grey = np.asarray(cv2.transform(values, np.full((1, 3), 1 / 3)))
    light = blocks(grey)
    darkest, brightest = light.min(2), light.max(2)
    # Against the block's brightness, but shadow and water must not pass for detailed.
    scale = np.maximum(np.abs(brightest), max(abs(np.percentile(brightest[whole], 15)), 1e-9))
    detailed = whole.copy()
    # A cloud's grain is detail at the first scale alone, and its edge at the second.
    for picture in (grey, cv2.GaussianBlur(grey, (0, 0), 1)):
        detail = np.median(blocks(np.abs(cv2.Laplacian(picture, cv2.CV_32F))), axis=2) / scale
        detailed &= detail >= np.percentile(detail[whole], 90) / 2
    if not detailed.any():
        return valid
    black, usual, bright = np.percentile(light[detailed], (0.2, 75, 98))
    cloud = whole & ~detailed & (darkest > black + BRIGHTER * (bright - black))
    if cloud.mean() < 0.0005:
        return valid
    hidden = grown(cloud, FRINGE_BLOCKS) | (darkest > usual)
    if (rest := whole & ~hidden).any():
        bright = np.percentile(light[rest], 98)
        hidden |= grown(brightest > black + WISP * (bright - black), 1)
    hidden = hidden.repeat(BLOCK_PX, 0).repeat(BLOCK_PX, 1)
    lack = [(0, size % BLOCK_PX) for size in valid.shape]
    clear = valid & ~np.pad(hidden, lack, "edge")
    return clear if clear.any() else valid
