"""Small pictures of roads on imagery, for previews and reports."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ..geo.grid import Array

ROAD_COLOUR = (255, 196, 0)
PREDICTED_COLOUR = (255, 64, 160)
GAP_PX = 6


def tinted(rgb: Array, where: Array, colour: Sequence[int], opacity: float = 0.6) -> Array:
    result = rgb.copy()
    result[where] = (1 - opacity) * rgb[where] + opacity * np.array(colour)
    return result


def with_labels(rgb: Array, labels: Array) -> Array:
    """Roads in yellow, and unlabelled ground darkened."""
    return tinted(tinted(rgb, labels == 1, ROAD_COLOUR), labels > 1, (0, 0, 0))


def side_by_side(pictures: Sequence[Array]) -> Array:
    padded = [np.pad(one, ((0, 0), (0, GAP_PX), (0, 0)), constant_values=128) for one in pictures]
    return np.hstack(padded)[:, :-GAP_PX]


def encode(rgb: Array, suffix: str = ".png") -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
