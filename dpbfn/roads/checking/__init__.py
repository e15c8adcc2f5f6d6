"""The places in a network that most deserve a person's look. Coordinates are metres."""

from __future__ import annotations

from ...shared.events import Feedback
from ..lines import Rows
from ..source import RoadSource
from .gaps import gaps_in
from .junctions import doubtful_junctions
from .roads import DoubtfulRoads
from .survey import Doubt, Survey


def questions_about(network: Rows, source: RoadSource, feedback: Feedback) -> list[Doubt]:
    """Most doubtful first, without those that the user has decided already."""
    if not len(network.lines):
        return []
    survey = Survey(network, source)
    gaps = gaps_in(survey, feedback)
    roads = DoubtfulRoads(survey, gaps)
    doubts = [
        *roads.doubts(),
        *(gap.doubt for gap in gaps if not roads.awaits_answer(gap)),
        *doubtful_junctions(survey, roads.asked),
    ]
    return sorted(doubts, key=lambda one: -one.doubt)
