"""BiFusion: joins the two branches at one stride."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .blocks import ChannelAttention, Residual, conv_bn, conv_bn_relu


class BiFusion(nn.Module):
    """(N, cnn_ch, H, W) and (N, transformer_ch, H, W) -> (N, width, H, W)."""

    def __init__(self, cnn_ch: int, transformer_ch: int, width: int, product_kernel: int) -> None:
        super().__init__()
        self.spatial_gate = conv_bn(2, 1, 7).append(nn.Sigmoid())
        self.channel_attention = ChannelAttention(transformer_ch)
        self.project_cnn = conv_bn(cnn_ch, width)
        self.project_transformer = conv_bn(transformer_ch, width)
        self.product = conv_bn_relu(width, width, product_kernel)
        joined, narrow = cnn_ch + transformer_ch + width, width // 2
        self.bottleneck = Residual(
            joined,
            width,
            conv_bn_relu(joined, narrow),
            conv_bn_relu(narrow, narrow, 3),
            conv_bn(narrow, width),
        )

    def forward(self, cnn: Tensor, transformer: Tensor) -> Tensor:
        summary = torch.cat([cnn.amax(1, keepdim=True), cnn.mean(1, keepdim=True)], 1)
        gated_cnn = cnn * self.spatial_gate(summary)
        product = self.product(self.project_cnn(cnn) * self.project_transformer(transformer))
        joined = torch.cat([gated_cnn, self.channel_attention(transformer), product], 1)
        return self.bottleneck(joined)
