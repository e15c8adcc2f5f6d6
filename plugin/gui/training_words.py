"""What the training dialog says of the labels, and of the new model."""

from __future__ import annotations

from pathlib import Path

from ...dpbfn.shared.results import LabelSummary, Training
from ..common import tr


def amounts(summary: LabelSummary) -> str:
    text = tr(
        "{0:.2f} km² are labelled, and {1:.1%} of that is road (yellow). Dark ground is not used."
    )
    return summary.problem or text.format(summary.labelled_km2, summary.road_share)


def headline(result: Training) -> str:
    return f"{result.verdict.opening} {_whereabouts(result)}"


def outcome(result: Training) -> str:
    paragraphs = [f"{result} {_whereabouts(result)}"]
    if result.verdict.blocks:
        paragraphs.append(
            tr(
                "Scores are per cent. Length F1 is how well the lines match yours, APLS how alike "
                "routes on them are, and IoU the overlap with your roads. Ground far from your "
                "labels usually gains less."
            )
        )
    return "\n\n".join(paragraphs)


def _whereabouts(result: Training) -> str:
    chosen, listed = tr("{0} is now chosen in the panel."), tr("It is in the panel's list as {0}.")
    return (chosen if result.improved else listed).format(Path(result.model).stem)
