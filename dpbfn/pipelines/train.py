"""Training from start to end: prepare the data, train, compare, write the model file."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import torch

from ..geo.grid import Array
from ..inference.devices import device_for_gradients
from ..inference.scales import model_for_pairs
from ..inputs import Dataset, Pair
from ..labels import ROAD
from ..labels.folders import pairs_of
from ..model.conversion import int8_graph
from ..model.file import Model, open_model, save_model
from ..model.graphs import OpenVinoGraph
from ..model.network import DPBFN
from ..model.presets import PRESETS, Architecture
from ..requests import IMAGENET, Train
from ..shared.description import Description
from ..shared.errors import InputError, ModelError
from ..shared.events import Feedback, Notice, Progress, TrainingPoint
from ..shared.fingerprints import fingerprint, version_of
from ..shared.model_limits import refuse_resolution
from ..shared.results import Training
from ..shared.serial import from_plain
from ..shared.staging import refuse_existing, staged
from ..training import holdout, recipes
from ..training.learner import Learner
from ..training.loop import Loop, choose_threshold
from ..training.sampling import Sampler
from ..training.store import Store, write_store

CALIBRATION_TILES = 48
VALIDATION_FILE = "validation.npy"


def train(request: Train, feedback: Feedback) -> Training:
    _check(request)
    output, device = Path(request.output), device_for_gradients(request.device)
    pairs = [pairs_of(dataset) for dataset in request.datasets]
    start = _start_model(request, pairs)
    description = _describe(request, start)
    checked = [pairs_of(dataset) for dataset in request.validation]
    _refuse_shared_images(pairs, checked)
    home = Path(request.work_dir or f"{output}.training")
    folder = home / _job_name(request, start, [*pairs, *checked])
    torch.manual_seed(request.seed)
    network = start.network() if start else _pretrained(description)
    try:
        validation = _prepare(request, pairs, checked, description, folder, feedback)
    except BaseException:
        _discard(folder)
        raise

    recipe = recipes.recipe_for(request)
    feedback.emit(Notice(f"Training on: {device.name}. {device.note}".strip()))
    learner = Learner(network, recipe, device.id)
    start_iou = None
    if start is not None:
        start_iou = _score_start(learner, start.description, description, validation)
        feedback.emit(TrainingPoint(0, None, start_iou))
    weights = [dataset.weight for dataset in request.datasets]
    tile_px, seed = description.tile_px, request.seed
    sampler = Sampler(Store(folder / "train"), weights, tile_px, seed, recipe.augmentation)
    loop = Loop(request, learner, validation, folder, feedback)
    loop.run(sampler, recipe, recipe.batch_size_on(device.kind))

    feedback.emit(Progress("Making the model fast", 1.0))
    learner.average.load_state_dict(loop.state.best_weights)
    km2 = int(np.count_nonzero(validation[..., 3] <= ROAD)) * description.resolution_m**2 / 1e6
    state = loop.state
    result = Training(str(output), state.best_iou, start_iou, km2, state.step, state.seconds)
    int8 = _quantise(learner.average, sampler, feedback)
    feedback.check()
    facts = {name: value for name, value in asdict(result).items() if name != "model"}
    facts |= {"started_from": Path(request.start).stem, "seed": request.seed}
    description = replace(description, threshold=state.best_threshold, training=facts)
    save_model(output, description, learner.average, int8)
    del sampler  # Windows cannot delete a file that is still mapped
    _discard(folder)
    return result


def _quantise(network: DPBFN, sampler: Sampler, feedback: Feedback) -> OpenVinoGraph | None:
    """The int8 graph is optional, so a failure here must not cost the training."""
    try:
        graph = int8_graph(network, sampler.batch(0, CALIBRATION_TILES).rgb)
        why = "This model loses accuracy in int8"
    except Exception as error:  # the errors of nncf share no base
        graph, why = None, f"This model could not be turned to int8 ({error})"
    if graph is None:
        feedback.emit(Notice(f"{why}, so the CPU will run it in float."))
    return graph


def _check(request: Train) -> None:
    if Path(request.output).is_dir():
        raise InputError(f"{request.output} is a folder. Give the name of the model file to write.")
    if not request.overwrite:
        refuse_existing(Path(request.output))
    if not request.datasets:
        raise InputError("There is nothing to train on. Give at least one dataset.")
    refuse_resolution(request.resolution_m)
    amounts = {"minutes": request.minutes, "steps": request.steps}
    amounts |= {f"weight of dataset {n}": one.weight for n, one in enumerate(request.datasets, 1)}
    for name, amount in amounts.items():
        if amount is not None and not 0 < amount < math.inf:
            raise InputError(f"The {name} must be above 0, not {amount}.")
    if request.seed < 0:
        raise InputError(f"The seed must be 0 or more, not {request.seed}.")
    if request.preset not in (None, *PRESETS):
        raise InputError(f"{request.preset!r} is not a preset. Choose {' or '.join(PRESETS)}.")
    if request.start != IMAGENET and (request.preset or not request.dcpa):
        raise InputError("A model keeps its own architecture. To choose one, start from imagenet.")


def _start_model(request: Train, pairs: Sequence[Sequence[Pair]]) -> Model | None:
    """At the scale that suits the chosen resolution, or else the imagery."""
    if request.start == IMAGENET:
        return None
    model = open_model(request.start)
    if request.resolution_m:
        return model.for_pixels(request.resolution_m)
    return model_for_pairs(model, (pair for dataset in pairs for pair in dataset))


def _describe(request: Train, start: Model | None) -> Description:
    architecture = replace(PRESETS[request.preset or "fast"], dcpa=request.dcpa)
    base = start.description if start else Description(asdict(architecture))
    return replace(base, resolution_m=request.resolution_m or base.resolution_m)


def _pretrained(description: Description) -> DPBFN:
    architecture = from_plain(Architecture, description.architecture)
    try:
        return DPBFN(architecture, pretrained=True)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            "Cannot download the ImageNet weights from huggingface.co. Check the connection, or "
            "start from the bundled model, which needs none."
        ) from error


def _refuse_shared_images(train: Sequence[Sequence[Pair]], val: Sequence[Sequence[Pair]]) -> None:
    seen = {(Path(pair.imagery.path).resolve(), pair.area) for pairs in train for pair in pairs}
    for pair in (pair for pairs in val for pair in pairs):
        if (Path(pair.imagery.path).resolve(), pair.area) in seen:
            raise InputError(
                f"{pair.imagery.label} is in both the training and the validation data, so its "
                "score would mean nothing. Leave out the validation data to hold ground out."
            )


def _job_name(request: Train, start: Model | None, datasets: Sequence[Sequence[Pair]]) -> str:
    """The same settings and unchanged files give the same name, and so resume."""
    files = [
        version_of(path)
        for pairs in datasets
        for pair in pairs
        for path in (pair.imagery.path, pair.labels and pair.labels.path, pair.corrections)
        if path
    ]
    return fingerprint(replace(request, overwrite=False), start and start.digest, files)


def _prepare(
    request: Train,
    pairs: Sequence[Sequence[Pair]],
    checked: Sequence[Sequence[Pair]],
    description: Description,
    folder: Path,
    feedback: Feedback,
) -> Array:
    """Write the training store, unless an earlier attempt did. Gives the validation tiles."""
    if not (folder / VALIDATION_FILE).exists():
        tile_px, most = description.tile_px, int(np.clip(24 * request.minutes, 48, 512))
        write_store(folder / "train", pairs, description.resolution_m, feedback)
        if checked:
            _usable_places(Store(folder / "train"), request.datasets, tile_px, request.seed)
            write_store(folder / "val", checked, description.resolution_m, feedback)
            store = Store(folder / "val")
            places = _usable_places(store, request.validation, tile_px, request.seed)
            tiles = holdout.cut_tiles(store, places[:most], tile_px)
        else:
            store = Store(folder / "train", writable=True)
            _usable_places(store, request.datasets, tile_px, request.seed)
            tiles = holdout.hold_out(store, tile_px, most, request.seed)
        with staged(folder) as scratch:
            np.save(scratch / VALIDATION_FILE, tiles)
    return np.load(folder / VALIDATION_FILE)


def _usable_places(
    store: Store, datasets: Sequence[Dataset], tile_px: int, seed: int
) -> list[holdout.LabelledBlock]:
    places = holdout.places_in(store, tile_px, seed)
    for index, dataset in enumerate(datasets):
        own = [place for place in places if place.chunk.dataset == index]
        # A dataset of background alone is useful beside others, but one that misses is a mistake.
        if problem := holdout.problem_with(own and places, holding_out=False):
            raise InputError(f"{dataset.folder}: {problem}" if dataset.folder else problem)
    return places


def _score_start(learner: Learner, start: Description, new: Description, tiles: Array) -> float:
    """The starting model sees the held-out ground at its own resolution and best threshold."""
    side = max(32, round(new.tile_px * new.resolution_m / start.resolution_m / 16) * 16)

    def resized(images: Array, size: int) -> Array:
        return np.stack(
            [cv2.resize(one, (size, size), interpolation=cv2.INTER_AREA) for one in images]
        )

    probability = resized(learner.predict(resized(tiles[..., :3], side)), new.tile_px)
    return choose_threshold(probability, tiles[..., 3])[1]


def _discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.parent.is_dir() and not any(folder.parent.iterdir()):
        folder.parent.rmdir()
