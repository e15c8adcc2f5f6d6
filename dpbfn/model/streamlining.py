"""Rewrites a trained network into one that gives the same answers faster in OpenVINO."""

from __future__ import annotations

import copy

import torch
from timm.layers.attention import Attention
from timm.layers.mlp import Mlp
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from .blocks import Residual


class OnTokens(nn.Sequential):
    """Layers for maps, on tokens (N, L, C). Without VNNI, int8 convolutions are over twice as
    fast as int8 matrix products.
    """

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1)[:, 0]


@torch.no_grad()
def streamlined(network: nn.Module) -> nn.Module:
    """A copy, for inference only."""
    network = copy.deepcopy(network).cpu().float().eval()
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Residual) and len(layer.body) == 1:
            network.set_submodule(name, _as_one_conv(layer))
        elif isinstance(layer, Mlp):
            network.set_submodule(name, OnTokens(_conv(layer.fc1), layer.act, _conv(layer.fc2)))
        elif isinstance(layer, Attention):
            for part in ("qkv", "proj"):
                layer.set_submodule(part, OnTokens(_conv(getattr(layer, part))))
    return network


def _as_one_conv(layer: Residual) -> nn.Module:
    """The 1x1 shortcut is added to the centre tap of the 3x3 body."""
    body, shortcut = (fuse_conv_bn_eval(*one) for one in (*layer.body, layer.shortcut))
    body.weight[..., 1:2, 1:2] += shortcut.weight
    body.bias += shortcut.bias
    return nn.Sequential(body, nn.ReLU())


def _conv(linear: nn.Linear | nn.Conv2d) -> nn.Conv2d:
    conv = nn.Conv2d(linear.weight.shape[1], len(linear.weight), 1)
    conv.load_state_dict({"weight": linear.weight[..., None, None], "bias": linear.bias})
    return conv
