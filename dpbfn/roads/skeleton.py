"""Thins a mask to a graph of pixel paths."""

from __future__ import annotations

import numpy as np
from skimage.morphology import skeletonize

from ..geo.grid import Array
from .graph import Graph
from .paths import Paths


def skeleton_graph(road: Array, pixel_m: float) -> Graph:
    thin = np.pad(skeletonize(road.view(bool)), 1)
    width, flat = thin.shape[1], thin.ravel()
    on = np.flatnonzero(flat)
    right, left, down = flat[on + 1], flat[on - 1], flat[on + width]
    links = (
        (right, 1),
        (down, width),
        # A diagonal counts only where no corner pixel joins the two already.
        (flat[on + width + 1] & ~right & ~down, width + 1),
        (flat[on + width - 1] & ~left & ~down, width - 1),
    )
    pairs = np.concatenate([on[linked, None] + (0, step) for linked, step in links])
    if len(pairs) == 0:
        return Graph()
    pixels, sizes = _chains(np.searchsorted(on, pairs))
    centres = np.column_stack(np.divmod(on[pixels], width)[::-1]) - 0.5
    return Graph.of(Paths(centres * pixel_m, sizes))


def _chains(pairs: Array) -> tuple[Array, Array]:
    """Order linked pixels into paths that end wherever a pixel has other than two links.

    Each link is two steps, one each way. Every step finds the last step of its path by pointer
    doubling, which takes a dozen array operations where walking would take one for each pixel.
    """
    tail, head = pairs.ravel(), pairs[:, ::-1].ravel()
    steps, degree = np.arange(len(tail)), np.bincount(tail)
    onward = np.bincount(tail, steps).astype(int)[head] - (steps ^ 1)
    stops = degree != 2
    while True:
        last, to_go = np.where(stops[head], steps, onward), (~stops[head]).astype(int)
        lowest = head
        for _ in range(len(steps).bit_length()):
            to_go, lowest, last = to_go + to_go[last], np.minimum(lowest, lowest[last]), last[last]
            if (ended := stops[head[last]]).all():
                break
        if ended.all():
            break
        stops[lowest[~ended]] = True  # a ring has no end, so give it one
    one_way = steps[last < last[steps ^ 1]]
    one_way = one_way[np.lexsort((-to_go[one_way], last[one_way]))]
    final = np.flatnonzero(to_go[one_way] == 0)
    return np.insert(tail[one_way], final + 1, head[one_way[final]]), np.diff(final, prepend=-1) + 1
