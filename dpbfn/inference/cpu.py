"""The CPU back end: OpenVINO, with one stream of tiles for each core."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import openvino

from ..geo.grid import Array
from ..model.graphs import SETTINGS, OpenVinoGraph
from ..shared.errors import OutputError
from ..shared.staging import staged_file


class CpuBackend:
    def __init__(self, graph: OpenVinoGraph | Any) -> None:
        """`graph` may be compiled already."""
        compiled = graph.compile() if isinstance(graph, OpenVinoGraph) else graph
        # Twice the streams, so that each has a tile waiting while Python is busy.
        streams = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._queue = openvino.AsyncInferQueue(compiled, 2 * streams)

    @classmethod
    def cached(cls, file: Path, graphs: Iterator[OpenVinoGraph]) -> CpuBackend:
        """Keep the compiled graph in `file`: loading it is several times faster than compiling."""
        # A missing or damaged cache is rebuilt, and one that cannot be written is done without.
        with contextlib.suppress(OSError, RuntimeError):
            blob = io.BytesIO(file.read_bytes())
            return cls(openvino.Core().import_model(blob, "CPU", SETTINGS))
        try:
            compiled = next(graphs).compile()
        except RuntimeError:  # a stored graph that another release of OpenVINO wrote
            compiled = next(graphs).compile()
        with contextlib.suppress(OutputError), staged_file(file) as partial:
            partial.write_bytes(compiled.export_model().getvalue())
        return cls(compiled)

    def rest(self) -> None:
        """It holds nothing that others need."""

    def predict(self, tiles: Sequence[Array], notify: object = None) -> list[Array]:
        results: dict[int, Array] = {}

        def keep(request: Any, index: int) -> None:
            results[index] = request.get_output_tensor().data[0].copy()

        self._queue.set_callback(keep)
        for index, tile in enumerate(tiles):
            self._queue.start_async(tile[None], index)
        self._queue.wait_all()
        return [results[index] for index in range(len(tiles))]
