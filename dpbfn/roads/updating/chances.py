"""The chance that a found street is a road that the layer lacks, and not a railway or a yard.

The model's own probability says little: it is over 0.9 for most false lines too. The weights are
those of a logistic regression on two versions of Pardubice's layer, rounded.
"""

from __future__ import annotations

import numpy as np
import shapely
from scipy.special import expit

from ...geo.grid import Array
from ...shared.editing import BY_USER, CONFIDENCE, SOURCE
from ..lines import Rows
from ..noding import TOUCH_M, paths_of
from .layer import RoadLayer
from .loose_ends import loose_ends

BASE, SURENESS, LOOSE_END, JUNCTIONS, LENGTH = -0.8, 1.4, -0.3, 2.2, 0.2
USUAL_LENGTH_M, ROUNDS = 200, 3
#: A found line with its middle this near a road of the layer is that road.
ON_ROAD_M = 4


def usual_sureness(found: Rows, layer: RoadLayer) -> float:
    """Of the model on the layer's own roads. It differs much between models and regions."""
    found = found.where(found.column(SOURCE, object) != BY_USER)
    if not len(found.lines):
        return float(_sureness(np.ones(1))[0])
    middles = shapely.line_interpolate_point(found.lines, 0.5, normalized=True)
    roads = shapely.STRtree(layer.lines[layer.is_main])
    if len(on_roads := np.unique(roads.query(middles, "dwithin", ON_ROAD_M)[0])):
        found = found.where(on_roads)
    weights = shapely.length(found.lines)
    return float(np.average(_sureness(found.column(CONFIDENCE)), weights=weights))


def chances(streets: Rows, layer: RoadLayer, usual: float) -> Array:
    """A junction with the layer counts in full, one with another street by that one's chance."""
    lines, paths = streets.lines, paths_of(streets.lines)
    alone = (
        BASE
        + SURENESS * (_sureness(streets.column(CONFIDENCE)) - usual)
        + LOOSE_END * loose_ends(lines, layer).sum(1)
        + LENGTH * np.log(paths.lengths / USUAL_LENGTH_M)
    )
    on_layer = np.bincount(paths.owner, layer.roads.touch(paths.points))
    street, other = shapely.STRtree(lines).query(lines, "dwithin", TOUCH_M)
    chance = np.zeros(len(lines))
    for _ in range(ROUNDS):
        junctions = on_layer + np.bincount(street, chance[other] * (street != other))
        chance = expit(alone + JUNCTIONS * np.log1p(junctions))
    return chance


def _sureness(probability: Array) -> Array:
    """Tells 0.95 from 0.99."""
    return -np.log(1.02 - probability)
