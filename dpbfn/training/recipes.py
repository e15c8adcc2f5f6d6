"""The optimisation settings."""

from __future__ import annotations

from dataclasses import dataclass

from ..model.loss import PAPER_EDGE_GAIN
from ..requests import IMAGENET, Train

WARM_UP_STEPS = 20
LONG_MINUTES, LONG_STEPS = 60, 3000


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

    def batch_size_on(self, device_kind: str) -> int:
        return self.batch_size if device_kind == "cpu" else self.gpu_batch_size

    def quarters(self, step: int) -> bool:
        return self.mixed_sizes and step % 2 == 1

    def rate(self, step: int, progress: float, epochs: float) -> float:
        if self.epochs_per_drop is not None:
            return self.learning_rate * 0.1 ** (epochs // self.epochs_per_drop)
        return self.learning_rate * min((step + 1) / WARM_UP_STEPS, 1 - progress)


FROM_IMAGENET = Recipe(2e-3, batch_size=8, gpu_batch_size=32)
FINE_TUNING = Recipe(1e-3, batch_size=4, gpu_batch_size=16)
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


def recipe_for(request: Train) -> Recipe:
    if request.paper_recipe:
        return PAPER
    if request.minutes >= LONG_MINUTES if request.steps is None else request.steps >= LONG_STEPS:
        return LONG
    return FROM_IMAGENET if request.start == IMAGENET else FINE_TUNING
