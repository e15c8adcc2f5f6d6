"""What is left of the found lines, and how it is bent to meet the user's lines."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...geo.grid import Array
from ..graph import Node
from ..paths import distances_along
from .cover import END_M, Run

#: A line that must move sideways to reach its target bends over this many times the move.
TAPER = 3
#: A vertex that bends a line by less than this is not worth adding.
STRAIGHT_M = 0.25
#: A target is matched to its line within this distance of the end that it replaces.
SEARCH_M = 25
#: A removed line this close is the found line itself, so it says exactly where the rest begins.
SAME_M = 0.5


@dataclass(eq=False)
class End:
    """`node` is the found line's own end, or None at a cut. `target` is where it must go."""

    along_m: float
    node: Node | None = None
    target: Array | None = None


@dataclass(eq=False)
class Stretch:
    """Of found line number `line`, whose `points` are all here."""

    line: int
    points: Array
    ends: tuple[End, End]

    @cached_property
    def along(self) -> Array:
        return distances_along(self.points)

    @property
    def span_m(self) -> tuple[float, float]:
        return max(self.ends[0].along_m, 0), min(self.ends[1].along_m, self.along[-1])

    def at(self, along_m: float) -> Array:
        xs, ys = self.points.T
        return np.array((np.interp(along_m, self.along, xs), np.interp(along_m, self.along, ys)))

    def between(self, start_m: float, end_m: float) -> Array:
        inner = self.points[slice(*self.along.searchsorted((start_m + 1e-6, end_m - 1e-6)))]
        return np.vstack([self.at(start_m), inner, self.at(end_m)])

    def leaving(self, side: int, length_m: float) -> Array:
        """The first metres of the whole found line, from one of its ends."""
        total_m = self.along[-1]
        if side:
            return self.between(max(0, total_m - length_m), total_m)[::-1]
        return self.between(0, min(length_m, total_m))

    def fitted(self) -> Array:
        """The path between the targets. A bend depends on its target alone, not on the cut."""
        start, end = (one.target for one in self.ends)
        first_m, last_m = (self._knee_m(side) for side in (0, 1))
        if first_m >= last_m:
            low, high = (self.at(along_m) for along_m in self.span_m)
            return np.array([low if start is None else start, high if end is None else end])
        points = self.between(first_m, last_m)
        if start is not None:
            points = without_straight_vertex(np.vstack([start, points]), 1)
        if end is not None:
            points = without_straight_vertex(np.vstack([points, end]), -2)
        return points

    def _knee_m(self, side: int) -> float:
        """Where the path leaves the found line for the target."""
        target, here_m, total_m = self.ends[side].target, self.span_m[side], self.along[-1]
        if target is None:
            return here_m
        # A loop passes its target twice, and only the near half counts.
        looped = math.dist(self.points[0], self.points[-1]) < total_m / 2
        search_m = min(SEARCH_M, total_m / 2) if looped else SEARCH_M
        lengths = np.diff(self.along)
        units = np.diff(self.points, axis=0) / lengths[:, None]
        offsets = ((target - self.points[:-1]) * units).sum(1)
        low, high = (
            (limit_m - self.along[:-1]).clip(0, lengths)
            for limit_m in (here_m - search_m, here_m + search_m)
        )
        inside = offsets.clip(low, high)
        apart = np.hypot(*(self.points[:-1] + inside[:, None] * units - target).T)
        best = int(np.where(low < high, apart, np.inf).argmin())
        foot_m, aside_m = self.along[best] + inside[best], apart[best]
        if (beyond_m := abs(offsets[best] - inside[best])) and not 0 < foot_m < total_m:
            foot_m = self.along[best] + offsets[best]
            aside_m = math.sqrt(max(0, aside_m**2 - beyond_m**2))
        # Rounded, so that the last bits of a target do not move the knee.
        return min(max(round(foot_m + (-TAPER if side else TAPER) * aside_m, 2), 0), total_m)


class Arm(NamedTuple):
    stretch: Stretch
    side: int

    @property
    def end(self) -> End:
        return self.stretch.ends[self.side]

    @property
    def heading(self) -> Array:
        """Away from the node."""
        path = self.stretch.points[:: -1 if self.side else 1]
        return (path[1] - path[0]) / math.dist(path[1], path[0])


def without_straight_vertex(points: Array, index: int) -> Array:
    before, vertex, after = points[index - 1], points[index], points[index + 1]
    chord = after - before
    share = min(max((vertex - before) @ chord / max(chord @ chord, 1e-12), 0), 1)
    straight = math.dist(vertex, before + share * chord) < STRAIGHT_M
    return np.delete(points, index, 0) if straight else points


def uncovered(line: int, points: Array, own: list[Run], removed: list[Run]) -> list[Stretch]:
    """What runs along neither the user's lines nor the removed ones."""
    gone = [tuple(End(foot.along_m, target=foot.place) for foot in run) for run in own]
    for run in removed:
        # Shortened, so that where a user's line stops at the same place the rest is joined to it.
        inward = min(END_M, (run[1].along_m - run[0].along_m) / 2)
        gone.append(
            tuple(
                End(foot.along_m + shift, target=foot.place if foot.apart_m < SAME_M else None)
                for foot, shift in zip(run, (inward, -inward), strict=True)
            )
        )
    start, last = (
        End(-math.inf, tuple(points[0].tolist())),
        End(math.inf, tuple(points[-1].tolist())),
    )
    stretches = []
    for first, second in [*sorted(gone, key=lambda run: run[0].along_m), (last, last)]:
        if first.along_m > start.along_m:
            stretches.append(Stretch(line, points, (start, first)))
        start = max(start, second, key=lambda end: end.along_m)
    return stretches
