"""Trains the two scales together: two networks that share their deep, large layers."""

from __future__ import annotations

import copy
from pathlib import Path

import torch
from timm.layers.attention import Attention
from torch import Tensor, nn

from dpbfn.model.loss import pixel_weights, structure_loss, supervised_loss
from dpbfn.model.network import DPBFN
from dpbfn.shared.staging import staged_file
from dpbfn.training.learner import at_rate, low_precision, optimisers_for
from dpbfn.training.recipes import LONG

from .crops import Crops

#: Their kernels and matrices are shared. Norms, biases and all other layers belong to one scale.
SHARED = (
    "cnn.resnet.layer2",
    "cnn.resnet.layer3",
    "cnn.dcpa",
    "transformer.blocks",
    "transformer.patches",
    "fusions.0",
)
EDGE_GAIN, CENTRE_WEIGHT, SURFACE_WEIGHT = 1.5, 0.1, 0.25
SLOWEST_AVERAGE = 0.997


class Twins:
    """`average` holds the running averages of the fine network and of the coarse one."""

    def __init__(self, fine: DPBFN, coarse: DPBFN, device: str) -> None:
        self._device, self.step = torch.device(device), 0
        self._bfloat16 = low_precision(self._device) == torch.bfloat16
        self._networks = _tied(fine, coarse).to(self._device, memory_format=torch.channels_last)
        self.average = copy.deepcopy(self._networks).eval().requires_grad_(False)
        self._optimisers = optimisers_for(self._networks, LONG, self._bfloat16)

    def study(self, scale: int, crops: Crops) -> float:
        """Add up one batch's gradients, and give its loss. The scales may do so side by side."""
        loss = self._loss(self._networks[scale], crops)
        loss.backward()
        return loss.item()

    def learn(self, rate: float) -> None:
        """Take a step down the gradients that `study` added up."""
        for optimiser in at_rate(self._optimisers, rate):
            optimiser.step()
        self._networks.zero_grad()
        keep = min(SLOWEST_AVERAGE, self.step / (self.step + 10))
        tensors = ([*one.parameters(), *one.buffers()] for one in (self.average, self._networks))
        for average, current in zip(*tensors, strict=True):
            if average.is_floating_point():
                average.lerp_(current.detach(), 1 - keep)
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
        state = torch.load(path, self._device, weights_only=True)
        self.step = state["step"]
        self._networks.load_state_dict(state["networks"])
        self.average.load_state_dict(state["average"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def _loss(self, network: DPBFN, crops: Crops) -> Tensor:
        rgb, road, labelled, centres, own = (torch.from_numpy(a).to(self._device) for a in crops)
        road, labelled = road[:, None] / 255, labelled[:, None].float()
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            features = network.features(rgb.permute(0, 3, 1, 2) / 255)
            heads, surface = network.heads_on(*features), network.surface_head(features[0])
        # A gap costs IoU next to nothing, and breaks a route: so missed centrelines cost more.
        centres = centres[:, None] * labelled
        missed = ((1 - heads.final.float().sigmoid()) * centres).sum() / (centres.sum() + 1)
        weights = pixel_weights(road, labelled, EDGE_GAIN) * own[:, None, None, None]
        return (
            supervised_loss(heads, road, labelled, EDGE_GAIN)
            + CENTRE_WEIGHT * missed
            + SURFACE_WEIGHT * structure_loss(surface, road, weights)
        )


def _tied(fine: DPBFN, coarse: DPBFN) -> nn.ModuleList:
    for (name, layer), twin in zip(fine.named_modules(), coarse.modules(), strict=True):
        if name.startswith(SHARED) and isinstance(layer, nn.Conv2d | nn.Linear):
            twin.weight = layer.weight
        if isinstance(layer, Attention):
            layer.fused_attn = twin.fused_attn = False  # its backward pass is slow on a CPU
    return nn.ModuleList([fine, coarse]).train()
