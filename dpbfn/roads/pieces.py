"""Lines cut at the edges of windows, and the joining of their cut ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import shapely

from ..geo.grid import Array, Window
from .paths import distances_along

#: Both sides of a border see the same ground, so their cut ends nearly always coincide.
JOIN_PX = 3.0


@dataclass(frozen=True, eq=False)
class Piece:
    """A line in the grid's pixels. `cut` tells whether its start and its end await a neighbour."""

    points: Array
    width_px: float
    confidence: float
    bridged: bool
    cut: tuple[bool, bool] = (False, False)

    @property
    def length(self) -> float:
        return float(distances_along(self.points)[-1])

    def reversed(self) -> Piece:
        return replace(self, points=self.points[::-1], cut=self.cut[::-1])


def split_at(points: Array, window: Window) -> Iterator[tuple[Array, bool, tuple[bool, bool]]]:
    """Cut a path at a window's edges. Gives each part, whether it is inside, and its cut ends."""
    # Off the pixel lattice, so that no vertex lies on the border itself.
    low = np.array([window.col, window.row]) - 1e-3
    high = low + window.shape[::-1]
    beyond = np.concatenate([points < low, points > high], axis=1)
    if not beyond.any() or beyond.all(0).any():
        yield points, not beyond.any(), (False, False)
        return
    for edge in np.flatnonzero(beyond.any(0)):
        axis, border = edge % 2, (*low, *high)[edge]
        side = points[:, axis] - border
        at = np.flatnonzero(side[:-1] * side[1:] < 0)
        share = (side[at] / (side[at] - side[at + 1]))[:, None]
        crossings = points[at] + share * (points[at + 1] - points[at])
        crossings[:, axis] = border
        points = np.insert(points, at + 1, crossings, axis=0)
    middles = (points[:-1] + points[1:]) / 2
    inside = ((middles > low) & (middles < high)).all(1)
    breaks = [0, *(np.flatnonzero(inside[:-1] != inside[1:]) + 1).tolist(), len(inside)]
    for first, last in pairwise(breaks):
        yield points[first : last + 1], bool(inside[first]), (first > 0, last < len(inside))


def join(
    pieces: Iterable[Piece], awaited: Callable[[Array], bool] = lambda _: False
) -> list[Piece]:
    """Join cut ends in pairs. An end with no partner stays cut only if its place is `awaited`."""
    pieces = list(pieces)
    ends = [(n, side) for n, piece in enumerate(pieces) for side in (0, 1) if piece.cut[side]]
    partner = _pair_up(ends, np.array([pieces[n].points[-side] for n, side in ends]), awaited)
    loose = [(n, side) for n in range(len(pieces)) for side in (0, 1) if (n, side) not in partner]
    joined, used = [], set()
    # Chains start at their loose ends. What is left after that are rings.
    for entry in [*loose, *ends]:
        chain, step = [], entry
        while step[0] not in used:
            number, side = step
            used.add(number)
            chain.append(pieces[number].reversed() if side else pieces[number])
            step = partner.get((number, 1 - side), step)
        if chain:
            joined.append(_merged(chain, entry in partner, awaited))
    return joined


def _pair_up(
    ends: list[tuple[int, int]], places: Array, awaited: Callable[[Array], bool]
) -> dict[tuple[int, int], tuple[int, int]]:
    partner: dict[tuple[int, int], tuple[int, int]] = {}
    if ends:
        points = shapely.points(places)
        pairs = shapely.STRtree(points).query(points, "dwithin", JOIN_PX).T.tolist()
        for one, other in sorted(pairs, key=lambda pair: math.dist(*places[pair])):
            free = one != other and ends[one] not in partner and ends[other] not in partner
            if free and not (awaited(places[one]) or awaited(places[other])):
                partner[ends[one]], partner[ends[other]] = ends[other], ends[one]
    return partner


def _merged(chain: list[Piece], ring: bool, awaited: Callable[[Array], bool]) -> Piece:
    first, last = chain[0], chain[-1]
    points = np.vstack([first.points, *(piece.points[1:] for piece in chain[1:])])
    if ring:
        points[-1] = points[0]
    cut = (
        not ring and first.cut[0] and awaited(points[0]),
        not ring and last.cut[1] and awaited(points[-1]),
    )
    values = [(piece.width_px, piece.confidence, piece.bridged) for piece in chain]
    width, confidence, bridged = np.average(values, 0, [piece.length + 1e-9 for piece in chain])
    return Piece(points, float(width), float(confidence), bool(bridged > 0.5), cut)
