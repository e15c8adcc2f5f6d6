"""Scores a model, or finished masks, against labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..evaluation import report
from ..evaluation.blocks import as_probability, lines_of
from ..evaluation.network import NetworkTally
from ..evaluation.pixels import ERROR_COLOURS, PixelTally
from ..geo.grid import Array, Grid, Window
from ..imagery.opening import grid_of, open_raster
from ..imagery.scene import Scene
from ..imagery.writing import band_writer
from ..inference.predictor import Predictor, load_predictor
from ..inference.scales import model_for_pairs
from ..inputs import Labels, Pair
from ..labels.folders import pairs_of
from ..labels.mask_values import find_rule
from ..labels.masks import MaskLabels
from ..labels.pairs import LabelledScene, labelled_scenes
from ..model.file import open_model
from ..requests import Evaluate
from ..roads.offset import find_offset
from ..shared.errors import InputError
from ..shared.events import Feedback, Notice
from ..shared.levels import NO_DATA
from ..shared.offset import Offset
from ..shared.results import Evaluation, Scores
from ..shared.staging import refuse_existing, staged

#: Routes are compared within blocks of this size, or less where memory calls for it.
BLOCK_M, MOST_BLOCK_PX = 3000, 5000
REPORT_FILE = "report.html"
Blocks = Iterator[tuple[Window, Array]]


def evaluate(request: Evaluate, feedback: Feedback) -> Evaluation:
    pairs = pairs_of(request.dataset)
    if not pairs:
        raise InputError("There is nothing to score. Give imagery and labels.")
    find: Callable[[Scene, list[Window]], Blocks]
    if request.masks:
        title, threshold, resolution_m, find = "A mask", 0.5, _pixel_m(pairs[0]), _mask_blocks
    else:
        predictor = load_predictor(
            model_for_pairs(open_model(request.model), pairs), request.device
        )
        model = predictor.model.description
        title, threshold, resolution_m = (
            predictor.model.path.name,
            model.threshold,
            model.resolution_m,
        )
        find = partial(_model_blocks, predictor, feedback, request.best_quality)
    names = [f"errors_{Path(pair.imagery.path).stem}.tif" for pair in pairs]
    if len(pairs) == 1 or len(set(names)) < len(names):
        names = [f"errors{f'_{n}' if n else ''}.tif" for n in range(len(pairs))]
    folder = Path(request.output_dir) if request.output_dir else None
    if folder and not request.overwrite:
        refuse_existing(*(folder / name for name in (REPORT_FILE, *names)))

    with ExitStack() as stack:
        scratch = folder and stack.enter_context(staged(folder))
        if not request.masks:
            stack.enter_context(predictor)
        scorer = _Scorer(threshold, feedback, bridges=not request.masks)
        for index, labelled in enumerate(labelled_scenes(pairs, resolution_m, feedback)):
            block_px = round(BLOCK_M / min(labelled.scene.grid.pixel_m))
            blocks = labelled.blocks(min(block_px, MOST_BLOCK_PX))
            with closing(find(labelled.scene, blocks)) as found:  # type: ignore[type-var]
                for done, _ in enumerate(
                    scorer.add(labelled, found, scratch and scratch / names[index]), 1
                ):
                    feedback.progress("Scoring", (index + done / len(blocks)) / len(pairs))
        scores = scorer.scores(with_break_even=not request.masks)
        result = Evaluation(scores, offset=Offset.pooled(scorer.offsets))
        if result.caution:
            feedback.emit(Notice(result.caution))
        if not (folder and scratch):
            return result
        labels = request.dataset.folder or (pairs[0].labels and pairs[0].labels.label)
        title = f"{title} against {labels or 'the corrections'}"
        page = report.render(title, result, scorer.pixels.curve(), scorer.worst)
        (scratch / REPORT_FILE).write_text(page, encoding="utf-8")
    error_maps = tuple(str(folder / name) for name in names)
    return replace(result, report=str(folder / REPORT_FILE), error_maps=error_maps)


class _Scorer:
    def __init__(self, threshold: float, feedback: Feedback, bridges: bool) -> None:
        self._threshold, self._bridges = threshold, bridges
        self._feedback = feedback
        self.offsets: list[Offset] = []
        self.pixels, self._network = PixelTally(threshold), NetworkTally()
        self.worst, self._km2 = report.WorstPlaces(), 0.0

    def add(self, labelled: LabelledScene, found: Blocks, error_map: Path | None) -> Iterator[None]:
        """Yields after each block."""
        scene, whole = labelled.scene, labelled.window
        with ExitStack() as stack:
            if error_map:
                writer = band_writer(error_map, scene.grid.cut(whole), colours=ERROR_COLOURS)
                write = stack.enter_context(writer)
                # The scene itself is being read by another thread.
                again = stack.enter_context(scene.reopened())
            for block, probability in found:
                grid = scene.grid.cut(block)
                errors = self._add_block(grid, probability, labelled.labels(block))
                if error_map:
                    write(block.shifted(-whole.col, -whole.row), errors)
                    name = Path(scene.imagery.label).name
                    self.worst.consider(name, grid, again.read(block).rgb, errors)
                yield

    def scores(self, with_break_even: bool) -> Scores:
        if not self.pixels.pixels:
            raise InputError("The labels do not overlap the imagery. Check the CRS of both.")
        if not self.pixels.road_pixels:
            raise InputError("The labels hold no road on the imagery. Check their CRS and values.")
        break_even = self.pixels.break_even() if with_break_even else None
        return Scores(
            self._km2, break_even=break_even, **self.pixels.scores(), **self._network.scores()
        )

    def _add_block(self, grid: Grid, probability: Array, labels: Array) -> Array:
        errors = self.pixels.add(probability, labels, min(grid.pixel_m))
        ignored = errors == NO_DATA
        self._km2 += int(np.count_nonzero(~ignored)) * grid.pixel_km2
        feedback = self._feedback
        truth = lines_of(grid, as_probability(labels), ignored, feedback)
        found = lines_of(grid, probability, ignored, feedback, self._threshold, self._bridges)
        self._network.add(found, truth)
        self.offsets.append(
            find_offset(truth, grid, lambda part: part.of(probability), feedback).offset
        )
        return errors


def _pixel_m(pair: Pair) -> float:
    """A mask is scored at its own resolution."""
    mask = pair.imagery
    with open_raster(mask.path, mask.label) as dataset:
        return min(grid_of(dataset, mask.label, mask.crs, mask.pixel_size_m).pixel_m)


def _model_blocks(
    predictor: Predictor, feedback: Feedback, best: bool, scene: Scene, blocks: list[Window]
) -> Blocks:
    with closing(predictor.blocks(scene, blocks, feedback, best)) as found:
        yield from ((block, maps[0]) for block, maps in found)


def _mask_blocks(scene: Scene, blocks: list[Window]) -> Blocks:
    mask = Labels(scene.imagery.path, scene.imagery.crs, name=scene.imagery.name)
    with MaskLabels(Pair(scene.imagery), mask, find_rule([mask]), scene.grid) as values:
        for block in blocks:
            yield block, as_probability(values.read(block))
