"""Turns a torch network into OpenVINO graphs for the CPU: float, and calibrated int8."""

from __future__ import annotations

import io
import logging
import tempfile
import warnings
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
#: Standardising divides by a small number. From the logits on, int8 would cap the probability.
KEPT_IN_FLOAT = [r".*standardise.*", r".*_head\.[12].*", r"(__module\.network/)?aten::.*"]


def float_graph(network: torch.nn.Module, tile_px: int) -> OpenVinoGraph:
    return _serialise(_convert(network, tile_px))


def int8_graph(network: torch.nn.Module, tiles: Array) -> OpenVinoGraph | None:
    """Calibrate on uint8 tiles (N, H, W, 3). None if the result strays from the float network."""
    import nncf

    nncf.set_log_level(logging.ERROR)
    exact = _convert(network, tiles.shape[1])
    with redirect_stdout(io.StringIO()):  # it draws progress bars there
        quantised = nncf.quantize(
            exact,
            nncf.Dataset([tile[None] for tile in tiles]),
            subset_size=len(tiles),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(patterns=KEPT_IN_FLOAT, validate=False),
            # Seven-bit weights: eight-bit ones saturate on processors without VNNI.
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.ENABLE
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
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # tracing warns of each shape that it fixes
        traced = torch.jit.trace(module, example, check_trace=False)
        return openvino.convert_model(traced, example_input=example, input=[tuple(example.shape)])


def _serialise(model: Any) -> OpenVinoGraph:
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder, "graph.xml")
        openvino.save_model(model, xml)
        return OpenVinoGraph(xml.read_bytes(), xml.with_suffix(".bin").read_bytes())
