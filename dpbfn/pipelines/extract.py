"""Extraction: imagery -> probability, mask and centrelines."""

from __future__ import annotations

import shutil
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from ..geo.grid import Array, Grid, Window
from ..geo.vector_writing import refuse_other_layers
from ..imagery.resampling import resample
from ..imagery.scene import Scene
from ..imagery.writing import band_writer
from ..inference.predictor import Predictor, load_predictor
from ..inference.stream import BLOCK_PX, Predict, blocks_of, predict_blocks
from ..model.file import open_model
from ..requests import Estimate, Extract, is_long_job
from ..roads.source import MaskMaker, RoadSource, check_threshold, open_roads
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
)
from ..shared.results import Cost, Extraction
from ..shared.staging import refuse_existing, staged
from .derive import write_vectors
from .resume import FinishedBlocks

#: A rough figure for the outputs and the saved blocks together.
DISK_BYTES_PER_PIXEL = 0.7
#: The whole job against its first tiles alone: reading, overlap, writing and lines.
OVERHEAD = 1.8


def extract(request: Extract, feedback: Feedback) -> Extraction:
    began, folder = time.monotonic(), Path(request.output_dir)
    description = open_model(request.model).description
    threshold = description.threshold if request.threshold is None else request.threshold
    check_threshold(threshold)
    outputs = [folder / name for name in (MASK_FILE, PROBABILITY_FILE, ROADS_FILE)]
    if not request.overwrite:
        refuse_existing(*outputs)
    refuse_other_layers(outputs[2], CENTRELINES_LAYER, POLYGONS_LAYER)
    if Path(request.imagery.path).resolve() in map(Path.resolve, outputs):
        raise OutputError(
            f"An output would replace {request.imagery.label}. Choose another folder."
        )
    with (
        Scene(request.imagery, description.resolution_m, request.area) as scene,
        staged(folder) as scratch,
        load_predictor(request.model, request.device) as predictor,
    ):
        finished = _plan_long_job(request, scene, predictor, feedback)
        _write_rasters(request, scene, predictor, scratch, threshold, finished, feedback)
        roads = Roads(str(scratch / PROBABILITY_FILE), threshold, request.corrections)
        lines, polygons = (
            scratch / ROADS_FILE if wanted else None
            for wanted in (request.centrelines, request.polygons)
        )
        length_km = write_vectors(roads, lines, polygons, feedback)
        feedback.check()
    if not (lines or polygons):
        outputs[2].unlink(missing_ok=True)  # an overwritten run's lines must not outlive its mask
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
    )


def estimate(request: Estimate, feedback: Feedback) -> Cost:
    job = request.extract
    with Scene(job.imagery, open_model(job.model).description.resolution_m, job.area) as scene:
        return _cost(job, scene, load_predictor(job.model, job.device), feedback)


def _cost(request: Extract, scene: Scene, predictor: Predictor, feedback: Feedback) -> Cost:
    """From the time that this device takes for a few tiles."""
    side = predictor.model.description.tile_px
    tiles = [np.zeros((side, side, 3), np.uint8)] * (8 if predictor.device.kind == "cpu" else 64)
    predictor.predict(tiles, feedback)
    began = time.monotonic()
    predictor.predict(tiles, feedback, request.best_quality)
    pixels = scene.region.area
    seconds = (time.monotonic() - began) * OVERHEAD * pixels / (len(tiles) * side**2)
    return Cost(scene.area_km2, seconds, int(pixels * DISK_BYTES_PER_PIXEL))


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
    with ExitStack() as stack:
        window, earlier = scene.window, None
        if request.extends is not None:
            earlier = stack.enter_context(open_roads(Roads(request.extends, threshold)))
            window = _with_earlier(scene, earlier.grid)
        grid = scene.grid.cut(window)
        write_probability = stack.enter_context(
            band_writer(folder / PROBABILITY_FILE, grid, fraction=True, threshold=threshold)
        )
        write_mask = stack.enter_context(band_writer(folder / MASK_FILE, grid))
        maker = MaskMaker(grid, threshold, request.corrections)
        blocks = blocks_of(window, scene.region)
        new = _probabilities(request, scene, blocks, predictor, finished, feedback)
        stack.enter_context(closing(new))
        local = ((block.shifted(-window.col, -window.row), values) for block, values in new)
        any_data = False
        for block, probability in _over(earlier, grid, local, feedback) if earlier else local:
            any_data |= bool((probability != NO_DATA).any())
            write_probability(block, probability)
            write_mask(block, maker.decide(block, probability).mask)
        if not any_data:
            raise InputError(
                f"{request.imagery.label} has only no-data in the chosen area. "
                "Choose ground that it covers, or check its no-data value."
            )


def _probabilities(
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
    predict: Predict = partial(predictor.predict, feedback=feedback, best=request.best_quality)
    predict = _no_roads if request.blank else predict
    tile_px = predictor.model.description.tile_px
    with closing(predict_blocks(scene, to_do, tile_px, predict, feedback)) as predicted:
        for count, (block, probability) in enumerate(predicted, done + 1):
            if finished is not None:
                finished.save(block, probability)
            yield block, probability
            feedback.progress("Finding roads", count / len(blocks))


def _no_roads(tiles: Sequence[Array]) -> list[Array]:
    return [np.zeros(tile.shape[:2], np.uint8) for tile in tiles]


def _with_earlier(scene: Scene, earlier: Grid) -> Window:
    outline = scene.grid.to_pixels(earlier.footprint(), earlier.crs)
    window = Window.covering(*shapely.total_bounds([outline, scene.window.box]))
    if window.width * window.height > 20_000**2 + 4 * (outline.area + scene.window.box.area):
        raise InputError("This area is too far from the result to extend it. Start a new result.")
    return window


def _over(
    earlier: RoadSource, grid: Grid, new: Iterator[tuple[Window, Array]], feedback: Feedback
) -> Iterator[tuple[Window, Array]]:
    """Every block of `grid`: the new values, and the earlier run's where there are none."""

    def read(window: Window) -> tuple[Array, Array]:
        values = earlier.read_probability(window)
        return values[..., None], values != NO_DATA

    def filled(block: Window, values: Array) -> tuple[Window, Array]:
        feedback.check()
        old = resample(read, earlier.grid, grid.cut(block))
        if old is not None:
            values = np.where(old[1] & (values == NO_DATA), old[0][..., 0], values)
        return block, values

    left = dict.fromkeys(grid.window.blocks(BLOCK_PX))
    for block, values in new:
        del left[block]
        yield filled(block, values)
    for block in left:
        yield filled(block, np.full(block.shape, NO_DATA, np.uint8))
