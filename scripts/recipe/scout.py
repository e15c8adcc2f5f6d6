"""The scout: a small network that tells which tiles may hold road, so that the rest are skipped."""

from __future__ import annotations

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dpbfn.geo.grid import Array
from dpbfn.model.blocks import Standardise, conv_bn_relu
from dpbfn.model.graphs import SCOUT_CELL_PX, OpenVinoGraph, inner_cells
from dpbfn.model.network import DPBFN
from dpbfn.shared.levels import CERTAIN
from dpbfn.training.learner import at_rate, low_precision, optimisers_for
from dpbfn.training.recipes import LONG

from .crops import TILE_PX, CropMaker
from .stages import SCOUT_DIETS

STEPS, RATE, WARM_UP_STEPS = 2000, 2e-3, 20
#: Of each of `SCOUT_DIETS`, in a batch.
CROPS = (3, 3, 6)
#: The loss of a tile's surest cell, against that of all cells.
TILE_WEIGHT = 0.15
#: On ground with less contrast than this, in levels, the teacher finds only noise.
FEATURELESS = 5
#: A tile is skipped if no cell's chance of road reaches this.
LEAST_CHANCE = 0.2


class Scout(nn.Module):
    """RGB in 0..1 (N, 3, H, W) -> (N, 1, H / 16, W / 16), over a half where there may be road.

    It sees the tile at half size, through copies of a trained model's first layers.
    """

    def __init__(self, model: DPBFN) -> None:
        super().__init__()
        resnet = copy.deepcopy(model.cnn.resnet)
        self.standardise = Standardise()
        stem = (resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.encoder = nn.Sequential(*stem, resnet.layer1[0], resnet.layer2[0])
        context = nn.Sequential(conv_bn_relu(128, 64, 3), conv_bn_relu(64, 64, 3, rate=2))
        self.cell_head = nn.Sequential(context, nn.Conv2d(64, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        return torch.sigmoid(self.logits(rgb) - float(np.log(LEAST_CHANCE / (1 - LEAST_CHANCE))))

    def logits(self, rgb: Tensor) -> Tensor:
        return self.cell_head(self.encoder(self.standardise(functional.avg_pool2d(rgb, 2))))


def teach(scout: Scout, maker: CropMaker, teacher: OpenVinoGraph) -> None:
    """On the CPU. Where the labels have no road, what the `teacher` finds counts as one."""
    scout.to(memory_format=torch.channels_last).train()
    bfloat16, find = low_precision(torch.device("cpu")) is not None, teacher.compile()
    optimisers, rng = optimisers_for(scout, LONG, bfloat16), np.random.default_rng(0)
    for step in range(STEPS):
        batches = [
            maker.batch(diet, count, TILE_PX, rng)[:3]
            for diet, count in zip(SCOUT_DIETS, CROPS, strict=True)
        ]
        rgb, road, labelled = map(np.concatenate, zip(*batches, strict=True))
        for crop in np.flatnonzero(~road.any((1, 2)) & (rgb.std((1, 2)).max(1) > FEATURELESS)):
            road[crop] = 255 * (find(rgb[crop, None])[0][0, 0] > CERTAIN // 2)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            logits = scout.logits(torch.from_numpy(rgb).permute(0, 3, 1, 2) / 255)
        scout.zero_grad()
        _loss(logits[:, 0].float(), _in_cells(road) / 255, _in_cells(labelled)).backward()
        rate = RATE * min((step + 1) / WARM_UP_STEPS, 1 - step / STEPS)
        for optimiser in at_rate(optimisers, rate):
            optimiser.step()
    scout.eval()


def _in_cells(maps: Array) -> Tensor:
    return functional.avg_pool2d(torch.from_numpy(maps).float(), SCOUT_CELL_PX)


def _loss(logits: Tensor, road: Tensor, labelled: Tensor) -> Tensor:
    """Each is (N, rows, columns) of cells. A tile with a mere sliver of road counts neither way."""
    entropy, has_road = functional.binary_cross_entropy_with_logits, (road > 0.1).float()
    cells = entropy(logits, has_road, has_road.maximum(labelled > 0.9))
    crossed = (inner_cells(has_road).sum((1, 2)) >= 3).float()
    empty = (road.amax((1, 2)) == 0) & (labelled.amin((1, 2)) > 0.9)
    tiles = entropy(inner_cells(logits).amax((1, 2)), crossed, crossed.maximum(empty))
    return cells + TILE_WEIGHT * tiles
