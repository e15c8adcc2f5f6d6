"""What the user should know of how labels were read: said once, however many files there are."""

from __future__ import annotations

from collections import Counter

from ..inputs import Labels
from ..shared.classes import AS_IGNORED, AS_NOT_ROAD, AS_ROAD
from ..shared.events import Feedback, Notice
from .road_files import RoadFeatures

HEADINGS = {AS_ROAD: "Road", AS_IGNORED: "Ignored", AS_NOT_ROAD: "Not road"}
MOST_NAMED = 12


class Remarks:
    def __init__(self) -> None:
        self._classes: dict[str, Counter[str]] = {meaning: Counter() for meaning in HEADINGS}
        self._malformed: Counter[str] = Counter()
        self._odd_widths, self._first_odd_width = 0, ""

    def add_file(self, label: str, roads: RoadFeatures) -> None:
        for one in roads.classes:
            self._classes[str(one.meaning)][one.name] += one.count
        if roads.malformed:
            self._malformed[label] = roads.malformed

    def add_odd_width(self, labels: Labels, feature_id: int, text: str) -> None:
        self._odd_widths += 1
        self._first_odd_width = self._first_odd_width or (
            f'The first is "{text}", in feature {feature_id} of {labels.label}, which is drawn '
            f"{labels.width_m:g} m wide."
        )

    def tell(self, feedback: Feedback) -> None:
        if lists := [
            f"{HEADINGS[meaning]}: {_listed(counts)}."
            for meaning, counts in self._classes.items()
            if counts
        ]:
            feedback.emit(Notice(f"Features by class. {' '.join(lists)}"))
        if self._malformed:
            count = self._malformed.total()
            subject = "1 feature was" if count == 1 else f"{count:,} features were"
            where = _listed(self._malformed)
            feedback.emit(Notice(f"{subject} left out for a missing or broken geometry: {where}."))
        if count := self._odd_widths:
            subject = "1 line has" if count == 1 else f"{count:,} lines have"
            feedback.emit(
                Notice(
                    f"{subject} no plausible width, so the default width is used. "
                    f"{self._first_odd_width}"
                )
            )


def _listed(counts: Counter[str]) -> str:
    named = ", ".join(f"{name} ({count:,})" for name, count in counts.most_common(MOST_NAMED))
    return named if len(counts) <= MOST_NAMED else f"{named} and {len(counts) - MOST_NAMED} more"
