"""The GPU back end: torch in half precision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..imagery.grid import Array
from ..levels import CERTAIN

LARGEST_BATCH = 64


class OnBytes(nn.Module):
    """uint8 RGB (N, H, W, 3) -> uint8 probability (N, H, W), so that only bytes are moved."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, tiles: Tensor) -> Tensor:
        probability = self.network(tiles.permute(0, 3, 1, 2).float() / 255)
        return (probability[:, 0].float() * CERTAIN + 0.5).to(torch.uint8)


class TorchBackend:
    def __init__(self, network: nn.Module, device: str) -> None:
        self._device = torch.device(device)
        self._module = OnBytes(network).to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.batch_size = LARGEST_BATCH

    def predict(self, tiles: Sequence[Array]) -> list[Array]:
        """Halves the batch while the GPU lacks memory. MemoryError once one tile is too much."""
        while True:
            try:
                return self._predict(tiles)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise MemoryError from error
                self.batch_size //= 2

    @torch.inference_mode()
    def _predict(self, tiles: Sequence[Array]) -> list[Array]:
        kind, results = self._device.type, []
        for start in range(0, len(tiles), self.batch_size):
            batch = torch.from_numpy(np.stack(tiles[start : start + self.batch_size]))
            if kind == "cuda":  # the next batch is stacked and sent while this one is computed
                batch = batch.pin_memory()
            with torch.autocast(kind, torch.float16, enabled=kind != "cpu"):
                results.append(self._module(batch.to(self._device, non_blocking=kind == "cuda")))
        return [tile for result in results for tile in result.cpu().numpy()]


def is_out_of_memory(error: RuntimeError) -> bool:
    """Apple's back end and CUDA's own allocations raise plain RuntimeErrors."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
