"""Extraction: imagery -> probability, mask and centrelines."""

from __future__ import annotations

import shutil
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from ..geo.grid import Array, Window
from ..geo.vector_writing import refuse_other_layers
from ..imagery.scene import Scene
from ..imagery.writing import band_writer
from ..inference.predictor import Predictor, load_predictor
from ..inference.scales import model_for
from ..inference.stream import blocks_of, predict_blocks
from ..labels.edits import Edits
from ..model.file import Model, open_model
from ..requests import Estimate, Extract, is_long_job
from ..roads.source import MaskMaker, check_threshold, open_roads
from ..shared.description import Description
from ..shared.editing import Roads
from ..shared.errors import InputError, OutputError
from ..shared.events import Feedback, Notice
from ..shared.fingerprints import fingerprint, version_of
from ..shared.levels import NO_DATA
from ..shared.outputs import (
    CENTRELINES_LAYER,
    MASK_FILE,
    POLYGONS_LAYER,
    PROBABILITY_FILE,
    ROADS_FILE,
    SURFACE_FILE,
)
from ..shared.results import Cost, Extraction
from ..shared.staging import refuse_existing, staged
from .derive import write_vectors
from .extending import over_earlier, window_with
from .resume import FinishedBlocks

#: A rough figure for the outputs and the saved blocks together.
DISK_BYTES_PER_PIXEL = 0.7
#: The whole job against its first tiles alone: reading, overlap, writing and lines.
OVERHEAD = 1.8


def extract(request: Extract, feedback: Feedback) -> Extraction:
    began, folder = time.monotonic(), Path(request.output_dir)
    model = _model_for(request)
    description = model.description
    threshold = description.threshold if request.threshold is None else request.threshold
    check_threshold(threshold)
    outputs = [folder / name for name in (MASK_FILE, PROBABILITY_FILE, ROADS_FILE)]
    surface = folder / SURFACE_FILE
    if not request.overwrite:
        refuse_existing(*outputs, surface)
    refuse_other_layers(outputs[2], CENTRELINES_LAYER, POLYGONS_LAYER)
    if Path(request.imagery.path).resolve() in map(Path.resolve, [*outputs, surface]):
        raise OutputError(
            f"An output would replace {request.imagery.label}. Choose another folder."
        )
    if request.roads and Path(request.roads.path).resolve() == outputs[2].resolve():
        raise OutputError(f"An output would replace {request.roads.label}. Choose another folder.")
    with (
        Scene(request.imagery, description.resolution_m, request.area) as scene,
        staged(folder) as scratch,
        load_predictor(model, request.device) as predictor,
    ):
        finished = _plan_long_job(request, scene, predictor, feedback)
        _write_rasters(request, scene, predictor, scratch, threshold, finished, feedback)
        roads = Roads(
            str(scratch / PROBABILITY_FILE), threshold, request.corrections, request.roads
        )
        lines, polygons = (
            scratch / ROADS_FILE if wanted else None
            for wanted in (request.centrelines, request.polygons)
        )
        length_km = write_vectors(roads, lines, polygons, feedback)
        feedback.check()
    if not (lines or polygons):
        outputs[2].unlink(missing_ok=True)  # an overwritten run's lines must not outlive its mask
    if SURFACE_FILE not in _map_files(request, description):
        surface.unlink(missing_ok=True)
    if finished is not None:
        finished.discard()
    mask, probability, vectors = map(str, outputs)
    return Extraction(
        mask,
        probability,
        vectors if lines or polygons else None,
        threshold,
        scene.area_km2,
        length_km,
        time.monotonic() - began,
        predictor.in_use,
        scene.bands,
    )


def estimate(request: Estimate, feedback: Feedback) -> Cost:
    job = request.extract
    model = _model_for(job)
    with (
        Scene(job.imagery, model.description.resolution_m, job.area) as scene,
        load_predictor(model, job.device) as predictor,
    ):
        return _cost(job, scene, predictor, feedback)


def _model_for(request: Extract) -> Model:
    return model_for(open_model(request.model), request.imagery, request.area)


def _map_files(request: Extract, description: Description) -> list[str]:
    """A file for each map that the job gives."""
    return [PROBABILITY_FILE, SURFACE_FILE][: 1 if request.blank else description.layers]


def _cost(request: Extract, scene: Scene, predictor: Predictor, feedback: Feedback) -> Cost:
    pixels, layers = scene.region.area, predictor.model.description.layers
    seconds = OVERHEAD * predictor.seconds_for(pixels, feedback, request.best_quality)
    return Cost(scene.area_km2, seconds, int(pixels * layers * DISK_BYTES_PER_PIXEL))


def _plan_long_job(
    request: Extract, scene: Scene, predictor: Predictor, feedback: Feedback
) -> FinishedBlocks | None:
    if request.blank or not is_long_job(scene.area_km2, request.best_quality):
        return None
    cost = _cost(request, scene, predictor, feedback)
    feedback.emit(Notice(f"{cost}."))
    if (free := shutil.disk_usage(request.output_dir).free) < cost.disk_bytes / 2:
        raise OutputError(
            f"{request.output_dir} has {free / 1e6:,.0f} MB free, and this job needs about "
            f"{cost.disk_bytes / 1e6:,.0f} MB. Free some space or choose another folder."
        )
    versions = [version_of(file) for file in scene.files]
    name = fingerprint(
        request.imagery, versions, request.area, predictor.model.digest, request.best_quality
    )
    return FinishedBlocks(Path(request.resume_dir or request.output_dir) / f".dpbfn-resume-{name}")


def _write_rasters(
    request: Extract,
    scene: Scene,
    predictor: Predictor,
    folder: Path,
    threshold: float,
    finished: FinishedBlocks | None,
    feedback: Feedback,
) -> None:
    names = _map_files(request, predictor.model.description)
    with ExitStack() as stack:
        window, earlier = scene.window, []
        if request.extends is not None:
            paths = [request.extends, str(Path(request.extends).with_name(SURFACE_FILE))]
            paths = paths[: len(names) if Path(paths[1]).exists() else 1]
            earlier = [stack.enter_context(open_roads(Roads(path, threshold))) for path in paths]
            window = window_with(scene, earlier[0].grid)
        grid = scene.grid.cut(window)
        writers = [
            stack.enter_context(band_writer(folder / name, grid, fraction=True, threshold=at))
            for name, at in zip(names, (threshold, None), strict=False)
        ]
        write_mask = stack.enter_context(band_writer(folder / MASK_FILE, grid))
        maker = MaskMaker(Edits(grid, request.corrections, request.roads), threshold)
        blocks = blocks_of(window, scene.region)
        new = _maps(request, scene, blocks, predictor, finished, feedback)
        stack.enter_context(closing(new))
        local = ((block.shifted(-window.col, -window.row), maps) for block, maps in new)
        any_data = False
        for block, maps in over_earlier(earlier, grid, local, len(names), feedback):
            any_data |= bool((maps[0] != NO_DATA).any())
            for write, values in zip(writers, maps, strict=True):
                write(block, values)
            write_mask(block, maker.mask_of(block, maps[0]))
        if not any_data:
            raise InputError(
                f"{request.imagery.label} has only no-data in the chosen area. "
                "Choose ground that it covers, or check its no-data value."
            )


def _maps(
    request: Extract,
    scene: Scene,
    blocks: Sequence[Window],
    predictor: Predictor,
    finished: FinishedBlocks | None,
    feedback: Feedback,
) -> Generator[tuple[Window, Array]]:
    to_do = []
    for block in blocks:
        feedback.check()
        if finished is not None and (saved := finished.load(block)) is not None:
            yield block, saved
        else:
            to_do.append(block)
    if done := len(blocks) - len(to_do):
        feedback.emit(Notice(f"Resuming: {done} of {len(blocks)} blocks were finished earlier."))
    feedback.progress("Finding roads", done / len(blocks))
    if request.blank:
        predicted = _no_roads(scene, to_do, predictor.model.description.tile_px, feedback)
    else:
        predicted = predictor.blocks(scene, to_do, feedback, request.best_quality)
    with closing(predicted):
        for count, (block, maps) in enumerate(predicted, done + 1):
            if finished is not None:
                finished.save(block, maps)
            yield block, maps
            feedback.progress("Finding roads", count / len(blocks))


def _no_roads(
    scene: Scene, blocks: Sequence[Window], tile_px: int, feedback: Feedback
) -> Generator[tuple[Window, Array]]:
    nothing = np.zeros((tile_px, tile_px), np.uint8)
    found = predict_blocks(scene, blocks, tile_px, lambda tiles: [nothing] * len(tiles), feedback)
    with closing(found):
        yield from ((block, values[None]) for block, values in found)
