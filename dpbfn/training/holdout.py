"""Validation blocks: cut from a validation set, or held out of the training ground.

Each is kept in a square frame of one or four tiles, which has imagery around the block but only
the block's own labels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine

from ..geo.grid import Array, Window, apply
from ..geo.shapes import burn
from ..imagery.scene import fill_holes
from ..inference.tiling import Tiling
from ..labels import ROAD, UNLABELLED
from ..shared.errors import TooFewLabelsError
from .store import LABEL, NO_IMAGERY, START, Chunk, Store

HELD_OUT_SHARE = 0.15
#: Labels this near to a held-out block are used for neither training nor validation.
GAP_PX = 32
LEAST_ROAD_PX = 200
#: From this many tiles of labelled ground on, blocks are larger, so that they hold routes.
LARGE_BLOCKS_FROM = 100
#: More images than this on the same ground have made-up positions, and do not truly overlap.
MOST_OVERLAPPING = 20


class LabelledBlock(NamedTuple):
    chunk: Chunk
    window: Window
    labelled_px: int
    road_px: int


def places_in(store: Store, tile_px: int, seed: int) -> list[LabelledBlock]:
    """Every labelled block of at most one tile, in a random order."""
    places = []
    for chunk in store.chunks:
        for window in chunk.window.split(tile_px):
            labels = store[chunk][window.slices][..., LABEL]
            if labelled := int(np.count_nonzero(labels <= ROAD)):
                places.append(
                    LabelledBlock(chunk, window, labelled, int(np.count_nonzero(labels == ROAD)))
                )
    return [places[index] for index in np.random.default_rng(seed).permutation(len(places))]


def problem_with(places: Sequence[LabelledBlock], holding_out: bool = True) -> str | None:
    """Why these labels cannot be trained on, if they cannot."""
    if not places:
        return "The labels do not overlap the imagery. Check the CRS of both, and the chosen area."
    if not any(place.road_px for place in places):
        return "The labels hold no road on the imagery. Check their CRS, filter and values."
    if all(place.road_px == place.labelled_px for place in places):
        return "The labels show only road. Sign off an area, to show what is not road."
    if holding_out and sum(place.road_px >= LEAST_ROAD_PX for place in places) < 4:
        return (
            "The labels are too few to set some ground aside for checking the new model. "
            "Label the roads in at least 500 by 500 pixels (0.25 km² at 1 m)."
        )
    return None


def core_of(tile_px: int) -> int:
    """What a tile covers without its overlap."""
    return tile_px - Tiling(Window(0, 0, 0, 0), tile_px).overlap_px


def blocks_in(
    store: Store, tile_px: int, seed: int, small: bool = False
) -> tuple[list[LabelledBlock], int]:
    """Every labelled block in a random order, and the side of their frames."""
    core_px = core_of(tile_px)
    places = places_in(store, core_px, seed)
    if small or sum(place.labelled_px for place in places) < LARGE_BLOCKS_FROM * tile_px**2:
        return places, tile_px
    return places_in(store, 2 * core_px, seed), tile_px + core_px


def choose(places: Sequence[LabelledBlock], most: int) -> list[LabelledBlock]:
    """A share of those with road, and the same share of those without."""
    with_road = [place for place in places if place.road_px >= LEAST_ROAD_PX]
    others = [place for place in places if place.road_px < LEAST_ROAD_PX]
    share = min(HELD_OUT_SHARE, most / len(places))
    return with_road[: math.ceil(share * len(with_road))] + others[: int(share * len(others))]


def hold_out(store: Store, chosen: Sequence[LabelledBlock], frame_px: int) -> Array:
    """Take these blocks for validation, and blank them in `store` wherever they appear."""
    frames = cut_tiles(store, chosen, frame_px)
    index = shapely.STRtree([_in_degrees(chunk, chunk.window.box) for chunk in store.chunks])
    for place in chosen:
        zone = place.window.grown(GAP_PX).box
        _blank(store, place.chunk, zone)
        on_earth = _in_degrees(place.chunk, zone)
        if len(near := index.query(on_earth)) <= MOST_OVERLAPPING:
            for other in (store.chunks[number] for number in near):
                _blank(store, other, apply(~_to_degrees(other), on_earth))
    if problem_with(places_in(store, frame_px, 0), holding_out=False):
        raise TooFewLabelsError(
            "No road is left to train on after setting ground aside. Label more."
        )
    return frames


def tiles_of(frames: Array, tile_px: int) -> Array:
    """(N * tiles a frame, tile, tile, channels)."""
    tiling, whole = _tiling(frames.shape[1], tile_px)
    windows = tiling.touching(tiling.whole)
    return np.stack([frame[tile.within(whole)] for frame in frames for tile in windows])


def predict_frame(frame: Array, tile_px: int, predict: Callable[[Array], Array]) -> Array:
    """The probability, from tiles that are blended as in an extraction."""
    tiling, whole = _tiling(len(frame), tile_px)
    found = predict(tiles_of(frame[None, ..., :3], tile_px))
    tiles = list(zip(tiling.touching(tiling.whole), found, strict=True))
    return tiling.blend(whole, tiles).round().astype(np.uint8)


def _tiling(frame_px: int, tile_px: int) -> tuple[Tiling, Window]:
    """Also gives the frame, which reaches half an overlap past the tiles' cores."""
    overlap_px = tile_px - core_of(tile_px)
    cores = Window(0, 0, frame_px - overlap_px, frame_px - overlap_px)
    return Tiling(cores, tile_px), cores.grown(overlap_px // 2)


def cut_tiles(store: Store, places: Sequence[LabelledBlock], tile_px: int) -> Array:
    """(N, tile, tile, channels). Each place has imagery around it, but only its own labels."""
    tiles = []
    for chunk, window, *_ in places:
        frame = frame_of(window, tile_px)
        pixels = frame.take_mirrored(chunk.window, partial(Window.of, array=store[chunk]))
        labels = np.full(frame.shape, UNLABELLED, np.uint8)
        labels[window.within(frame)] = pixels[window.within(frame)][..., LABEL]
        rgb = fill_holes(np.ascontiguousarray(pixels[..., :3]), pixels[..., LABEL] != NO_IMAGERY)
        tiles.append(np.dstack([rgb, labels, pixels[..., START:]]))
    return np.stack(tiles)


def tiles_around(store: Store, points: Array, tile_px: int, most: int = 16) -> Array:
    """`points` are rows of (chunk, column, row). The tiles are spread evenly over them."""
    places = []
    for number, col, row in points[:: len(points) // most + 1].tolist():
        chunk = store.chunks[number]
        window = Window(col, row, 0, 0).grown(tile_px // 2).clipped(chunk.window)
        places.append(LabelledBlock(chunk, window, 0, 0))
    return cut_tiles(store, places, tile_px)


def frame_of(window: Window, tile_px: int) -> Window:
    """The tile that has `window` in its middle."""
    left, top = (tile_px - window.width) // 2, (tile_px - window.height) // 2
    return Window(window.col - left, window.row - top, tile_px, tile_px)


def _blank(store: Store, chunk: Chunk, zone: Any) -> None:
    window = Window.covering(*zone.bounds).clipped(chunk.window)
    if not window.empty:
        inside = np.zeros(window.shape, np.uint8)
        burn(inside, [(zone, 1)], window)
        labels = store[chunk][window.slices][..., LABEL]
        labels[(inside == 1) & (labels != NO_IMAGERY)] = UNLABELLED


def _to_degrees(chunk: Chunk) -> Affine:
    origin, right, below = np.array(chunk.corners)
    across, down = (right - origin) / chunk.width, (below - origin) / chunk.height
    return Affine(across[0], down[0], origin[0], across[1], down[1], origin[1])


def _in_degrees(chunk: Chunk, shape: Any) -> Any:
    return None if chunk.corners is None else apply(_to_degrees(chunk), shape)
