"""The dilated convolution pyramid with attention (the paper's equations 2 to 5)."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .blocks import ChannelAttention, conv_bn_relu

RATES = (6, 12, 18)


class DCPA(nn.Module):
    """(N, C, H, W) -> (N, C, H, W).

    Where the paper's equations and prose differ, this follows the prose: the paths are
    concatenated, channel attention comes before spatial, and the 7x7 before the 1x1.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        dilated = [_dilated_path(channels, width, rate) for rate in RATES]
        self.paths = nn.ModuleList([conv_bn_relu(channels, width), *dilated])
        # No batch norm here: the pooled map has one value a tile, too few for small batches.
        self.pooled = nn.Sequential(nn.Conv2d(channels, width, 1), nn.ReLU(inplace=True))
        self.merge = conv_bn_relu(5 * width, channels)
        self.channel_attention = ChannelAttention(channels)
        self.spatial_gate = nn.Sequential(
            nn.Conv2d(channels, channels // 16, 7, padding=3),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels // 16, 1, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = [path(x) for path in self.paths]
        maps.append(self.pooled(x.mean((2, 3), keepdim=True)).expand_as(maps[0]))
        x = self.channel_attention(self.merge(torch.cat(maps, 1)))
        return x * self.spatial_gate(x)


def _dilated_path(channels: int, width: int, rate: int) -> nn.Sequential:
    """Start with the outer taps at zero.

    On a 256 px tile the taps at rate 18 fall outside the map and never train. At zero they stay
    harmless when the network later meets a larger tile.
    """
    path = conv_bn_relu(channels, width, 3, rate)
    centre_only = torch.zeros(3, 3)
    centre_only[1, 1] = 3
    with torch.no_grad():
        path.get_parameter("0.weight").mul_(centre_only)
    return path
