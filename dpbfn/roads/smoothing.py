"""Moves pixel paths to the true middle of the road, and junctions to where their roads meet."""

from __future__ import annotations

import math

import cv2
import numpy as np

from ..imagery.grid import Array
from .cleaning import radius_at
from .graph import Edge, Graph, Node, sample

SMOOTHING_PX = 2.5
PROBE_PX = 1.5
#: Thinning bends a path within this many half-widths of a junction.
JUNCTION_REACH = 1.4


def smooth(graph: Graph, clearance: Array) -> None:
    for edge in graph:
        if len(edge.points) > 4:
            graph.replace(edge, blurred(_centred(blurred(edge.points), clearance)))
    places = {node: _meeting_point(graph, node, clearance) for node in graph.at}
    reaches = {
        node: JUNCTION_REACH * radius_at(clearance, node) if graph.degree(node) > 2 else 0
        for node in graph.at
    }
    for edge in graph:
        clear = (edge.along > reaches[edge.start]) & (edge.along < edge.length - reaches[edge.end])
        points = np.vstack([places[edge.start], edge.points[clear], places[edge.end]])
        graph.replace(edge, *([points] if clear.any() or edge.start != edge.end else []))


def normals(points: Array) -> Array:
    tangent = np.gradient(points, axis=0)
    return tangent[:, ::-1] * (1, -1) / np.maximum(np.hypot(*tangent.T), 1e-9)[:, None]


def half_widths(points: Array, clearance: Array) -> Array:
    """Clearance falls off evenly to both sides, so two probes give its peak between pixels."""
    left, right = _probes(points, normals(points), clearance)
    on_road = np.minimum(left, right) > 0
    return np.where(on_road, (left + right) / 2 + PROBE_PX, sample(clearance, points)) - 0.5


def _probes(points: Array, normal: Array, clearance: Array) -> Array:
    offset = PROBE_PX * normal
    return sample(clearance, np.vstack([points + offset, points - offset])).reshape(2, -1)


def _centred(points: Array, clearance: Array) -> Array:
    """A skeleton keeps to whole pixels, and so is half a pixel off on roads of even width."""
    normal = normals(points)
    left, right = _probes(points, normal, clearance)
    shift = (left - right) / 2
    shift[[0, -1]] = 0
    return points + shift[:, None] * normal


def blurred(points: Array) -> Array:
    """A Gaussian along the path. Reflecting through the ends keeps them, and their headings."""
    reach = min(math.ceil(3 * SMOOTHING_PX), len(points) - 1)
    before, after = points[reach:0:-1], points[-2 : -reach - 2 : -1]
    padded = np.vstack([2 * points[0] - before, points, 2 * points[-1] - after])
    result = cv2.GaussianBlur(padded, (1, 2 * reach + 1), SMOOTHING_PX)[reach:-reach]
    result[[0, -1]] = points[[0, -1]]
    return result


def _meeting_point(graph: Graph, node: Node, clearance: Array) -> Array:
    """For a junction, the point nearest to all its arms; for a dead end, in line with its road."""
    place, radius = np.array(node), radius_at(clearance, node)
    if graph.degree(node) == 1:
        return _centred_end(graph.at[node][0], node, radius)
    if graph.degree(node) == 2:
        return place
    # A weak pull to the node itself settles arms that are all parallel.
    pulls, total = 0.1 * np.eye(2), 0.1 * place
    near = JUNCTION_REACH * radius + 1
    for edge in graph.at[node]:
        if edge.length > 2 * near + 2:
            heading = edge.heading(node, near, near + 8)
            sideways = np.eye(2) - np.outer(heading, heading)
            pulls, total = pulls + sideways, total + sideways @ edge.at(node, near)
    meeting = np.linalg.solve(pulls, total)
    on_road = sample(clearance, meeting[None])[0] >= 1
    return meeting if on_road and math.dist(meeting, place) < 1.5 * radius else place


def _centred_end(edge: Edge, node: Node, radius: float) -> Array:
    if edge.length < radius + 8:
        return np.array(node)
    anchor, heading = edge.at(node, 3), edge.heading(node, 3, 8)
    return anchor + heading * ((node - anchor) @ heading)
