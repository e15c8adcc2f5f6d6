"""Training from QGIS. A run's inputs and request are kept in the profile, so that it can resume."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..dpbfn import protocol
from ..dpbfn.errors import InputError, ModelError
from ..dpbfn.events import Feedback
from ..dpbfn.files import staged_file
from ..dpbfn.inputs import Dataset, Pair
from ..dpbfn.requests import IMAGENET, PreviewLabels, Train
from ..dpbfn.results import LabelSummary, Training
from . import models, operations
from .common import profile_folder
from .operations import PairSource

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from .runtime.engine import Engine

REQUEST_FILE = "request.json"


def resolution_for(start: str, chosen_m: float | None) -> float:
    return chosen_m or (1.0 if start == IMAGENET else operations.resolution_of(start))


def gather(sources: Sequence[PairSource], folder: Path, feedback: Feedback) -> tuple[Pair, ...]:
    return tuple(source.pair(folder / f"pair{n}", feedback) for n, source in enumerate(sources))


def preview(
    engine: Engine, sources: Sequence[PairSource], feedback: Feedback
) -> tuple[LabelSummary, bytes]:
    """Gives the picture itself, as its file goes with the scratch folder."""
    with operations.scratch_folder() as scratch:
        pairs, picture = gather(sources, scratch, feedback), Path(scratch, "preview.png")
        request = PreviewLabels(pairs, str(picture), sources[0].imagery.resolution_m)
        summary = engine.run(request, feedback)
        return summary, picture.read_bytes() if summary.picture else b""


class TrainingRun(NamedTuple):
    folder: Path

    @classmethod
    def new(cls) -> TrainingRun:
        return cls(profile_folder() / "training" / uuid.uuid4().hex[:8])

    @classmethod
    def unfinished(cls) -> TrainingRun | None:
        """The latest one that was stopped, or cut short when QGIS closed."""
        requests = (profile_folder() / "training").glob(f"*/{REQUEST_FILE}")
        latest = max(requests, key=lambda path: path.stat().st_mtime, default=None)
        return cls(latest.parent) if latest else None

    @property
    def request(self) -> Train:
        return protocol.decode((self.folder / REQUEST_FILE).read_bytes())

    def begin(
        self,
        engine: Engine,
        sources: Sequence[PairSource],
        name: str,
        feedback: Feedback,
        **options: Any,
    ) -> Training:
        try:
            datasets = (Dataset(pairs=gather(sources, self.folder, feedback)),)
            output = self.folder / models.free_path(name).name
            request = Train(
                datasets, str(output), work_dir=str(self.folder / "work"), overwrite=True, **options
            )
            with staged_file(self.folder / REQUEST_FILE) as partial:
                partial.write_bytes(protocol.encode(request))
        except BaseException:
            self.discard()
            raise
        return self.resume(engine, feedback)

    def resume(self, engine: Engine, feedback: Feedback) -> Training:
        try:
            result = engine.run(self.request, feedback)
        except (InputError, ModelError):
            if not any(self.folder.glob("work/*/checkpoint.pt")):  # nothing was learnt yet
                self.discard()
            raise
        model = models.add(Path(result.model))
        self.discard()
        return replace(result, model=str(model))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
