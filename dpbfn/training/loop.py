"""The training loop: a budget, validation, the best weights so far, and checkpoints."""

from __future__ import annotations

import copy
import os
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..geo.grid import Array
from ..imagery import pictures
from ..labels import NOT_ROAD, ROAD
from ..requests import Train
from ..shared.errors import CancelledError, InputError
from ..shared.events import Feedback, Notice, Progress, TrainingPoint
from ..shared.levels import CERTAIN, level_of
from ..shared.results import duration
from ..shared.staging import staged_file
from .learner import Learner
from .memory import keeping_freed_memory
from .recipes import Recipe
from .sampling import Batch, Sampler
from .store import LABEL

REPORT_EVERY_S, CHECKPOINT_EVERY_S = 1, 30
#: Validation takes at most about this share of the time.
VALIDATION_SHARE = 0.05
#: A longer step means that the computer slept, which must not use up the budget.
LONGEST_STEP_S = 30
#: In order of preference. A later one must gain more IoU than the slack, as little ground is noisy.
THRESHOLDS, THRESHOLD_SLACK = (0.5, 0.6, 0.4, 0.7, 0.3, 0.8), 0.002
#: The last weights are kept unless earlier ones had this much more IoU. The best of many close
#: scores is mostly luck, and choosing it would flatter the verdict.
OVERFITTED = 0.02
#: Time no longer helps once the later half of the steps has gained less IoU than this.
LEAST_GAIN, LEAST_STEPS_TO_STOP = 0.003, 300
#: The learning rate then falls to nothing over this share more of steps.
COOLING_SHARE = 0.2
#: To reach its least number of steps, a run may take this many times its minutes.
MOST_STRETCH = 6


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    best_iou: float = -1.0
    best_threshold: float = 0.5
    #: The last step at which the score had clearly risen, and that score.
    gain_step: int = 0
    gain_iou: float = -1.0
    #: From where the run is being ended early: the step, and the progress there.
    cooling: tuple[int, float] | None = None
    best_weights: dict[str, Any] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)


def road_iou(probability: Array, labels: Array, thresholds: Sequence[float]) -> list[float]:
    other, road = (
        np.bincount(probability[labels == kind], minlength=CERTAIN + 1)[: CERTAIN + 1]
        for kind in (NOT_ROAD, ROAD)
    )
    return [
        int(road[level:].sum()) / max(int(road.sum() + other[level:].sum()), 1)
        for level in map(level_of, thresholds)
    ]


def choose_threshold(probability: Array, labels: Array) -> tuple[float, float]:
    """The threshold, with its IoU. The loss stresses roads, so the best is often above a half."""
    scores = road_iou(probability, labels, THRESHOLDS)
    good_enough = max(scores) - THRESHOLD_SLACK
    return next(pair for pair in zip(THRESHOLDS, scores, strict=True) if pair[1] >= good_enough)


class Loop:
    def __init__(
        self, request: Train, learner: Learner, validation: Array, folder: Path, feedback: Feedback
    ) -> None:
        self._request, self._learner, self._feedback = request, learner, feedback
        self._validation, self._folder = validation, folder
        self._checkpoint = folder / "checkpoint.pt"
        self.state = State()
        if self._checkpoint.exists():
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            learner.restore(saved["learner"])
            self.state = State(**saved["state"])
            feedback.emit(Notice(f"Resuming after {duration(self.state.seconds)} of training."))
            for point in self.state.history:
                feedback.emit(TrainingPoint(**point))

    @property
    def stopped_early(self) -> bool:
        return self._progress >= 1 and self._spent < 0.9

    @property
    def _spent(self) -> float:
        if self._request.steps is not None:
            return self.state.step / self._request.steps
        spent = self.state.seconds / (60 * self._request.minutes)
        return max(min(spent, self.state.step / self._recipe.least_steps), spent / MOST_STRETCH)

    @property
    def _progress(self) -> float:
        """Towards whichever end comes first. A number of steps that was asked for is exact."""
        step, ends = self.state.step, [self._spent]
        if self._request.steps is None and self._recipe.most_steps:
            ends.append(step / self._recipe.most_steps)
        if self.state.cooling:
            began, progress = self.state.cooling
            ends.append(progress + (1 - progress) * (step - began) / (COOLING_SHARE * began))
        return max(ends)

    def run(self, sampler: Sampler, recipe: Recipe, batch_size: int) -> None:
        """Train until the budget ends. `state` then holds the weights to keep."""
        self._recipe = recipe
        try:
            with (
                keeping_freed_memory(),
                closing(_batches(sampler, recipe, self.state.step, batch_size)) as batches,
            ):
                self._train(batches, recipe, batch_size / sampler.crops_per_epoch)
        except CancelledError:
            self._save()
            raise
        self._validate(None, slack=OVERFITTED if recipe.trusts_score else 1)
        self._save()

    def _train(self, batches: Generator[Batch], recipe: Recipe, epochs_per_step: float) -> None:
        state, losses = self.state, []
        last_tick = time.monotonic()
        reported = saved = state.seconds
        validate_at, validated_step = state.seconds, state.step
        while self._progress < 1 and not self._feedback.finish_early.is_set():
            self._feedback.check()
            rate = recipe.rate(state.step, self._progress, state.step * epochs_per_step)
            losses.append(self._learner.step(next(batches), rate, state.step))
            state.step += 1
            now = time.monotonic()
            state.seconds += min(now - last_tick, LONGEST_STEP_S)
            last_tick = now
            if state.seconds - reported < max(REPORT_EVERY_S, state.seconds / 200):
                continue
            reported, loss = state.seconds, float(torch.stack(losses).mean())
            losses.clear()
            if not np.isfinite(loss):
                raise InputError("Training became unstable. Try again with another seed.")
            progress = min(self._progress, 1)
            self._feedback.emit(Progress("Training", progress, state.seconds * (1 / progress - 1)))
            if (
                state.seconds >= validate_at
                and state.step > 1.1 * validated_step + 10
                and progress < 0.9
            ):
                self._validate(loss)
                self._end_if_level(progress)
                validate_at = state.seconds + (time.monotonic() - now) / VALIDATION_SHARE
                validated_step = state.step
            else:
                self._report(TrainingPoint(state.seconds, loss))
            if state.seconds - saved > CHECKPOINT_EVERY_S:
                self._save()
                saved = state.seconds

    def _end_if_level(self, progress: float) -> None:
        state, recipe = self.state, self._recipe
        if state.best_iou > state.gain_iou + LEAST_GAIN:
            state.gain_step, state.gain_iou = state.step, state.best_iou
        may_stop = (
            self._request.steps is None and recipe.trusts_score and not recipe.epochs_per_drop
        )
        if may_stop and state.step >= max(2 * state.gain_step, LEAST_STEPS_TO_STOP):
            state.cooling = state.cooling or (state.step, progress)

    def _validate(self, loss: float | None, slack: float = 0) -> None:
        rgb, labels = self._validation[..., :3], self._validation[..., LABEL]
        probability = self._learner.predict(rgb)
        threshold, iou = choose_threshold(probability, labels)
        if iou >= self.state.best_iou - slack:
            self.state.best_iou, self.state.best_threshold = iou, threshold
            self.state.best_weights = copy.deepcopy(self._learner.average.state_dict())
        shown = np.count_nonzero(labels == ROAD, axis=(1, 2)).argmax()
        found = probability[shown] >= level_of(threshold)
        pair = [
            pictures.with_labels(rgb[shown], labels[shown]),
            pictures.tinted(rgb[shown], found, pictures.PREDICTED_COLOUR),
        ]
        with staged_file(sample := self._folder / "sample.png") as partial:
            partial.write_bytes(pictures.encode(pictures.side_by_side(pair)))
        self._report(TrainingPoint(self.state.seconds, loss, iou, str(sample)))

    def _report(self, point: TrainingPoint) -> None:
        self.state.history.append(asdict(point))
        self._feedback.emit(point)

    def _save(self) -> None:
        with staged_file(self._checkpoint) as partial, partial.open("wb") as file:
            torch.save({"learner": self._learner.state(), "state": vars(self.state)}, file)


def _batches(sampler: Sampler, recipe: Recipe, step: int, size: int) -> Generator[Batch]:
    """Batches in order, made ahead of need by threads (OpenCV releases the interpreter lock)."""
    threads = min(max(1, (os.process_cpu_count() or 1) // 2), 8)
    waiting: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        while True:
            while len(waiting) <= threads:
                waiting.append(pool.submit(sampler.batch, step, size, recipe.quarters(step)))
                step += 1
            yield waiting.popleft().result()
