"""Learning from a road layer in a minute, as one step of another job."""

from __future__ import annotations

from pathlib import Path

from ..inputs import Area, Dataset, Imagery, Labels, Lines, Pair
from ..requests import Train
from ..shared.errors import TooFewLabelsError
from ..shared.events import Feedback, Notice
from ..shared.results import Training
from ..shared.verdict import WORSE
from .train import Limits, train

#: About what judging the model and making it fast take, on two cores.
FINISHING_S = 12
#: In that time the model cannot see more ground than this, so no more is read.
MOST_KM2 = 16
LEAST_LINES_KM = 2
#: A slow computer takes longer for these. With far fewer, half of the offers are wrong.
LEAST_STEPS = 140


def learn_from_lines(
    imagery: Imagery,
    lines: Lines,
    area: Area | None,
    start: str,
    output: Path,
    feedback: Feedback,
    device: str = "auto",
    seconds: float = 60,
    corrections: str | None = None,
) -> Training | None:
    """Write a model to `output` that knows what this layer calls a road, whatever its offset.

    Gives None, and tells the user why, if the starting model should be used as it is. Raises
    `OffsetError` for a layer that is too far off to match. A cancelled run leaves its checkpoint
    beside `output`.
    """
    labels = Labels(
        lines.path, lines.crs, name=lines.name, layer=lines.layer, classes=lines.classes
    )
    datasets = (Dataset(pairs=(Pair(imagery, labels, area, corrections),)),)
    request = Train(datasets, str(output), start, seconds / 60, device=device, overwrite=True)
    limits = Limits(max(seconds - FINISHING_S, seconds / 2), MOST_KM2, LEAST_LINES_KM, LEAST_STEPS)
    try:
        result = train(request, feedback, limits)
    except TooFewLabelsError:
        why = f"{lines.label} has too little road here to learn from"
    else:
        if result.verdict.outcome != WORSE:
            return result
        output.unlink()
        why = f"Learning from {lines.label} made the model worse"
    feedback.emit(Notice(f"{why}, so the model is used as it is."))
    return None
