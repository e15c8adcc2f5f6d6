"""A network in OpenVINO's format, which is how the CPU runs it."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

SETTINGS = {"PERFORMANCE_HINT": "THROUGHPUT", "ENABLE_CPU_PINNING": False}
if os.environ.get("ONEDNN_MAX_CPU_ISA"):
    # Held to older instructions, OpenVINO still picks bfloat16, and then has no code for it.
    SETTINGS["INFERENCE_PRECISION_HINT"] = "f32"


class OpenVinoGraph(NamedTuple):
    xml: bytes
    weights: bytes

    def fits(self, tile_px: int) -> bool:
        """Whether it can be read, and turns one RGB tile of this size into one of probabilities."""
        import openvino

        try:
            graph = openvino.Core().read_model(self.xml, self.weights)
        except (RuntimeError, UnicodeError):  # the second, where its message quotes broken text
            return False
        found = [
            [(port.element_type, port.partial_shape) for port in ports]
            for ports in (graph.inputs, graph.outputs)
        ]
        shapes = ([1, tile_px, tile_px, 3], [1, tile_px, tile_px])
        return found == [[(openvino.Type.u8, openvino.PartialShape(shape))] for shape in shapes]

    def compile(self) -> Any:
        import openvino

        core = openvino.Core()
        return core.compile_model(core.read_model(self.xml, self.weights), "CPU", SETTINGS)
