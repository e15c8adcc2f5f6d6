"""Joins lines into whole streets, which go straight on through junctions."""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import combinations

import numpy as np
import shapely

from ...geo.grid import Array
from ...shared.editing import CONFIDENCE
from ..graph import Node
from ..lines import Rows, blended
from ..noding import ends_of, lines_of, paths_of
from ..splice.own import OwnLines

#: A line, and 0 for its start or 1 for its end.
End = tuple[int, int]
HEADING_SPAN_M = (2, 20)
STRAIGHT_ON = math.cos(math.radians(35))
#: Across a road of the layer, a sure street and a faint one are offered apart.
ALIKE = 0.15


def headings_of(lines: Array) -> Array:
    """(line, start or end, xy): unit vectors that point from each end into its line."""
    paths, every = paths_of(lines), np.arange(len(lines))
    return np.stack([paths.heading(every, *HEADING_SPAN_M, side) for side in (False, True)], 1)


def streets_of(rows: Rows, roads: OwnLines) -> Rows:
    """Each junction stays a vertex of the street that passes through it."""
    if not len(rows.lines):
        return rows
    partner, points = _partners(rows, roads), paths_of(rows.lines).apart()
    lengths = shapely.length(rows.lines)
    ends = [(line, side) for line in range(len(points)) for side in (0, 1)]
    paths, values, used = [], [], set()
    # Streets start at ends with no partner. What is left after that are rings.
    for line, side in sorted(ends, key=partner.__contains__):
        chain, origins = [points[line][[-side]]], []
        while line not in used:
            used.add(line)
            chain.append(points[line][:: -1 if side else 1][1:])
            origins.append((line, lengths[line]))
            line, side = partner.get((line, 1 - side), (line, side))
        if origins:
            paths.append(np.vstack(chain))
            values.append(blended(rows.values, origins))
    return Rows(lines_of(paths), values)


def _partners(rows: Rows, roads: OwnLines) -> dict[End, End]:
    at: dict[Node, list[End]] = defaultdict(list)
    for line, ends in enumerate(ends_of(rows.lines).tolist()):
        for side, place in enumerate(ends):
            at[tuple(place)].append((line, side))
    headings, confidence = headings_of(rows.lines), rows.column(CONFIDENCE)
    partner: dict[End, End] = {}
    for arms, on_road in zip(at.values(), roads.touch(np.array(list(at))), strict=True):
        is_bend = len(arms) == 2 and not on_road
        pairs = [(-headings[a] @ headings[b], a, b) for a, b in combinations(arms, 2)]
        for cosine, one, other in sorted(pairs, reverse=True):
            alike = not on_road or abs(confidence[one[0]] - confidence[other[0]]) < ALIKE
            free = one not in partner and other not in partner
            if free and (is_bend or (cosine > STRAIGHT_ON and alike)):
                partner[one], partner[other] = other, one
    return partner
