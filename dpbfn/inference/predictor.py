"""A model loaded on a device, kept warm between jobs."""

from __future__ import annotations

import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, lru_cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from ..geo.grid import Array, Window
from ..imagery.scene import Scene
from ..model.file import Model, open_model
from ..model.graphs import inner_cells
from ..shared.errors import is_out_of_memory
from ..shared.events import Feedback, Notice
from ..shared.levels import CERTAIN
from ..shared.results import DeviceInUse
from .choice import DeviceChoice
from .devices import choose_device, likely_gpu
from .gpu_thread import load_gpu, on_gpu_thread
from .stream import blend_on_host, predict_blocks
from .tiling import Tiling

if TYPE_CHECKING:
    from .cpu import CpuBackend

#: The views that best quality averages, as quarter turns and a flip: the tile, and its mirror image
#: in a diagonal. More views, or a second scale, gain far less for their time.
TURNS = [(0, 1), (1, -1)]


class Predictor:
    """Its maps are uint8 (layers, H, W): the road, and its surface if the model gives that."""

    def __init__(self, model: Model, choice: DeviceChoice) -> None:
        self.model, self._choice = model, choice
        self._lock = threading.Lock()
        self._last_used: DeviceInUse | None = None
        self._cpu_loading: Future[CpuBackend] | None = None

    def __enter__(self) -> Predictor:
        """Around one job."""
        self._choice.begin_job()
        self._last_used = None
        return self

    def __exit__(self, *_: object) -> None:
        if (gpu := self._choice.loaded) and gpu.backend:
            on_gpu_thread(gpu.backend.rest)

    @property
    def in_use(self) -> DeviceInUse:
        return self._last_used or DeviceInUse(*self._choice.now().device[1:])

    def warm_up(self, feedback: Feedback) -> None:
        """An optional GPU goes on loading in the background."""
        # The CPU is timed against it, so every core must have work.
        count = self._cpu.tiles_at_once if self._choice.optional else 2
        self._predict(self._blank_tiles(count), feedback)
        self._choice.start_gpu()
        self._last_used = None

    def seconds_for(self, pixels: float, feedback: Feedback, best: bool = False) -> float:
        """From the time that a few tiles take on the device that would do most of the job."""
        tiles = pixels / self.model.description.tile_px**2 * (len(TURNS) if best else 1)
        self._predict(self._blank_tiles(8), feedback)
        self._choice.expect(round(tiles))
        sample = self._blank_tiles(64 if self._choice.now(wait=True).backend else 8)
        self._predict(sample, feedback)
        began = time.monotonic()
        self._predict(sample, feedback)
        return (time.monotonic() - began) * tiles / len(sample)

    def predict(
        self, tiles: Sequence[Array], feedback: Feedback, best: bool = False
    ) -> list[Array]:
        """uint8 RGB tiles (H, W, 3) -> the road's probability (H, W) in each."""
        return [maps[0] for maps in _on_host(self._maps(tiles, feedback, best))]

    def blocks(
        self, scene: Scene, blocks: Sequence[Window], feedback: Feedback, best: bool = False
    ) -> Generator[tuple[Window, Array]]:
        """Each block with its maps."""
        description = self.model.description
        tiles = sum(block.width * block.height for block in blocks) / description.tile_px**2
        self._choice.expect(round(tiles * (len(TURNS) if best else 1)))
        if not self._choice.now().backend:
            self._start_cpu()
        predict = partial(self._scouted, feedback=feedback, best=best)
        found = predict_blocks(
            scene, blocks, description.tile_px, predict, feedback, self._blend, self._batch_tiles
        )
        with closing(found):
            for block, maps in found:
                yield block, maps if maps.ndim == 3 else np.stack([maps] * description.layers)

    def _scouted(self, tiles: Sequence[Array], feedback: Feedback, best: bool) -> Sequence[Any]:
        """Most of the world's tiles hold no road. A GPU is done with them before the scout is."""
        if self._choice.now().backend or (scout := self._scout) is None:
            return self._maps(tiles, feedback, best)
        feedback.check()
        with self._lock:
            wanted = [inner_cells(cells).max() > CERTAIN // 2 for cells in scout.predict(tiles)]
        found = iter(
            self._maps(list(compress(tiles, wanted)), feedback, best) if any(wanted) else ()
        )
        nothing = np.zeros((self.model.description.layers, *tiles[0].shape[:2]), np.uint8)
        return [next(found) if is_wanted else nothing for is_wanted in wanted]

    def _maps(self, tiles: Sequence[Array], feedback: Feedback, best: bool) -> Sequence[Any]:
        if not best:
            return self._predict(tiles, feedback)
        shape = (len(tiles), self.model.description.layers, *tiles[0].shape[:2])
        total = np.zeros(shape, np.uint16)
        for quarters, flip in TURNS:
            turned = [np.ascontiguousarray(np.rot90(tile[::flip], quarters)) for tile in tiles]
            maps = _on_host(self._predict(turned, feedback))
            total += np.rot90(maps, -quarters, (2, 3))[:, :, ::flip]
        return list(((total + len(TURNS) // 2) // len(TURNS)).astype(np.uint8))

    def _predict(self, tiles: Sequence[Array], feedback: Feedback) -> Sequence[Any]:
        """Each tile's maps, on the device that computed them."""
        feedback.check()

        def notify(text: str) -> None:
            feedback.emit(Notice(text))

        with self._lock:
            device, backend, *_ = self._choice.now()
            self._last_used = DeviceInUse(device.name, device.note)
            if backend is not None:
                try:
                    return on_gpu_thread(backend.predict, tiles, notify)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    self._choice.give_up_gpu(f"{device.name} ran out of memory.")
                    self._last_used = None
                    notify(f"{self.in_use.note} Going on with the CPU.")
            cpu, began = self._cpu, time.perf_counter()
            maps = cpu.predict(tiles)
            self._choice.note_cpu_work(len(tiles), time.perf_counter() - began)
            return maps

    def _blend(self, tiling: Tiling, block: Window, tiles: Sequence[tuple[Window, Any]]) -> Array:
        if tiles and (backend := self._choice.now().backend):
            try:
                return on_gpu_thread(backend.blend, tiling, block, tiles)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
        maps = _on_host([one for _, one in tiles])
        return blend_on_host(tiling, block, [(at, maps[n]) for n, (at, _) in enumerate(tiles)])

    def _batch_tiles(self) -> int:
        backend = self._choice.now().backend
        return backend.batch_size if backend else 1

    def _blank_tiles(self, count: int) -> list[Array]:
        side = self.model.description.tile_px
        return [np.zeros((side, side, 3), np.uint8)] * count

    def _start_cpu(self) -> Future[CpuBackend]:
        """It loads while the scout does, and while the first imagery is read."""
        from .cpu import load_network

        loading = self._cpu_loading
        if loading is None or (loading.done() and loading.exception()):
            loading = self._cpu_loading = ThreadPoolExecutor(1).submit(load_network, self.model)
        return loading

    @property
    def _cpu(self) -> CpuBackend:
        return self._start_cpu().result()

    @cached_property
    def _scout(self) -> CpuBackend | None:
        from .cpu import load_scout

        return load_scout(self.model)


def _on_host(maps: Sequence[Any]) -> list[Array]:
    def fetch() -> list[Array]:
        return [one if isinstance(one, np.ndarray) else one.cpu().numpy() for one in maps]

    return fetch() if all(isinstance(one, np.ndarray) for one in maps) else on_gpu_thread(fetch)


def load_predictor(model: Model | str, device: str) -> Predictor:
    return _warm(open_model(model) if isinstance(model, str) else model, device)


@lru_cache(maxsize=4)  # two models of two scales
def _warm(model: Model, wanted: str) -> Predictor:
    load = partial(load_gpu, model, wanted)
    if wanted == "auto" and likely_gpu():
        return Predictor(model, DeviceChoice(load, optional=True))
    device = choose_device(wanted)
    return Predictor(
        model, DeviceChoice(cpu=device) if device.kind == "cpu" else DeviceChoice(load)
    )
