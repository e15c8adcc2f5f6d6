"""The GPU back end: torch in half precision. Tiles are blended where they are computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..geo.grid import Array, Window
from ..model.on_bytes import OnBytes, to_levels
from ..shared.errors import is_out_of_memory
from .tiling import Tiling, weights

LARGEST_BATCH = 32
Notify = Callable[[str], None]


class TorchBackend:
    def __init__(self, network: nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._module = OnBytes(network).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._half = self._device.type != "cpu"
        self._weights = lru_cache(maxsize=16)(lambda *shape: self._on_device(weights(*shape)))
        self.batch_size = LARGEST_BATCH

    def predict(self, tiles: Sequence[Array], notify: Notify = lambda _: None) -> list[Tensor]:
        """uint8 RGB tiles (H, W, 3) -> uint8 probabilities (layers, H, W), left on the device.

        Halves the batch while the GPU lacks memory, until one tile is too much.
        """
        while True:
            try:
                results, finite = self._predict(tiles)
            except RuntimeError as error:
                tried = min(self.batch_size, _padded(len(tiles)))
                if not is_out_of_memory(error) or tried == 1:
                    raise
                if self.batch_size == LARGEST_BATCH:
                    notify("The GPU is short of memory, so it takes fewer tiles at a time.")
                self.batch_size = tried // 2
            else:
                if finite or not self._half:
                    return results
                self._half = False  # some cards, such as the GTX 16 series, give NaN in it

    @torch.inference_mode()
    def blend(self, tiling: Tiling, block: Window, tiles: Sequence[tuple[Window, Any]]) -> Array:
        """Only the finished block leaves the device. Some tiles may have come from the CPU."""
        total = torch.zeros(len(tiles[0][1]), *block.shape, device=self._device)
        placed = [(at, self._on_device(maps)) for at, maps in tiles]
        tiling.add_up(total, block, placed, self._weights)
        return total.round().to(torch.uint8).cpu().numpy()

    def rest(self) -> None:
        """Between jobs: leave the memory to others, and try large batches again next time."""
        self.batch_size = LARGEST_BATCH
        if self._device.type != "cpu":
            getattr(torch, self._device.type).empty_cache()

    def _on_device(self, values: Array | Tensor) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    @torch.inference_mode()
    def _predict(self, tiles: Sequence[Array]) -> tuple[list[Tensor], bool]:
        kind, results, finite = self._device.type, [], []
        for start in range(0, len(tiles), self.batch_size):
            own = list(tiles[start : start + self.batch_size])
            batch = torch.from_numpy(np.stack(own + own[:1] * (_padded(len(own)) - len(own))))
            if kind == "cuda":  # the next batch is stacked and sent while this one is computed
                batch = batch.pin_memory()
            with torch.autocast(kind, torch.float16, enabled=self._half):
                maps = self._module.probability(batch.to(self._device, non_blocking=kind == "cuda"))
            finite.append(maps.isfinite().all())
            results += list(to_levels(maps[: len(own)]).reshape(len(own), -1, *maps.shape[-2:]))
        return results, bool(torch.stack(finite).all())


def _padded(count: int) -> int:
    """The next power of two: cuDNN plans anew for each size of batch, so few sizes are used."""
    return 1 << (count - 1).bit_length()
