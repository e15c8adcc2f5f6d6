"""Training from QGIS. A run's inputs and request are kept in the profile, so that it can resume."""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...dpbfn.inputs import Dataset, Pair
from ...dpbfn.requests import IMAGENET, PreviewLabels, Train
from ...dpbfn.shared.errors import InputError, ModelError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.model_limits import refuse_resolution
from ...dpbfn.shared.results import LabelSummary, Training
from ...dpbfn.shared.serial import from_plain
from ...dpbfn.shared.staging import staged_file
from ..common import profile_folder, tr
from ..project import models
from .extraction import resolution_of
from .pairs import PairSource
from .scratch import scratch_folder

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine

REQUEST_FILE = "request.json"
#: Of that file. One that states no version is of version 1.
FORMAT_VERSION = 1


def resolution_for(start: str, chosen_m: float | None) -> float:
    refuse_resolution(chosen_m or None)  # before any imagery is fetched at that size
    return chosen_m or (1.0 if start == IMAGENET else resolution_of(start))


def gather(sources: Sequence[PairSource], folder: Path, feedback: Feedback) -> tuple[Pair, ...]:
    return tuple(source.pair(folder / f"pair{n}", feedback) for n, source in enumerate(sources))


def preview(
    engine: Engine, sources: Sequence[PairSource], feedback: Feedback
) -> tuple[LabelSummary, bytes]:
    """Gives the picture itself, as its file goes with the scratch folder."""
    with scratch_folder() as scratch:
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
        stored = json.loads((self.folder / REQUEST_FILE).read_bytes())
        if stored.get("format_version", 1) > FORMAT_VERSION:
            raise InputError(
                tr("The unfinished training was begun by a newer DPBFN Roads. Update the plugin.")
            )
        return from_plain(Train, stored["fields"])

    def begin(
        self,
        engine: Engine,
        sources: Sequence[PairSource],
        name: str,
        request: Train,
        feedback: Feedback,
    ) -> Training:
        """`sources` give the request its datasets, and `name` its output."""
        try:
            datasets = (Dataset(pairs=gather(sources, self.folder, feedback)),)
            output = self.folder / models.free_path(name).name
            request = replace(
                request,
                datasets=datasets,
                output=str(output),
                work_dir=str(self.folder / "work"),
                overwrite=True,
            )
            stored = {"format_version": FORMAT_VERSION, "fields": asdict(request)}
            with staged_file(self.folder / REQUEST_FILE) as partial:
                partial.write_text(json.dumps(stored))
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
