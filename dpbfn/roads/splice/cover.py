"""Which stretches of the found lines run along other lines, the guides.

Lines are compared at stations about a metre apart. A station is covered by the nearest guide
that is parallel to it, unless that guide follows another found line much more closely. That
exception is why a copy of one found line takes nothing from its neighbours.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from ...geo.grid import Array
from ..noding import Segments, spread

STEP_M = 1.0
#: A run may stray this far from parallel, but must begin and end at the narrower angle.
LOOSE_COSINE, TIGHT_COSINE = math.cos(math.radians(35)), math.cos(math.radians(7))
#: A run that stops this close to a guide's end stops because the guide does.
END_M = 1.5
#: The outside of a guide's bend is beside neither segment, so they reach this far past it.
BEND_M = 3.0
BATCH_LINES = 2000


class Foot(NamedTuple):
    """Where a run stops, `along_m` into the found line, and the place on the guide beside it."""

    along_m: float
    guide: int
    place: Array
    apart_m: float


Run = tuple[Foot, Foot]


class _Stations(Segments):
    def __init__(self, lines: Array) -> None:
        super().__init__(lines)
        self.count = np.ceil(self.length / STEP_M).astype(int)
        self.first, self.spacing = self.count.cumsum() - self.count, self.length / self.count
        self.shapes = shapely.linestrings(np.stack([self.start, self.end], 1))
        self.opens = np.diff(self.line, prepend=-1) != 0
        self.closes = np.diff(self.line, append=-1) != 0

    def number(self, segment: Array, offset: Array) -> Array:
        step = (offset / self.spacing[segment]).astype(int).clip(0, self.count[segment] - 1)
        return self.first[segment] + step


class _Matches(NamedTuple):
    """Stations on `own` segments, each `offset` along an `other` segment and `apart_m` from it."""

    station: Array
    own: Array
    other: Array
    offset: Array
    apart_m: Array

    def where(self, chosen: Array) -> _Matches:
        return _Matches(*(column[chosen] for column in self))

    def nearest(self) -> _Matches:
        order = np.lexsort((self.apart_m.round(6), self.station))
        return self.where(order[np.diff(self.station[order], prepend=-1) != 0])


def runs_along(
    found: Array, reach_m: Array, guides: Array, one_for_one: bool
) -> dict[int, list[Run]]:
    """Each found line's runs, in order. `reach_m` is how far from each a guide may lie."""
    runs: dict[int, list[Run]] = defaultdict(list)
    guide_index, found_index = shapely.STRtree(guides), shapely.STRtree(found)
    for first in range(0, len(found), BATCH_LINES):
        batch = slice(first, first + BATCH_LINES)
        near = np.unique(guide_index.query(found[batch], "dwithin", reach_m[batch])[1])
        if not len(near):
            continue
        rivals = np.unique(found_index.query(found[batch], "dwithin", 2 * reach_m[batch])[1])
        for line, run in _runs(found[rivals], reach_m[rivals], guides[near], one_for_one):
            if batch.start <= rivals[line] < batch.stop:
                start, end = (foot._replace(guide=int(near[foot.guide])) for foot in run)
                runs[int(rivals[line])].append((start, end))
    return runs


def _runs(
    lines: Array, reach_m: Array, guide_lines: Array, one_for_one: bool
) -> Iterator[tuple[int, Run]]:
    found, guides = _Stations(lines), _Stations(guide_lines)
    cover = _cover(found, reach_m[found.line], guides, one_for_one)
    line, guide = found.line[cover.own], guides.line[cover.other]
    step = cover.station - found.first[cover.own]
    along = found.along[cover.own] + (step + 0.5) * found.spacing[cover.own]
    opens = found.opens[cover.own] & (step == 0)
    closes = found.closes[cover.own] & (step == found.count[cover.own] - 1)
    on_guide, paths = guides.along[cover.other] + cover.offset, guides.paths
    to_end = paths.lengths[guide] - on_guide
    at_guide_end = np.minimum(on_guide, to_end) <= END_M
    guide_end = paths.points[np.where(on_guide < to_end, paths.first[guide], paths.last[guide])]
    places = np.where(at_guide_end[:, None], guide_end, guides.at(cover.other, cover.offset))
    stopped = opens | closes | at_guide_end
    tight = abs((found.unit[cover.own] * guides.unit[cover.other]).sum(1)) > TIGHT_COSINE
    group = ((np.diff(cover.station, prepend=-2) != 1) | opens).cumsum()
    # Trimming to these leaves nothing of a line that only crosses or joins at a shallow angle.
    anchors = np.flatnonzero(stopped | tight)
    firsts = anchors[np.diff(group[anchors], prepend=-1) != 0]
    lasts = anchors[np.diff(group[anchors], append=-1) != 0]
    whole = stopped[firsts] & stopped[lasts]
    whole &= (np.diff(group, prepend=-1)[firsts] != 0) & (np.diff(group, append=-1)[lasts] != 0)
    valid = whole | (along[lasts] - along[firsts] >= reach_m[line[firsts]])

    def foot(index: int, along_m: float) -> Foot:
        return Foot(along_m, guide[index], places[index], cover.apart_m[index])

    for first, last in zip(firsts[valid].tolist(), lasts[valid].tolist(), strict=True):
        start = foot(first, -math.inf if opens[first] else along[first])
        yield line[first], (start, foot(last, math.inf if closes[last] else along[last]))


def _cover(found: _Stations, reach_m: Array, guides: _Stations, one_for_one: bool) -> _Matches:
    own, other = shapely.STRtree(guides.shapes).query(found.shapes, "dwithin", reach_m)
    parallel = abs((found.unit[own] * guides.unit[other]).sum(1)) > LOOSE_COSINE
    own, other = own[parallel], other[parallel]
    cover = _matches(found, own, guides, other, reach_m[own])
    before, after = (np.where(end[cover.other], 0, BEND_M) for end in (guides.opens, guides.closes))
    beside = (cover.offset >= -before) & (cover.offset <= guides.length[cover.other] + after)
    cover = cover.where(beside)
    if one_for_one:
        followed = _matches(guides, other, found, own, reach_m[own]).nearest()
        apart_m, line = np.full(guides.count.sum(), np.inf), np.full(guides.count.sum(), -1)
        apart_m[followed.station] = followed.apart_m
        line[followed.station] = found.line[followed.other]
        foot = guides.number(cover.other, cover.offset)
        rival = (line[foot] != found.line[cover.own]) & (cover.apart_m > 2 * apart_m[foot] + 0.02)
        cover = cover.where(~rival)
    return cover.nearest()


def _matches(
    these: _Stations, own: Array, those: _Stations, other: Array, reach_m: Array
) -> _Matches:
    """For pairs of segments, the stations of the first that are within reach of the second."""
    span = these.offsets(own, np.stack([those.start[other], those.end[other]]))
    low, high = these.number(own, span.min(0) - reach_m), these.number(own, span.max(0) + reach_m)
    pair, step = spread(high - low + 1)
    station, own, other = low[pair] + step, own[pair], other[pair]
    points = these.at(own, (station - these.first[own] + 0.5) * these.spacing[own])
    offset = those.offsets(other, points)
    apart_m = np.hypot(*(those.at(other, offset) - points).T)
    return _Matches(station, own, other, offset, apart_m).where(apart_m <= reach_m[pair])
