"""The two encoders. Each maps (N, 3, H, W) to three maps, at strides 16, 8 and 4."""

from __future__ import annotations

from typing import Any

import timm
from torch import Tensor, nn
from torch.nn import functional

from .blocks import residual_convs, upsample
from .dcpa import DCPA
from .presets import Architecture

Pyramid = tuple[Tensor, Tensor, Tensor]
TOKEN_GRID = 16


class CnnBranch(nn.Module):
    """A ResNet up to layer3, then DCPA."""

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        resnet: Any = timm.create_model(
            architecture.cnn, pretrained=pretrained, features_only=True, out_indices=(1, 2, 3)
        )
        self.resnet = resnet
        self.channels: list[int] = resnet.feature_info.channels()[::-1]
        self.dcpa = (
            DCPA(self.channels[0], architecture.dcpa_width) if architecture.dcpa else nn.Identity()
        )

    def forward(self, x: Tensor) -> Pyramid:
        stride4, stride8, stride16 = self.resnet(x)
        return self.dcpa(stride16), stride8, stride4


class TransformerBranch(nn.Module):
    """The first blocks of a vision transformer, then progressive upsampling."""

    def __init__(self, architecture: Architecture, pretrained: bool) -> None:
        super().__init__()
        vit: Any = timm.create_model(
            architecture.transformer, pretrained=pretrained, img_size=16 * TOKEN_GRID
        )
        positions = vit.pos_embed.detach()[:, vit.num_prefix_tokens :]
        self.patches = vit.patch_embed.proj
        self.positions = nn.Parameter(_as_map(positions, TOKEN_GRID, TOKEN_GRID).contiguous())
        self.blocks = vit.blocks[: architecture.transformer_blocks]
        self.norm = nn.LayerNorm(vit.embed_dim)
        self.channels: list[int] = [vit.embed_dim, *architecture.widths[1:]]
        convs = architecture.upsampling_convs
        self.to_stride8 = residual_convs(self.channels[0], self.channels[1], convs)
        self.to_stride4 = residual_convs(self.channels[1], self.channels[2], convs)

    def forward(self, x: Tensor) -> Pyramid:
        x = self.patches(x)
        rows, cols = x.shape[2:]
        x = x + functional.interpolate(self.positions, (rows, cols), mode="bilinear")
        stride16 = _as_map(self.norm(self.blocks(x.flatten(2).transpose(1, 2))), rows, cols)
        stride8 = self.to_stride8(upsample(stride16))
        return stride16, stride8, self.to_stride4(upsample(stride8))


def _as_map(tokens: Tensor, rows: int, cols: int) -> Tensor:
    """(N, rows * cols, C) -> (N, C, rows, cols)."""
    return tokens.reshape(-1, rows, cols, tokens.shape[2]).permute(0, 3, 1, 2)
