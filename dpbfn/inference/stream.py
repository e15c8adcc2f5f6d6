"""Predicts a scene block by block, reading the next block while this one is computed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from ..geo.grid import Array, Window
from ..geo.shapes import covered
from ..imagery.scene import Scene, fill_holes
from ..shared.events import Feedback
from ..shared.levels import NO_DATA
from .tiling import Tiling

#: uint8 RGB tiles -> maps (H, W) or (layers, H, W) for each, with values from 0 to 254.
Predict = Callable[[Sequence[Array]], Sequence[Any]]
#: A block's tiles, with what `Predict` gave for them -> the block's uint8 maps.
Blend = Callable[[Tiling, Window, Sequence[tuple[Window, Any]]], Array]

BLOCK_PX = 1024
#: Blocks are taken in strips this wide, which bounds the tiles kept for the next row of blocks.
STRIP_PX = 16 * BLOCK_PX
#: No more blocks than this wait for a batch to fill.
MOST_WAITING = 4


@dataclass
class _Tile:
    """Neighbouring blocks share it. It holds its picture until it has its maps."""

    rgb: Any
    maps: Any = None


class _Read(NamedTuple):
    block: Window
    valid: Array
    tiles: dict[Window, _Tile]
    new: list[_Tile]


def blocks_of(window: Window, region: shapely.Geometry) -> list[Window]:
    """The blocks that meet `region`, on a lattice that starts at the window's corner."""
    local = Window(0, 0, window.width, window.height)
    blocks = []
    for square in sorted(local.blocks(STRIP_PX)):  # down each strip in turn
        if region.intersects(square.shifted(window.col, window.row).box):
            placed = (block.shifted(window.col, window.row) for block in square.blocks(BLOCK_PX))
            blocks += [block for block in placed if region.intersects(block.box)]
    return blocks


def blend_on_host(tiling: Tiling, block: Window, tiles: Sequence[tuple[Window, Array]]) -> Array:
    blended = tiling.blend(block, tiles)
    return cv2.convertScaleAbs(blended.reshape(-1, block.width)).reshape(blended.shape)


def predict_blocks(
    scene: Scene,
    blocks: Sequence[Window],
    tile_px: int,
    predict: Predict,
    feedback: Feedback,
    blend: Blend = blend_on_host,
    batch_tiles: Callable[[], int] = lambda: 1,
) -> Generator[tuple[Window, Array]]:
    """Each block's maps, which depend on the place alone and not on the blocks asked.

    `predict` is given whole multiples of `batch_tiles()` where it can be. A block with no data at
    all gives one map (H, W).
    """
    tiling = Tiling(scene.grid.window, tile_px, scene.imagery.origin_px)

    def blended(read: _Read) -> tuple[Window, Array]:
        maps = blend(tiling, read.block, [(at, tile.maps) for at, tile in read.tiles.items()])
        np.copyto(maps, NO_DATA, where=~read.valid)
        return read.block, maps

    with (
        closing(_ahead(_read(scene, blocks, tiling, feedback))) as reads,
        closing(_ahead(_predict(reads, predict, batch_tiles))) as predicted,
    ):
        yield from _ahead(map(blended, predicted))


def _read(
    scene: Scene, blocks: Sequence[Window], tiling: Tiling, feedback: Feedback
) -> Iterator[_Read]:
    seen: dict[Window, _Tile] = {}
    for block in blocks:
        feedback.check()
        seen = {at: tile for at, tile in seen.items() if _still_useful(at, block)}
        inside = covered(scene.region, block)
        places = tiling.touching(block)
        unseen = [at for at in places if at not in seen]
        corners = np.array([(w.col, w.row, w.right, w.bottom) for w in (block, *unseen)])
        window = Window.covering(*corners[:, :2].min(0), *corners[:, 2:].max(0))
        rgb, valid = scene.read(window)
        inside &= valid[block.within(window)]
        places = [at for at in places if inside[at.clipped(block).within(block)].any()]
        new = {
            at: _Tile(fill_holes(rgb[at.within(window)].copy(), valid[at.within(window)]))
            for at in places
            if at not in seen
        }
        seen |= new
        yield _Read(block, inside, {at: seen[at] for at in places}, list(new.values()))


def _predict(
    reads: Iterable[_Read], predict: Predict, batch_tiles: Callable[[], int]
) -> Iterator[_Read]:
    """Each block in turn, once all its tiles have their maps."""
    waiting: deque[_Read] = deque()
    queue: list[_Tile] = []

    def run(count: int) -> Iterator[_Read]:
        if batch := queue[:count]:
            for tile, maps in zip(batch, predict([tile.rgb for tile in batch]), strict=True):
                tile.rgb, tile.maps = None, maps
            del queue[:count]
        while waiting and all(tile.maps is not None for tile in waiting[0].tiles.values()):
            yield waiting.popleft()

    for read in reads:
        waiting.append(read)
        queue += read.new
        spare = len(queue) % batch_tiles() if len(waiting) <= MOST_WAITING else 0
        yield from run(len(queue) - spare)
    yield from run(len(queue))


def _still_useful(tile: Window, block: Window) -> bool:
    """Not if it lies above this row of blocks, or in another strip."""
    return block.row < tile.bottom and tile.row < block.bottom + BLOCK_PX


def _ahead[T](items: Iterator[T]) -> Generator[T]:
    """Work out the next item in another thread while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
