"""Compares a new model with the starting one on held-out blocks, and chooses its threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from scipy.special import stdtrit

from ..geo.grid import Array, Grid
from ..labels import ROAD
from ..shared.events import Feedback
from ..shared.levels import level_of
from ..shared.verdict import ScoreChange, Verdict
from .blocks import as_probability, lines_of
from .network import NetworkTally
from .pixels import ratio

#: In order of preference. A later one must gain more than the slack, as little ground is noisy.
THRESHOLDS, THRESHOLD_SLACK = (0.5, 0.65, 0.35, 0.8, 0.2), 0.003
RESAMPLES = 400


class HeldOutBlock(NamedTuple):
    """uint8 maps: the labels, and each model's probability."""

    labels: Array
    new: Array
    start: Array | None


def compare(
    blocks: Sequence[HeldOutBlock],
    pixel_m: float,
    start_threshold: float,
    thresholds: Sequence[float],
    feedback: Feedback,
) -> tuple[float, Verdict]:
    """Each model is scored as the user would run it: the starting one at its own threshold.

    The new one's is the best of `thresholds`. So that this choice does not flatter it, each block
    is scored at the threshold that is best for the other blocks.
    """
    new, start, lengths_m, labelled_px = [], [], [], 0
    for index, (labels, probability, earlier) in enumerate(blocks):
        feedback.progress("Comparing the models", index / len(blocks))
        scorer = _BlockScorer(labels, pixel_m, feedback)
        new.append([scorer.counts(probability, threshold) for threshold in thresholds])
        if earlier is not None:
            start.append(scorer.counts(earlier, start_threshold))
        lengths_m.append(float(shapely.length(scorer.truth).sum()))
        labelled_px += int(np.count_nonzero(labels <= ROAD))
    total: Array = np.sum(new, 0)
    after = np.array([own[_best(total - own)] for own in new])
    with_road = int(np.count_nonzero(lengths_m))
    length_f1, apls, iou = _changes(np.array(start) if start else None, after, with_road)
    km2 = labelled_px * pixel_m**2 / 1e6
    verdict = Verdict(length_f1, apls, iou, with_road, km2, sum(lengths_m) / 1000)
    return thresholds[_best(total)], verdict


class _BlockScorer:
    def __init__(self, labels: Array, pixel_m: float, feedback: Feedback) -> None:
        transform, (height, width) = Affine.scale(pixel_m, -pixel_m), labels.shape
        self._grid = Grid(None, transform, width, height, (pixel_m, pixel_m))
        self._ignored, self._road, self._feedback = labels > ROAD, labels == ROAD, feedback
        self.truth = lines_of(self._grid, as_probability(labels), self._ignored, feedback)

    def counts(self, probability: Array, threshold: float) -> Array:
        """Sums that can be added over blocks: pixels in both, pixels in either, the network's."""
        tally, found = NetworkTally(), (probability >= level_of(threshold)) & ~self._ignored
        lines = lines_of(self._grid, probability, self._ignored, self._feedback, threshold, True)
        tally.add(lines, self.truth)
        return np.r_[(found & self._road).sum(), (found | self._road).sum(), tally.sums.ravel()]


def _scores(counts: Array) -> Array:
    """Length F1, APLS and IoU."""
    tally = NetworkTally()
    tally.sums += counts[2:].reshape(tally.sums.shape)
    network = tally.scores()
    return np.array([network["length_f1"], network["apls"], ratio(*counts[:2])])


def _best(by_threshold: Array) -> int:
    """The lines and the mask count alike."""
    merits = np.array([_scores(counts)[[0, 2]].mean() for counts in by_threshold])
    return int(np.argmax(merits >= merits.max() - THRESHOLD_SLACK))


def _changes(before: Array | None, after: Array, with_road: int) -> list[ScoreChange]:
    """The margins come from drawing whole blocks again, the same ones for both models."""
    count = len(after)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    gains = np.array([_scores(counts) for counts in draws @ after])
    earlier = [None] * 3
    if before is not None:
        gains -= [_scores(counts) for counts in draws @ before]
        earlier = _scores(before.sum(0)).tolist()
    margins = gains.std(0) * stdtrit(max(with_road - 1, 1), 0.95)
    rows = zip(earlier, _scores(after.sum(0)).tolist(), margins.tolist(), strict=True)
    return [ScoreChange(*row) for row in rows]
