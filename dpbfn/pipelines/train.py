"""Training from start to end: prepare the data, train, compare, write the model file."""

from __future__ import annotations

import math
import shutil
import time
import traceback
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import torch

from ..evaluation import comparison
from ..inference.devices import choose_device
from ..inference.scales import model_for_pairs, pixel_size_m
from ..inputs import Pair
from ..labels.folders import pairs_of
from ..model.conversion import int8_graph
from ..model.file import Model, open_model, save_model
from ..model.graphs import OpenVinoGraph
from ..model.network import DPBFN
from ..model.presets import PRESETS, Architecture
from ..requests import IMAGENET, Train
from ..shared.description import Description, FineScale
from ..shared.errors import InputError, ModelError, TooFewLabelsError
from ..shared.events import Feedback, Notice, Progress, TrainingPoint
from ..shared.fingerprints import fingerprint, version_of
from ..shared.levels import level_of
from ..shared.model_limits import refuse_resolution
from ..shared.results import Training
from ..shared.serial import from_plain
from ..shared.staging import refuse_existing
from ..shared.verdict import Verdict
from ..training import holdout, recipes, restraint
from ..training.learner import Learner
from ..training.loop import Loop, road_iou
from ..training.memory import give_back_memory
from ..training.preparation import TRAINING_STORE, Preparation, Prepared, has_features
from ..training.sampling import Sampler
from ..training.store import LABEL, START, Store

CALIBRATION_TILES = 16
#: The score along the way is from no more tiles than this. The verdict is from all.
WATCHED_TILES = 48
#: Lanes 3 m wide are lost at the usual resolution, so fine imagery is learnt at a finer one.
USUAL_M, FINE = 1.0, FineScale(resolution_m=0.65, coarsest_pixel_m=0.85)


class Limits(NamedTuple):
    """For a training that is one step of another job."""

    #: The steps end this long after the start, so that reading the data counts too.
    seconds: float = math.inf
    most_km2: float = math.inf
    least_lines_km: float = 0
    least_steps: int = 1


def train(request: Train, feedback: Feedback, limits: Limits = Limits()) -> Training:  # noqa: B008
    began = time.monotonic()
    _check(request)
    give_back_memory()
    output, device = Path(request.output), choose_device(request.device)
    pairs = [pairs_of(dataset) for dataset in request.datasets]
    checked = [pairs_of(dataset) for dataset in request.validation]
    _refuse_shared_images(pairs, checked)
    start, description = _start(request, [pair for dataset in pairs for pair in dataset])
    home = Path(request.work_dir or f"{output}.training")
    folder = home / _job_name(request, start, [*pairs, *checked])
    torch.manual_seed(request.seed)
    network = start.network(surface=True) if start else _pretrained(description)
    most_km2 = min(limits.most_km2, recipes.most_km2(request, device.kind))
    plan = Preparation(request, pairs, checked, start, description, feedback, most_km2)
    try:
        prepared = plan.in_folder(folder)
        offset = prepared.findings.offset
        if (offset.length_km if offset else 0) < limits.least_lines_km:
            raise TooFewLabelsError(f"Under {limits.least_lines_km:g} km of it lie on the imagery.")
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # they hold the store's file open
        _discard(folder)
        raise

    recipe = recipes.recipe_for(request, device.kind, bool(offset), prepared.findings.corrections)
    recipe = replace(recipe, least_steps=limits.least_steps)
    seconds_left = max(limits.seconds - (time.monotonic() - began), limits.seconds / 3)
    if math.isfinite(limits.seconds):
        request = replace(request, minutes=seconds_left / 60)
    feedback.emit(Notice(f"Training on: {device.name}. {device.note}".strip()))
    learner, tile_px = Learner(network, recipe, device.id), description.tile_px
    watched = holdout.tiles_of(prepared.frames[:WATCHED_TILES], tile_px)[:WATCHED_TILES]
    if start and not prepared.findings.judged_on_own:
        (iou,) = road_iou(watched[..., START], watched[..., LABEL], [start.description.threshold])
        feedback.emit(TrainingPoint(0, None, iou))
    weights, store = [one.weight for one in request.datasets], Store(folder / TRAINING_STORE)
    sampler = Sampler(
        store,
        weights,
        tile_px,
        request.seed,
        recipe.augmentation,
        prepared.focus,
        recipe.focus_share,
    )
    loop = Loop(request, learner, watched, folder, feedback)
    loop.run(sampler, recipe, recipe.batch_size_on(device.kind))

    learner.average.load_state_dict(loop.state.best_weights)
    thresholds: Sequence[float] = comparison.THRESHOLDS
    if start and prepared.findings.corrections:
        tiles = holdout.tiles_around(store, prepared.focus, tile_px)
        restraint.blend(learner, start.network(surface=True), tiles, plan.comparer)
        thresholds = [restraint.threshold_for(plan.comparer.threshold, prepared.findings.growth)]
    threshold, verdict = _judge(learner, plan, prepared, thresholds)
    state = loop.state
    result = Training(str(output), verdict, state.step, state.seconds, offset, loop.stopped_early)
    feedback.emit(Progress("Making the model fast", 1.0))
    int8 = _quantise(learner.average, sampler, feedback)
    feedback.check()
    facts = {name: value for name, value in asdict(result).items() if name != "model"}
    facts |= {"started_from": Path(request.start).stem, "seed": request.seed}
    description = replace(description, threshold=threshold, training=facts)
    save_model(output, description, learner.average, int8)
    del sampler, store  # Windows cannot delete a file that is still mapped
    _discard(folder)
    return result


def _judge(
    learner: Learner, plan: Preparation, prepared: Prepared, thresholds: Sequence[float]
) -> tuple[float, Verdict]:
    """Gives the best of the thresholds too."""
    comparer, is_own, blocks = plan.comparer, prepared.findings.judged_on_own, []
    for frame in prepared.frames:
        plan.feedback.check()
        labels = comparer.labels_around_corrections(frame) if is_own else frame[..., LABEL]
        new = holdout.predict_frame(frame, plan.description.tile_px, learner.predict)
        blocks.append(
            comparison.HeldOutBlock(labels, new, frame[..., START] if plan.start else None)
        )
    threshold, verdict = comparison.compare(blocks, *comparer, thresholds, plan.feedback)
    if is_own:
        found = [block.new >= level_of(threshold) for block in blocks]
        verdict = replace(verdict, kept=comparer.kept(list(prepared.frames), found))
    return threshold, verdict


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


def _start(request: Train, pairs: Sequence[Pair]) -> tuple[Model | None, Description]:
    """The starting model, at the scale that suits the imagery, and the new one's description."""
    if request.start == IMAGENET:
        architecture = replace(PRESETS[request.preset or "fast"], dcpa=request.dcpa)
        start, base, is_settled = None, Description(asdict(architecture)), False
    else:
        model, chosen_m = open_model(request.start), request.resolution_m
        start = model.for_pixels(chosen_m) if chosen_m else model_for_pairs(model, pairs)
        base = start.description
        # Corrections adjust what the model does already, and an unusual resolution was chosen.
        is_settled = (
            model.description.fine is not None
            or any(pair.corrections and not has_features(pair) for pair in pairs)
            or base.resolution_m not in (USUAL_M, FINE.resolution_m)
        )
    resolution_m = request.resolution_m or base.resolution_m
    if not (request.resolution_m or is_settled):
        pixel_m = median_high([pixel_size_m(one.imagery, one.area) for one in pairs] or [USUAL_M])
        resolution_m = FINE.resolution_m if pixel_m <= FINE.coarsest_pixel_m else USUAL_M
    return start, replace(base, resolution_m=resolution_m)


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


def _discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.parent.is_dir() and not any(folder.parent.iterdir()):
        folder.parent.rmdir()
