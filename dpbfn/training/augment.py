"""Makes one crop look like many sensors, seasons and processing chains.

The network removes each band's brightness and contrast itself, so the changes here are those that
it cannot undo: tone curves, mixed and swapped bands, haze, softness, noise and compression.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from ..geo.grid import Array

LUMA = np.array([0.3, 0.5, 0.2])
OTHER_BANDS_PER_ROUND = 0.14


def vary_look(rgb: Array, rng: Generator, rounds: float, other_bands: float | None = None) -> Array:
    """uint8 (H, W, 3) -> the same, after `rounds` of changes on average.

    `other_bands` is the share of crops that end as other than true colour.
    """
    for _ in range(int(rounds + rng.random())):
        rgb = _one_round(rgb, rng)
    share = OTHER_BANDS_PER_ROUND * rounds if other_bands is None else other_bands
    return _other_bands(rgb, rng) if rng.random() < share else rgb


def _other_bands(rgb: Array, rng: Generator) -> Array:
    """Grey, blue first, or false-colour infrared."""
    kind = rng.random()
    if kind < 0.52:
        return cv2.transform(rgb, np.tile(rng.dirichlet(12 * LUMA), (3, 1)))
    return rgb[..., ::-1].copy() if kind < 0.74 else false_colour(rgb, rng.uniform(1.5, 5))


def false_colour(rgb: Array, plant_gain: float) -> Array:
    """Near-infrared, red and green. The infrared is a guess: plants are bright in it."""
    bands = rgb.astype(np.float32)
    green = bands[..., 1] - 0.4 * bands[..., 0] - 0.6 * bands[..., 2]
    green = cv2.GaussianBlur(green, (5, 5), 1)
    plants = np.maximum(green - np.quantile(green[::4, ::4], 0.15), 0)
    infrared = 0.7 * bands.mean(2) + np.minimum(plant_gain * plants, 110)
    return np.dstack([infrared.clip(0, 255).astype(np.uint8), rgb[..., 0], rgb[..., 1]])


def _one_round(rgb: Array, rng: Generator) -> Array:
    for chance, change in (
        (0.8, _mix_bands),
        (0.7, _tone_curve),
        (0.15, _haze),
        (0.25, _soften),
        (0.08, _sharpen),
        (0.25, _dim),
        (0.12, _noise),
        (0.12, compressed),
    ):
        if rng.random() < chance:
            rgb = change(rgb, rng)
    return rgb


def _mix_bands(rgb: Array, rng: Generator) -> Array:
    saturation = np.exp(rng.uniform(-0.7, 0.6))
    matrix = saturation * np.eye(3) + (1 - saturation) * LUMA + rng.normal(0, 0.1, (3, 3))
    matrix /= matrix.sum(1, keepdims=True)
    return cv2.transform(rgb, matrix)


def _tone_curve(rgb: Array, rng: Generator) -> Array:
    gamma = np.exp(rng.uniform(-0.5, 0.6) + rng.normal(0, 0.08, 3))
    levels = np.linspace(0, 1, 256)[:, None] ** gamma
    if rng.random() < 0.3:  # a hard stretch, which clips shadows and highlights
        levels = (levels - rng.uniform(0, 0.12)) * rng.uniform(1, 1.5)
    return cv2.LUT(rgb, (255 * levels).clip(0, 255).round().astype(np.uint8)[None])


def _haze(rgb: Array, rng: Generator) -> Array:
    """Uneven haze, or the shadow of a cloud."""
    depth = rng.uniform(0, 0.55, (3, 3)).astype(np.float32)
    depth = cv2.resize(depth, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    veil = np.full_like(rgb, rng.choice([10, 220]))
    return cv2.blendLinear(rgb, veil, 1 - depth, depth)


def _soften(rgb: Array, rng: Generator) -> Array:
    """Imagery of up to 2.5 times the pixel size, enlarged."""
    scale = 1 / rng.uniform(1.1, 2.5)
    small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, rgb.shape[1::-1])


def _sharpen(rgb: Array, rng: Generator) -> Array:
    amount = rng.uniform(0.3, 1.2)
    return cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (5, 5), 1), -amount, 0)


def _dim(rgb: Array, rng: Generator) -> Array:
    return cv2.transform(rgb, np.diag(rng.uniform(0.3, 0.9) * rng.uniform(0.7, 1.1, 3)))


def _noise(rgb: Array, rng: Generator) -> Array:
    level = rng.integers(2, 10)
    noise = rng.integers(-level, level + 1, rgb.shape, np.int16)
    return (rgb + noise).clip(0, 255).astype(np.uint8)


def compressed(rgb: Array, rng: Generator) -> Array:
    _, data = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 85))])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
