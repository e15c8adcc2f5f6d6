"""Training data, resampled once into one memory-mapped file, so that it may exceed memory."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ..geo import ground
from ..geo.grid import Array, Window
from ..inputs import Pair
from ..labels import ROAD, UNLABELLED
from ..labels.pairs import labelled_scenes
from ..shared.events import Feedback
from ..shared.serial import from_plain
from ..shared.staging import staged

CHUNK_PX = 2048
#: In the label channel, beside road, not road and unlabelled: the imagery has no data here.
NO_IMAGERY = 254


@dataclass(frozen=True)
class Chunk:
    """A rectangle of one image. `corners` are top left, top right and bottom left, in degrees."""

    dataset: int
    offset: int
    height: int
    width: int
    corners: tuple[tuple[float, ...], ...] | None

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)


class Store:
    """Chunks as (H, W, 4) uint8: red, green, blue and label."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        self.chunks = from_plain(
            tuple[Chunk, ...], json.loads((folder / "chunks.json").read_bytes())
        )
        mode: Literal["r", "r+"] = "r+" if writable else "r"
        self._pixels = np.memmap(folder / "pixels", np.uint8, mode) if self.chunks else np.empty(0)

    def __getitem__(self, chunk: Chunk) -> Array:
        flat = self._pixels[chunk.offset : chunk.offset + chunk.height * chunk.width * 4]
        return np.asarray(flat).reshape(chunk.height, chunk.width, 4)


def write_store(
    folder: Path, datasets: Sequence[Sequence[Pair]], resolution_m: float, feedback: Feedback
) -> None:
    chunks = []
    with staged(folder) as scratch:
        with (scratch / "pixels").open("wb") as file:
            for dataset, pixels, corners in _read(datasets, resolution_m, feedback):
                chunks.append(Chunk(dataset, file.tell(), len(pixels), pixels.shape[1], corners))
                file.write(pixels.data)
        (scratch / "chunks.json").write_text(json.dumps([asdict(chunk) for chunk in chunks]))


def _read(
    datasets: Sequence[Sequence[Pair]], resolution_m: float, feedback: Feedback
) -> Iterator[tuple[int, Array, tuple[tuple[float, ...], ...] | None]]:
    total, done = sum(map(len, datasets)), 0
    for dataset, pairs in enumerate(datasets):
        for labelled in labelled_scenes(pairs, resolution_m, feedback):
            blocks = labelled.blocks(CHUNK_PX)
            for index, block in enumerate(blocks):
                feedback.progress("Reading the labels", (done + index / len(blocks)) / total)
                labels = labelled.labels(block)
                if (labels == UNLABELLED).all():
                    continue
                rgb, valid = labelled.scene.read(block)
                labels[~valid] = NO_IMAGERY
                if not (labels <= ROAD).any():
                    continue
                grid, corners = labelled.scene.grid.cut(block), None
                if grid.crs is not None and ground.on_earth(grid.crs):
                    to_degrees = ground.transformer(grid.crs, ground.LON_LAT).transform
                    places = ((0, 0), (grid.width, 0), (0, grid.height))
                    corners = tuple(to_degrees(*(grid.transform * place)) for place in places)
                yield dataset, np.dstack([rgb, labels]), corners
            done += 1
