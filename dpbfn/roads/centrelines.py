"""The centreline network of a mask, worked out block by block."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby

import cv2
import numpy as np

from ..geo.grid import Array, Window
from ..labels import NOT_ROAD, ROAD
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from . import bridging, carriageways, cleaning, ends, smoothing, surface, touching, trails
from .graph import Edge, Graph
from .islands import fill_pinholes
from .lines import pixel_side_m
from .paths import STATION_M, Paths
from .pieces import Piece, join, split_at
from .rasters import Raster
from .skeleton import skeleton_graph
from .source import Evidence, RoadSource

BLOCK_PX = 2048
#: An edit changes lines only this far away: the longest trail, and the road that earned it.
INFLUENCE_M = trails.LONGEST_M + trails.BEHIND_M
#: Each block sees all that its lines depend on, so that neighbours agree at a border.
MARGIN_M = INFLUENCE_M
#: The mask is continued this far past the raster's edge, so that lines run right up to it.
RUN_OUT_M = 16
NARROWEST_BRIDGE_M = 3
THREADS = 2


def network_of(
    source: RoadSource, feedback: Feedback, bridges: bool = True, block_px: int = BLOCK_PX
) -> Iterator[list[Piece]]:
    """Finished lines, a row of blocks at a time. Only lines that cross into the next are kept."""
    blocks = source.with_data(source.grid.window.split(block_px))
    waiting: list[Piece] = []
    found = enumerate(zip(blocks, _in_threads(source, blocks, bridges), strict=True))
    for bottom, row in groupby(found, key=lambda item: item[1][0].bottom):
        for done, (_, pieces) in row:
            feedback.progress("Drawing centrelines", done / len(blocks))
            yield [piece for piece in pieces if not any(piece.cut)]
            waiting += [piece for piece in pieces if any(piece.cut)]
        frontier = bottom - 0.01 if bottom < blocks[-1].bottom else np.inf
        joined = join(waiting, lambda place, frontier=frontier: place[1] > frontier)  # type: ignore[misc]
        waiting = [piece for piece in joined if any(piece.cut)]
        yield [piece for piece in joined if not any(piece.cut)]


def pieces_in(source: RoadSource, window: Window) -> list[Piece]:
    """The lines inside `window`, cut at its edges."""
    blocks = window.split(BLOCK_PX)
    return [piece for pieces in _in_threads(source, blocks, True) for piece in pieces]


def _in_threads(source: RoadSource, blocks: list[Window], bridges: bool) -> Iterator[list[Piece]]:
    """Only this thread reads. More threads would just wait for the interpreter lock."""
    whole, pixel_m = source.grid.window, pixel_side_m(source.grid)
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
    if not (evidence.mask == ROAD).any():
        return []
    around = window.grown(math.ceil(MARGIN_M / pixel_m))
    frame = around.clipped(whole.grown(math.ceil(RUN_OUT_M / pixel_m)))
    framed = partial(_framed, window=around.clipped(whole), frame=frame, pixel_m=pixel_m)
    missing = evidence.mask == NO_DATA
    probability = framed(evidence.probability * ~missing)
    road = fill_pinholes(framed(evidence.mask == ROAD))
    distances_px = cv2.distanceTransform(road, cv2.DIST_L2, cv2.DIST_MASK_5)
    # A mask that is all road has no kerb, and so an infinite clearance.
    np.minimum(distances_px, MARGIN_M / pixel_m, out=distances_px)
    clearance = Raster(np.multiply(distances_px, pixel_m, out=distances_px), pixel_m)
    graph = skeleton_graph(road, pixel_m)
    cleaning.prune(graph, clearance)
    cleaning.merge_junctions(graph, clearance)
    graph = smoothing.smoothed(graph, clearance)
    carriageways.unpinch(graph, clearance)
    ends.straighten(graph, clearance, framed(missing))
    if bridges:
        barred = framed(missing | (evidence.decided & (evidence.mask == NOT_ROAD)))
        bridging.bridge(graph, probability, evidence.level, barred)
    cleaning.prune_faint(graph, probability, evidence.level)
    cleaning.drop_specks(graph, framed(evidence.decided), clearance)
    touching.clip(graph, whole.shifted(-frame.col, -frame.row), pixel_m)
    touching.join_near_ends(graph)
    paved = None
    if evidence.surface is not None:
        paved = framed(surface.corrected(evidence, evidence.surface))
    return _measured(graph, window, frame, probability, clearance, paved)


def _framed(values: Array, window: Window, frame: Window, pixel_m: float) -> Raster:
    """A window's values, with its edges repeated out to `frame`."""
    rims = (
        window.row - frame.row,
        frame.bottom - window.bottom,
        window.col - frame.col,
        frame.right - window.right,
    )
    return Raster(cv2.copyMakeBorder(values.view(np.uint8), *rims, cv2.BORDER_REPLICATE), pixel_m)


def _parts_in(
    graph: Graph, window: Window, pixel_m: float
) -> Iterator[tuple[Edge, Array, tuple[bool, bool]]]:
    """The parts of edges inside a window, in pixels, and which of their ends are cut."""
    if not (edges := list(graph)):
        return
    lowest, highest = Paths.of([edge.points for edge in edges]).boxes()
    inner = window.grown(-1)
    low, high = np.array([(inner.col, inner.row), (inner.right, inner.bottom)]) * pixel_m
    for edge, whole in zip(edges, ((lowest > low) & (highest < high)).all(1), strict=True):
        points = edge.points / pixel_m
        parts = [(points, True, (False, False))] if whole else split_at(points, window)
        yield from ((edge, part, cut) for part, inside, cut in parts if inside)


def _measured(
    graph: Graph,
    window: Window,
    frame: Window,
    probability: Raster,
    clearance: Raster,
    paved: Raster | None,
) -> list[Piece]:
    """The graph and the rasters are those of `frame`."""
    pixel_m = clearance.pixel_m
    parts = list(_parts_in(graph, window.shifted(-frame.col, -frame.row), pixel_m))
    if not parts:
        return []
    lines = Paths.of([points * pixel_m for _, points, _ in parts])
    stations = lines.resampled(STATION_M)
    widths_m = np.maximum(pixel_m, 2 * stations.medians(smoothing.half_widths(stations, clearance)))
    # A bridge has no kerbs: it is as wide as the roads that it joins.
    nodes = np.array([(edge.start, edge.end) for edge, _, _ in parts])
    spans_m = np.maximum(NARROWEST_BRIDGE_M, clearance.at(nodes).sum(1))
    widths_m = np.where([edge.bridged for edge, _, _ in parts], spans_m, widths_m)
    if paved is not None:
        true_m = surface.widths_m(lines, paved, clearance)
        widths_m = np.where(np.isnan(true_m), widths_m, true_m)
    confidences = stations.means(probability.at(stations.points)) / CERTAIN
    corner = np.array([frame.col, frame.row])
    return [
        Piece(points + corner, width_m / pixel_m, confidence, edge.bridged, cut)
        for (edge, points, cut), width_m, confidence in zip(
            parts, widths_m.tolist(), confidences.tolist(), strict=True
        )
    ]
