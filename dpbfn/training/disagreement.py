"""Labels that are the starting model's own result, with a user's corrections.

Nearly all of them repeat what the model knows, and its mistakes that the user passed over. What
is new is where the two disagree. This is found from the pixels, whatever file they came in.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..geo.grid import Array
from ..labels import NOT_ROAD, ROAD, UNLABELLED
from ..shared.levels import NO_DATA, level_of
from .store import LABEL, START, SURFACE

#: Where both have a road, the model's own labels overlap its mask almost exactly. Labels that
#: were made apart from it reach about 0.7.
OWN_OVERLAP = 0.92
#: A sign-off draws its lines over the mask, so those labels hold all of the mask and some more.
HELD, WIDENED_OVERLAP, WIDENED_OVERLAP_IF_CORRECTED = 0.98, 0.8, 0.6
#: The user may have moved the threshold before correcting.
THRESHOLDS = (0.5, 0.3, 0.4, 0.6, 0.7, 0.2, 0.8)
TOLERANCE_M, SMALLEST_M2, AROUND_M = 4, 60, 40
#: Where the model was this unsure and the user said nothing, there may well be a road.
FAINT = 0.05


class Comparer(NamedTuple):
    """Its methods take stored pixels (H, W, channels)."""

    pixel_m: float
    threshold: float

    def are_own(self, chunks: Sequence[Array], is_corrected: bool) -> bool:
        some = chunks[:: len(chunks) // 12 + 1]
        least = WIDENED_OVERLAP_IF_CORRECTED if is_corrected else WIDENED_OVERLAP
        likenesses = (self._likeness(some, threshold) for threshold in THRESHOLDS)
        return any(
            overlap >= (least if held >= HELD else OWN_OVERLAP) for overlap, held in likenesses
        ) and any(self.corrections(pixels).any() for pixels in chunks)

    def corrections(self, pixels: Array) -> Array:
        """Road that was added or removed, without slivers along the edges of roads."""
        found, road = found_and_road(pixels, self.threshold)
        added, removed = road & ~self.near(found), found & ~self.near(road)
        differs = ((added & (pixels[..., START] != NO_DATA)) | removed).view(np.uint8)
        _, pieces, sizes, _ = cv2.connectedComponentsWithStats(differs)
        is_large = sizes[:, cv2.CC_STAT_AREA] * self.pixel_m**2 >= SMALLEST_M2
        is_large[0] = False
        return is_large[pieces]

    def unlabel_doubts(self, pixels: Array) -> None:
        """A user who corrects some roads has not vouched for every faint one as "not road"."""
        found, road = found_and_road(pixels, self.threshold)
        faint = found_and_road(pixels, FAINT)[0] & ~self.near(found | road)
        doubtful = self.near(faint) & ~self.near(found | road) & (pixels[..., LABEL] == NOT_ROAD)
        pixels[..., LABEL][doubtful] = UNLABELLED

    def unteach_surface(self, pixels: Array) -> None:
        """The starting model knows nothing of the surface of the roads that it missed."""
        found, road = found_and_road(pixels, self.threshold)
        pixels[..., SURFACE][self.near(road & ~self.near(found), 3 * TOLERANCE_M)] = NO_DATA

    def labels_around_corrections(self, pixels: Array) -> Array:
        """Further off, the labels are the starting model's answer, and would only favour it."""
        around = self.near(self.corrections(pixels), AROUND_M)
        return np.where(around, pixels[..., LABEL], np.uint8(UNLABELLED))

    def kept(self, blocks: Sequence[Array], found_now: Sequence[Array]) -> float:
        """The share of the roads that the user accepted, that a new model still finds."""
        accepted = [np.logical_and(*found_and_road(one, self.threshold)) for one in blocks]
        still = (self.near(now)[old].sum() for old, now in zip(accepted, found_now, strict=True))
        return float((sum(still) + 1) / (sum(old.sum() for old in accepted) + 1))

    def near(self, where: Array, metres: float = TOLERANCE_M) -> Array:
        if not where.any():
            return where
        distance = cv2.distanceTransform((~where).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
        return distance <= max(1, metres / self.pixel_m)

    def _likeness(self, chunks: Sequence[Array], threshold: float) -> tuple[float, float]:
        """Where both have a road: their overlap, and the share of the mask in the labels."""
        counts = np.zeros(4)
        for pixels in chunks:
            found, road = found_and_road(pixels, threshold)
            shared = self.near(found & road)
            parts = (found & road, (found | road) & shared, found & shared, road)
            counts += [np.count_nonzero(part) for part in parts]
        both, either, in_mask, roads = counts.tolist()
        return (both / either, both / in_mask) if both > roads / 4 else (0, 0)


def found_and_road(pixels: Array, threshold: float) -> tuple[Array, Array]:
    labels, start = pixels[..., LABEL], pixels[..., START]
    return (start >= level_of(threshold)) & (start != NO_DATA) & (labels <= ROAD), labels == ROAD
