"""Networks that train together, with their optimisers and the running average of their weights."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from dpbfn.model.loss import pixel_weights, structure_loss, supervised_loss
from dpbfn.model.network import DPBFN
from dpbfn.shared.staging import staged_file
from dpbfn.training.learner import at_rate, low_precision, optimisers_for
from dpbfn.training.recipes import LONG

from .crops import Crops

EDGE_GAIN, CENTRE_WEIGHT, SURFACE_WEIGHT = 1.5, 0.1, 0.25
#: Of the teachers' opinion on the road and on its surface, beside a weight of 1 for the labels.
TAUGHT_WEIGHTS = (3.0, 0.75)
SLOWEST_AVERAGE = 0.997


class Trainee:
    """`average` holds each network's running average."""

    def __init__(self, networks: Sequence[DPBFN], device: str, transformer_rate: float) -> None:
        self.device, self.step = torch.device(device), 0
        self._bfloat16 = low_precision(self.device) == torch.bfloat16
        self._networks = nn.ModuleList(networks).train()
        self._networks.to(self.device, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self._networks).eval().requires_grad_(False)
        recipe = replace(LONG, transformer_rate=transformer_rate)
        self._optimisers = optimisers_for(self._networks, recipe, self._bfloat16)
        self._averaged = [
            [one.detach() for one in (*own.parameters(), *own.buffers()) if one.is_floating_point()]
            for own in (self.average, self._networks)
        ]

    def study(self, network: int, crops: Crops, opinion: Tensor | None = None) -> Tensor:
        """Add up one network's gradients for a batch on the device, and give its loss."""
        loss = self._loss(self._networks[network], crops, opinion)
        loss.backward()
        return loss.detach()

    def learn(self, rate: float) -> None:
        """Take a step down the gradients that `study` added up."""
        for optimiser in at_rate(self._optimisers, rate):
            optimiser.step()
        self._networks.zero_grad()
        keep = min(SLOWEST_AVERAGE, self.step / (self.step + 10))
        torch._foreach_lerp_(*self._averaged, 1 - keep)
        self.step += 1

    def save(self, path: Path) -> None:
        state = {
            "step": self.step,
            "networks": self._networks.state_dict(),
            "average": self.average.state_dict(),
            "optimisers": [one.state_dict() for one in self._optimisers],
        }
        with staged_file(path) as partial:
            torch.save(state, partial)

    def restore(self, path: Path) -> None:
        state = torch.load(path, self.device, weights_only=True)
        self.step = state["step"]
        self._networks.load_state_dict(state["networks"])
        self.average.load_state_dict(state["average"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def _loss(self, network: DPBFN, crops: Crops, opinion: Tensor | None) -> Tensor:
        road, labelled = crops.road[:, None] / 255, crops.labelled[:, None].float()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16):
            features = network.features(crops.rgb.permute(0, 3, 1, 2) / 255)
            heads, surface = network.heads_on(*features), network.surface_head(features[0])
        # A gap costs IoU next to nothing, and breaks a route: so missed centrelines cost more.
        centres = crops.centres[:, None] * labelled
        missed = ((1 - heads.final.float().sigmoid()) * centres).sum() / (centres.sum() + 1)
        own = crops.surface_weights[:, None, None, None]
        loss = (
            supervised_loss(heads, road, labelled, EDGE_GAIN)
            + CENTRE_WEIGHT * missed
            + SURFACE_WEIGHT
            * structure_loss(surface, road, pixel_weights(road, labelled, EDGE_GAIN) * own)
        )
        if opinion is None:
            return loss
        # On all ground, labelled or not.
        taught = zip(TAUGHT_WEIGHTS, (heads.final, surface), opinion.split(1, 1), strict=True)
        entropy = functional.binary_cross_entropy_with_logits
        return loss + sum(weight * entropy(logits.float(), one) for weight, logits, one in taught)
