"""Fits the found lines to a set of the user's lines."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...geo.grid import Array
from ...shared.events import Feedback
from ..graph import Node
from ..noding import TOUCH_M, ends_of, paths_of
from .cover import runs_along
from .joints import Joints
from .own import OwnLines
from .parts import Part, away_from, merged, noded, without_slivers, without_stubs
from .stretches import SAME_M, Stretch, uncovered


class Found(NamedTuple):
    """A network on level 0, whose lines join where their ends are equal."""

    lines: Array
    width_m: Array
    bridged: Array


class Fitting:
    """It is asked several times about nearly the same lines, so it keeps what it has worked out."""

    def __init__(self, found: Found, reach_m: Array, removed: Array, one_for_one: bool) -> None:
        self._found, self._reach_m, self._one_for_one = found, reach_m, one_for_one
        self._paths = paths_of(found.lines).apart()
        self._removed = removed
        self._gone = runs_along(found.lines, reach_m, removed, one_for_one)
        self._parts: dict[Any, Part] = {}

    def to(self, own: OwnLines, feedback: Feedback) -> list[Part]:
        lines, reach_m = self._found.lines, self._reach_m
        covered = runs_along(lines, reach_m, own.lines, self._one_for_one)
        feedback.check()
        stretches = [
            stretch
            for line, points in enumerate(self._paths)
            for stretch in uncovered(line, points, covered.get(line, []), self._gone.get(line, []))
        ]
        joints = Joints(lines, reach_m, covered, stretches, own, self._one_for_one)
        parts = []
        for stretch in joints.stretches:
            feedback.check()
            if (part := self._part(stretch)).edge.length > 2 * TOUCH_M:
                parts.append(part)
        parts = without_slivers(parts, own)
        feedback.check()
        if len(pieces := noded(parts, own, reach_m)) > len(parts):
            pieces = without_slivers(pieces, own)
        # A link that the splice made may lie on no found line, and be removed all the same.
        pieces = away_from(pieces, self._removed, 2 * SAME_M)
        feedback.check()
        return _without_needless_nodes(
            without_stubs(pieces, own), self._found, own, joints.underpasses
        )

    def _part(self, stretch: Stretch) -> Part:
        key = (
            stretch.line,
            *((end.along_m, np.array(end.target, float).tobytes()) for end in stretch.ends),
        )
        if key not in self._parts:
            self._parts[key] = _fitted(stretch, self._reach_m[stretch.line])
        return self._parts[key]


def _fitted(stretch: Stretch, reach_m: float) -> Part:
    whole = all(end.node for end in stretch.ends)
    moves = [
        math.dist(end.node, end.target)
        for end in stretch.ends
        if end.node and end.target is not None
    ]
    if whole and not any(moves):
        return Part.of(stretch.points, stretch.line)
    points = stretch.fitted()
    points = points[np.diff(points, axis=0, prepend=np.nan).any(1)]
    return Part.of(
        points, stretch.line, 0 if whole and max(moves) <= SAME_M else reach_m, not whole
    )


def _without_needless_nodes(
    parts: list[Part], found: Found, own: OwnLines, underpasses: set[Node]
) -> list[Part]:
    """Where a junction has lost all arms but two, these become one line."""
    places, arms = np.unique(ends_of(found.lines).reshape(-1, 2), axis=0, return_counts=True)
    places = places[arms > 2]
    junctions = set(map(tuple, places[~own.touch(places)].tolist()))

    def allowed(node: Node, first: Part, second: Part) -> bool:
        if node in underpasses:
            return not len(own.on_ground.query(shapely.Point(node), "dwithin", TOUCH_M))
        return (
            node in junctions
            and len({found.bridged[one.origins[0][0]] for one in (first, second)}) == 1
        )

    return merged(parts, allowed)
