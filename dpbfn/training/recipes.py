"""The optimisation settings."""

from __future__ import annotations

from dataclasses import dataclass

WARM_UP_STEPS = 20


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
    #: Cut the rate to a tenth after each such number of epochs, in place of the linear decay.
    epochs_per_drop: int | None = None

    def rate(self, step: int, progress: float, epochs: float) -> float:
        if self.epochs_per_drop is not None:
            return self.learning_rate * 0.1 ** (epochs // self.epochs_per_drop)
        return self.learning_rate * min((step + 1) / WARM_UP_STEPS, 1 - progress)


FROM_IMAGENET = Recipe(2e-3, batch_size=8, gpu_batch_size=32)
FINE_TUNING = Recipe(1e-3, batch_size=4, gpu_batch_size=16)
PAPER = Recipe(
    1e-4, 2, 2, muon=False, transformer_rate=1, vector_rate=1, weight_decay=0, epochs_per_drop=30
)
