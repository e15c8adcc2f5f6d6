"""Paints onto a crop what looks like a road and is none: canals, ribbed roofs, open water.

The training regions have few of these, so a model that is not shown them takes them for roads.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from dpbfn.geo.grid import Array
from dpbfn.training.augment import compressed

#: Clear, green and muddy water, as factors on red, green and blue.
WATER_TINTS = np.array([[0.85, 1.0, 1.1], [0.85, 1.12, 0.85], [1.08, 1.02, 0.88]])


def add_decoys(rgb: Array, road: Array, rng: Generator) -> Array:
    """uint8 RGB (H, W, 3), with its road share (H, W) -> RGB. Roads are never painted over."""
    if rng.random() < 0.15:
        rgb = add_canal(rgb, road, rng)
    if rng.random() < 0.15:
        rgb = add_roof(rgb, road, rng)
    return rgb


def add_canal(rgb: Array, road: Array, rng: Generator) -> Array:
    """Smooth, dark water between ragged banks. Roads cross it as bridges."""
    along, across = _axes(len(rgb), rng.uniform(0, len(rgb), 2), rng.uniform(0, np.pi))
    across = across + rng.uniform(0, 12) * np.sin(along / rng.uniform(40, 150))
    ragged = 0.5 * _noise(len(rgb), 6, rng) + 0.7 * _noise(len(rgb), 30, rng)
    inside = np.exp(rng.uniform(1.2, 2.8)) + rng.uniform(0.6, 2.2) * ragged - np.abs(across)
    bank = 1 - rng.uniform(0.1, 0.55) * np.exp(-(((inside + 1) / rng.uniform(1.5, 5)) ** 2))
    level = np.quantile(rgb[::4, ::4].mean(2), rng.uniform(0.01, 0.5)) * rng.uniform(0.75, 1)
    cast = rgb[::4, ::4].mean((0, 1)) + 1
    water = level * (rng.dirichlet([1] * 3) @ WATER_TINTS) * (cast / cast.mean()) ** 0.5
    ripples = _noise(len(rgb), 60, rng) * 2 + _noise(len(rgb), 2, rng) * 0.7
    cover = (inside / 1.5).clip(0, 1)[..., None]
    painted = (cover * (water + ripples[..., None]) + (1 - cover) * rgb) * bank[..., None]
    return _beside_roads(rgb, painted, road)


def add_roof(rgb: Array, road: Array, rng: Generator) -> Array:
    """A factory's roof with ribs or skylights, and its shadow, where there is most room for it."""
    room = cv2.distanceTransform((road < 64).view(np.uint8), cv2.DIST_L2, 3)
    spots = rng.integers(0, len(rgb), (6, 2))
    row, col = spots[room[tuple(spots.T)].argmax()]
    half_width = min(room[row, col] - 5, rng.uniform(8, 90))
    if half_width < 5:
        return rgb
    along, across = _axes(len(rgb), np.array([col, row]), rng.uniform(0, np.pi))
    near_road = room < 4
    half_length = np.abs(along[near_road & (np.abs(across) < half_width)]).min(initial=150)
    outside = np.maximum(np.abs(along) - half_length, np.abs(across) - half_width)
    cover = (0.5 - outside).clip(0, 1).astype(np.float32)
    period = rng.uniform(8, 45)
    rib = (rng.uniform(0.05, 0.2) * period - np.abs(across % period - period / 2)).clip(0, 1)
    slope = np.sign(across % period - period / 2) * rng.uniform(0, 0.1)
    sheets = np.sin(along * rng.uniform(0.4, 2)) * rng.uniform(0, 0.04)
    shade = 1 + rng.uniform(-0.45, 0.45) * rib + slope + sheets + 0.02 * _noise(len(rgb), 9, rng)
    colour = rng.uniform(0.7, 2) * rgb[::4, ::4].mean((0, 1)) * np.exp(rng.normal(0, 0.1, 3))
    shadow = cv2.warpAffine(cover, np.column_stack([np.eye(2), rng.normal(0, 6, 2)]), cover.shape)
    ground = rgb * (1 - rng.uniform(0.4, 0.75) * shadow)[..., None]
    painted = cover[..., None] * shade[..., None] * colour + (1 - cover[..., None]) * ground
    return _beside_roads(rgb, painted, road)


def open_water(side_px: int, rng: Generator) -> Array:
    """Next to no contrast, so the scanner's stripes and the JPEG's blocks are all there is."""
    angle = rng.integers(2) * np.pi / 2 + rng.normal(0, 0.1)
    across = _axes(side_px, np.zeros(2), angle)[1] / rng.uniform(3, 15)
    stripes = rng.normal(size=(256, 3)) * rng.uniform(0, 1.5) + rng.normal(size=(256, 1))
    swell = rng.uniform(0, 2) * _noise(side_px, 60, rng) + rng.random() * _noise(side_px, 2, rng)
    colour = rng.uniform(10, 90) * (rng.dirichlet([1] * 3) @ WATER_TINTS)
    water = colour + rng.uniform(0, 2.5) * stripes[across.astype(int) % 256] + swell[..., None]
    return compressed(water.clip(0, 255).astype(np.uint8), rng)


def _axes(side_px: int, origin: Array, angle: float) -> tuple[Array, Array]:
    """Each pixel's distance along and across a line through `origin` (column, row)."""
    rows, cols = np.ogrid[:side_px, :side_px]
    x, y = cols - origin[0], rows - origin[1]
    return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)


def _noise(side_px: int, cell_px: int, rng: Generator) -> Array:
    coarse = rng.normal(size=(side_px // cell_px + 2,) * 2)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def _beside_roads(rgb: Array, painted: Array, road: Array) -> Array:
    kept = cv2.blur(cv2.dilate(road, np.ones((5, 5), np.uint8)), (3, 3)).astype(np.float32) / 255
    return cv2.blendLinear(rgb, painted.clip(0, 255).astype(np.uint8), kept, 1 - kept)
