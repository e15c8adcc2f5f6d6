"""The bundled model's two scales: two networks that share their deep, large layers."""

from __future__ import annotations

from torch import nn

from dpbfn.model.network import DPBFN

#: Their kernels and matrices are shared. Norms, biases and all other layers belong to one scale.
SHARED = (
    "cnn.resnet.layer2",
    "cnn.resnet.layer3",
    "cnn.dcpa",
    "transformer.blocks",
    "transformer.patches",
    "fusions.0",
)


def tied(fine: DPBFN, coarse: DPBFN) -> list[DPBFN]:
    for (name, layer), twin in zip(fine.named_modules(), coarse.modules(), strict=True):
        if name.startswith(SHARED) and isinstance(layer, nn.Conv2d | nn.Linear):
            twin.weight = layer.weight
    return [fine, coarse]
