"""The one thread on which a GPU predicts, and a model that loads there in the background.

torch keeps cuDNN's plans for each thread, so a new thread for each job would plan again each time.
This module does not import torch: that alone takes longer than a small job on the CPU.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..model.file import Model
from ..shared.errors import is_out_of_memory
from .devices import CPU, Device, choose_device

if TYPE_CHECKING:
    from .gpu import TorchBackend

_THREAD = ThreadPoolExecutor(1, "gpu")


class Gpu(NamedTuple):
    """Without a `backend`, the device is the CPU, and its note says why."""

    device: Device
    backend: TorchBackend | None = None
    seconds_per_tile: float = 0.0
    #: Memory may be free again for the next job.
    worth_retrying: bool = False


def on_gpu_thread[T](function: Callable[..., T], *arguments: Any) -> T:
    return _THREAD.submit(function, *arguments).result()


def in_background(load: Callable[[], Gpu]) -> Future[Gpu]:
    return _THREAD.submit(load)


def load_gpu(model: Model, wanted: str) -> Gpu:
    """For "auto" it is timed too, which also makes cuDNN's plans for a full batch."""
    device = CPU._replace(name="The GPU")
    try:
        if (device := choose_device(wanted)).kind == "cpu":
            return Gpu(device)
        from .gpu import TorchBackend

        backend = TorchBackend(model.network(surface=True), device.id)
        pace = seconds_per_tile(backend, model.description.tile_px) if wanted == "auto" else 0.0
    except (ImportError, OSError, RuntimeError) as error:
        if is_out_of_memory(error):
            return Gpu(CPU._replace(note=f"{device.name} ran out of memory."), worth_retrying=True)
        if wanted != "auto":
            raise
        # A job that the CPU has begun must not be lost for a GPU that nobody asked for.
        why = str(error).partition("\n")[0].rstrip(".")
        return Gpu(CPU._replace(note=f"{device.name} failed to start: {why}."))
    return Gpu(device, backend, pace)


def seconds_per_tile(backend: TorchBackend, tile_px: int) -> float:
    tiles = [np.zeros((tile_px, tile_px, 3), np.uint8)] * backend.batch_size
    backend.predict(tiles)
    began = time.perf_counter()
    backend.predict(tiles)
    seconds = time.perf_counter() - began
    backend.rest()
    return seconds / len(tiles)
