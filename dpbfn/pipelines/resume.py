"""The finished blocks of a long extraction, kept so that it can go on after a stop."""

from __future__ import annotations

import shutil
import zlib
from pathlib import Path

import numpy as np

from ..geo.grid import Array, Window


class FinishedBlocks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self, block: Window) -> Array | None:
        """Its maps (layers, H, W). None if it is missing, or if a kill left it incomplete."""
        try:
            data = zlib.decompress(self._path(block).read_bytes())
        except FileNotFoundError, zlib.error:
            return None
        return np.frombuffer(data, np.uint8).reshape(-1, *block.shape)

    def save(self, block: Window, maps: Array) -> None:
        self._path(block).write_bytes(zlib.compress(maps.tobytes(), 1))

    def discard(self) -> None:
        shutil.rmtree(self._folder)

    def _path(self, block: Window) -> Path:
        return self._folder / "_".join(map(str, block))
