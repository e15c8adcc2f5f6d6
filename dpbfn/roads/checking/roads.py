"""Found lines that may be no road, gathered so that each road is asked about once."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import shapely

from ...geo.grid import Array
from ...shared import corrections_format as layout
from ...shared.editing import BRIDGE, FAINT, ISLAND, STUB
from ..noding import groups_of
from .gaps import Closing
from .survey import Doubt, Survey

#: A line is faint while its confidence is less than this far from the threshold to certainty.
FAINT_BELOW = 0.5
SHORTEST_FAINT_M = 15
LONGEST_ISLAND_M = 500
LONGEST_STUB_M = 20
LONG_BRIDGE_M = 60
#: A gap with this much doubt is asked about even if the road that it ends is doubtful too.
LIKELY_GAP = 0.4


class DoubtfulRoads:
    """`asked` says which lines are in a question."""

    def __init__(self, survey: Survey, gaps: list[Closing]) -> None:
        self._survey, count = survey, len(survey.lines)
        middles = shapely.line_interpolate_point(survey.lines, 0.5, normalized=True)
        settled = survey.is_signed_off(middles) | survey.in_areas(middles, layout.PAINTED)
        settled |= survey.is_answered(middles, BRIDGE, FAINT, ISLAND, STUB)
        self._open = is_open = survey.is_found & ~settled
        threshold = survey.source.threshold
        self._faintness = 1 - (survey.confidence - threshold) / (1 - threshold) / FAINT_BELOW
        faint = is_open & ~survey.bridged & (self._faintness > 0)
        across = [(gap.arm // 2, gap.line) for gap in gaps if gap.goes_on]
        along = np.vstack([survey.through // 2, np.array(across, int).reshape(-1, 2)])
        road = groups_of(count, along[is_open[along].all(1)])
        self._island = self._islands(faint, gaps)
        # A road that is mostly doubtful is so as a whole, as a railway is.
        weak = faint | self._island | (is_open & survey.bridged)
        mostly = np.bincount(road, survey.length_m * weak) >= np.bincount(road, survey.length_m) / 2
        doubtful = is_open & (weak | mostly[road])
        links = np.vstack([along, survey.touching[self._island[survey.touching[:, 0]]]])
        group = groups_of(count, links[doubtful[links].all(1)])
        long_faint = np.bincount(group, survey.length_m * faint) > SHORTEST_FAINT_M
        whole = doubtful & (long_faint | (np.bincount(group, self._island) > 0))[group]
        bridges = is_open & survey.bridged & ~whole
        stubs = self._stubs(gaps) & ~whole & ~bridges
        self.asked = whole | bridges | stubs
        self._questions = [
            *((FAINT, lines) for lines in _members(group, whole)),
            *((BRIDGE, lines) for lines in _members(road, bridges)),
            *((STUB, lines) for lines in _members(np.arange(count), stubs)),
        ]
        self._group = np.where(whole, group, -1)

    def awaits_answer(self, gap: Closing) -> bool:
        """A gap in a doubtful road matters only once that is known to be a road."""
        one, other = self._group[[gap.arm // 2, gap.line]]
        return bool(max(one, other) >= 0 and (one == other or gap.doubt.doubt < LIKELY_GAP))

    def doubts(self) -> Iterator[Doubt]:
        survey = self._survey
        for kind, lines in self._questions:
            length_m = survey.length_m[lines]
            faintness = np.average(self._faintness[lines].clip(0, 1), weights=length_m)
            if kind == FAINT and self._island[lines].all():
                kind, doubt = ISLAND, 0.5 + 0.4 * faintness
            elif kind == FAINT:
                doubt = 0.25 + 0.7 * faintness
            elif kind == BRIDGE:
                lacking = (1 - survey.confidence[lines] / survey.source.threshold).clip(0, 1)
                doubt = (0.1 + 0.3 * lacking + 0.3 * (length_m / LONG_BRIDGE_M).clip(0, 1)).max()
            else:
                doubt = 0.5 - 0.2 * length_m[0] / LONGEST_STUB_M
            width_m = np.average(survey.width_m[lines], weights=length_m)
            yield Doubt(kind, shapely.multilinestrings(survey.lines[lines]), width_m, doubt)

    def _islands(self, faint: Array, gaps: list[Closing]) -> Array:
        """Small parts of the network that lie wholly within the result and join nothing."""
        survey, part = self._survey, self._survey.part
        total_m = np.bincount(part, survey.length_m)
        is_island = (total_m < min(LONGEST_ISLAND_M, total_m.max())) & (
            np.bincount(part, ~self._open) == 0
        )
        for arm in np.flatnonzero((survey.degree == 1) & is_island[part].repeat(2)).tolist():
            is_island[part[arm // 2]] &= not survey.is_at_edge(arm)
        # Where a clear road may join the rest across a gap, the gap is the question.
        joinable = np.zeros(len(total_m), bool)
        for gap in gaps:
            ends = part[[gap.arm // 2, gap.line]]
            joinable[ends] |= ~is_island[ends[::-1]] & (gap.doubt.doubt >= LIKELY_GAP)
        return (is_island & ~(joinable & (np.bincount(part, faint) == 0)))[part]

    def _stubs(self, gaps: list[Closing]) -> Array:
        survey = self._survey
        degrees = np.sort(survey.degree.reshape(-1, 2), 1)
        stubs = (
            self._open
            & (survey.length_m < LONGEST_STUB_M)
            & (degrees[:, 0] == 1)
            & (degrees[:, 1] > 2)
        )
        stubs[[arm // 2 for gap in gaps for arm in (gap.arm, gap.facing) if arm is not None]] = (
            False
        )
        for arm in np.flatnonzero((survey.degree == 1) & stubs.repeat(2)).tolist():
            stubs[arm // 2] = not survey.is_at_edge(arm)
        return stubs


def _members(labels: Array, chosen: Array) -> list[Array]:
    """The chosen lines, in a group for each label."""
    lines = np.flatnonzero(chosen)
    lines = lines[np.argsort(labels[lines], kind="stable")]
    return np.split(lines, np.flatnonzero(np.diff(labels[lines])) + 1) if len(lines) else []
