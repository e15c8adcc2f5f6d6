"""The attention-gated decoder and the prediction heads."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import conv_bn, conv_bn_relu, residual_convs, upsample

ROAD_PRIOR_LOGIT = -2.5


class GatedUp(nn.Module):
    """(N, coarse_ch, H, W) and a skip (N, width, 2H, 2W) -> (N, width, 2H, 2W)."""

    def __init__(self, coarse_ch: int, width: int, convs: int) -> None:
        super().__init__()
        self.from_coarse = conv_bn(coarse_ch, width // 2)
        self.from_skip = conv_bn(width, width // 2)
        self.gate = conv_bn(width // 2, 1).append(nn.Sigmoid())
        self.convs = residual_convs(coarse_ch + width, width, convs)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        coarse = upsample(coarse)
        gate = self.gate(functional.relu(self.from_coarse(coarse) + self.from_skip(skip)))
        return self.convs(torch.cat([coarse, skip * gate], 1))


def head(channels: int, stride: int, hidden: bool = False) -> nn.Sequential:
    """(N, channels, H, W) -> logits (N, 1, H * stride, W * stride).

    The paper upsamples one logit a cell. One logit a pixel, shuffled into place, draws narrow
    roads at full resolution for almost no cost.
    """
    logits = nn.Conv2d(channels, stride * stride, 1)
    nn.init.normal_(logits.weight, std=0.01)
    nn.init.constant_(logits.get_parameter("bias"), ROAD_PRIOR_LOGIT)
    before = [conv_bn_relu(channels, channels, 3)] if hidden else []
    return nn.Sequential(*before, logits, nn.PixelShuffle(stride))
