"""Which device predicts the next tiles. For "auto", it is the one that will finish first."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import Future

from .devices import CPU, Device
from .gpu_thread import Gpu, in_background

#: About what loading torch and waking a GPU take. A shorter job is over before they are.
GPU_START_S = 6.0


class DeviceChoice:
    """Where the GPU is `optional`, the CPU starts each job at once, and hands over to it as soon
    as it has loaded and proved faster. Otherwise a job waits for it.
    """

    def __init__(
        self, load_gpu: Callable[[], Gpu] | None = None, optional: bool = False, cpu: Device = CPU
    ) -> None:
        self._load_gpu, self.optional, self._cpu = load_gpu, optional, cpu
        self._loading: Future[Gpu] | None = None
        self._cpu_seconds_per_tile = math.inf
        self.begin_job()

    def begin_job(self) -> None:
        """Each job tries the GPU afresh."""
        self._given_up: Device | None = None
        self._cpu_seconds, self._tiles_left = 0.0, 0
        if self._loading and self._loading.done():
            failed = self._loading.exception() or self._loading.result().worth_retrying
            self._loading = None if failed else self._loading

    def expect(self, tiles: int) -> None:
        self._tiles_left = tiles
        self._start_if_worth_it()

    def note_cpu_work(self, tiles: int, seconds: float) -> None:
        # The best pace counts: a few tiles leave cores idle, and the first find the caches cold.
        self._cpu_seconds_per_tile = min(self._cpu_seconds_per_tile, seconds / tiles)
        self._cpu_seconds += seconds
        self.expect(self._tiles_left - tiles)

    def start_gpu(self) -> None:
        if self._load_gpu and self._loading is None:
            self._loading = in_background(self._load_gpu)

    def give_up_gpu(self, why: str) -> None:
        self._given_up = CPU._replace(note=why)

    @property
    def loaded(self) -> Gpu | None:
        return self._loading.result() if self._loading and self._loading.done() else None

    def now(self, wait: bool = False) -> Gpu:
        """With `wait`, a GPU that has begun to load is waited for."""
        if self._given_up or self._load_gpu is None:
            return Gpu(self._given_up or self._cpu)
        if not self.optional:
            self.start_gpu()
        if self._loading is None:
            return Gpu(CPU._replace(note="It ends a small job before the GPU could start."))
        if self.optional and not (wait or self._loading.done()):
            return Gpu(CPU._replace(note="The GPU is starting, and takes over when it is ready."))
        gpu = self._loading.result()
        if self.optional and gpu.seconds_per_tile > self._cpu_seconds_per_tile:
            return Gpu(CPU._replace(note=f"It is faster than {gpu.device.name} for this model."))
        return gpu

    def _start_if_worth_it(self) -> None:
        """The time spent counts too, for a job that did not say how large it is."""
        if math.isfinite(self._cpu_seconds_per_tile):
            to_come = self._tiles_left * self._cpu_seconds_per_tile
            if max(to_come, self._cpu_seconds) > GPU_START_S:
                self.start_gpu()
