"""Junctions that may be something else: several junctions close together, or a flyover."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import shapely

from ...geo.grid import Array
from ...shared.editing import FLYOVER, STAR
from .survey import Doubt, Survey

STAR_ARMS = 5
#: Streets are seldom built to meet at a sharper angle than this.
SKEW_COSINE = math.cos(math.radians(45))
#: A road this wide, or one of two carriageways this close, is a major road.
WIDE_M, CARRIAGEWAYS_M = 16, 30
#: The other carriageway is looked for this far from the junction.
TWIN_AT_M = 50
PARALLEL_COSINE = math.cos(math.radians(20))
#: A major road with no other junction this near is likely to have no level crossings.
UNBROKEN_M = 150


def doubtful_junctions(survey: Survey, asked: Array) -> Iterator[Doubt]:
    """Junctions of the user's lines alone are left out, and so are those of `asked` lines."""
    roads: dict[int, list[Array]] = defaultdict(list)
    for pair in survey.through[survey.degree[survey.through[:, 0]] == 4]:
        roads[survey.node[pair[0]]].append(pair)
    crossings = {node: pairs for node, pairs in roads.items() if len(pairs) == 2}
    busy = [np.array(arms) for arms in survey.arms_at.values() if len(arms) > 3]
    points = shapely.points(survey.places[[arms[0] for arms in busy]])
    settled = survey.is_signed_off(points) | survey.is_answered(points, STAR, FLYOVER)
    for arms, point, is_settled in zip(busy, points, settled, strict=True):
        lines, node = arms // 2, survey.node[arms[0]]
        if is_settled or not survey.is_found[lines].any():
            continue
        width_m = survey.width_m[lines].max()
        if len(arms) >= STAR_ARMS:
            yield Doubt(STAR, point, width_m, min(0.9, 0.15 * len(arms) - 0.25))
        elif (asked[lines] & ~survey.bridged[lines]).sum() < 2 and (
            doubt := _flyover_doubt(survey, crossings, node)
        ):
            yield Doubt(FLYOVER, point, width_m, doubt)


def _flyover_doubt(survey: Survey, crossings: dict[int, list[Array]], node: int) -> float:
    """0 for an ordinary crossroads."""
    if node not in crossings:
        return 0
    first, second = crossings[node]
    is_skewed = abs(_direction(survey, first) @ _direction(survey, second)) > SKEW_COSINE
    is_major = any(
        survey.length_m[road // 2].sum() > 2 * UNBROKEN_M
        and (survey.width_m[road // 2].min() >= WIDE_M or _has_twin(survey, road))
        for road in (first, second)
    )
    return float(0.35 * is_skewed + 0.5 * is_major)


def _has_twin(survey: Survey, road: Array) -> bool:
    """Whether another line runs beside a road, on both sides of a junction."""
    lines, ends = road // 2, road % 2 == 1
    places = survey.paths.at(lines, TWIN_AT_M, ends)
    headings = survey.paths.heading(lines, TWIN_AT_M - 10, TWIN_AT_M + 10, ends)
    number, line = survey.index.query(shapely.points(places), "dwithin", CARRIAGEWAYS_M)
    along_m = shapely.line_locate_point(survey.lines[line], shapely.points(places[number]))
    beside = survey.paths.heading(line, (along_m - 5).clip(0), along_m + 5)
    parallel = abs((beside * headings[number]).sum(1)) > PARALLEL_COSINE
    return len(set(number[parallel & ~np.isin(line, lines)].tolist())) == 2


def _direction(survey: Survey, road: Array) -> Array:
    along = survey.headings[road[0]] - survey.headings[road[1]]
    return along / math.hypot(*along)
