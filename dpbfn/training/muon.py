"""Muon: momentum whose update is orthogonalised, for weight matrices and convolution kernels.

torch's own Muon takes only two-dimensional weights, and always iterates in bfloat16, which is very
slow on processors that lack it.
"""

from __future__ import annotations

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
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                # Channels last, as kernels lie in memory, so that this is a view and not a copy.
                update = weight.grad.lerp(momentum, MOMENTUM).movedim(1, -1)
                matrix = orthogonalise(update.flatten(1).to(self._dtype))
                size = group["lr"] * 0.2 * max(matrix.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(matrix.reshape(update.shape).movedim(-1, 1), alpha=-size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Move all singular values near to 1."""
    return zeropower_via_newtonschulz(
        matrix, ITERATIONS, [NEWTON_SCHULZ], 1e-12, dtype=matrix.dtype
    )
