"""Tells the holes in a mask that are islands from those that are cars and shadows."""

from __future__ import annotations

import cv2
import numpy as np

from ..geo.grid import Array
from .rasters import Raster

#: A smaller hole would become a loop that is no road, unless it is a roundabout's island.
SMALLEST_ISLAND_M2 = 48
SMALLEST_ROUND_ISLAND_M2 = 16
#: Of a round island, the short side over the long one.
ROUNDNESS = 0.7
#: A roundabout's outer kerb lies within this distance of its centre.
FARTHEST_KERB_M = 20
#: A ray that runs this many times as far as the nearest kerb is in one of the arms.
ARM_FACTOR = 1.3
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def fill_pinholes(road: Raster) -> Array:
    """uint8 0/1 -> the same.

    scikit-image's `remove_small_holes` labels all the background, which takes seven times as long
    as tracing outlines, and it does not give the shapes that tell a roundabout.
    """
    outlines, family = cv2.findContours(road.values, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    filled = road.values.copy()
    for index, outline in enumerate(outlines):
        if family[0, index, 3] < 0:
            continue
        # The outline runs through the road's pixels. Pick's theorem counts those inside it.
        area_m2 = (cv2.contourArea(outline) - len(outline) / 2 + 1) * road.pixel_m**2
        if area_m2 < SMALLEST_ROUND_ISLAND_M2 or (
            area_m2 < SMALLEST_ISLAND_M2 and not _is_roundabout(outline, road)
        ):
            cv2.fillPoly(filled, [outline], (1,))
    return filled


def _is_roundabout(outline: Array, road: Raster) -> bool:
    """A round hole where three roads meet, or in a road whose outer kerb is round too."""
    points = (outline[:, 0] + 0.5) * road.pixel_m
    centre = points.mean(0)
    narrow, wide = np.linalg.eigvalsh(np.cov(points.T))
    if narrow < ROUNDNESS**2 * wide:
        return False
    along = np.arange(np.hypot(*(points - centre).T).max(), FARTHEST_KERB_M, 0.25)
    if not len(along):
        return False
    off = road.at(centre + _RAYS[:, None] * along[:, None]) < 0.5
    kerb = np.where(off.any(1), along[off.argmax(1)], np.inf)
    in_arm = kerb >= ARM_FACTOR * kerb.min()
    return bool(in_arm.mean() < 0.45 or np.count_nonzero(in_arm & ~np.roll(in_arm, 1)) >= 3)
