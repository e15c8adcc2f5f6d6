"""Training from QGIS. A run's inputs and request are kept in the profile, so that it can resume."""

from __future__ import annotations

import json
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Union

from qgis.PyQt.QtCore import QLockFile

from ...dpbfn.inputs import Dataset
from ...dpbfn.requests import IMAGENET, PreviewLabels, Train
from ...dpbfn.shared.description import Description
from ...dpbfn.shared.errors import InputError, ModelError, OutputError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.model_limits import refuse_resolution
from ...dpbfn.shared.results import LabelSummary, Training
from ...dpbfn.shared.serial import from_plain
from ...dpbfn.shared.staging import staged_file
from ..common import profile_folder, tr
from ..layers.files import copy_file
from ..layers.imagery import Resolution
from ..project import models
from .extraction import resolution_of
from .pairs import PairSource
from .scratch import scratch_folder

if TYPE_CHECKING:  # this module loads with QGIS, and the workers' code need not
    from ..runtime.engine import Engine

REQUEST_FILE, RESULT_FILE, LOCK_FILE = "request.json", "result.json", "running.lock"
#: Of those files. One that states no version is of version 1.
FORMAT_VERSION = 1
#: Layers of the project, or a dataset folder.
Source = Union[PairSource, Dataset]


def resolution_for(start: str, chosen_m: float | None) -> Resolution:
    refuse_resolution(chosen_m or None)  # before any imagery is fetched at that size
    return chosen_m or (1.0 if start == IMAGENET else resolution_of(start))


def gather(sources: Sequence[Source], folder: Path, feedback: Feedback) -> tuple[Dataset, ...]:
    """The layers make one dataset together."""
    pairs = tuple(
        source.pair(folder / f"pair{number}", feedback)
        for number, source in enumerate(sources)
        if isinstance(source, PairSource)
    )
    folders = tuple(source for source in sources if isinstance(source, Dataset))
    return (Dataset(pairs=pairs), *folders) if pairs else folders


def preview(
    engine: Engine, sources: Sequence[Source], resolution: Resolution, feedback: Feedback
) -> tuple[LabelSummary, bytes]:
    """Gives the picture itself, as its file goes with the scratch folder."""
    if isinstance(resolution, Description):
        chosen = [one.imagery.resolution_m for one in sources if isinstance(one, PairSource)]
        resolution = max(chosen, default=resolution.resolution_m)
    with scratch_folder() as scratch:
        datasets, picture = gather(sources, scratch, feedback), Path(scratch, "preview.png")
        summary = engine.run(PreviewLabels(datasets, str(picture), resolution), feedback)
        return summary, picture.read_bytes() if summary.picture else b""


class TrainingRun(NamedTuple):
    """Its folder is deleted only once the model is safe elsewhere, or if nothing was learnt."""

    folder: Path

    @classmethod
    def new(cls) -> TrainingRun:
        return cls(profile_folder() / "training" / uuid.uuid4().hex[:8])

    @classmethod
    def unfinished(cls) -> TrainingRun | None:
        """The latest one that was stopped or cut short, and that is not running anywhere now."""
        requests = (profile_folder() / "training").glob(f"*/{REQUEST_FILE}")
        for path in sorted(requests, key=lambda path: -path.stat().st_mtime):
            with (run := cls(path.parent))._lock() as is_free:
                if is_free:
                    return run
        return None

    @property
    def request(self) -> Train:
        return from_plain(Train, self._load(REQUEST_FILE))

    def begin(
        self,
        engine: Engine,
        sources: Sequence[Source],
        name: str,
        request: Train,
        feedback: Feedback,
    ) -> Training:
        """`sources` give the request its datasets. With no output, the model joins the list."""
        try:
            own = replace(
                request,
                datasets=gather(sources, self.folder, feedback),
                output=str(self.folder / models.free_path(name).name),
                work_dir=str(self.folder / "work"),
                overwrite=True,
            )
            self._store(REQUEST_FILE, own)
        except BaseException:
            self.discard()
            raise
        return self.resume(engine, feedback, request.output)

    def resume(self, engine: Engine, feedback: Feedback, output: str = "") -> Training:
        result = self._trained(engine, feedback)
        try:
            if output:
                copy_file(Path(result.model), Path(output))
            model = output or str(models.add(Path(result.model)))
        except OutputError as error:
            kept = tr("The new model is kept: press Resume in the training dialog to get it.")
            raise OutputError(f"{error} {kept}") from error
        self.discard()
        return replace(result, model=model)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _trained(self, engine: Engine, feedback: Feedback) -> Training:
        if (self.folder / RESULT_FILE).exists():
            return from_plain(Training, self._load(RESULT_FILE))
        request = self.request
        try:
            with self._lock():
                result = engine.run(request, feedback)
        except (InputError, ModelError):
            if not any(self.folder.glob("work/*/checkpoint.pt")):  # nothing was learnt yet
                self.discard()
            raise
        self._store(RESULT_FILE, result)
        return result

    @contextmanager
    def _lock(self) -> Iterator[bool]:
        """Gives whether it was free. The lock of a QGIS that crashed counts as free."""
        lock = QLockFile(str(self.folder / LOCK_FILE))
        lock.setStaleLockTime(0)
        try:
            yield lock.tryLock(0)
        finally:
            lock.unlock()

    def _store(self, name: str, value: Train | Training) -> None:
        stored = {"format_version": FORMAT_VERSION, "fields": asdict(value)}
        with staged_file(self.folder / name) as partial:
            partial.write_text(json.dumps(stored))

    def _load(self, name: str) -> Any:
        stored = json.loads((self.folder / name).read_bytes())
        if stored.get("format_version", 1) > FORMAT_VERSION:
            raise InputError(
                tr("The unfinished training was begun by a newer DPBFN Roads. Update the plugin.")
            )
        return stored["fields"]
