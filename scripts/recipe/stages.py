"""What the bundled model is trained on, in what shares, and for how long."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from dpbfn.pipelines.train import FINE, USUAL_M

FINE_M, COARSE_M = FINE.resolution_m, USUAL_M
#: Places of `earthmap` that are kept back, to score the surface head and to choose the recipe.
HELD_OUT = ("monrovia", "santiago")
#: The sets whose labels show the road's surface, with their weights. Dubai's are loosely drawn.
SURFACE_WEIGHTS = {"earthmap": 1.0, "japan": 1.0, "dubai": 0.3}
#: The model labels these itself, before the first stage that uses them.
UNLABELLED = ("california", "iowa")
#: Batches take turns, as (crops, side in pixels). Small crops show more places for the cost.
BATCHES = ((7, 256), (18, 160))


class Source(NamedTuple):
    """A training set, resampled to this size of pixel."""

    name: str
    resolution_m: float


class Look(NamedTuple):
    """How crops are varied. From `other_bands`, which are not true colour, each is a share."""

    scenery: bool = True
    decoys: bool = True
    augmentation: float = 1.0
    other_bands: float = 0.31
    raw_satellite: float = 0.0
    open_water: float = 0.0


class Diet(NamedTuple):
    """What one scale learns from."""

    resolution_m: float
    shares: dict[Source, float]
    look: Look = Look()
    #: The share of a set's crops that are sought out for dual carriageways, which are rare.
    main_roads: Mapping[Source, float] = MappingProxyType({})
    #: All crops are sought out for having no road.
    roadless: bool = False


class Stage(NamedTuple):
    """`diets` are the fine scale's and the coarse one's. The rate goes evenly to `last_rate`."""

    last_step: int
    diets: tuple[Diet, Diet]
    last_rate: float


def _at(resolution_m: float, **shares: float) -> dict[Source, float]:
    return {Source(name, resolution_m): share for name, share in shares.items()}


_COARSE = Diet(
    COARSE_M,
    _at(COARSE_M, massachusetts=0.78, dubai=0.11, pardubice=0.05, earthmap=0.04, vegas=0.02),
    Look(scenery=False, augmentation=0.6, other_bands=0.28),
)
_FINE = Diet(
    FINE_M,
    _at(
        FINE_M, pardubice=0.34, earthmap=0.17, vegas=0.1, japan=0.04, dubai=0.08, massachusetts=0.12
    )
    # Shown at 1 m, streets look like narrow lanes.
    | _at(COARSE_M, earthmap=0.03, massachusetts=0.12),
    main_roads=_at(FINE_M, massachusetts=0.6, pardubice=0.1, vegas=0.15),
)
_FAR_AFIELD = _FINE._replace(
    shares=_FINE.shares
    | _at(FINE_M, pardubice=0.3, california=0.07)
    | _at(COARSE_M, pardubice=0.03, iowa=0.03),
    look=Look(augmentation=1.2, raw_satellite=0.3, open_water=0.01),
)
_WITH_WATER = _COARSE._replace(look=_COARSE.look._replace(raw_satellite=0.05, open_water=0.01))
_PLAIN = Look(scenery=False, decoys=False, augmentation=0.6, other_bands=0.2, raw_satellite=0.1)
#: Each of the scout's batches has crops of all three.
SCOUT_DIETS = (
    _FINE._replace(look=_PLAIN),
    _COARSE._replace(look=_PLAIN),
    Diet(
        COARSE_M,
        _at(COARSE_M, massachusetts=0.5, dubai=0.25)
        | _at(FINE_M, massachusetts=0.1, pardubice=0.15),
        _PLAIN._replace(open_water=0.05),
        roadless=True,
    ),
)
FIRST_RATE = 8e-4
STAGES = (
    Stage(1500, (_FINE, _COARSE), FIRST_RATE),
    Stage(5000, (_FAR_AFIELD, _WITH_WATER), 0),
)
#: The last weights' share. Averaged with the first, they score higher on new ground.
NEW_SHARE = 0.7
#: Away from home the model is under-confident, and this finds more road there than a half does.
FINE_THRESHOLD = 0.4
