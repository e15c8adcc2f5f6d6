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

    def compile(self) -> Any:
        import openvino

        core = openvino.Core()
        return core.compile_model(core.read_model(self.xml, self.weights), "CPU", SETTINGS)
