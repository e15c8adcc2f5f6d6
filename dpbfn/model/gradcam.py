"""Grad-CAM for the road class (the paper's section 5, equations 14 and 15)."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from .network import DPBFN

LAYERS = ("cnn_before_dcpa", "cnn_after_dcpa", "transformer")


def grad_cam(network: DPBFN, rgb: Tensor) -> Tensor:
    """RGB in 0..1 (N, 3, H, W) -> (N, 3, H, W): one map for each of `LAYERS`.

    The class score is the sum of the logits of the pixels that the network calls road.
    """
    maps: list[Tensor] = []
    with (
        network.cnn.dcpa.register_forward_hook(lambda _, ins, out: maps.extend([ins[0], out])),
        network.transformer.to_stride4.register_forward_hook(lambda _, __, out: maps.append(out)),
        torch.enable_grad(),
    ):
        logits = network.heads(rgb).final
        gradients = torch.autograd.grad(logits[logits > 0].sum(), maps)
    heats = (
        functional.relu((gradient.mean((2, 3), keepdim=True) * activation).sum(1, keepdim=True))
        for gradient, activation in zip(gradients, maps, strict=True)
    )
    return torch.cat(
        [functional.interpolate(heat.detach(), rgb.shape[2:], mode="bilinear") for heat in heats], 1
    )
