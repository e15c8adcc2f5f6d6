"""True widths and outlines, from the probability of road surface.

The mask draws most roads equally wide, as its training labels did. So the mask says where the
roads are, and the surface says how wide, wherever it is seen.
"""

from __future__ import annotations

import cv2
import numpy as np
from skimage.morphology import skeletonize

from ..geo.grid import Array
from ..labels import ROAD
from ..shared.levels import CERTAIN, NO_DATA
from .paths import Paths
from .rasters import Raster
from .source import Evidence

#: The lowest probability that is surface. The user's threshold is about roads, not their kerbs.
LEVEL = CERTAIN // 2
SPACING_M = 8
#: Surface that reaches further than this from a line is a square, a car park or a side road.
FARTHEST_KERB_M = 20
#: Roads flare within this distance of a junction, and taper within it of a dead end.
END_M = 8
#: A line takes the surface's width if both kerbs are seen along this share of it.
LEAST_SEEN = 0.3
#: An outline takes in surface up to this far from the mask.
BEYOND_MASK_M = 8
#: An outline depends on the ground this far around it.
CONTEXT_M = 48


def corrected(evidence: Evidence, surface: Array) -> Array:
    """The user's corrections decide the surface as they do the mask. No-data is no surface."""
    known = np.where(evidence.decided, evidence.probability, surface)
    known[(known == NO_DATA) | (evidence.mask == NO_DATA)] = 0
    return known


def widths_m(lines: Paths, surface: Raster, clearance: Raster) -> Array:
    """Each line's median width from kerb to kerb, or NaN where too little of it is seen."""
    stations = lines.resampled(SPACING_M)
    to_end = np.minimum(stations.along, stations.lengths[stations.owner] - stations.along)
    inner = to_end >= np.minimum(END_M, stations.lengths / 4)[stations.owner]
    places, normals = stations.points[inner], stations.normals()[inner]
    widths = np.full(len(inner), np.inf)
    widths[inner] = sum(_kerbs_m(places, side * normals, surface, clearance) for side in (1, -1))
    seen = np.bincount(stations.owner, np.isfinite(widths)).astype(int)
    ordered = widths[np.lexsort((widths, stations.owner))]
    enough = (seen > 0) & (seen >= LEAST_SEEN * np.bincount(stations.owner, inner))
    return np.where(enough, ordered[stations.first + np.maximum(seen - 1, 0) // 2], np.nan)


def _kerbs_m(places: Array, outward: Array, surface: Raster, clearance: Raster) -> Array:
    """How far the surface reaches from each place, or infinity where no kerb is seen."""
    step_m = max(surface.pixel_m, 1)
    rays = places[:, None] + np.arange(0, FARTHEST_KERB_M, step_m)[:, None] * outward[:, None]
    values, every = surface.at(rays), np.arange(len(places))
    off = (values < LEVEL).argmax(1)
    inside, outside = values[every, off - 1], values[every, off]
    between = (inside - LEVEL) / np.maximum(inside - outside, 1e-9)
    kerbs = np.where(off > 0, off - 1 + between, np.inf)
    # Two carriageways on one surface share it, halfway between their masks.
    in_mask = clearance.at(rays) > clearance.pixel_m / 2
    leaves = (~in_mask).argmax(1)
    returns = (in_mask & (in_mask.cumsum(1) <= np.arange(in_mask.shape[1]))).argmax(1)
    shared = (leaves > 0) & (returns > 0) & (values[:, 0] >= LEVEL) & (returns < kerbs)
    return step_m * np.where(shared, (leaves + returns - 1) / 2, kerbs)


def road_surface(evidence: Evidence, pixel_m: float) -> Array:
    """The pixels that the road polygons cover: the mask's, if there is no surface to go by."""
    road = evidence.mask == ROAD
    if evidence.surface is None or not road.any():
        return road
    near = _distances_px(road) * pixel_m <= BEYOND_MASK_M
    seen, middle = near & (corrected(evidence, evidence.surface) >= LEVEL), skeletonize(road)
    # Where the middle of a road is not seen as surface, the mask stands in, so no road is lost.
    unseen = road & (_distances_px(middle & ~seen) <= _distances_px(middle & seen))
    count, parts = cv2.connectedComponents((seen | unseen).view(np.uint8))
    on_a_road = np.bincount(parts[road], minlength=count) > 0
    on_a_road[0] = False
    return on_a_road[parts]


def _distances_px(chosen: Array) -> Array:
    return cv2.distanceTransform((~chosen).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
