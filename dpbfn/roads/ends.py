"""Dead ends: thinning hooks them into a corner of the mask, and stops them short of no-data."""

from __future__ import annotations

import numpy as np

from ..geo.grid import Array
from .graph import Edge, Graph
from .paths import Paths
from .rasters import Raster

#: A road's half-width is judged over this much of its end.
JUDGED_M = 80
#: A line is in its hook while its clearance is less than this share of the half-width.
HOOK_SHARE = 0.85
#: Smoothing spreads the bend of a hook this much further.
BEND_M = 3
HEADING_M = 10
#: The tip of a hook lies on the kerb, give or take this much.
SLACK_M = 2
#: No-data is sought this many half-widths ahead, which reaches an edge at 15 degrees.
RUN_ON_FACTOR = 6
STATIONS = np.linspace(0, 1, 61)


def straighten(graph: Graph, clearance: Raster, missing: Raster) -> None:
    """Replace each hook with a straight end, which runs on to no-data if the road does."""
    tips = [node for node, edges in graph.at.items() if len(edges) == 1]
    if not tips:
        return
    paths = Paths.of([graph.at[tip][0].leaving(tip) for tip in tips])
    every = np.arange(len(tips))
    along = np.minimum(paths.lengths, JUDGED_M)[:, None] * STATIONS
    room = clearance.at(paths.at(np.repeat(every, len(STATIONS)), along.ravel()))
    room = room.reshape(along.shape)
    radius = np.median(room, 1)
    hook = along[every, (room >= HOOK_SHARE * radius[:, None]).argmax(1)]
    # Less than half, since the line's other end may be straightened too.
    cut = np.minimum(hook + BEND_M, 0.4 * paths.lengths)
    roots, ahead = paths.at(every, cut), -paths.heading(every, cut, cut + HEADING_M)
    on_road, to_no_data = _run(roots, ahead, cut + RUN_ON_FACTOR * radius, clearance, missing)
    to_tip = np.array(tips) - roots
    forward = (to_tip * ahead).sum(1)
    ends = roots + np.where(to_no_data, on_road, forward.clip(0, on_road))[:, None] * ahead
    # A hook stays within its road. An end that goes elsewhere is a narrower road, and is kept.
    aside = np.hypot(*(to_tip - forward[:, None] * ahead).T)
    within = np.maximum(aside, np.where(to_no_data, 0, forward - on_road)) < radius + SLACK_M
    for number in np.flatnonzero(((hook > 0) | to_no_data) & within):
        (edge,) = graph.at[tips[number]]
        if len(kept := edge.beyond(tips[number], cut[number])):
            graph.remove(edge)
            graph.add(Edge(np.vstack([ends[number], roots[number], kept])))


def _run(
    roots: Array, ahead: Array, reach: Array, clearance: Raster, missing: Raster
) -> tuple[Array, Array]:
    """How far each ray stays on the road, and whether no-data is what stops it."""
    along = reach[:, None] * STATIONS
    # A clearance of half a pixel is the kerb, between a road pixel and the next.
    off = clearance.at(roots[:, None] + along[..., None] * ahead[:, None]) < clearance.pixel_m / 2
    first_off = off.argmax(1)
    every = np.arange(len(roots))
    on_road = np.where(off.any(1), along[every, np.maximum(first_off - 1, 0)], reach)
    beyond = roots + (along[every, first_off] + clearance.pixel_m)[:, None] * ahead
    return on_road, off.any(1) & (missing.at(beyond) > 0.5)
