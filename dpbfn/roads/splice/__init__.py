"""The splice: found lines give way to the user's lines, and meet them at shared nodes.

All lines are single, flat and free of repeated points, in a plane of ground metres. The user's
lines are in the order that they were made. Adding any lines of the result to them, and splicing
again, gives the same geometry.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np
import shapely

from ...geo.grid import Array
from ..graph import Node
from ..noding import TOUCH_M, cut, distinct, ends_of, paths_of
from .copies import oldest, originals, possible_copies
from .cover import runs_along
from .joints import Joints
from .own import OwnLines
from .parts import Part, cut_parts, merged, noded, outside, without_slivers, without_stubs
from .stretches import SAME_M, Stretch, uncovered

#: A found line this close to a user's line, or within its own kerbs, runs along it.
TOLERANCE_M = 5.0
WIDEST_REACH_M = 15.0
#: With the usual tolerance, a found line that is further than this from everything is unchanged.
INFLUENCE_M = 2 * WIDEST_REACH_M + 5
#: The search for copies first gives up on a few lines at a time, and in the end on all.
PATIENT_ATTEMPTS, MOST_ATTEMPTS = 1, 4
NOTHING: Array = np.empty(0, object)


class Found(NamedTuple):
    """A network on level 0, whose lines join where their ends are equal."""

    lines: Array
    width_m: Array
    bridged: Array


def splice(
    found: Found,
    own: OwnLines,
    removed: Array = NOTHING,
    closed: Array = NOTHING,
    *,
    tolerance_m: float = TOLERANCE_M,
    one_for_one: bool = True,
) -> list[Part]:
    """What remains of the found lines. `cut_at_nodes` gives the user's side of the network.

    Nothing remains along `removed` lines or inside `closed` polygons. With `one_for_one`, a
    user's line stands only for the found line that it follows, and a close neighbour is kept.
    """
    if not len(found.lines):
        return []
    reach_m = np.maximum(tolerance_m, np.minimum(found.width_m / 2 + 1, WIDEST_REACH_M))
    copies = possible_copies(own, found.lines, 2 * tolerance_m) & one_for_one
    for attempt in count():
        others = OwnLines(own.lines[~copies], own.levels[~copies]) if copies.any() else own
        parts = _fitted_to(others, found, reach_m, removed, one_for_one)
        true, replaced = originals(own.lines[copies], parts)
        if not len(failed := np.delete(np.flatnonzero(copies), true)):
            break
        # What is no copy has its effect after all, and then a later line may prove to be one.
        if attempt < PATIENT_ATTEMPTS:
            failed = failed[oldest(own.lines[failed], INFLUENCE_M)]
        copies[failed if attempt < MOST_ATTEMPTS else slice(None)] = False
    gone = set(replaced.tolist())
    parts = [replace(part, stub_m=0) for number, part in enumerate(parts) if number not in gone]
    if len(replaced):
        parts = cut_parts(parts, own.nodes, np.zeros_like(reach_m))
    return without_stubs(outside(parts, closed, reach_m), own)


def _fitted_to(
    own: OwnLines, found: Found, reach_m: Array, removed: Array, one_for_one: bool
) -> list[Part]:
    covered, gone = (
        runs_along(found.lines, reach_m, by, one_for_one) for by in (own.lines, removed)
    )
    stretches = [
        stretch
        for line, points in enumerate(paths_of(found.lines).apart())
        for stretch in uncovered(line, points, covered.get(line, []), gone.get(line, []))
    ]
    joints = Joints(found.lines, reach_m, covered, stretches, own, one_for_one)
    parts = [_fitted(stretch, reach_m[stretch.line]) for stretch in joints.stretches]
    parts = without_slivers([part for part in parts if part.edge.length > 2 * TOUCH_M], own)
    parts = without_stubs(without_slivers(noded(parts, own, reach_m), own), own)
    return _without_needless_nodes(parts, found, own, joints.underpasses)


def cut_at_nodes(own: OwnLines, found: Array) -> tuple[Array, Array]:
    """The user's lines, split where they join each other or `found`, and each piece's line."""
    return cut(own.lines, distinct(own.nodes, ends_of(found)))


def _fitted(stretch: Stretch, reach_m: float) -> Part:
    whole = all(end.node for end in stretch.ends)
    moves = [
        math.dist(end.node, end.target)
        for end in stretch.ends
        if end.node and end.target is not None
    ]
    if whole and not any(moves):
        return Part.of(stretch.points, stretch.line)
    limits = (2 * reach_m, reach_m if whole else 2 * reach_m)
    points = stretch.fitted()
    points = points[np.diff(points, axis=0, prepend=np.nan).any(1)]
    return Part.of(points, stretch.line, *(() if whole and max(moves) <= SAME_M else limits))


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
