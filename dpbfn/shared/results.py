"""What the engine's operations return."""

from dataclasses import dataclass, field
from typing import Optional

from .offset import Offset
from .verdict import BETTER, Verdict


@dataclass(frozen=True)
class DeviceInUse:
    """`note` says why a GPU was passed over, if one was."""

    name: str
    note: str = ""


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Files:
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Extraction:
    mask: str
    probability: str
    roads: Optional[str]
    threshold: float
    area_km2: float
    length_km: Optional[float]
    seconds: float
    device: DeviceInUse
    #: Which of the imagery's bands were used, and why.
    bands: str = ""

    def __str__(self) -> str:
        found = "" if self.length_km is None else f"{self.length_km:,.1f} km of roads in "
        return f"{found}{self.area_km2:,.2f} km², in {self.seconds:.1f} s ({self.device.name})."


@dataclass(frozen=True)
class Cost:
    area_km2: float
    seconds: float
    disk_bytes: int

    def __str__(self) -> str:
        disk_mb = max(1, round(self.disk_bytes / 1e6))
        return f"{self.area_km2:,.0f} km²: about {duration(self.seconds)}, {disk_mb:,} MB of disk"


@dataclass(frozen=True)
class LabelSummary:
    """`problem` says why these labels cannot be trained on, if they cannot."""

    labelled_km2: float
    road_share: float
    picture: Optional[str]
    problem: Optional[str]


@dataclass(frozen=True)
class Training:
    """`offset` is that of the road lines among the labels, which training corrected for."""

    model: str
    verdict: Verdict
    steps: int
    seconds: float
    offset: Optional[Offset] = None
    #: It ended before its time was up, as more time no longer helped.
    stopped_early: bool = False

    @property
    def iou(self) -> Optional[float]:
        """On held-out ground, from 0 to 1. None if too few corrections left none to score."""
        return self.verdict.iou.after if self.verdict.blocks else None

    @property
    def start_iou(self) -> Optional[float]:
        """None from ImageNet, too."""
        return self.verdict.iou.before if self.verdict.blocks else None

    @property
    def validation_km2(self) -> float:
        return self.verdict.km2

    @property
    def improved(self) -> bool:
        return self.verdict.outcome in (None, BETTER)

    def __str__(self) -> str:
        sentences = [str(self.verdict)]
        if self.offset and self.offset.is_evident:
            corrected = "Training corrected for that, and your layer is unchanged."
            sentences += [self.offset.describe("Your lines"), corrected]
        if self.stopped_early:
            sentences.append(
                f"It stopped after {duration(self.seconds)}: more time would not help."
            )
        return " ".join(sentences)


@dataclass(frozen=True)
class Scores:
    """For the road class, from 0 to 1, pooled over all labelled pixels."""

    area_km2: float
    overall_accuracy: float
    precision: float
    recall: float
    f1: float
    iou: float
    break_even: Optional[float]
    relaxed_precision: float
    relaxed_recall: float
    relaxed_f1: float
    completeness: float
    correctness: float
    length_f1: float
    apls: float
    pairs_linked: float

    def table(self) -> list[tuple[str, str]]:
        """Names and values for people to read, the scores in per cent."""
        shares = {
            "Road IoU": self.iou,
            "F1": self.f1,
            "Precision": self.precision,
            "Recall": self.recall,
            "Overall accuracy": self.overall_accuracy,
            "Break-even point": self.break_even,
            "Relaxed precision (3 px)": self.relaxed_precision,
            "Relaxed recall (3 px)": self.relaxed_recall,
            "Relaxed F1 (3 px)": self.relaxed_f1,
            "Length completeness (5 m)": self.completeness,
            "Length correctness (5 m)": self.correctness,
            "Length F1 (5 m)": self.length_f1,
            "APLS": self.apls,
            "Pairs of points linked": self.pairs_linked,
        }
        rows = [(name, f"{100 * share:.1f}") for name, share in shares.items() if share is not None]
        return [*rows, ("Labelled ground (km²)", f"{self.area_km2:.2f}")]


#: The values of an error map.
BACKGROUND, CORRECT, FALSE, MISSED = range(4)


@dataclass(frozen=True)
class Evaluation:
    scores: Scores
    report: Optional[str] = None
    error_maps: tuple[str, ...] = ()
    #: Of the labels from the roads that were found. The scores are not corrected for it.
    offset: Offset = field(default_factory=Offset)

    @property
    def caution(self) -> Optional[str]:
        if not self.offset.is_evident:
            return None
        return f"{self.offset.describe()} The scores are not corrected for that."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
