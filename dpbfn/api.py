"""The Python interface. Every function raises `DpbfnError` for input that cannot be used."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from . import jobs, requests
from .inputs import Area, Dataset, Imagery, Labels, Lines, Pair
from .shared.description import BUNDLED
from .shared.errors import InputError
from .shared.events import Event, Feedback
from .shared.results import Evaluation, Extraction, Training
from .shared.updating import Update, Updated

if TYPE_CHECKING:
    from .model.file import Model

PathLike = str | os.PathLike[str]
Listener = Callable[[Event], None]


class _Options(TypedDict, total=False):
    device: str
    overwrite: bool


class ExtractOptions(_Options, total=False):
    threshold: float | None
    centrelines: bool
    polygons: bool
    best_quality: bool
    extends: str | None
    blank: bool
    resume_dir: str | None


class UpdateOptions(_Options, total=False):
    learn: bool
    merged: bool


class TrainOptions(_Options, total=False):
    minutes: float
    steps: int | None
    preset: str | None
    dcpa: bool
    resolution_m: float | None
    seed: int
    paper_recipe: bool
    work_dir: str | None


class EvaluateOptions(_Options, total=False):
    best_quality: bool


def load_model(model: PathLike | None = None) -> Model:
    """Open a model file, or the bundled model. It has `description` and `network()`."""
    from .model.file import open_model

    return open_model(_model(model))


def extract(
    image: PathLike | Imagery,
    output_dir: PathLike,
    *,
    model: PathLike | Model | None = None,
    area: str | Area | None = None,
    pixel_size_m: float | None = None,
    corrections: PathLike | None = None,
    roads: PathLike | Lines | None = None,
    on_event: Listener | None = None,
    **options: Unpack[ExtractOptions],
) -> Extraction:
    """Write roads.gpkg, mask.tif and other rasters. `options` are those of `requests.Extract`."""
    if not isinstance(image, Imagery):
        image = Imagery(os.fspath(image), pixel_size_m=pixel_size_m)
    request = requests.Extract(
        image,
        os.fspath(output_dir),
        _model(model),
        area=Area(area) if isinstance(area, str) else area,
        corrections=_text(corrections),
        roads=roads if roads is None or isinstance(roads, Lines) else Lines(os.fspath(roads)),
        **options,
    )
    return jobs.run(request, Feedback(on_event))


def update(
    image: PathLike | Imagery,
    roads: PathLike | Lines,
    output_dir: PathLike,
    *,
    model: PathLike | Model | None = None,
    area: str | Area | None = None,
    pixel_size_m: float | None = None,
    corrections: PathLike | None = None,
    on_event: Listener | None = None,
    **options: Unpack[UpdateOptions],
) -> Updated:
    """Write update.gpkg: the streets that `roads` lacks, what was not seen, and a merged copy."""
    if not isinstance(image, Imagery):
        image = Imagery(os.fspath(image), pixel_size_m=pixel_size_m)
    request = Update(
        image,
        roads if isinstance(roads, Lines) else Lines(os.fspath(roads)),
        os.fspath(output_dir),
        _model(model),
        area=Area(area) if isinstance(area, str) else area,
        corrections=_text(corrections),
        **options,
    )
    return jobs.run(request, Feedback(on_event))


def train(
    datasets: PathLike | Dataset | Sequence[PathLike | Dataset],
    output: PathLike,
    *,
    labels: PathLike | Labels | None = None,
    start: PathLike | Model = BUNDLED,
    val: PathLike | Dataset | Sequence[PathLike | Dataset] = (),
    pixel_size_m: float | None = None,
    on_event: Listener | None = None,
    **options: Unpack[TrainOptions],
) -> Training:
    """Train a model and write it to `output`. `options` are those of `requests.Train`.

    With `labels`, `datasets` are images that it covers.
    """
    request = requests.Train(
        _datasets(datasets, pixel_size_m, labels),
        os.fspath(output),
        _model(start),
        validation=_datasets(val, pixel_size_m),
        **options,
    )
    return jobs.run(request, Feedback(on_event))


def evaluate(
    source: PathLike | Dataset,
    *,
    model: PathLike | Model | None = None,
    labels: PathLike | Labels | None = None,
    mask: bool = False,
    output_dir: PathLike | None = None,
    pixel_size_m: float | None = None,
    on_event: Listener | None = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Score a model on a dataset, or on one image with `labels`.

    With `mask`, `source` is a finished mask, which is scored against `labels`.
    """
    if mask and (labels is None or isinstance(source, Dataset)):
        raise InputError("A mask is scored against labels. Give the labels too.")
    (dataset,) = _datasets(source, pixel_size_m, labels)
    request = requests.Evaluate(dataset, _model(model), mask, _text(output_dir), **options)
    return jobs.run(request, Feedback(on_event))


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)


def _model(model: PathLike | Model | None) -> str:
    if model is None:
        return BUNDLED
    return os.fspath(model if isinstance(model, str | os.PathLike) else model.path)


def _datasets(
    given: PathLike | Dataset | Sequence[PathLike | Dataset],
    pixel_size_m: float | None,
    labels: PathLike | Labels | None = None,
) -> tuple[Dataset, ...]:
    """With `labels`, the paths are images, and make one dataset together."""
    items = [given] if isinstance(given, str | os.PathLike | Dataset) else given
    if labels is None:
        return tuple(
            one if isinstance(one, Dataset) else Dataset(os.fspath(one), pixel_size_m=pixel_size_m)
            for one in items
        )
    labels = labels if isinstance(labels, Labels) else Labels(os.fspath(labels))
    pairs = tuple(
        Pair(Imagery(os.fspath(one), pixel_size_m=pixel_size_m), labels)
        for one in items
        if not isinstance(one, Dataset)
    )
    datasets = tuple(one for one in items if isinstance(one, Dataset))
    return (Dataset(pairs=pairs), *datasets) if pairs else datasets
