"""What the bundled model is trained on, in what shares, and for how long."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from dpbfn.shared.description import FineScale

FINE, COARSE_M = FineScale(resolution_m=0.65, coarsest_pixel_m=0.85, threshold=0.5), 1.0
#: Places of `earthmap` that are kept back, to score the surface head and to choose the recipe.
HELD_OUT = ("monrovia", "santiago")
#: The sets whose labels show the road's surface, with their weights. Dubai's are loosely drawn.
SURFACE_WEIGHTS = {"earthmap": 1.0, "japan": 1.0, "dubai": 0.3}


class Source(NamedTuple):
    """A training set, resampled to this size of pixel."""

    name: str
    resolution_m: float


class Diet(NamedTuple):
    """What one scale learns from. Its batches take turns, as (crops, side in pixels)."""

    resolution_m: float
    shares: dict[Source, float]
    batches: tuple[tuple[int, int], ...]
    loss_weight: float
    #: The share of a set's crops that are sought out for dual carriageways, which are rare.
    main_roads: Mapping[Source, float] = MappingProxyType({})


class Look(NamedTuple):
    """How crops are varied. `other_bands` is the share that are not true colour."""

    scenery: bool = True
    decoys: bool = True
    augmentation: float = 1.0
    other_bands: float = 0.31


class Stage(NamedTuple):
    """`diets` are the fine scale's and the coarse one's. With `decay`, the rate ends at zero.

    A scale with no diet stays as it is, and so do the layers that the two share.
    """

    last_step: int
    diets: tuple[Diet | None, Diet | None]
    look: Look = Look()
    decay: bool = False
    #: How much of itself the running average keeps at each step, at most.
    slowest_average: float = 0.995
    #: Before the stage, the coarse network goes back this share of the way to its first weights.
    pull_back: float = 0.0


def _at(resolution_m: float, **shares: float) -> dict[Source, float]:
    return {Source(name, resolution_m): share for name, share in shares.items()}


def _fine(shares: dict[str, float], shrunk: dict[str, float]) -> Diet:
    """The `shrunk` sets are shown at 1 m, where their streets look like narrow lanes."""
    sources = _at(FINE.resolution_m, **shares) | _at(COARSE_M, **shrunk)
    return Diet(FINE.resolution_m, sources, ((7, 256), (18, 160)), loss_weight=1.0)


def _coarse(**shares: float) -> Diet:
    return Diet(COARSE_M, _at(COARSE_M, **shares), ((14, 128), (4, 256)), loss_weight=0.7)


_AT_HOME = _coarse(
    massachusetts=0.7, dubai=0.12, pardubice=0.08, earthmap=0.06, vegas=0.03, japan=0.01
)
_PLAIN = _fine(
    {
        "pardubice": 0.29,
        "earthmap": 0.24,
        "vegas": 0.1,
        "japan": 0.05,
        "dubai": 0.09,
        "massachusetts": 0.23,
    },
    {},
)
_WITH_LANES = _fine(
    {
        "pardubice": 0.24,
        "earthmap": 0.19,
        "vegas": 0.1,
        "japan": 0.05,
        "dubai": 0.08,
        "massachusetts": 0.1,
    },
    {"pardubice": 0.04, "earthmap": 0.04, "massachusetts": 0.16},
)
#: The model labels these itself, before the first stage that uses them.
UNLABELLED = ("california", "iowa")
_SELF_TAUGHT = _fine(
    {
        "pardubice": 0.25,
        "earthmap": 0.16,
        "vegas": 0.09,
        "japan": 0.04,
        "dubai": 0.07,
        "massachusetts": 0.1,
        "california": 0.05,
    },
    {"pardubice": 0.04, "earthmap": 0.04, "massachusetts": 0.12, "iowa": 0.04},
)._replace(main_roads=_at(FINE.resolution_m, massachusetts=0.8, pardubice=0.15, vegas=0.15))
#: The shared layers move towards the fine scale. The coarse one then makes up for that alone.
_SETTLING = _coarse(
    massachusetts=0.84, dubai=0.07, pardubice=0.04, earthmap=0.04, vegas=0.01
)._replace(batches=((8, 256), (14, 192)))
#: The int8 graphs are calibrated on these.
CALIBRATION_DIETS = (_SELF_TAUGHT, _AT_HOME)
STAGES = (
    Stage(350, (_PLAIN, _AT_HOME), Look(decoys=False)),
    Stage(850, (_WITH_LANES, _AT_HOME)),
    Stage(975, (_SELF_TAUGHT, _AT_HOME)),
    Stage(1200, (_SELF_TAUGHT, _AT_HOME), decay=True),
    Stage(1700, (None, _SETTLING), Look(scenery=False, augmentation=0.6, other_bands=0.25), True),
    # Halfway between the first weights and the new ones scores higher than either at 1 m.
    Stage(1860, (_SELF_TAUGHT, None), decay=True, slowest_average=0.97, pull_back=0.5),
)
