"""A model loaded on a device, kept warm between jobs."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import platformdirs

from ..geo.grid import Array
from ..model.file import Model, open_model
from ..model.graphs import OpenVinoGraph
from ..shared.errors import is_out_of_memory
from ..shared.events import Feedback, Notice
from ..shared.fingerprints import fingerprint
from ..shared.results import DeviceInUse
from .devices import CPU, Device, choose_device

CACHED_GRAPHS = 8
TURNS = [(quarters, flip) for flip in (1, -1) for quarters in range(4)]


class Backend(Protocol):
    def predict(self, tiles: Sequence[Array], notify: Callable[[str], None]) -> list[Array]:
        """uint8 RGB tiles (H, W, 3) -> uint8 probabilities (H, W)."""

    def rest(self) -> None:
        """A job has ended."""


class Predictor:
    def __init__(self, model: Model, device: Device, backend: Backend | None = None) -> None:
        self.model, self.device = model, device
        self._backend = backend
        self._lock = threading.Lock()
        self._fell_back = False

    def __enter__(self) -> Predictor:
        """Around one job, which tries the GPU afresh."""
        self._fell_back = False
        return self

    def __exit__(self, *_: object) -> None:
        if self._backend is not None:
            self._backend.rest()

    @property
    def in_use(self) -> DeviceInUse:
        if self._fell_back:
            return DeviceInUse(CPU.name, f"{self.device.name} ran out of memory.")
        return DeviceInUse(self.device.name, self.device.note)

    def predict(
        self, tiles: Sequence[Array], feedback: Feedback, best: bool = False
    ) -> list[Array]:
        """With `best`, the mean over all eight flips and quarter turns."""
        if not best:
            return self._predict(tiles, feedback)
        total = np.zeros((len(tiles), *tiles[0].shape[:2]), np.uint16)
        for quarters, flip in TURNS:
            turned = [np.ascontiguousarray(np.rot90(tile[::flip], quarters)) for tile in tiles]
            total += np.rot90(self._predict(turned, feedback), -quarters, (1, 2))[:, ::flip]
        return list(((total + len(TURNS) // 2) // len(TURNS)).astype(np.uint8))

    def _predict(self, tiles: Sequence[Array], feedback: Feedback) -> list[Array]:
        feedback.check()

        def notify(text: str) -> None:
            feedback.emit(Notice(text))

        with self._lock:
            if not self._fell_back:
                try:
                    self._backend = self._backend or _load_backend(self.model, self.device)
                    return self._backend.predict(tiles, notify)
                except RuntimeError as error:
                    if self.device.kind == "cpu" or not is_out_of_memory(error):
                        raise
                    self._fell_back = True
                    notify(f"{self.in_use.note} Going on with the CPU.")
            return self._spare.predict(tiles, notify)

    @cached_property
    def _spare(self) -> Backend:
        return _load_backend(self.model, CPU)


def load_predictor(model: str, device: str) -> Predictor:
    return _warm(open_model(model), choose_device(device))


@lru_cache(maxsize=2)
def _warm(model: Model, device: Device) -> Predictor:
    return Predictor(model, device)


def _load_backend(model: Model, device: Device) -> Backend:
    if device.kind != "cpu":
        from .gpu import TorchBackend

        return TorchBackend(model.network(), device.id)
    import openvino

    from .cpu import CpuBackend

    def graphs() -> Iterator[OpenVinoGraph]:
        if int8 := model.int8_graph():
            yield int8
        from ..model.conversion import float_graph

        yield float_graph(model.network(), model.description.tile_px)

    folder = Path(os.environ.get("DPBFN_CACHE") or platformdirs.user_cache_dir("dpbfn"))
    processor = openvino.Core().get_property("CPU", "FULL_DEVICE_NAME")
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA")
    name = fingerprint(model.digest, openvino.get_version(), processor, os.cpu_count(), limit)
    backend = CpuBackend.cached(folder / f"{name}.blob", graphs())
    for stale in sorted(folder.glob("*.blob"), key=os.path.getmtime)[:-CACHED_GRAPHS]:
        stale.unlink(missing_ok=True)
    return backend
