"""The centreline network of a mask, worked out block by block."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np

from ..events import Feedback
from ..imagery.grid import Array, Window
from ..labels import NOT_ROAD, ROAD
from ..levels import CERTAIN, NO_DATA
from . import bridging, cleaning, smoothing
from .graph import distances_along, sample
from .pieces import Piece, join, split_at
from .skeleton import fill_pinholes, skeleton_graph
from .source import RoadSource

BLOCK_PX = 2048
#: Wider than the longest bridge and what it depends on, so that neighbours agree at a border.
MARGIN_PX = 128
#: The mask is continued this far past the raster's edge, so that lines run right up to it.
RUN_OUT_PX = 16


def network_of(
    source: RoadSource, feedback: Feedback, bridges: bool = True, block_px: int = BLOCK_PX
) -> Iterator[list[Piece]]:
    """Finished lines, a row of blocks at a time. Only lines that cross into the next are kept."""
    whole = source.grid.window
    blocks = whole.split(block_px)
    waiting: list[Piece] = []
    done = 0
    for bottom, row in groupby(blocks, key=lambda block: block.bottom):
        for block in row:
            feedback.progress("Drawing centrelines", done / len(blocks))
            pieces = pieces_in(source, block, bridges)
            yield [piece for piece in pieces if not any(piece.cut)]
            waiting += [piece for piece in pieces if any(piece.cut)]
            done += 1
        frontier = bottom - 0.01 if bottom < whole.bottom else np.inf
        joined = join(waiting, lambda place, frontier=frontier: place[1] > frontier)  # type: ignore[misc]
        waiting = [piece for piece in joined if any(piece.cut)]
        yield [piece for piece in joined if not any(piece.cut)]


def pieces_in(source: RoadSource, window: Window, bridges: bool = True) -> list[Piece]:
    """The lines inside `window`, cut at its edges."""
    context = window.grown(MARGIN_PX).clipped(source.grid.window)
    evidence = source.read(context)
    if not (evidence.mask == ROAD).any():
        return []
    frame = window.grown(MARGIN_PX).clipped(source.grid.window.grown(RUN_OUT_PX))
    rims = (
        context.row - frame.row,
        frame.bottom - context.bottom,
        context.col - frame.col,
        frame.right - context.right,
    )
    mask, probability, decided = (
        cv2.copyMakeBorder(array.view(np.uint8), *rims, cv2.BORDER_REPLICATE) for array in evidence
    )
    missing = mask == NO_DATA
    probability[missing] = 0
    road = fill_pinholes((mask == ROAD).view(np.uint8))
    # A mask that is all road has no kerb, and so an infinite clearance.
    clearance = np.minimum(cv2.distanceTransform(road, cv2.DIST_L2, cv2.DIST_MASK_5), MARGIN_PX)
    graph = skeleton_graph(road)
    cleaning.prune(graph, clearance)
    cleaning.merge_junctions(graph, clearance)
    smoothing.smooth(graph, clearance)
    if bridges:
        barred = missing | (decided.view(bool) & (mask == NOT_ROAD))
        bridging.bridge(graph, probability, barred.view(np.uint8))
    cleaning.drop_specks(graph, decided, clearance)

    local, pieces = window.shifted(-frame.col, -frame.row), []
    for edge in graph:
        for points, inside, cut in split_at(edge.points, local):
            if inside:
                stations = _stations(points)
                # A bridge has no kerbs: it is as wide as the roads that it joins.
                gauged = edge.points if edge.bridged else stations
                pieces.append(
                    Piece(
                        points + np.array([frame.col, frame.row]),
                        _width(gauged, clearance, edge.bridged),
                        float(sample(probability, stations).mean() / CERTAIN),
                        edge.bridged,
                        cut,
                    )
                )
    return pieces


def _stations(points: Array) -> Array:
    """Places about 2 px apart along a path."""
    along = distances_along(points)
    places = np.linspace(0, along[-1], int(along[-1] / 2) + 3)
    return np.column_stack([np.interp(places, along, axis) for axis in points.T])


def _width(points: Array, clearance: Array, bridged: bool) -> float:
    if bridged:
        return max(3.0, float(2 * sample(clearance, points).mean()))
    return max(1.0, float(2 * np.median(smoothing.half_widths(points, clearance))))
