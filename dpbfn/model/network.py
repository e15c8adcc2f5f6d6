"""The whole network."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .bifusion import BiFusion
from .blocks import Standardise
from .branches import CnnBranch, TransformerBranch
from .decoder import GatedUp, head
from .presets import Architecture


class Heads(NamedTuple):
    """The three supervised outputs, each logits (N, 1, H, W)."""

    final: Tensor
    transformer: Tensor
    coarse: Tensor


class DPBFN(nn.Module):
    """RGB in 0..1 (N, 3, H, W) -> road probability (N, 1, H, W). H and W are multiples of 16.

    With `surface`, a second channel is the probability of the road's surface. Most labels draw
    every road at one width, so the first channel says where roads are but not how wide.
    """

    def __init__(
        self, architecture: Architecture, pretrained: bool = False, surface: bool = False
    ) -> None:
        super().__init__()
        self.architecture = architecture
        widths = architecture.widths
        self.standardise = Standardise()
        self.cnn = CnnBranch(architecture, pretrained)
        self.transformer = TransformerBranch(architecture, pretrained)
        self.fusions = nn.ModuleList(
            BiFusion(*channels, architecture.product_kernel)
            for channels in zip(self.cnn.channels, self.transformer.channels, widths, strict=True)
        )
        self.to_stride8 = GatedUp(widths[0], widths[1], architecture.upsampling_convs)
        self.to_stride4 = GatedUp(widths[1], widths[2], architecture.upsampling_convs)
        self.final_head = head(widths[2], stride=4, hidden=True)
        self.transformer_head = head(widths[2], stride=4)
        self.coarse_head = head(widths[0], stride=16)
        self.surface_head = head(widths[2], stride=4, hidden=True) if surface else None

    def forward(self, rgb: Tensor) -> Tensor:
        decoded = self.features(rgb)[0]
        if self.surface_head is None:
            return torch.sigmoid(self.final_head(decoded))
        # Joined before they are shuffled into pixels, which is several times faster in OpenVINO.
        heads = (self.final_head, self.surface_head)
        cells = torch.cat([logits(hidden(decoded)) for hidden, logits, _ in heads], 1)
        return self.final_head[-1](torch.sigmoid(cells))

    def heads(self, rgb: Tensor) -> Heads:
        """All three outputs for the road, for training."""
        return self.heads_on(*self.features(rgb))

    def heads_on(self, decoded: Tensor, transformer: Tensor, coarse: Tensor) -> Heads:
        return Heads(
            self.final_head(decoded), self.transformer_head(transformer), self.coarse_head(coarse)
        )

    def features(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """What the three heads see."""
        x = self.standardise(rgb)
        cnn, transformer = self.cnn(x), self.transformer(x)
        fused16, fused8, fused4 = (
            fuse(c, t) for fuse, c, t in zip(self.fusions, cnn, transformer, strict=True)
        )
        return self.to_stride4(self.to_stride8(fused16, fused8), fused4), transformer[2], fused16
