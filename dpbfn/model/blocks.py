"""Small parts that several of the network's modules share. Maps are (N, C, H, W)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_bn(in_ch: int, out_ch: int, kernel: int = 1, rate: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(in_ch, out_ch, kernel, padding=rate * (kernel // 2), dilation=rate, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_ch))


def conv_bn_relu(in_ch: int, out_ch: int, kernel: int = 1, rate: int = 1) -> nn.Sequential:
    return conv_bn(in_ch, out_ch, kernel, rate).append(nn.ReLU(inplace=True))


def upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="bilinear")


class Standardise(nn.Module):
    """Remove each band's brightness and contrast, so that dim or tinted imagery looks ordinary.

    Not in the paper. It sits inside the network so that exported graphs carry it too. The floor
    keeps the noise of featureless ground, such as water, from being blown up into texture.
    """

    CONTRAST_FLOOR = 0.02

    def forward(self, rgb: Tensor) -> Tensor:
        centred = rgb - rgb.mean((2, 3), keepdim=True)
        variance = (centred * centred).mean((2, 3), keepdim=True)
        return centred / torch.sqrt(variance + self.CONTRAST_FLOOR**2)


class ChannelAttention(nn.Module):
    """Squeeze and excitation: spatial mean, two-layer perceptron, sigmoid gate."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Conv2d(channels, channels // reduction, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(channels // reduction, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True))


class Residual(nn.Module):
    """ReLU(body(x) + a 1x1 projection of x)."""

    def __init__(self, in_ch: int, out_ch: int, *body: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*body)
        self.shortcut = conv_bn(in_ch, out_ch)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.body(x) + self.shortcut(x))


def residual_convs(in_ch: int, out_ch: int, count: int) -> Residual:
    """The upsampling block's convolutions: `count` 3x3 conv-BN with a 1x1 shortcut."""
    inputs = [in_ch] + [out_ch] * (count - 1)
    inner = (conv_bn_relu(channels, out_ch, 3) for channels in inputs[:-1])
    return Residual(in_ch, out_ch, *inner, conv_bn(inputs[-1], out_ch, 3))
