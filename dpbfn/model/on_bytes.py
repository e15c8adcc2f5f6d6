"""The network as the back ends run it: bytes in, bytes out."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..shared.levels import CERTAIN


class OnBytes(nn.Module):
    """uint8 RGB (N, H, W, 3) -> uint8 probability (N, H, W), so that only bytes are moved.

    A network with a surface head gives (N, 2, H, W).
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tiles: Tensor) -> Tensor:
        return to_levels(self.probability(tiles))

    def probability(self, tiles: Tensor) -> Tensor:
        maps = self.network(tiles.permute(0, 3, 1, 2).float() / 255).float()
        return maps[:, 0] if maps.shape[1] == 1 else maps


def to_levels(probability: Tensor) -> Tensor:
    return (probability * CERTAIN + 0.5).to(torch.uint8)
