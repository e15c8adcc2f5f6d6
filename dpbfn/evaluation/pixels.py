"""Pixel scores, from counts that are pooled over everything added."""

from __future__ import annotations

import cv2
import numpy as np
from skimage.morphology import disk

from ..geo.grid import Array
from ..labels import NOT_ROAD, ROAD
from ..shared.levels import CERTAIN, NO_DATA, level_of
from ..shared.results import BACKGROUND, CORRECT, FALSE, MISSED

#: The relaxed scores forgive this much.
RELAXED_M = 3
ERROR_COLOURS = {
    BACKGROUND: (0, 0, 0, 0),
    CORRECT: (255, 214, 10, 255),
    FALSE: (230, 40, 60, 255),
    MISSED: (30, 130, 255, 255),
}


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def harmonic_mean(first: float, second: float) -> float:
    return ratio(2 * first * second, first + second)


class PixelTally:
    def __init__(self, threshold: float) -> None:
        self._level = level_of(threshold)
        #: Pixels at each stored probability: a row for not road, a row for road.
        self._counts = np.zeros((2, CERTAIN + 1), np.int64)
        self._found_near_road = self._road_near_found = 0

    def add(self, probability: Array, labels: Array, pixel_m: float = 1) -> Array:
        """Count one block, and give its error map."""
        valid = (labels <= ROAD) & (probability != NO_DATA)
        road, found = valid & (labels == ROAD), valid & (probability >= self._level)
        for kind in (NOT_ROAD, ROAD):
            values = probability[valid & (labels == kind)]
            self._counts[kind] += np.bincount(values, minlength=CERTAIN + 1)
        disc = disk(max(1, round(RELAXED_M / pixel_m)))
        self._found_near_road += int(cv2.dilate(road.view(np.uint8), disc)[found].sum())
        self._road_near_found += int(cv2.dilate(found.view(np.uint8), disc)[road].sum())
        kinds = (NO_DATA, CORRECT, FALSE, MISSED)
        return np.select(
            [~valid, road & found, found, road], list(map(np.uint8, kinds)), np.uint8(0)
        )

    @property
    def pixels(self) -> int:
        return int(self._counts.sum())

    @property
    def road_pixels(self) -> int:
        return int(self._counts[ROAD].sum())

    def curve(self) -> tuple[Array, Array]:
        """Precision and recall at each threshold at which something is found."""
        false, true = self._counts[:, ::-1].cumsum(1)[:, :-1]
        some = false + true > 0
        return true[some] / (false + true)[some], true[some] / max(self.road_pixels, 1)

    def break_even(self) -> float:
        """Where precision equals recall, between the two nearest thresholds."""
        precision, recall = self.curve()
        useful = recall > 0
        if not useful.any():
            return 0.0
        # Their ratio is pixels found over road pixels, which only grows along the curve.
        return float(np.interp(1, recall[useful] / precision[useful], recall[useful]))

    def scores(self) -> dict[str, float]:
        (rejected, missed), (false, true) = (
            part.sum(1) for part in np.split(self._counts, [self._level], axis=1)
        )
        precision, recall = ratio(true, true + false), ratio(true, true + missed)
        relaxed_precision = ratio(self._found_near_road, true + false)
        relaxed_recall = ratio(self._road_near_found, true + missed)
        return {
            "overall_accuracy": ratio(true + rejected, self.pixels),
            "precision": precision,
            "recall": recall,
            "f1": harmonic_mean(precision, recall),
            "iou": ratio(true, true + false + missed),
            "relaxed_precision": relaxed_precision,
            "relaxed_recall": relaxed_recall,
            "relaxed_f1": harmonic_mean(relaxed_precision, relaxed_recall),
        }
