"""The CPU back end: OpenVINO, with one stream of tiles for each core."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import openvino
import platformdirs

from ..geo.grid import Array
from ..model.file import Model
from ..model.graphs import runs_int8, settings
from ..shared.errors import OutputError
from ..shared.fingerprints import fingerprint
from ..shared.staging import staged_file

CACHED_GRAPHS = 12


class CpuBackend:
    def __init__(self, compiled: Any) -> None:
        # Twice the streams, so that each has a tile waiting while Python is busy.
        self.tiles_at_once: int = 2 * compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._queue = openvino.AsyncInferQueue(compiled, self.tiles_at_once)

    def predict(self, tiles: Sequence[Array]) -> list[Array]:
        """uint8 RGB tiles (H, W, 3) -> uint8 probabilities (layers, H, W)."""
        results: dict[int, Array] = {}

        def keep(request: Any, index: int) -> None:
            maps = request.get_output_tensor().data
            results[index] = maps.reshape(-1, *maps.shape[-2:]).copy()

        self._queue.set_callback(keep)
        for index, tile in enumerate(tiles):
            self._queue.start_async(tile[None], index)
        self._queue.wait_all()
        return [results[index] for index in range(len(tiles))]


def load_network(model: Model) -> CpuBackend:
    return CpuBackend(_cached(model.digest, partial(_compile, model)))


def load_scout(model: Model) -> CpuBackend | None:
    if runs_int8() and (scout := model.scout()):
        with contextlib.suppress(RuntimeError):  # another release of OpenVINO may have written it
            return CpuBackend(_cached(fingerprint(model.digest, "scout"), scout.compile))
    return None


def _cached(name: str, build: Callable[[], Any]) -> Any:
    """Keep the compiled graph in a file: loading it is several times faster than compiling."""
    core = openvino.Core()
    folder = Path(os.environ.get("DPBFN_CACHE") or platformdirs.user_cache_dir("dpbfn"))
    processor = core.get_property("CPU", "FULL_DEVICE_NAME"), os.cpu_count(), runs_int8()
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
    file = folder / f"{fingerprint(name, openvino.get_version(), processor, limit)}.blob"
    # A missing or damaged cache is rebuilt, and one that cannot be written is done without.
    with contextlib.suppress(OSError, RuntimeError):
        return core.import_model(io.BytesIO(file.read_bytes()), "CPU", settings())
    compiled = build()
    with contextlib.suppress(OutputError), staged_file(file) as unfinished:
        unfinished.write_bytes(compiled.export_model().getvalue())
    with contextlib.suppress(OSError):  # another process may be tidying too
        for stale in sorted(folder.glob("*.blob"), key=os.path.getmtime)[:-CACHED_GRAPHS]:
            stale.unlink()
    return compiled


def _compile(model: Model) -> Any:
    if runs_int8() and (int8 := model.int8_graph()):
        with contextlib.suppress(RuntimeError):  # another release of OpenVINO may have written it
            return int8.compile()
    from ..model.conversion import float_graph

    return float_graph(model.network(surface=True), model.description.tile_px).compile()
