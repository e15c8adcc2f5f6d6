"""The sizes that tell one DPBFN from another. A model file stores its whole table."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Encoders are timm names. Widths are channels at strides 16, 8 and 4."""

    cnn: str
    transformer: str
    transformer_blocks: int
    dcpa_width: int
    widths: tuple[int, int, int]
    upsampling_convs: int
    product_kernel: int
    dcpa: bool = True


PRESETS = {
    "paper": Architecture(
        cnn="resnet34.a1_in1k",
        transformer="deit_small_patch16_224.fb_in1k",
        transformer_blocks=8,
        dcpa_width=256,
        widths=(256, 128, 64),
        upsampling_convs=2,
        product_kernel=3,
    ),
    "fast": Architecture(
        cnn="resnet18.a1_in1k",
        transformer="deit_tiny_patch16_224.fb_in1k",
        transformer_blocks=4,
        dcpa_width=48,
        widths=(128, 64, 32),
        upsampling_convs=1,
        product_kernel=1,
    ),
}
