"""A network in OpenVINO's format, which is how the CPU runs it."""

from __future__ import annotations

import os
import platform
from typing import Any, NamedTuple

#: The scout gives one value for each square of this side.
SCOUT_CELL_PX = 16


def inner_cells(cells: Any) -> Any:
    """The scout's cells but for their rim, where the next tile has more say and sees better."""
    return cells[..., 1:-1, 1:-1]


def runs_int8() -> bool:
    """On ARM, OpenVINO only simulates int8, and on an Apple M4 the result can be noise."""
    return not platform.machine().lower().startswith(("arm", "aarch"))


def settings() -> dict[str, Any]:
    chosen = {"PERFORMANCE_HINT": "THROUGHPUT", "ENABLE_CPU_PINNING": False}
    # Held to older instructions, OpenVINO still picks bfloat16, and then has no code for it.
    # On ARM it picks float16, which cannot hold the sum of a tile's 65,536 pixels.
    if os.environ.get("ONEDNN_MAX_CPU_ISA") or not runs_int8():
        chosen["INFERENCE_PRECISION_HINT"] = "f32"
    return chosen


class OpenVinoGraph(NamedTuple):
    xml: bytes
    weights: bytes

    def fits(self, tile_px: int, layers: int, cell_px: int = 1) -> bool:
        """Whether it can be read, and turns one RGB tile of this size into `layers` maps."""
        import openvino

        try:
            graph = openvino.Core().read_model(self.xml, self.weights)
        except RuntimeError, UnicodeError:  # the second, where its message quotes broken text
            return False
        found = [
            [(port.element_type, port.partial_shape) for port in ports]
            for ports in (graph.inputs, graph.outputs)
        ]
        side = tile_px // cell_px
        maps = [1, side, side] if layers == 1 else [1, layers, side, side]
        shapes = ([1, tile_px, tile_px, 3], maps)
        return found == [[(openvino.Type.u8, openvino.PartialShape(shape))] for shape in shapes]

    def compile(self) -> Any:
        import openvino

        core = openvino.Core()
        return core.compile_model(core.read_model(self.xml, self.weights), "CPU", settings())
