"""The GPU back end: torch in half precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn

from ..geo.grid import Array
from ..model.on_bytes import OnBytes, to_levels
from ..shared.errors import is_out_of_memory

LARGEST_BATCH = 32
Notify = Callable[[str], None]


class TorchBackend:
    def __init__(self, network: nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._module = OnBytes(network).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._half = self._device.type != "cpu"
        self._batch_size = LARGEST_BATCH

    def predict(self, tiles: Sequence[Array], notify: Notify = lambda _: None) -> list[Array]:
        """Halves the batch while the GPU lacks memory, until one tile is too much."""
        while True:
            try:
                results, finite = self._predict(tiles)
            except RuntimeError as error:
                if not is_out_of_memory(error) or min(self._batch_size, len(tiles)) == 1:
                    raise
                if self._batch_size == LARGEST_BATCH:
                    notify("The GPU is short of memory, so it takes fewer tiles at a time.")
                self._batch_size = min(self._batch_size, len(tiles)) // 2
            else:
                if finite or not self._half:
                    return results
                self._half = False  # some cards, such as the GTX 16 series, give NaN in it

    def rest(self) -> None:
        """Between jobs: leave the memory to others, and try large batches again next time."""
        self._batch_size = LARGEST_BATCH
        if self._device.type != "cpu":
            getattr(torch, self._device.type).empty_cache()

    @torch.inference_mode()
    def _predict(self, tiles: Sequence[Array]) -> tuple[list[Array], bool]:
        kind, parts = self._device.type, []
        for start in range(0, len(tiles), self._batch_size):
            batch = torch.from_numpy(np.stack(tiles[start : start + self._batch_size]))
            if kind == "cuda":  # the next batch is stacked and sent while this one is computed
                batch = batch.pin_memory()
            with torch.autocast(kind, torch.float16, enabled=self._half):
                parts.append(
                    self._module.probability(batch.to(self._device, non_blocking=kind == "cuda"))
                )
        probability = torch.cat(parts)
        return list(to_levels(probability).cpu().numpy()), bool(probability.isfinite().all())
