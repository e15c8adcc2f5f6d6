"""The centreline network of a mask, worked out block by block."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby

import cv2
import numpy as np

from ..geo.grid import Window
from ..labels import NOT_ROAD, ROAD
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from . import bridging, cleaning, ends, smoothing
from .graph import Graph
from .paths import Paths
from .pieces import Piece, join, split_at
from .rasters import Raster
from .skeleton import fill_pinholes, skeleton_graph
from .source import Evidence, RoadSource

BLOCK_PX = 2048
#: Wider than the longest bridge and what it depends on, so that neighbours agree at a border.
MARGIN_M = 128
#: The mask is continued this far past the raster's edge, so that lines run right up to it.
RUN_OUT_M = 16
#: An edit changes lines only this far away: a bridge, and the dead end that it starts from.
INFLUENCE_M = 128
THREADS = 2


def network_of(
    source: RoadSource, feedback: Feedback, bridges: bool = True, block_px: int = BLOCK_PX
) -> Iterator[list[Piece]]:
    """Finished lines, a row of blocks at a time. Only lines that cross into the next are kept."""
    whole = source.grid.window
    blocks = whole.split(block_px)
    waiting: list[Piece] = []
    found = enumerate(zip(blocks, _in_threads(source, blocks, bridges), strict=True))
    for bottom, row in groupby(found, key=lambda item: item[1][0].bottom):
        for done, (_, pieces) in row:
            feedback.progress("Drawing centrelines", done / len(blocks))
            yield [piece for piece in pieces if not any(piece.cut)]
            waiting += [piece for piece in pieces if any(piece.cut)]
        frontier = bottom - 0.01 if bottom < whole.bottom else np.inf
        joined = join(waiting, lambda place, frontier=frontier: place[1] > frontier)  # type: ignore[misc]
        waiting = [piece for piece in joined if any(piece.cut)]
        yield [piece for piece in joined if not any(piece.cut)]


def pieces_in(source: RoadSource, window: Window) -> list[Piece]:
    """The lines inside `window`, cut at its edges."""
    blocks = window.split(BLOCK_PX)
    return [piece for pieces in _in_threads(source, blocks, True) for piece in pieces]


def _in_threads(source: RoadSource, blocks: list[Window], bridges: bool) -> Iterator[list[Piece]]:
    """Only this thread reads. More threads would just wait for the interpreter lock."""
    whole, pixel_m = source.grid.window, math.sqrt(math.prod(source.grid.pixel_m))
    started: deque[Future[list[Piece]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for block in blocks:
            evidence = source.read(block.grown(math.ceil(MARGIN_M / pixel_m)).clipped(whole))
            started.append(pool.submit(_vectorise, evidence, block, whole, pixel_m, bridges))
            if len(started) > THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _vectorise(
    evidence: Evidence, window: Window, whole: Window, pixel_m: float, bridges: bool
) -> list[Piece]:
    around = window.grown(math.ceil(MARGIN_M / pixel_m))
    context = around.clipped(whole)
    if not (evidence.mask == ROAD).any():
        return []
    frame = around.clipped(whole.grown(math.ceil(RUN_OUT_M / pixel_m)))
    rims = (
        context.row - frame.row,
        frame.bottom - context.bottom,
        context.col - frame.col,
        frame.right - context.right,
    )
    mask, levels, decided = (
        cv2.copyMakeBorder(array.view(np.uint8), *rims, cv2.BORDER_REPLICATE)
        for array in (evidence.mask, evidence.probability, evidence.decided)
    )
    missing = mask == NO_DATA
    levels[missing] = 0
    probability = Raster(levels, pixel_m)
    road = fill_pinholes((mask == ROAD).view(np.uint8), pixel_m)
    distances_px = cv2.distanceTransform(road, cv2.DIST_L2, cv2.DIST_MASK_5)
    # A mask that is all road has no kerb, and so an infinite clearance.
    clearance = Raster(np.minimum(distances_px * pixel_m, MARGIN_M), pixel_m)
    graph = skeleton_graph(road, pixel_m)
    cleaning.prune(graph, clearance)
    cleaning.merge_junctions(graph, clearance)
    graph = smoothing.smoothed(graph, clearance)
    ends.straighten(graph, clearance, Raster(missing.view(np.uint8), pixel_m))
    if bridges:
        barred = missing | (decided.view(bool) & (mask == NOT_ROAD))
        bridging.bridge(graph, probability, Raster(barred.view(np.uint8), pixel_m))
    cleaning.prune_faint(graph, probability, evidence.level)
    cleaning.drop_specks(graph, Raster(decided, pixel_m), clearance)
    return _measured(graph, window, frame, probability, clearance)


def _measured(
    graph: Graph, window: Window, frame: Window, probability: Raster, clearance: Raster
) -> list[Piece]:
    """The graph and the arrays are those of `frame`."""
    local, pixel_m = window.shifted(-frame.col, -frame.row), clearance.pixel_m
    parts = [
        (edge, points, cut)
        for edge in graph
        for points, inside, cut in split_at(edge.points / pixel_m, local)
        if inside
    ]
    if not parts:
        return []
    stations = Paths.of([points * pixel_m for _, points, _ in parts]).resampled(2)
    widths = np.maximum(
        1, 2 * stations.medians(smoothing.half_widths(stations, clearance)) / pixel_m
    )
    # A bridge has no kerbs: it is as wide as the roads that it joins.
    nodes = np.array([(edge.start, edge.end) for edge, _, _ in parts])
    spans = np.maximum(3, clearance.at(nodes).sum(1)) / pixel_m
    confidences = stations.means(probability.at(stations.points)) / CERTAIN
    corner = np.array([frame.col, frame.row])
    return [
        Piece(points + corner, span if edge.bridged else width, confidence, edge.bridged, cut)
        for (edge, points, cut), width, span, confidence in zip(
            parts, widths.tolist(), spans.tolist(), confidences.tolist(), strict=True
        )
    ]
