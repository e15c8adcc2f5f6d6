"""Draws training crops: road-rich places more often, at any angle and a varying scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from ..geo.grid import Array
from ..imagery.scene import fill_holes
from ..labels import ROAD
from .augment import vary_look
from .store import LABEL, NO_IMAGERY, SURFACE, Store

CELL_PX = 128
#: A cell with no road is drawn this often, against one with `ROAD_RICH` of road or more.
EMPTY_CELL_WEIGHT = 0.5
ROAD_RICH = 0.08
#: Crops that are only flipped and turned by right angles keep the imagery's full sharpness.
SHARP_SHARE = 0.3


class Batch(NamedTuple):
    """uint8: RGB (N, H, W, 3); road share 0..255 and labelled 0..1, each (N, H, W)."""

    rgb: Array
    road: Array
    labelled: Array
    #: The starting model's road surface, as it is stored, where the store has it.
    surface: Array | None = None


class Sampler:
    def __init__(
        self,
        store: Store,
        weights: Sequence[float | None],
        tile_px: int,
        seed: int,
        augmentation: float = 0,
        focus: Array | None = None,
        focus_share: float = 0,
    ) -> None:
        """A dataset with no weight gets the square root of its share of the labelled ground.

        `focus` has rows of (chunk, column, row), and that share of a dataset's crops hold one.
        """
        self._store, self._tile_px, self._seed = store, tile_px, seed
        self._augmentation = augmentation
        cells = [_cells(store[chunk][..., LABEL]) for chunk in store.chunks]
        self._chunk = np.repeat(np.arange(len(cells)), [len(found) for found in cells])
        self._cells = np.concatenate(cells)
        labelled, road = self._cells[:, 2], self._cells[:, 3]
        richness = np.minimum(road / labelled / ROAD_RICH, 1)
        chance = labelled * (EMPTY_CELL_WEIGHT + (1 - EMPTY_CELL_WEIGHT) * richness)
        dataset = np.array([chunk.dataset for chunk in store.chunks])[self._chunk]
        for index, weight in enumerate(weights):
            if (own := dataset == index).any():
                natural = math.sqrt(labelled[own].sum() / labelled.sum())
                chance[own] *= (natural if weight is None else weight) / chance[own].sum()
        self._cumulative = np.cumsum(chance)
        self._focus_share, self._focus = focus_share, {}
        if focus is not None:
            owner = np.array([chunk.dataset for chunk in store.chunks])[focus[:, 0]]
            self._focus = {index: focus[owner == index] for index in np.unique(owner).tolist()}
        self.crops_per_epoch = float(labelled.sum()) / tile_px**2

    def batch(self, step: int, size: int, quartered: bool = False) -> Batch:
        """The same step always gives the same batch, so a resumed run goes on as it would have.

        With `quartered`, it holds four times the crops at half the side: more places for the cost.
        """
        rng = np.random.default_rng([self._seed, step])
        count, side_px = (4 * size, self._tile_px // 2) if quartered else (size, self._tile_px)
        crops = [self.crop(rng, side_px) for _ in range(count)]
        return Batch(*map(np.stack, zip(*crops, strict=True)))

    def crop(self, rng: Generator, side_px: int) -> tuple[Array, ...]:
        """One crop of a `Batch`."""
        number, centre = self._place(rng, side_px)
        pixels = self._store[self._store.chunks[number]]
        size = np.array(pixels.shape[1::-1])
        # Keep most of the crop on real ground: past the chunk's edge it is mirrored.
        inset = np.minimum(size / 2, 0.4 * side_px)
        centre = centre.clip(inset, size - inset).astype(int)
        low = np.maximum(centre - int(1.1 * side_px), 0)
        high = centre + int(1.1 * side_px)
        near = pixels[low[1] : high[1], low[0] : high[0]]
        turn = _orientation(rng)
        shift = centre - low - turn @ np.full(2, side_px // 2)
        placement = np.column_stack([turn, shift])

        def warp(array: Array, interpolation: int) -> Array:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            shape = (side_px, side_px)
            return cv2.warpAffine(array, placement, shape, None, flags, cv2.BORDER_REFLECT)

        labels = cv2.extractChannel(near, LABEL)
        state = warp(labels, cv2.INTER_NEAREST)
        road = warp((labels == ROAD) * np.uint8(255), cv2.INTER_LINEAR)
        rgb = np.empty((*labels.shape, 3), np.uint8)
        cv2.mixChannels([near], [rgb], [0, 0, 1, 1, 2, 2])
        rgb = vary_look(warp(rgb, cv2.INTER_LINEAR), rng, self._augmentation)
        crop = fill_holes(rgb, state != NO_IMAGERY), road, (state <= ROAD).astype(np.uint8)
        if near.shape[2] <= SURFACE:
            return crop
        return *crop, warp(cv2.extractChannel(near, SURFACE), cv2.INTER_NEAREST)

    def _place(self, rng: Generator, side_px: int) -> tuple[int, Array]:
        """A chunk's number, and a crop's centre in it."""
        cell = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        number = self._chunk[cell]
        focus = self._focus.get(self._store.chunks[number].dataset)
        if focus is not None and rng.random() < self._focus_share:
            point = rng.choice(focus)
            return point[0], point[1:] + rng.uniform(-0.3, 0.3, 2) * side_px
        return number, self._cells[cell, :2] + rng.uniform(0, CELL_PX, 2)


def _orientation(rng: Generator) -> Array:
    """A 2 x 2 map from the crop's pixels to the chunk's."""
    sharp = rng.random() < SHARP_SHARE
    angle = rng.integers(4) * math.pi / 2 if sharp else rng.uniform(0, 2 * math.pi)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    turn[:, 0] *= rng.choice([-1, 1])
    if sharp:
        return turn.round()
    return turn * np.exp(rng.uniform(-0.2, 0.3) + rng.uniform(-0.06, 0.06, 2))


def _cells(labels: Array) -> Array:
    """Rows of (column, row, labelled pixels, road pixels), for each cell that has labels."""
    rows, cols = (np.arange(0, size, CELL_PX) for size in labels.shape)
    edges = np.ix_(np.append(rows, labels.shape[0]), np.append(cols, labels.shape[1]))
    counts = [
        np.diff(np.diff(cv2.integral(chosen.view(np.uint8))[edges], axis=0), axis=1)
        for chosen in (labels <= ROAD, labels == ROAD)
    ]
    table = np.stack([*np.meshgrid(cols, rows), *counts], -1).reshape(-1, 4).astype(float)
    return table[table[:, 2] > 0]
