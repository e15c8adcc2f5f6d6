"""Keeps a model that learns from a few corrections from overdoing them.

Drawn roads are the hard ones, so learning them makes a model bolder everywhere. That pays where
it missed much, and costs where it did not. The corrections themselves show which is the case, by
how much they lengthen the model's roads.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from skimage.morphology import skeletonize
from torch import Tensor

from ..geo.grid import Array
from ..labels import ROAD
from ..model.network import DPBFN
from ..shared.levels import level_of
from .disagreement import Comparer, found_and_road
from .learner import Learner
from .store import LABEL

#: From this growth on, the model is taken to have missed more roads than the user drew.
MISSING_MUCH = 0.05
#: The threshold falls by the growth, within these limits.
LEAST_GROWTH, MOST_GROWTH = -0.1, 0.15
#: The new weights' share, in order of preference. The rest is the starting model's.
NEW_SHARES = (0.5, 0.75, 1.0)
#: A share must mend this part of what the new weights alone mend of the corrections.
LEAST_MENDED = 0.25
Weights = dict[str, Tensor]


def growth_in(chunks: Iterable[Array], start_threshold: float) -> float:
    """By what share the corrections lengthened the starting model's roads, or shortened them."""
    lengths = [
        [np.count_nonzero(skeletonize(mask)) for mask in found_and_road(pixels, start_threshold)]
        for pixels in chunks
    ]
    found, corrected = np.sum(lengths, 0)
    return float(corrected / max(found, 1) - 1)


def threshold_for(start_threshold: float, growth: float) -> float:
    """Labels that are the model's own roads cannot say which threshold is best."""
    threshold = start_threshold - np.clip(growth, LEAST_GROWTH, MOST_GROWTH)
    return round(float(np.clip(threshold, 0.2, 0.8)), 2)


def blend(learner: Learner, start: DPBFN, tiles: Array, comparer: Comparer) -> None:
    """Move the learner's average back towards `start`. The `tiles` hold corrections."""
    earlier = start.state_dict()
    new = {name: tensor.cpu().clone() for name, tensor in learner.average.state_dict().items()}
    corrections = np.array([comparer.corrections(tile) for tile in tiles])

    def mended_px() -> int:
        found = learner.predict(tiles[..., :3]) >= level_of(comparer.threshold)
        return int((found == (tiles[..., LABEL] == ROAD))[corrections].sum())

    enough_px = LEAST_MENDED * mended_px()
    for share in NEW_SHARES:
        learner.average.load_state_dict(between(earlier, new, share))
        if mended_px() >= enough_px:
            return


def between(earlier: Weights, new: Weights, share: float) -> Weights:
    """`share` is that of the new weights."""
    return {
        name: earlier[name].lerp(tensor, share) if tensor.is_floating_point() else tensor
        for name, tensor in new.items()
    }
