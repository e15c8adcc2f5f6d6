"""The large networks that the bundled model learns from. Each serves both scales."""

from __future__ import annotations

from collections.abc import Sequence

import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from dpbfn.model.blocks import conv_bn_relu
from dpbfn.model.network import DPBFN
from dpbfn.model.presets import PRESETS
from dpbfn.training.learner import low_precision

SAM = "facebook/sam2.1-hiera-tiny"
#: From the names of that file's weights to timm's.
RENAMED = {
    "vision_encoder.backbone.": "model.",
    "layer_norm": "norm",
    "mlp.proj_in": "mlp.fc1",
    "mlp.proj_out": "mlp.fc2",
    "patch_embed.projection": "patch_embed.proj",
}


class Hiera(nn.Module):
    """SAM 2.1's image encoder in place of a ResNet: maps at strides 4, 8 and 16."""

    def __init__(self, channels: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        # At stride 16 a tile is one window. SAM's own 14 cells would be padded to four windows.
        encoder = timm.create_model(
            "sam2_hiera_tiny", features_only=True, out_indices=(0, 1, 2), window_spec=(8, 4, 16, 8)
        )
        if pretrained:
            weights = safetensors.torch.load_file(hf_hub_download(SAM, "model.safetensors"))
            for old, new in RENAMED.items():
                weights = {name.replace(old, new): one for name, one in weights.items()}
            encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
        # The optimisers know a pretrained transformer, which learns more slowly, by its name.
        self.transformer = nn.ModuleDict({"blocks": encoder})
        widths = zip(encoder.feature_info.channels(), channels, strict=True)
        self.adapters = nn.ModuleList(conv_bn_relu(*pair) for pair in widths)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = self.transformer["blocks"](x)
        return [adapt(one) for adapt, one in zip(self.adapters, maps, strict=True)]


def new_teachers(pretrained: bool = True) -> list[DPBFN]:
    """The `paper` preset, and the same with another encoder, which makes other mistakes."""
    paper, other = (DPBFN(PRESETS["paper"], pretrained, surface=True) for _ in range(2))
    other.cnn.resnet = Hiera(other.cnn.channels[::-1], pretrained)
    return [paper, other]


@torch.no_grad()
def opinion(teachers: Sequence[nn.Module], tiles: Tensor) -> Tensor:
    """uint8 RGB (N, H, W, 3) -> their mean probabilities of road and surface (N, 2, H, W)."""
    device = next(teachers[0].parameters()).device
    rgb, dtype = tiles.to(device).permute(0, 3, 1, 2) / 255, low_precision(device)
    with torch.autocast(device.type, dtype, enabled=dtype is not None):
        return torch.stack([teacher(rgb).float() for teacher in teachers]).mean(0)
