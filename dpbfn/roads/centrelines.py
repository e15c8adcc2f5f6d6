"""The centreline network of a mask, worked out block by block."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby

import cv2
import numpy as np

from ..geo.grid import Array, Window
from ..labels import NOT_ROAD, ROAD
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from . import bridging, cleaning, smoothing
from .graph import Graph
from .paths import Paths, sample
from .pieces import Piece, join, split_at
from .skeleton import fill_pinholes, skeleton_graph
from .source import Evidence, RoadSource

BLOCK_PX = 2048
#: Wider than the longest bridge and what it depends on, so that neighbours agree at a border.
MARGIN_PX = 128
#: The mask is continued this far past the raster's edge, so that lines run right up to it.
RUN_OUT_PX = 16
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
    whole = source.grid.window
    started: deque[Future[list[Piece]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for block in blocks:
            evidence = source.read(block.grown(MARGIN_PX).clipped(whole))
            started.append(pool.submit(_vectorise, evidence, block, whole, bridges))
            if len(started) > THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _vectorise(evidence: Evidence, window: Window, whole: Window, bridges: bool) -> list[Piece]:
    context = window.grown(MARGIN_PX).clipped(whole)
    if not (evidence.mask == ROAD).any():
        return []
    frame = window.grown(MARGIN_PX).clipped(whole.grown(RUN_OUT_PX))
    rims = (
        context.row - frame.row,
        frame.bottom - context.bottom,
        context.col - frame.col,
        frame.right - context.right,
    )
    mask, probability, decided = (
        cv2.copyMakeBorder(array.view(np.uint8), *rims, cv2.BORDER_REPLICATE)
        for array in evidence[:3]
    )
    missing = mask == NO_DATA
    probability[missing] = 0
    road = fill_pinholes((mask == ROAD).view(np.uint8))
    # A mask that is all road has no kerb, and so an infinite clearance.
    clearance = np.minimum(cv2.distanceTransform(road, cv2.DIST_L2, cv2.DIST_MASK_5), MARGIN_PX)
    graph = skeleton_graph(road)
    cleaning.prune(graph, clearance)
    cleaning.merge_junctions(graph, clearance)
    graph = smoothing.smoothed(graph, clearance)
    if bridges:
        barred = missing | (decided.view(bool) & (mask == NOT_ROAD))
        bridging.bridge(graph, probability, barred.view(np.uint8))
    cleaning.prune_faint(graph, probability, evidence.level)
    cleaning.drop_specks(graph, decided, clearance)
    return _measured(graph, window, frame, probability, clearance)


def _measured(
    graph: Graph, window: Window, frame: Window, probability: Array, clearance: Array
) -> list[Piece]:
    """The graph and the arrays are those of `frame`."""
    local = window.shifted(-frame.col, -frame.row)
    parts = [
        (edge, points, cut)
        for edge in graph
        for points, inside, cut in split_at(edge.points, local)
        if inside
    ]
    if not parts:
        return []
    stations = Paths.of([points for _, points, _ in parts]).resampled(2)
    widths = np.maximum(1, 2 * stations.medians(smoothing.half_widths(stations, clearance)))
    # A bridge has no kerbs: it is as wide as the roads that it joins.
    ends = np.array([(edge.start, edge.end) for edge, _, _ in parts]).reshape(-1, 2)
    spans = np.maximum(3, sample(clearance, ends).reshape(-1, 2).sum(1))
    confidences = stations.means(sample(probability, stations.points)) / CERTAIN
    corner = np.array([frame.col, frame.row])
    return [
        Piece(points + corner, span if edge.bridged else width, confidence, edge.bridged, cut)
        for (edge, points, cut), width, span, confidence in zip(
            parts, widths.tolist(), spans.tolist(), confidences.tolist(), strict=True
        )
    ]
