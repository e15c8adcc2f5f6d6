"""Dead ends that seem to be meant to go on: to another dead end, or to the side of a road."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from ...geo.grid import Array
from ...shared import corrections_format as layout
from ...shared.editing import GAP, NEAR_MISS
from ...shared.events import Feedback
from ...shared.levels import CERTAIN, NO_DATA
from ..noding import ends_of
from .survey import THROUGH_COSINE, Doubt, Survey

LONGEST_M = 200
NEAR_MISS_M = 10
#: Closer than this, it does not matter which way a dead end points.
ANY_WAY_M = 3
#: How far two dead ends may point past each other, across no distance and across the longest.
WIDEST_ANGLES = np.radians([45, 18])
#: A gap ends at a node rather than this close to it.
SNAP_M = 3
#: Closing a gap must save a detour of this many times its length, and this much more.
DETOUR_FACTOR, DETOUR_M = 2, 20
#: A gap whose mean probability is this high is as likely as probability can make it.
FULL_SUPPORT = 0.2
#: Most dead ends are true, and point at some road. With no probability, only a short gap counts.
UNSUPPORTED_SIDE_M = 30


class Closing(NamedTuple):
    """From a dead end's `arm` to `line`, and to its dead end `facing` if there is one."""

    arm: int
    line: int
    facing: int | None
    #: Whether `line` goes straight on from the gap, as the same road.
    goes_on: bool
    doubt: Doubt


class _Way(NamedTuple):
    arm: int
    line: int
    end: Array
    facing: int | None = None
    goes_on: bool = False
    #: 1 where the dead ends point straight along it, and 0 at the widest angle.
    aim: float = 1


def gaps_in(survey: Survey, feedback: Feedback) -> list[Closing]:
    """At most one for each dead end."""
    dead = np.flatnonzero(survey.degree == 1)
    dead = dead[~survey.is_answered(shapely.points(survey.places[dead]), GAP, NEAR_MISS)]
    ways = [*_near_misses(survey, dead), *_facing(survey, dead), *_ahead(survey, dead)]
    if not ways:
        return []
    spans = np.array([(survey.places[way.arm], way.end) for way in ways])
    gaps = []
    for number in np.flatnonzero(_are_open(survey, spans)):
        feedback.progress("Checking the network", number / len(ways))
        if _saves_detour(survey, way := ways[number]) and (doubt := _doubt(survey, way)):
            gaps.append(Closing(way.arm, way.line, way.facing, way.goes_on, doubt))
    chosen, used = [], set[int | None]()
    for gap in sorted(gaps, key=lambda one: -one.doubt.doubt):
        if used.isdisjoint(arms := {gap.arm, gap.facing} - {None}):
            chosen.append(gap)
            used |= arms
    return chosen


def _near_misses(survey: Survey, dead: Array) -> Iterator[_Way]:
    points = shapely.points(survey.places[dead])
    number, line = survey.index.query(points, "dwithin", NEAR_MISS_M)
    feet = ends_of(shapely.shortest_line(survey.lines[line], points[number]))[:, 0]
    for arm, other, foot in zip(dead[number].tolist(), line.tolist(), feet, strict=True):
        across = foot - survey.places[arm]
        length_m = math.hypot(*across)
        is_ahead = length_m < ANY_WAY_M or -survey.headings[arm] @ across > 0.3 * length_m
        if length_m > 1e-6 and is_ahead:
            yield from _to_line(survey, arm, other, foot)


def _facing(survey: Survey, dead: Array) -> Iterator[_Way]:
    pairs = dead[KDTree(survey.places[dead]).query_pairs(LONGEST_M, output_type="ndarray")]
    one, other = pairs.T
    across = survey.places[other] - survey.places[one]
    length_m = np.hypot(*across.T)
    cosines = (np.stack([-survey.headings[one], survey.headings[other]]) * across).sum(
        -1
    ) / length_m
    aim = 1 - np.arccos(cosines.min(0).clip(-1, 1)) / np.interp(
        length_m, (0, LONGEST_M), WIDEST_ANGLES
    )
    for (arm, facing), how_well in zip(pairs[aim > 0].tolist(), aim[aim > 0], strict=True):
        yield _Way(arm, facing // 2, survey.places[facing], facing, True, how_well)


def _ahead(survey: Survey, dead: Array) -> Iterator[_Way]:
    """To the first line that each dead end points at."""
    starts, ahead = survey.places[dead], -survey.headings[dead]
    rays = shapely.linestrings(np.stack([starts + 0.1 * ahead, starts + LONGEST_M * ahead], 1))
    ray, line = survey.index.query(rays, "intersects")
    hits, pair = shapely.get_coordinates(
        shapely.intersection(rays[ray], survey.lines[line]), return_index=True
    )
    order = np.lexsort((np.hypot(*(hits - starts[ray[pair]]).T), ray[pair]))
    for hit in order[np.diff(ray[pair][order], prepend=-1) != 0]:
        yield from _to_line(survey, int(dead[ray[pair[hit]]]), int(line[pair[hit]]), hits[hit])


def _to_line(survey: Survey, arm: int, line: int, place: Array) -> Iterator[_Way]:
    nearest = min(2 * line, 2 * line + 1, key=lambda end: math.dist(survey.places[end], place))
    if math.dist(survey.places[nearest], place) > SNAP_M:
        if survey.level[line] == survey.level[arm // 2]:
            yield _Way(arm, line, place)
    elif nearest != arm:
        arms = survey.arms_at[survey.node[nearest]]
        cosines = -survey.headings[arms] @ survey.headings[arm]
        onward, facing = arms[cosines.argmax()], nearest if len(arms) == 1 else None
        yield _Way(arm, onward // 2, survey.places[nearest], facing, cosines.max() > THROUGH_COSINE)


def _are_open(survey: Survey, spans: Array) -> Array:
    """Which spans cross no road on the ground, and nothing that the user has decided."""
    shares = np.array([0.02, 0.25, 0.5, 0.75, 0.98])[:, None]
    places = spans[:, :1] + shares * (spans[:, 1:] - spans[:, :1])
    points, middles = shapely.points(places[:, 1:-1]).ravel(), shapely.points(places[:, 2])
    along_removed = survey.is_near(points, survey.source.edits.removed).reshape(-1, 3).sum(1) > 1
    erased = survey.in_areas(points, layout.ERASED).reshape(-1, 3).any(1)
    is_open = ~(along_removed | erased | survey.is_signed_off(middles))
    span, line = survey.index.query(shapely.linestrings(places[:, [0, -1]]), "intersects")
    is_open[span[survey.level[line] == 0]] = False
    return is_open


def _saves_detour(survey: Survey, way: _Way) -> bool:
    start, edge = survey.places[way.arm], survey.edges[way.line]
    limit_m = DETOUR_FACTOR * math.dist(start, way.end) + DETOUR_M
    reached = survey.graph.within(tuple(start.tolist()), limit_m)
    along_m = survey.lines[way.line].project(shapely.points(way.end))
    rest = ((edge.start, along_m), (edge.end, edge.length - along_m))
    return all(reached.get(node, math.inf) + rest_m > limit_m for node, rest_m in rest)


def _doubt(survey: Survey, way: _Way) -> Doubt | None:
    span = np.array([survey.places[way.arm], way.end])
    length_m, own = math.dist(*span), way.arm // 2
    width_m = survey.width_m[[own] if way.facing is None else [own, way.line]].mean()
    if length_m <= NEAR_MISS_M:
        return Doubt(NEAR_MISS, shapely.linestrings(span), width_m, 1 - 0.02 * length_m)
    # The middle only, as the ends lie on the roads that it joins.
    shares = np.linspace(0.2, 0.8, 20)[:, None]
    probability = survey.probability(span[0] + shares * (span[1] - span[0]))
    if (probability == NO_DATA).mean() > 0.5:
        return None
    mean = (np.where(probability == NO_DATA, 0, probability) / CERTAIN).clip(0, 0.5).mean()
    support, shortness = min(mean / FULL_SUPPORT, 1), 1 - length_m / LONGEST_M
    if way.facing is None:
        longest_m = UNSUPPORTED_SIDE_M + support * (LONGEST_M - UNSUPPORTED_SIDE_M) / 2
        if survey.part[own] != survey.part[way.line]:
            # A road that is cut off from the one ahead earns a gap as long as itself.
            longest_m = max(longest_m, survey.length_m[own])
        if length_m > longest_m or survey.is_at_edge(way.arm):
            return None
        doubt = 0.1 + 0.25 * shortness + 0.4 * support
    else:
        doubt = 0.1 + 0.25 * shortness + 0.25 * support + 0.35 * way.aim
    return Doubt(GAP, shapely.linestrings(span), width_m, doubt)
