"""Turns a torch network into OpenVINO graphs for the CPU: float, and calibrated int8."""

from __future__ import annotations

import io
import logging
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import openvino
import torch

from ..geo.grid import Array
from ..shared.levels import CERTAIN
from .graphs import OpenVinoGraph
from .on_bytes import OnBytes
from .streamlining import streamlined

#: int8 is kept only where its probability differs from float's by less than this share.
MOST_DISAGREEMENT = 0.12


def float_graph(network: torch.nn.Module, tile_px: int) -> OpenVinoGraph:
    return _serialise(_convert(network, tile_px))


def int8_graph(network: torch.nn.Module, tiles: Array) -> OpenVinoGraph | None:
    """Calibrate on uint8 tiles (N, H, W, 3). None if the result strays from the float network."""
    import nncf

    nncf.set_log_level(logging.ERROR)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # nncf looks for CUDA
    exact = _convert(network, tiles.shape[1])
    with redirect_stdout(io.StringIO()):  # it draws progress bars there
        quantised = nncf.quantize(
            exact,
            nncf.Dataset([tile[None] for tile in tiles]),
            subset_size=len(tiles),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(names=_kept_in_float(exact), validate=False),
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # Seven-bit weights: eight-bit ones saturate on processors without VNNI.
                overflow_fix=nncf.OverflowFix.ENABLE,
                disable_bias_correction=True,  # it takes seconds, and gains nothing here
            ),
        )
    graph = _serialise(quantised)
    expected, found = (
        np.stack([compiled(tile[None])[0] for tile in tiles]).astype(np.float32)
        for compiled in (_serialise(exact).compile(), graph.compile())
    )
    disagreement = np.abs(expected - found).sum() / (np.maximum(expected, found).sum() + CERTAIN)
    return graph if disagreement < MOST_DISAGREEMENT else None


def _convert(network: torch.nn.Module, tile_px: int) -> Any:
    module = OnBytes(streamlined(network)).eval()
    example = torch.zeros(1, tile_px, tile_px, 3, dtype=torch.uint8)
    with torch.no_grad():
        program = torch.export.export(module, (example,))
    return openvino.convert_model(program, input=[tuple(example.shape)])


def _kept_in_float(graph: Any) -> list[str]:
    """The operations before the first convolutions, and those from the last ones on.

    Standardising divides by a small number. From the logits on, int8 would cap the probability.
    """
    operations = graph.get_ordered_ops()
    convolutions = {one for one in operations if one.get_type_name() == "Convolution"}
    begun, unfinished = set(convolutions), set()
    for one in operations:
        if any(source.get_node() in begun for source in one.input_values()):
            begun.add(one)
    for one in reversed(operations):
        if one in convolutions or one in unfinished:
            unfinished |= {source.get_node() for source in one.input_values()}
    return [one.friendly_name for one in operations if one not in begun or one not in unfinished]


def _serialise(model: Any) -> OpenVinoGraph:
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "graph.xml")
        openvino.save_model(model, xml)
        return OpenVinoGraph(xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
