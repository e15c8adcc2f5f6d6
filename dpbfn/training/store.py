"""Training data, resampled once into one memory-mapped file, so that it may exceed memory."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ..geo import ground
from ..geo.grid import Array, Window
from ..inputs import Pair
from ..labels import ROAD, UNLABELLED
from ..labels.pairs import LabelledScene, labelled_scenes
from ..shared.events import Feedback
from ..shared.serial import from_plain
from ..shared.staging import staged

CHUNK_PX = 2048
#: In the label channel, beside road, not road and unlabelled: the imagery has no data here.
NO_IMAGERY = 254
#: The channels after red, green and blue. The last two are the starting model's maps, and are
#: there only if the labels were reviewed.
LABEL, START, SURFACE = 3, 4, 5
#: Gives some of a scene's blocks, each with its channels from `LABEL` on.
Labeller = Callable[[LabelledScene, list[Window]], Iterator[tuple[Window, Array]]]


@dataclass(frozen=True)
class Chunk:
    """A rectangle of one image. `corners` are top left, top right and bottom left, in degrees."""

    dataset: int
    offset: int
    height: int
    width: int
    corners: tuple[tuple[float, ...], ...] | None
    depth: int = 4

    @property
    def window(self) -> Window:
        return Window(0, 0, self.width, self.height)


class Store:
    """Chunks as (H, W, channels) uint8."""

    def __init__(self, folder: Path, writable: bool = False) -> None:
        self.chunks = from_plain(
            tuple[Chunk, ...], json.loads((folder / "chunks.json").read_bytes())
        )
        mode: Literal["r", "r+"] = "r+" if writable else "r"
        self._pixels = np.memmap(folder / "pixels", np.uint8, mode) if self.chunks else np.empty(0)

    def __getitem__(self, chunk: Chunk) -> Array:
        shape = (chunk.height, chunk.width, chunk.depth)
        return np.asarray(self._pixels[chunk.offset :][: math.prod(shape)]).reshape(shape)


def _as_they_are(labelled: LabelledScene, blocks: list[Window]) -> Iterator[tuple[Window, Array]]:
    return ((block, labelled.labels(block)[..., None]) for block in blocks)


def write_store(
    folder: Path,
    datasets: Sequence[Sequence[Pair]],
    resolution_m: float,
    feedback: Feedback,
    labeller: Labeller = _as_they_are,
) -> None:
    chunks = []
    with staged(folder) as scratch:
        with (scratch / "pixels").open("wb") as file:
            for dataset, pixels, corners in _read(datasets, resolution_m, feedback, labeller):
                height, width, depth = pixels.shape
                chunks.append(Chunk(dataset, file.tell(), height, width, corners, depth))
                file.write(pixels.data)
        (scratch / "chunks.json").write_text(json.dumps([asdict(chunk) for chunk in chunks]))


def _read(
    datasets: Sequence[Sequence[Pair]], resolution_m: float, feedback: Feedback, labeller: Labeller
) -> Iterator[tuple[int, Array, tuple[tuple[float, ...], ...] | None]]:
    total, done = sum(map(len, datasets)), 0
    for dataset, pairs in enumerate(datasets):
        for labelled in labelled_scenes(pairs, resolution_m, feedback):
            feedback.progress("Reading the labels", done / total)
            blocks = labelled.blocks(CHUNK_PX)
            for index, (block, channels) in enumerate(labeller(labelled, blocks)):
                feedback.progress("Reading the labels", (done + index / len(blocks)) / total)
                labels = channels[..., 0]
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
                yield dataset, np.dstack([rgb, channels]), corners
            done += 1
