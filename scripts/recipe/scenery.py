"""Paints onto a crop what hides or disguises roads: shadows, tree crowns and bare earth.

The labels stay as they are, so the model learns that a road goes on under these.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from dpbfn.geo.grid import Array

#: Sand, red earth and gravel, as factors on the red, green and blue of grey ground.
EARTH_TINTS = np.array([[1.25, 1.08, 0.8], [1.35, 0.92, 0.68], [1.15, 1.08, 0.95]])


def vary_ground(rgb: Array, road: Array, rng: Generator) -> Array:
    """uint8 RGB (H, W, 3), with its road share (H, W) -> RGB."""
    if rng.random() < 0.15:
        rgb = unpave(rgb, rng)
    if rng.random() < 0.25:
        rgb = add_canopy(rgb, road, rng)
    if rng.random() < 0.35:
        rgb = add_shadows(rgb, rng)
    return rgb


def as_raw_satellite(rgb: Array, rng: Generator) -> Array:
    """Soft and in linear light: bright roofs take up the range, and roads are faint in the haze."""
    light = (rgb / np.float32(255)) ** np.float32(rng.uniform(1.3, 2.3))
    light = cv2.GaussianBlur(light, (7, 7), rng.uniform(0.5, 1.2))
    haze = rng.uniform(0.05, 0.25) * np.float32([0.8, 1.1, 1.2])
    return (255 * (haze + light * rng.uniform(0.6, 1))).clip(0, 255).astype(np.uint8)


def unpave(rgb: Array, rng: Generator) -> Array:
    """Tint all that is grey. Tinting the labelled road alone would give the answer away."""
    smooth = cv2.blur(rgb, (3, 3)).astype(np.float32)
    cast = smooth[::4, ::4].mean((0, 1))
    red, green, blue = cv2.split(smooth * (cast.mean() / (cast + 1)) ** 0.5)
    colour = (np.abs(red - green) + np.abs(green - blue)) / (green + 20)
    grey = (1.3 - colour / 0.15).clip(0, 1).astype(np.float32)
    tint = rng.dirichlet([0.5] * 3) @ EARTH_TINTS * rng.uniform(0.9, 1.25)
    return cv2.blendLinear(cv2.transform(rgb, np.diag(tint)), rgb, grey, 1 - grey)


def add_canopy(rgb: Array, road: Array, rng: Generator) -> Array:
    """Copy the crop's own darkest green, in the shape of tree crowns, over the road and near it."""
    on_road = np.argwhere(road[::4, ::4] > 127) * 4
    if not len(on_road):
        return rgb
    red, green, blue = cv2.split(cv2.blur(rgb, (15, 15))[::4, ::4].astype(np.float32))
    leafy = (2 * green - red - blue - 0.4 * green).ravel()
    trees = np.column_stack(np.divmod(leafy.argsort()[-len(leafy) // 20 :], green.shape[1])) * 4
    rgb, limit = rgb.copy(), np.array(road.shape)
    for _ in range(rng.integers(3, 4 + len(rgb) // 12)):
        radius = int(rng.integers(5, 14))
        target = rng.choice(on_road) + rng.normal(0, 6, 2)
        source_at, target_at = (
            tuple(slice(one - radius, one + radius) for one in at.clip(radius, limit - radius))
            for at in (rng.choice(trees), target.astype(int))
        )
        outline = cv2.resize(rng.uniform(0.6, 1, (5, 5)), (2 * radius, 2 * radius)) * radius
        distance = np.hypot(*np.ogrid[-radius:radius, -radius:radius])
        cover = ((outline - distance) / 1.5).clip(0, 1).astype(np.float32)
        rgb[target_at] = cv2.blendLinear(rgb[source_at], rgb[target_at], cover, 1 - cover)
    return rgb


def add_shadows(rgb: Array, rng: Generator) -> Array:
    """The hard shadows of buildings, which lie one way and are lit by the blue sky alone."""
    shade = np.zeros(rgb.shape[:2], np.float32)
    angle = rng.uniform(0, 180)
    for _ in range(rng.integers(1, 3 + len(rgb) // 32)):
        box = (rng.uniform(0, len(rgb), 2), np.exp(rng.uniform(2.3, 4.4, 2)), angle)
        cv2.fillConvexPoly(shade, cv2.boxPoints(box).astype(np.int32), 1)
    shade = cv2.GaussianBlur(shade, (5, 5), rng.uniform(0.5, 1.3))
    light = rng.uniform(0.2, 0.6) * (1 + rng.uniform(0, 0.2) * np.array([-1, 0, 1.3]))
    return cv2.blendLinear(cv2.transform(rgb, np.diag(light)), rgb, shade, 1 - shade)
