"""Thins a mask to a graph of pixel paths."""

from __future__ import annotations

import cv2
import numpy as np
import shapely
from skimage.morphology import skeletonize

from ..imagery.grid import Array
from .graph import Edge, Graph

#: Smaller holes are cars and shadows, and would each become a loop.
SMALLEST_ISLAND_PX = 60


def fill_pinholes(road: Array) -> Array:
    """uint8 0/1 -> the same."""
    outlines, family = cv2.findContours(road, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    filled = road.copy()
    for index, outline in enumerate(outlines):
        if family[0, index, 3] >= 0 and cv2.contourArea(outline) < SMALLEST_ISLAND_PX:
            cv2.fillPoly(filled, [outline], (1,))
    return filled


def skeleton_graph(road: Array) -> Graph:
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
    graph = Graph()
    if len(pairs):
        segments = shapely.linestrings(np.stack([pairs % width, pairs // width], -1) - 0.5)
        for path in shapely.get_parts(shapely.line_merge(shapely.multilinestrings(segments))):
            graph.add(Edge(shapely.get_coordinates(path)))
    return graph
