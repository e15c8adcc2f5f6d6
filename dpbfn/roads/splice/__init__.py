"""The splice: found lines give way to the user's lines, and meet them at shared nodes.

All lines are single, flat and free of repeated points, in a plane of ground metres. The user's
lines are in the order that they were made. Adding any lines of the result to them, and splicing
again, gives the same geometry.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import count

import numpy as np

from ...geo.grid import Array
from ...shared.events import Feedback
from ..noding import cut, distinct, ends_of
from .copies import oldest, originals, possible_copies
from .fitting import Fitting, Found
from .own import OwnLines
from .parts import Part, away_from, cut_parts, outside, shapes_of, without_stubs

__all__ = ["Found", "OwnLines", "Part", "cut_at_nodes", "shapes_of", "splice"]

#: A found line this close to a user's line, or within its own kerbs, runs along it.
TOLERANCE_M = 5.0
WIDEST_REACH_M = 15.0
#: With the usual tolerance, a found line that is further than this from everything is unchanged.
INFLUENCE_M = 2 * WIDEST_REACH_M + 5
#: The search for copies first gives up on a few lines at a time, and in the end on all.
PATIENT_ATTEMPTS, MOST_ATTEMPTS = 1, 4
NOTHING: Array = np.empty(0, object)


def splice(
    found: Found,
    own: OwnLines,
    removed: Array = NOTHING,
    closed: Array = NOTHING,
    *,
    settled: Array = NOTHING,
    tolerance_m: float = TOLERANCE_M,
    one_for_one: bool = True,
    feedback: Feedback | None = None,
) -> list[Part]:
    """What remains of the found lines. `cut_at_nodes` gives the user's side of the network.

    Nothing remains along `removed` lines or inside `closed` polygons. With `one_for_one`, a
    user's line stands only for the found line that it follows, and a close neighbour is kept.
    `settled` are the user's lines that came out of an earlier splice, which has had its say on
    everything that stays close to them.
    """
    if not len(found.lines):
        return []
    reach_m = np.maximum(tolerance_m, np.minimum(found.width_m / 2 + 1, WIDEST_REACH_M))
    fitting, feedback = Fitting(found, reach_m, removed, one_for_one), feedback or Feedback()
    copies = np.zeros(len(own.lines), bool)
    if one_for_one:
        copies = possible_copies(own, found.lines, 2 * tolerance_m)
    for attempt in count():
        others = OwnLines(own.lines[~copies], own.levels[~copies]) if copies.any() else own
        parts = fitting.to(others, feedback)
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
    parts = away_from(parts, settled, 2 * tolerance_m)
    return without_stubs(outside(parts, closed, reach_m), own)


def cut_at_nodes(own: OwnLines, found: Array) -> tuple[Array, Array]:
    """The user's lines, split where they join each other or `found`, and each piece's line."""
    return cut(own.lines, distinct(own.nodes, ends_of(found)))
