"""Makes a stage's batches in other processes, as one core cannot keep a GPU busy."""

from __future__ import annotations

import os
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from .crops import TILE_PX, CropMaker, Crops
from .stages import CROPS, Stage


class Steps(Dataset):
    """The same step always gives the same crops: the fine scale's, then the coarse one's."""

    def __init__(self, maker: CropMaker, stage: Stage) -> None:
        self._maker, self._stage = maker, stage
        for diet in stage.diets:  # once, and not in each process
            for source in diet.shares:
                maker.sampler(source)

    def __getitem__(self, step: int) -> Crops:
        rng = np.random.default_rng([self._stage.steps, step])
        scales = [self._maker.batch(diet, CROPS, TILE_PX, rng) for diet in self._stage.diets]
        return Crops(*map(np.concatenate, zip(*scales, strict=True)))


def batches(
    maker: CropMaker, stage: Stage, first_step: int, device: torch.device
) -> Iterator[Crops]:
    """As tensors on the device."""
    loader = DataLoader(
        Steps(maker, stage),
        batch_size=None,
        sampler=range(first_step, stage.steps),
        num_workers=max(1, len(os.sched_getaffinity(0)) - 2),
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",  # any other way would copy the stores into each process
    )
    for crops in loader:
        yield Crops(*(one.to(device, non_blocking=True) for one in crops))
