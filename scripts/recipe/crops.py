"""The recipe's batches: each set is stored once at each size of pixel, and crops are varied."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from skimage.morphology import skeletonize

from benchmarks.scenes import DATA
from dpbfn.geo.grid import Array
from dpbfn.inputs import Dataset, Pair
from dpbfn.labels.folders import pairs_of
from dpbfn.shared.events import Feedback
from dpbfn.training.augment import vary_look
from dpbfn.training.sampling import Sampler
from dpbfn.training.store import Store, write_store

from .decoys import add_decoys, open_water
from .scenery import as_raw_satellite, vary_ground
from .stages import COARSE_M, HELD_OUT, SURFACE_WEIGHTS, UNLABELLED, Diet, Source

TILE_PX = 256
MOST_DRAWS = 40


class Crops(NamedTuple):
    """As a `Batch`, with the roads' centrelines, and each crop's weight for the surface head."""

    rgb: Array
    road: Array
    labelled: Array
    centres: Array
    surface_weights: Array


class CropMaker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._samplers: dict[Source, Sampler] = {}

    def model_labelled(self, name: str) -> Path:
        return self._folder / "self" / name

    def batch(self, diet: Diet, count: int, side_px: int, rng: Generator) -> Crops:
        sources, shares = list(diet.shares), np.array(list(diet.shares.values()))
        # Evenly spread, so that even a small batch is near the shares.
        places = (np.arange(count) + rng.random()) / count
        chosen = [sources[n] for n in np.searchsorted(np.cumsum(shares / shares.sum()), places)]
        crops = [self._crop(source, diet, side_px, rng) for source in chosen]
        rgb, road, labelled = map(np.stack, zip(*crops, strict=True))
        centres = np.stack([skeletonize(one > 127) for one in road])
        weights = [
            SURFACE_WEIGHTS.get(one.name, 0) * (one.resolution_m == diet.resolution_m)
            for one in chosen
        ]
        return Crops(rgb, road, labelled, centres, np.float32(weights))

    def _crop(self, source: Source, diet: Diet, side_px: int, rng: Generator) -> tuple[Array, ...]:
        look, wide = diet.look, rng.random() < diet.main_roads.get(source, 0)
        if look.open_water and rng.random() < look.open_water:
            nothing = np.zeros((side_px, side_px), np.uint8)
            return open_water(side_px, rng), nothing, nothing + 1
        for _ in range(MOST_DRAWS):
            rgb, road, labelled = self.sampler(source).crop(rng, side_px)
            if (not wide or has_two_carriageways(road)) and not (diet.roadless and road.any()):
                break
        if look.decoys:
            rgb = add_decoys(rgb, np.where(labelled, road, np.uint8(255)), rng)
        if look.scenery:
            rgb = vary_ground(rgb, road, rng)
        if look.raw_satellite and rng.random() < look.raw_satellite:
            rgb = as_raw_satellite(rgb, rng)
        return vary_look(rgb, rng, look.augmentation, look.other_bands), road, labelled

    def sampler(self, source: Source) -> Sampler:
        """The first call stores the set."""
        if source not in self._samplers:
            folder = self._folder / "stores" / f"{source.name}-{source.resolution_m}"
            if not (folder / "chunks.json").exists():
                write_store(folder, [self._pairs(source)], source.resolution_m, Feedback())
            self._samplers[source] = Sampler(Store(folder), [1], TILE_PX, 0)
        return self._samplers[source]

    def _pairs(self, source: Source) -> list[Pair]:
        name = source.name
        folder = self.model_labelled(name) if name in UNLABELLED else DATA / name / "train"
        pairs = pairs_of(Dataset(str(folder)))
        if name == "massachusetts" and source.resolution_m < COARSE_M:
            pairs = pairs[::2]  # enlarged, it is far more ground than its share of crops covers
        return [pair for pair in pairs if not Path(pair.imagery.path).name.startswith(HELD_OUT)]


def has_two_carriageways(road: Array) -> bool:
    """Whether roads run side by side through much of a crop of the fine scale."""
    small = (road[::4, ::4] > 127).view(np.uint8)
    gap, band = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (n, n)) for n in (9, 7))
    joined = cv2.morphologyEx(cv2.morphologyEx(small, cv2.MORPH_CLOSE, gap), cv2.MORPH_OPEN, band)
    return bool(joined.sum() > 8 * len(small))
