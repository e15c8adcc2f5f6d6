"""Moves pixel paths to the true middle of the road, and junctions to where their roads meet."""

from __future__ import annotations

import numpy as np

from ..geo.grid import Array
from .graph import Graph
from .paths import Paths
from .rasters import Raster

SMOOTHING_M = 2.5
#: Less smoothing than this would leave the steps of coarse pixels.
LEAST_SMOOTHING_PX = 1.5
PROBE_PX = 1.5
#: Thinning bends a path within this many half-widths of a junction.
JUNCTION_REACH = 1.4
HEADING_M = 8
#: A tight curve, such as a roundabout, does not point at its junction. This is a cosine.
STRAIGHT = 0.985


def smoothed(graph: Graph, clearance: Raster) -> Graph:
    if not graph.at:
        return graph
    sigma_px = max(SMOOTHING_M / clearance.pixel_m, LEAST_SMOOTHING_PX)
    paths = Paths.of([edge.points for edge in graph]).blurred(sigma_px)
    paths = _centred(paths, clearance).blurred(sigma_px)
    ends = np.concatenate([paths.first, paths.last])
    nodes, node_of = np.unique(paths.points[ends], axis=0, return_inverse=True)
    node_of, radius = node_of.ravel(), clearance.at(nodes)
    bent_m = np.where(np.bincount(node_of) > 2, JUNCTION_REACH * radius, 0)[node_of].reshape(2, -1)
    # A short line keeps its middle, or a small roundabout would become a triangle.
    bent_m = np.minimum(bent_m, paths.lengths / 3)
    along, points = paths.along, paths.points.copy()
    keep = (along > bent_m[0][paths.owner]) & (along < (paths.lengths - bent_m[1])[paths.owner])
    keep[ends], points[ends] = True, _meeting_points(paths, nodes, node_of, clearance)[node_of]
    kept = Paths(points[keep], np.bincount(paths.owner[keep]))
    return Graph.of(kept, kept.lengths > 0)


def half_widths(paths: Paths, clearance: Raster) -> Array:
    """Clearance falls off evenly to both sides, so two probes give its peak between pixels."""
    left, right = _probes(paths.points, paths.normals(), clearance)
    on_road = np.minimum(left, right) > 0
    peak = (left + right) / 2 + PROBE_PX * clearance.pixel_m
    return np.where(on_road, peak, clearance.at(paths.points)) - clearance.pixel_m / 2


def _probes(points: Array, normals: Array, clearance: Raster) -> tuple[Array, Array]:
    offset = PROBE_PX * clearance.pixel_m * normals
    return clearance.at(points + offset), clearance.at(points - offset)


def _centred(paths: Paths, clearance: Raster) -> Paths:
    """A skeleton keeps to whole pixels, and so is half a pixel off on roads of even width."""
    normals = paths.normals()
    left, right = _probes(paths.points, normals, clearance)
    shift = (left - right) / 2
    shift[paths.first] = shift[paths.last] = 0
    return Paths(paths.points + shift[:, None] * normals, paths.sizes)


def _meeting_points(paths: Paths, nodes: Array, node_of: Array, clearance: Raster) -> Array:
    """The point nearest to the lines of all a node's arms. A dead end falls into line."""
    count, radius, degree = len(paths.sizes), clearance.at(nodes), np.bincount(node_of)
    arm, from_end = np.tile(np.arange(count), 2), np.repeat([False, True], count)
    near = np.where(degree > 2, JUNCTION_REACH * radius + 1, 3)[node_of]
    heading = paths.heading(arm, near, near + HEADING_M, from_end)
    sideways = np.eye(2) - heading[:, :, None] * heading[:, None, :]
    curved = (heading * paths.heading(arm, near, near + HEADING_M / 2, from_end)).sum(1) < STRAIGHT
    sideways[(paths.lengths[arm] < 2 * near + 2) | (degree[node_of] == 2) | curved] = 0
    # A weak pull to the node itself settles arms that are all parallel.
    pulls, total = np.tile(0.1 * np.eye(2), (len(nodes), 1, 1)), 0.1 * nodes[..., None]
    np.add.at(pulls, node_of, sideways)
    np.add.at(total, node_of, sideways @ paths.at(arm, near, from_end)[..., None])
    meeting = np.linalg.solve(pulls, total)[..., 0]
    sound = (clearance.at(meeting) >= clearance.pixel_m) & (
        np.hypot(*(meeting - nodes).T) < 1.5 * radius
    )
    return np.where(sound[:, None], meeting, nodes)
