"""Muon: momentum whose update is orthogonalised, for weight matrices and convolution kernels.

torch's own Muon takes only two-dimensional weights, and always iterates in bfloat16, which is very
slow on processors that lack it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor

#: The quintic Newton-Schulz iteration of Jordan et al. (2024).
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's, so that the two share a learning rate."""

    def __init__(
        self, groups: Iterable[dict[str, Any]], weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in _alike(one for one in group["params"] if one.grad is not None):
                self._update(weights, group["lr"], group["weight_decay"])

    def _update(self, weights: list[Tensor], rate: float, decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients: list[Any] = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        # Channels last, as kernels lie in memory, so that nothing is reordered.
        updates = [one.movedim(1, -1) for one in torch._foreach_lerp(gradients, momenta, MOMENTUM)]
        stacked = torch.stack(updates) if len(updates) > 1 else updates[0][None]
        matrices = orthogonalise(stacked.flatten(2).squeeze(0).to(self._dtype))
        size = rate * 0.2 * max(matrices.shape[-2:]) ** 0.5
        steps = matrices.reshape(stacked.shape).movedim(-1, 2)
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_add_(weights, steps.unbind(), alpha=-size)


def _alike(weights: Iterable[Tensor]) -> Iterable[list[Tensor]]:
    """A GPU waits on each call, so it takes the weights of one shape together. A CPU takes each."""
    groups = defaultdict(list)
    for weight in weights:
        groups[id(weight) if weight.is_cpu else weight.shape].append(weight)
    return groups.values()


def orthogonalise(matrix: Tensor) -> Tensor:
    """Move all singular values near to 1, in one matrix or in each of a stack."""
    return zeropower_via_newtonschulz(
        matrix, ITERATIONS, [NEWTON_SCHULZ], 1e-12, dtype=matrix.dtype
    )
