"""Whether a new model is better than the one that it started from, and how sure that is."""

from dataclasses import dataclass
from typing import Optional

BETTER, NO_BETTER, WORSE, TOO_LITTLE = "better", "no better", "worse", "too little ground"
OPENINGS = {
    BETTER: "The new model is better.",
    NO_BETTER: "The new model is no better than the one it started from.",
    WORSE: "The new model is worse than the one it started from.",
    TOO_LITTLE: "There is too little ground to tell whether the new model is better.",
}
#: With less than any of these, the spread between blocks does not show the true uncertainty.
LEAST_BLOCKS, LEAST_KM2, LEAST_ROAD_KM = 6, 0.2, 2.0
#: A smaller gain beside the training ground seldom carries over to other ground.
LEAST_GAIN = 0.02
#: A gain in IoU counts only if length F1 falls by less than this.
MOST_LOSS = 0.01
#: With a wider margin, "no better" could hide a useful gain.
WIDEST_MARGIN = 0.05
#: A model that fits the corrections, but keeps less of the accepted roads, is worse.
LEAST_KEPT = 0.85


@dataclass(frozen=True)
class ScoreChange:
    """Scores from 0 to 1. The gain, or else `after`, is known to ± `margin` (90% confidence)."""

    before: Optional[float]
    after: float
    margin: float

    @property
    def gain(self) -> float:
        return self.after - (self.before or 0)

    @property
    def is_sure_gain(self) -> bool:
        return self.gain > max(self.margin, LEAST_GAIN)

    def describe(self, with_margin: bool) -> str:
        after, margin = f"{100 * self.after:.1f}", f"± {100 * self.margin:.1f}"
        if self.before is None:
            return f"{after} {margin}" if with_margin else after
        gain = f" ({100 * self.gain:+.1f} {margin})" if with_margin else ""
        return f"from {100 * self.before:.1f} to {after}{gain}"


@dataclass(frozen=True)
class Verdict:
    """On held-out ground: `blocks` pieces of it have road, and the scores cover `km2`."""

    length_f1: ScoreChange
    apls: ScoreChange
    iou: ScoreChange
    blocks: int
    km2: float
    road_km: float
    #: Only where the labels are the starting model's own roads with corrections: the share of
    #: those roads that the new model still finds. The scores are then those around corrections.
    kept: Optional[float] = None

    @property
    def has_enough_ground(self) -> bool:
        is_large = self.km2 >= LEAST_KM2 and self.road_km >= LEAST_ROAD_KM
        return self.blocks >= LEAST_BLOCKS and (is_large or self.kept is not None)

    @property
    def outcome(self) -> Optional[str]:
        """None where there was no starting model."""
        length = self.length_f1
        if length.before is None:
            return None
        if self.kept is not None and self.kept < LEAST_KEPT:
            return WORSE
        if not self.has_enough_ground:
            return TOO_LITTLE
        if length.gain + length.margin < 0:
            return WORSE
        if length.is_sure_gain or (self.iou.is_sure_gain and length.gain > -MOST_LOSS):
            return BETTER
        return TOO_LITTLE if length.margin > WIDEST_MARGIN else NO_BETTER

    @property
    def opening(self) -> str:
        return OPENINGS.get(self.outcome or "", "The new model is ready.")

    def __str__(self) -> str:
        changes = {"length F1": self.length_f1, "APLS": self.apls, "road IoU": self.iou}
        scores = ", ".join(
            f"{name} {change.describe(self.has_enough_ground)}" for name, change in changes.items()
        )
        if self.kept is None:
            return f"{self.opening} On {self.km2:.2f} km² of held-out ground: {scores}."
        evidence = f"Around the corrections that were set aside: {scores}."
        if not self.blocks:
            evidence = "It learnt from all your corrections, as they are too few to set some aside."
        kept = f"On held-out ground it keeps {self.kept:.0%} of the roads that you accepted."
        return f"{self.opening} {evidence} {kept}"
