"""A network in training: its optimisers, its precision and a running average of its weights."""

from __future__ import annotations

import copy
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from timm.layers.attention import Attention
from torch import Tensor
from torch.nn import functional

from ..geo.grid import Array
from ..model.loss import supervised_loss
from ..model.network import DPBFN
from ..model.on_bytes import OnBytes
from ..shared.errors import is_out_of_memory
from ..shared.levels import CERTAIN, NO_DATA
from .muon import Muon
from .recipes import Recipe
from .sampling import Batch

SLOWEST_AVERAGE = 0.998
SURFACE_WEIGHT = 2
#: Cards of the GTX 16 series and their kin, whose convolutions can give NaN in float16.
NO_TENSOR_CORES = re.compile(r"GTX 16|T[456]\d\d\b|T[12][02]00|MX[45]")


def low_precision(device: torch.device) -> torch.dtype | None:
    """The type for mixed precision, where the hardware has one that is faster than float32."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        modern = torch.cuda.get_device_capability(device) >= (7, 0)
        if modern and not NO_TENSOR_CORES.search(torch.cuda.get_device_name(device)):
            return torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return None


class Learner:
    def __init__(self, network: DPBFN, recipe: Recipe, device: str) -> None:
        self._device = torch.device(device)
        self._dtype = low_precision(self._device)
        self._network = network.to(self._device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, Attention) and self._device.type == "cpu":
                layer.fused_attn = False  # type: ignore[misc]  # its backward pass is slow on a CPU
        for name, weight in network.named_parameters():
            weight.requires_grad_(not name.startswith(recipe.frozen))
        self.average: DPBFN = copy.deepcopy(self._network).eval().requires_grad_(False)
        current = network.state_dict(keep_vars=True)
        self._averaged = [
            (average, current[name].detach())
            for name, average in self.average.state_dict().items()
            if average.is_floating_point() and (current[name].requires_grad or "running" in name)
        ]
        self._scaler = torch.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._optimisers = optimisers_for(self._network, recipe, self._dtype == torch.bfloat16)
        self._recipe, self._pieces = recipe, 1

    def step(self, batch: Batch, rate: float, number: int) -> Tensor:
        """Learn from one batch, and give its loss. A GPU short of memory takes it in pieces."""
        while True:
            self._network.zero_grad()
            try:
                loss = self._backward(batch)
                break
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if 2 * self._pieces > len(batch.rgb):
                    raise MemoryError from error
                self._pieces *= 2
        for optimiser in at_rate(self._optimisers, rate):
            self._scaler.step(optimiser)
        self._scaler.update()
        self._update_average(min(SLOWEST_AVERAGE, number / (number + 10)))
        return loss

    @torch.no_grad()
    def predict(self, tiles: Array) -> Array:
        """The averaged network's uint8 probability for uint8 tiles (N, H, W, 3)."""
        module, batches = OnBytes(self.average), torch.from_numpy(np.array(tiles)).split(4)
        with self._autocast():
            maps = torch.cat([module(batch.to(self._device)).cpu() for batch in batches]).numpy()
        return maps if maps.ndim == 3 else maps[:, 0]

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts()]

    def restore(self, state: list[dict[str, Any]]) -> None:
        for part, saved in zip(self._parts(), state, strict=True):
            part.load_state_dict(saved)

    def _parts(self) -> list[Any]:
        return [self._network, self.average, self._scaler, *self._optimisers]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, self._dtype, enabled=self._dtype is not None)

    def _backward(self, batch: Batch) -> Tensor:
        total = torch.zeros((), device=self._device)
        arrays = (torch.from_numpy(array) for array in batch if array is not None)
        pieces = (array.to(self._device).chunk(self._pieces) for array in arrays)
        for rgb, *maps in zip(*pieces, strict=True):
            loss = self._loss(rgb.permute(0, 3, 1, 2) / 255, *(one[:, None] for one in maps))
            self._scaler.scale(loss / self._pieces).backward()
            total += loss.detach() / self._pieces
        return total

    def _loss(
        self, rgb: Tensor, road: Tensor, labelled: Tensor, surface: Tensor | None = None
    ) -> Tensor:
        recipe, road, weights = self._recipe, road / 255, labelled.float()
        with self._autocast():
            heads, surface_logits = self._heads(rgb)
        if recipe.missing_share:
            weights *= background_trust(heads[0].detach(), road, recipe.missing_share)
        loss = supervised_loss(heads, road, weights, recipe.edge_gain)
        if surface is None or surface_logits is None:
            return loss
        # Labels do not say how wide a road is, so this head goes on giving the answers that it did.
        known = (surface != NO_DATA) & (labelled > 0)
        earlier = (surface / CERTAIN).clamp(max=1)
        entropy = functional.binary_cross_entropy_with_logits(
            surface_logits.float(), earlier, known.float()
        )
        return loss + SURFACE_WEIGHT * entropy

    def _heads(self, rgb: Tensor) -> tuple[Sequence[Tensor], Tensor | None]:
        """The logits of the road's heads that are in training, and those of the surface."""
        network, is_frozen = self._network, bool(self._recipe.frozen)
        surface_head = getattr(network, "surface_head", None)
        if not (is_frozen or surface_head):
            return network.heads(rgb), None
        features = network.features(rgb)
        heads = [network.final_head(features[0])] if is_frozen else network.heads_on(*features)
        return heads, surface_head(features[0]) if surface_head else None

    def _update_average(self, keep: float) -> None:
        """torch's `AveragedModel` lists every tensor anew, and so takes 3 to 15 times as long."""
        for average, current in self._averaged:
            average.lerp_(current, 1 - keep)


def background_trust(logits: Tensor, road: Tensor, missing_share: float) -> Tensor:
    """The chance that ground with no label is not road, if the labels lack that share of roads.

    A street that the model is sure of then costs little, and so it is not taught to miss it.
    Beside a labelled road the labels are trusted, or roads would grow wider.
    """
    probability = logits.float().sigmoid()
    trust = (1 - probability) / (1 - (1 - missing_share) * probability)
    beside = functional.max_pool2d(functional.max_pool2d(road, 4), 3, 1, 1)
    return torch.where(functional.interpolate(beside, road.shape[2:]) > 0, 1, trust)


def at_rate(optimisers: list[torch.optim.Optimizer], rate: float) -> list[torch.optim.Optimizer]:
    """The same optimisers, set to this learning rate."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate * group["factor"]
    return optimisers


def optimisers_for(
    network: torch.nn.Module, recipe: Recipe, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices and kernels, AdamW for the rest.

    They list frozen weights too, so that a run begun on a GPU can resume on the CPU.
    """
    groups: dict[tuple[bool, float], list[Tensor]] = defaultdict(list)
    for name, weight in network.named_parameters():
        matrix = weight.ndim > 1 and min(weight.shape[:2]) >= 16
        hidden = "positions" not in name and "_head" not in name
        pretrained = re.search(r"\btransformer\.(blocks|patches|positions)", name)
        factor = recipe.transformer_rate if pretrained else 1.0 if matrix else recipe.vector_rate
        groups[recipe.muon and matrix and hidden, factor].append(weight)
    for_adam, for_muon = (
        [
            {"params": own, "factor": factor}
            for (kind, factor), own in groups.items()
            if kind == muon
        ]
        for muon in (False, True)
    )
    optimisers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(for_adam, weight_decay=0, fused=True)
    ]
    if for_muon:
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        optimisers.append(Muon(for_muon, recipe.weight_decay, dtype))
    return optimisers
