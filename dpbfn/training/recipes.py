"""The optimisation settings."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..model.loss import PAPER_EDGE_GAIN
from ..requests import IMAGENET, Train

WARM_UP_STEPS = 20
LONG_MINUTES, LONG_STEPS = 60, 3000
QUICK_MINUTES, QUICK_STEPS = 10, 1500
KM2_A_MINUTE, KM2_A_STEP = 50, 0.5
MISSING_FROM_LINES = 0.2
STEPS_A_CORRECTION, LEAST_STEPS = 10, 80
#: The layers that cost most for what they learn, and the two heads that only help to train.
EARLY_LAYERS = (
    "cnn.resnet.conv1",
    "cnn.resnet.bn1",
    "cnn.resnet.layer1",
    "transformer.p",
    "transformer.blocks",
    "transformer.norm",
    "transformer_head",
    "coarse_head",
)


@dataclass(frozen=True)
class Recipe:
    """`transformer_rate` scales the learning rate of the pretrained transformer blocks."""

    learning_rate: float
    batch_size: int
    gpu_batch_size: int
    muon: bool = True
    transformer_rate: float = 0.2
    #: The same for biases, norms and gates, which have far to move in a short run.
    vector_rate: float = 2.0
    weight_decay: float = 0.05
    #: The loss's weight at a road's edge, over its weight of 1 elsewhere.
    edge_gain: float = 1.5
    #: How many rounds of changes in colour and sharpness a crop gets, on average.
    augmentation: float = 0.75
    #: Every other batch is of half-size crops.
    mixed_sizes: bool = True
    #: Cut the rate to a tenth after each such number of epochs, in place of the linear decay.
    epochs_per_drop: int | None = None
    #: The weights whose names start so stay as they are. With any, only the final head learns.
    frozen: tuple[str, ...] = ()
    #: Of the crops, those that hold a place where the labels and the starting model disagree.
    focus_share: float = 0.0
    #: The share of roads that the labels are taken to lack.
    missing_share: float = 0.0
    #: A slow computer goes past its minutes to take this many steps.
    least_steps: int = 1
    #: Past this many steps, more time is known not to help.
    most_steps: int | None = None
    #: The held-out score can tell a better model from a worse one.
    trusts_score: bool = True

    def batch_size_on(self, device_kind: str) -> int:
        return self.batch_size if device_kind == "cpu" else self.gpu_batch_size

    def quarters(self, step: int) -> bool:
        return self.mixed_sizes and step % 2 == 1

    def rate(self, step: int, progress: float, epochs: float) -> float:
        if self.epochs_per_drop is not None:
            return self.learning_rate * 0.1 ** (epochs // self.epochs_per_drop)
        return self.learning_rate * min((step + 1) / WARM_UP_STEPS, 1 - progress)


FROM_IMAGENET = Recipe(2e-3, batch_size=8, gpu_batch_size=32)
FINE_TUNING = Recipe(1e-3, batch_size=4, gpu_batch_size=16, focus_share=0.5)
#: In a few minutes on a CPU, more steps gain more than a deeper change does.
QUICK = replace(FINE_TUNING, frozen=EARLY_LAYERS)
#: The labels are the model's own result with corrections, so the score favours no change.
CORRECTIONS = replace(QUICK, augmentation=1.5, focus_share=0.7, trusts_score=False)
#: With steps to spare, larger batches spend less on the optimiser, and harder crops pay off.
LONG = Recipe(1.5e-3, batch_size=16, gpu_batch_size=32, augmentation=1.5)
PAPER = Recipe(
    1e-4,
    batch_size=2,
    gpu_batch_size=2,
    muon=False,
    transformer_rate=1,
    vector_rate=1,
    weight_decay=0,
    edge_gain=PAPER_EDGE_GAIN,
    mixed_sizes=False,
    epochs_per_drop=30,
)


def most_km2(request: Train, device_kind: str) -> float:
    """More ground than a run could look at once. A road layer may cover a whole country."""
    if request.steps is not None:
        return max(KM2_A_MINUTE, request.steps * KM2_A_STEP)
    return KM2_A_MINUTE * max(1, request.minutes) * (1 if device_kind == "cpu" else 10)


def recipe_for(
    request: Train, device_kind: str = "cpu", has_lines: bool = False, corrections: int = 0
) -> Recipe:
    """`corrections` is their number, where the labels are otherwise the starting model's own."""
    if request.paper_recipe:
        return PAPER
    if corrections:
        return replace(CORRECTIONS, most_steps=max(LEAST_STEPS, STEPS_A_CORRECTION * corrections))
    minutes, steps = request.minutes, request.steps
    if minutes >= LONG_MINUTES if steps is None else steps >= LONG_STEPS:
        recipe = LONG
    elif request.start == IMAGENET:
        recipe = FROM_IMAGENET
    else:
        is_quick = minutes <= QUICK_MINUTES if steps is None else steps <= QUICK_STEPS
        recipe = QUICK if is_quick and device_kind == "cpu" else FINE_TUNING
    return replace(recipe, missing_share=MISSING_FROM_LINES if has_lines else 0)
