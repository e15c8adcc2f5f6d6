"""The places in a network that most deserve a person's look."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from ..geo.grid import Array
from .bridging import LONGEST_M, facing
from .cleaning import FAINT_BELOW
from .graph import Edge, Graph
from .pieces import Piece
from .source import RoadSource

LONGEST_GAP_M = 1.5 * LONGEST_M
SHORTEST_FAINT_M = 15


class DoubtfulPath(NamedTuple):
    kind: str
    points: Array
    width_px: float
    doubt: float


def doubtful_places(pieces: Sequence[Piece], source: RoadSource) -> list[DoubtfulPath]:
    """Most doubtful first, without those that the user has decided already."""
    places, graph, widths = [], Graph(), {}
    pixel_m = np.array(source.grid.pixel_m)
    for piece in pieces:
        graph.add(edge := Edge(piece.points * pixel_m))
        widths[edge] = piece.width_px
        margin = (piece.confidence - source.threshold) / (1 - source.threshold)
        if piece.bridged:
            lacking = max(0, 1 - piece.confidence / source.threshold)
            doubt = 0.3 + 0.4 * lacking + 0.3 * min(1, edge.length / LONGEST_M)
            places.append(DoubtfulPath("bridge", piece.points, piece.width_px, doubt))
        elif margin < FAINT_BELOW and edge.length > SHORTEST_FAINT_M:
            doubt = min(1, 1 - margin / FAINT_BELOW)
            places.append(DoubtfulPath("faint", piece.points, piece.width_px, doubt))
    headings = graph.dead_ends()
    for start, end, angle in facing(headings, LONGEST_GAP_M) if headings else ():
        width = (widths[graph.at[start][0]] + widths[graph.at[end][0]]) / 2
        doubt = math.cos(angle) * (1 - 0.6 * math.dist(start, end) / LONGEST_GAP_M)
        places.append(DoubtfulPath("gap", np.array([start, end]) / pixel_m, width, doubt))
    lines = np.array([shapely.linestrings(place.points) for place in places], object)
    decided = source.corrections.cover(shapely.line_interpolate_point(lines, 0.5, normalized=True))
    undecided = (place for place, done in zip(places, decided, strict=True) if not done)
    return sorted(undecided, key=lambda place: -place.doubt)
