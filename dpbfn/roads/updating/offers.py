"""Which of the found lines are offered as new streets. Coordinates are the layer's, in metres."""

from __future__ import annotations

import numpy as np
import shapely

from ...geo.grid import Array
from ...shared.editing import BRIDGED, CONFIDENCE, WIDTH
from ...shared.events import Feedback
from ..graph import Node
from ..lines import Rows, blended
from ..noding import ends_of
from ..splice import Found, splice
from ..splice.cover import runs_along
from ..splice.parts import shapes_of
from .chances import chances, usual_sureness
from .layer import RoadLayer
from .loose_ends import joined, loose_ends
from .streets import streets_of

#: Even after its offset is taken out, a layer's line may lie this far from the middle of its road.
TOLERANCE_M = 7.0
#: A line this close beside a two-way road of the layer is its other carriageway, or its verge.
CARRIAGEWAY_M = 22.0
#: A line this close to a footpath or railway is that. Pavements lie further from their street.
SAME_WAY_M = 2.5
#: A line is judged to lie beside another by this share of its length, and only if this long.
BESIDE_SHARE, LEAST_JUDGED_M = 0.7, 30
#: A shorter dead end is mostly a driveway, and a shorter link a yard or a gap in a median.
SHORTEST_DEAD_END_M, SHORTEST_LINK_M = 30, 15
#: Rejecting an offer costs one key, and drawing a street that was not offered costs many.
LEAST_CHANCE = 0.12


def offers(found: Rows, layer: RoadLayer, removed: Array, feedback: Feedback) -> Rows:
    """Whole streets, best first. None runs along a `removed` line."""
    network = Found(found.lines, found.column(WIDTH), found.column(BRIDGED, bool))
    parts = splice(network, layer.roads, removed, tolerance_m=TOLERANCE_M, one_for_one=False)
    rows = Rows(shapes_of(parts), [blended(found.values, part.origins) for part in parts])
    feedback.check()
    rows = rows.where(
        ~_is_beside(rows.lines, layer) | (shapely.length(rows.lines) < LEAST_JUDGED_M)
    )
    streets = streets_of(rows, layer.roads)
    streets = streets.where(~_is_beside(streets.lines, layer))
    # Dropping one street can leave a dead end of another.
    while len(streets.lines) and (short := _is_short(streets.lines, layer)).any():
        feedback.check()
        streets = streets.where(~short)
    streets = _joined_up(_without_short_links(streets, layer), layer)
    if not len(streets.lines):
        return streets
    chance = chances(streets, layer, usual_sureness(found, layer)).round(3)
    values = [one | {CONFIDENCE: sure} for one, sure in zip(streets.values, chance, strict=True)]
    streets = _joined_up(Rows(streets.lines, values).where(chance >= LEAST_CHANCE), layer)
    return streets.where(np.lexsort((-shapely.length(streets.lines), -streets.column(CONFIDENCE))))


def _without_short_links(streets: Rows, layer: RoadLayer) -> Rows:
    """The streets at one end of such a link are bent to its other end, and so stay joined."""
    moves: dict[Node, Node] = {}
    keep, used = np.ones(len(streets.lines), bool), set[Node]()
    for link in np.flatnonzero(shapely.length(streets.lines) < SHORTEST_LINK_M):
        (ends,) = ends_of(streets.lines[[link]])
        free, fixed = map(tuple, ends[np.argsort(layer.roads.touch(ends))].tolist())
        if {free, fixed}.isdisjoint(used):
            moves[free], keep[link] = fixed, False
            used.update((free, fixed))
    lines = shapely.transform(
        streets.lines,
        lambda xy: np.array([moves.get(tuple(one), one) for one in xy.tolist()]).reshape(-1, 2),
    )
    return Rows(shapely.remove_repeated_points(lines), streets.values).where(keep)


def _joined_up(streets: Rows, layer: RoadLayer) -> Rows:
    """Dropping a street can leave another with a loose end, or two that meet end to end."""
    streets = streets_of(streets, layer.roads)
    return streets_of(Rows(joined(streets.lines, layer), streets.values), layer.roads)


def _is_beside(lines: Array, layer: RoadLayer) -> Array:
    """A one-way line is one carriageway already, so the layer may well lack the other."""
    beside = np.zeros(len(lines), bool)
    for chosen, reach_m in (
        (layer.is_main & ~layer.is_one_way, CARRIAGEWAY_M),
        (layer.is_other, SAME_WAY_M),
    ):
        guides = shapely.remove_repeated_points(layer.lines[chosen])
        for line, runs in runs_along(lines, np.full(len(lines), reach_m), guides, False).items():
            length_m = lines[line].length
            spans = np.array([(a.along_m, b.along_m) for a, b in runs]).clip(0, length_m)
            beside[line] |= np.diff(spans).sum() > BESIDE_SHARE * length_m
    return beside


def _is_short(lines: Array, layer: RoadLayer) -> Array:
    lengths, is_dead_end = shapely.length(lines), loose_ends(lines, layer).any(1)
    # A short link is kept where it is all that joins a street to the layer.
    between_roads = layer.roads.touch(ends_of(lines).reshape(-1, 2)).reshape(-1, 2).all(1)
    return (is_dead_end & (lengths < SHORTEST_DEAD_END_M)) | (
        between_roads & (lengths < SHORTEST_LINK_M)
    )
