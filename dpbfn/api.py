"""The Python interface. Every function raises `DpbfnError` for input that cannot be used."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import jobs, requests
from .errors import InputError
from .events import Event, Feedback
from .inputs import Area, Dataset, Imagery, Labels, Pair
from .results import Evaluation, Extraction, Training

if TYPE_CHECKING:
    from .modelfile import Model

PathLike = str | os.PathLike[str]
Listener = Callable[[Event], None]


def load_model(model: PathLike | None = None) -> Model:
    """Open a model file, or the bundled model. It has `description` and `network()`."""
    from .modelfile import open_model

    return open_model(_text(model))


def extract(
    image: PathLike | Imagery,
    output_dir: PathLike,
    *,
    model: PathLike | Model | None = None,
    area: str | Area | None = None,
    pixel_size_m: float | None = None,
    corrections: PathLike | None = None,
    on_event: Listener | None = None,
    **options: Any,
) -> Extraction:
    """Write mask.tif, probability.tif and roads.gpkg. `options` are those of `requests.Extract`."""
    if not isinstance(image, Imagery):
        image = Imagery(os.fspath(image), pixel_size_m=pixel_size_m)
    request = requests.Extract(
        image,
        os.fspath(output_dir),
        _text(model),
        area=Area(area) if isinstance(area, str) else area,
        corrections=_text(corrections),
        **options,
    )
    result: Extraction = jobs.run(request, Feedback(on_event))
    return result


def train(
    datasets: PathLike | Dataset | Sequence[PathLike | Dataset],
    output: PathLike,
    *,
    start: PathLike | Model = "bundled",
    val: PathLike | Dataset | Sequence[PathLike | Dataset] = (),
    pixel_size_m: float | None = None,
    on_event: Listener | None = None,
    **options: Any,
) -> Training:
    """Train a model and write it to `output`. `options` are those of `requests.Train`."""
    request = requests.Train(
        _datasets(datasets, pixel_size_m),
        os.fspath(output),
        str(_text(start)),
        validation=_datasets(val, pixel_size_m),
        **options,
    )
    result: Training = jobs.run(request, Feedback(on_event))
    return result


def evaluate(
    source: PathLike | Dataset,
    *,
    model: PathLike | Model | None = None,
    labels: PathLike | Labels | None = None,
    mask: bool = False,
    output_dir: PathLike | None = None,
    pixel_size_m: float | None = None,
    on_event: Listener | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on a dataset, or on one image with `labels`.

    With `mask`, `source` is a finished mask, which is scored against `labels`.
    """
    if labels is not None and not isinstance(source, Dataset):
        labels = labels if isinstance(labels, Labels) else Labels(os.fspath(labels))
        source = Dataset(
            pairs=(Pair(Imagery(os.fspath(source), pixel_size_m=pixel_size_m), labels),)
        )
    elif mask:
        raise InputError("A mask is scored against labels. Give the labels too.")
    (dataset,) = _datasets(source, pixel_size_m)
    request = requests.Evaluate(dataset, _text(model), mask, _text(output_dir), **options)
    result: Evaluation = jobs.run(request, Feedback(on_event))
    return result


def _text(path: PathLike | Model | None) -> str | None:
    if path is None:
        return None
    return os.fspath(path if isinstance(path, str | os.PathLike) else path.path)


def _datasets(
    given: PathLike | Dataset | Sequence[PathLike | Dataset], pixel_size_m: float | None
) -> tuple[Dataset, ...]:
    items = [given] if isinstance(given, str | os.PathLike | Dataset) else given
    return tuple(
        item if isinstance(item, Dataset) else Dataset(os.fspath(item), pixel_size_m=pixel_size_m)
        for item in items
    )
