"""Predicts a scene block by block, reading the next block while this one is computed."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import shapely

from ..geo.grid import Array, Window
from ..geo.shapes import covered
from ..imagery.scene import Scene, fill_holes
from ..shared.events import Feedback
from ..shared.levels import NO_DATA
from .tiling import Tiling

T = TypeVar("T")
#: uint8 RGB tiles -> one map (H, W) for each, with values from 0 to 254.
Predict = Callable[[Sequence[Array]], list[Array]]

BLOCK_PX = 1024
#: Blocks are taken in strips this wide, which bounds the tiles kept for the next row of blocks.
STRIP_PX = 16 * BLOCK_PX


class _Read(NamedTuple):
    block: Window
    valid: Array
    tiles: list[Window]
    images: dict[Window, Array]


class _Predicted(NamedTuple):
    block: Window
    valid: Array
    tiles: list[tuple[Window, Array]]


def blocks_of(window: Window, region: shapely.Geometry) -> list[Window]:
    """The blocks that meet `region`, on a lattice that starts at the window's corner."""
    local = Window(0, 0, window.width, window.height)
    blocks = []
    for square in sorted(local.blocks(STRIP_PX)):  # down each strip in turn
        if region.intersects(square.shifted(window.col, window.row).box):
            placed = (block.shifted(window.col, window.row) for block in square.blocks(BLOCK_PX))
            blocks += [block for block in placed if region.intersects(block.box)]
    return blocks


def predict_blocks(
    scene: Scene, blocks: Sequence[Window], tile_px: int, predict: Predict, feedback: Feedback
) -> Generator[tuple[Window, Array]]:
    """Each block's probability, which depends on the place alone and not on the blocks asked."""
    tiling = Tiling(scene.grid.window, tile_px, scene.imagery.origin_px)
    with (
        closing(_ahead(_read(scene, blocks, tiling, feedback))) as read,
        closing(_ahead(_predict(read, predict))) as predicted,
    ):
        for block, valid, tiles in predicted:
            probability = cv2.convertScaleAbs(tiling.blend(block, tiles))
            probability[~valid] = NO_DATA
            yield block, probability


def _read(
    scene: Scene, blocks: Sequence[Window], tiling: Tiling, feedback: Feedback
) -> Iterator[_Read]:
    seen: set[Window] = set()
    for block in blocks:
        feedback.check()
        seen = set(_still_useful(seen, block))
        inside = covered(scene.region, block)
        tiles = tiling.touching(block)
        new = [tile for tile in tiles if tile not in seen]
        corners = np.array([(w.col, w.row, w.right, w.bottom) for w in (block, *new)])
        window = Window.covering(*corners[:, :2].min(0), *corners[:, 2:].max(0))
        rgb, valid = scene.read(window)
        inside &= valid[block.within(window)]
        tiles = [tile for tile in tiles if inside[tile.clipped(block).within(block)].any()]
        images = {
            tile: fill_holes(rgb[tile.within(window)].copy(), valid[tile.within(window)])
            for tile in tiles
            if tile not in seen
        }
        seen.update(images)
        yield _Read(block, inside, tiles, images)


def _predict(reads: Iterable[_Read], predict: Predict) -> Iterator[_Predicted]:
    done: dict[Window, Array] = {}
    for block, valid, tiles, images in reads:
        done = {tile: done[tile] for tile in _still_useful(done, block)}
        if images:
            done.update(zip(images, predict(list(images.values())), strict=True))
        yield _Predicted(block, valid, [(tile, done[tile]) for tile in tiles])


def _still_useful(tiles: Iterable[Window], block: Window) -> list[Window]:
    """Drop the tiles that lie above this row of blocks, or in another strip."""
    return [
        tile for tile in tiles if block.row < tile.bottom and tile.row < block.bottom + BLOCK_PX
    ]


def _ahead(items: Iterator[T]) -> Generator[T]:
    """Work out the next item in another thread while the caller uses this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
