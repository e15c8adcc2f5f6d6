"""What a running job tells its caller, and how the caller stops it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Callable, Optional, Union

from .errors import CancelledError


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    seconds_left: Optional[float] = None


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the job goes on."""

    text: str


@dataclass(frozen=True)
class TrainingPoint:
    """One point of the training curves. `sample` is a PNG of a prediction on held-out ground."""

    seconds: float
    loss: Optional[float]
    iou: Optional[float] = None
    sample: Optional[str] = None


Event = Union[Progress, Notice, TrainingPoint]


class Feedback:
    """Carries events out of a job and requests to stop into it."""

    def __init__(self, listener: Optional[Callable[[Event], None]] = None) -> None:
        self._listener = listener
        self._stage = ("", 0.0, 0.0)
        self.cancelled = threading.Event()
        #: Asks training to end now and keep the best model so far.
        self.finish_early = threading.Event()

    def emit(self, event: Event) -> None:
        if self._listener is not None:
            self._listener(event)

    def check(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError("Cancelled.")

    @contextmanager
    def calling_on_cancel(self, stop: Callable[[], None]) -> Iterator[None]:
        """Around a blocking call that has its own way to be stopped from another thread."""
        left = threading.Event()

        def watch() -> None:
            while not left.wait(0.05):
                if self.cancelled.is_set():
                    stop()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            left.set()
            watcher.join()

    def progress(self, stage: str, fraction: float) -> None:
        """Report how far a stage is, with time left from its pace. Raises once cancelled."""
        self.check()
        now = time.monotonic()
        if stage != self._stage[0]:
            self._stage = (stage, now, fraction)
        _, began, first = self._stage
        known = fraction > first and now - began > 1
        left = (now - began) * (1 - fraction) / (fraction - first) if known else None
        self.emit(Progress(stage, fraction, left))
