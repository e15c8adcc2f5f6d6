"""From labelled imagery to what a run needs: the training store, and the ground to judge it on."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from ..geo.grid import Array
from ..inference.predictor import load_predictor
from ..inference.scales import model_for_pairs
from ..inputs import Dataset, Pair
from ..labels.pairs import is_vector
from ..model.file import Model, open_model
from ..requests import Train
from ..shared.description import Description
from ..shared.errors import OffsetError, TooFewLabelsError
from ..shared.events import Feedback, Notice
from ..shared.offset import Offset
from ..shared.serial import from_plain
from ..shared.staging import staged_file
from ..shared.verdict import LEAST_BLOCKS
from . import holdout, restraint
from .disagreement import Comparer
from .holdout import LabelledBlock
from .review import Review
from .store import Store, write_store

TRAINING_STORE, PREPARED_FILE = "train", "prepared.npz"
#: A fifth of the corrections may be set aside, if that is enough to judge by.
LEAST_CORRECTED_BLOCKS = 5 * LEAST_BLOCKS
PIXELS_A_POINT = 16
Pairs = Sequence[Sequence[Pair]]


@dataclass(frozen=True)
class Findings:
    """What the starting model made of the labels."""

    #: Of the road lines among them.
    offset: Offset | None = None
    #: Their number, if the labels are otherwise the starting model's own.
    corrections: int = 0
    #: By what share they lengthened its roads.
    growth: float = 0.0
    #: The ground to judge on has such labels.
    judged_on_own: bool = False


@dataclass(frozen=True)
class Prepared:
    findings: Findings
    #: Validation blocks (N, side, side, channels).
    frames: Array
    #: Rows of (chunk, column, row), where the labels to train on and the starting model disagree.
    focus: Array


@dataclass(frozen=True)
class Preparation:
    request: Train
    pairs: Pairs
    checked: Pairs
    start: Model | None
    description: Description
    feedback: Feedback
    most_km2: float = math.inf

    @property
    def comparer(self) -> Comparer:
        threshold = (self.start.description if self.start else self.description).threshold
        return Comparer(self.description.resolution_m, threshold)

    def in_folder(self, folder: Path) -> Prepared:
        """Writes the training store, unless an earlier attempt did."""
        if not (folder / PREPARED_FILE).exists():
            made = self._make(folder)
            text = json.dumps(asdict(made.findings))
            with staged_file(folder / PREPARED_FILE) as partial:
                np.savez(partial, findings=text, frames=made.frames, focus=made.focus)
        with np.load(folder / PREPARED_FILE) as saved:
            findings = from_plain(Findings, json.loads(str(saved["findings"])))
            return Prepared(findings, saved["frames"], saved["focus"])

    def _make(self, folder: Path) -> Prepared:
        request, tile_px = self.request, self.description.tile_px
        store, offset, own = self._stored(folder / TRAINING_STORE, request.datasets, self.pairs)
        only_own = len(own) == len(self.pairs)
        source = store
        if self.checked:
            source, _, own_checked = self._stored(folder / "val", request.validation, self.checked)
            judged_on_own = len(own_checked) == len(self.checked)
        places, frame_px = holdout.blocks_in(source, tile_px, request.seed, small=only_own)
        most_tiles = int(np.clip(24 * request.minutes, 128, 512))
        most = most_tiles // (1 if frame_px == tile_px else 4)
        if self.checked:
            frames = holdout.cut_tiles(source, places[:most], frame_px)
        else:
            # Labels that were made apart from the starting model are the better judge.
            apart = [place for place in places if place.chunk.dataset not in own]
            if holdout.problem_with(apart) and (problem := holdout.problem_with(places)):
                raise TooFewLabelsError(problem)
            judged_on_own = bool(own and holdout.problem_with(apart))
            chosen = self._among_own(store, places, most) if judged_on_own else None
            frames = holdout.hold_out(store, chosen or holdout.choose(apart, most), frame_px)
        focus, count = self._focus(store)
        growth = fmean(own.values()) if only_own else 0.0
        findings = Findings(offset, count if only_own else 0, growth, judged_on_own)
        return Prepared(findings, frames, focus)

    def _stored(
        self, folder: Path, datasets: Sequence[Dataset], pairs: Pairs
    ) -> tuple[Store, Offset | None, dict[int, float]]:
        """Also gives its lines' offset, and the growth of each dataset of corrections."""
        offset = self._write(folder, pairs)
        store, own = Store(folder, writable=True), {}
        places = holdout.places_in(store, self.description.tile_px, 0)
        for index, dataset in enumerate(datasets):
            its = [place for place in places if place.chunk.dataset == index]
            # Background alone is useful beside other datasets, but one that misses is a mistake.
            if problem := holdout.problem_with(its and places, holding_out=False):
                raise TooFewLabelsError(
                    f"{dataset.folder}: {problem}" if dataset.folder else problem
                )
            chunks = [store[chunk] for chunk in store.chunks if chunk.dataset == index]
            is_corrected = all(pair.corrections for pair in pairs[index])
            could_be_own = self.start and not any(map(has_features, pairs[index]))
            if could_be_own and self.comparer.are_own(chunks, is_corrected):
                own[index] = restraint.growth_in(chunks, self.comparer.threshold)
            for pixels in chunks:
                self.feedback.check()
                if own.get(index, 0) >= restraint.MISSING_MUCH:
                    self.comparer.unlabel_doubts(pixels)
                if self.description.surface:
                    self.comparer.unteach_surface(pixels)
        return store, offset, own

    def _write(self, folder: Path, pairs: Pairs) -> Offset | None:
        """From ImageNet, the bundled model reviews road layers."""
        judge, resolution_m, feedback = self.start, self.description.resolution_m, self.feedback
        every = [pair for dataset in pairs for pair in dataset]
        if judge is None and not any(map(has_features, every)):
            write_store(folder, pairs, resolution_m, feedback)
            return None
        judge = judge or model_for_pairs(open_model(), every)
        with load_predictor(judge, self.request.device) as predictor:
            review = Review(predictor, feedback, self.most_km2)
            write_store(folder, pairs, resolution_m, feedback, review)
        if not review.offsets:
            return None
        if (offset := Offset.pooled(review.offsets)).too_far:
            raise OffsetError(offset.describe("The road lines"))
        if offset.is_evident:
            feedback.emit(Notice(f"{offset.describe('Your lines')} Training corrects for that."))
        return offset

    def _among_own(
        self, store: Store, places: Sequence[LabelledBlock], most: int
    ) -> list[LabelledBlock]:
        """Corrections are scarce, and are set aside only where enough can be to judge by."""
        corrected_px: dict[LabelledBlock, int] = {}
        for chunk, its in groupby(sorted(places, key=_offset_of), lambda place: place.chunk):
            corrections = self.comparer.corrections(store[chunk])
            corrected_px |= {place: int(place.window.of(corrections).sum()) for place in its}
        corrected = [place for place in places if corrected_px[place] >= holdout.LEAST_ROAD_PX]
        if len(corrected) >= LEAST_CORRECTED_BLOCKS:
            return corrected[: min(most, len(corrected) // 5)]
        # A block that only a drawn line crosses says little of what the model has kept.
        with_road = [place for place in places if place.road_px >= holdout.LEAST_ROAD_PX]
        fullest_px = max(place.labelled_px for place in with_road)
        full = [place for place in with_road if place.labelled_px > fullest_px / 2]
        untouched = [place for place in full if not corrected_px[place]]
        return holdout.choose(untouched or [min(full, key=corrected_px.__getitem__)], most)

    def _focus(self, store: Store) -> tuple[Array, int]:
        """Points where the labels and the starting model disagree, and how many such places."""
        points, count = [np.empty((0, 3), int)], 0
        for number, chunk in enumerate(store.chunks if self.start else ()):
            self.feedback.check()
            corrections = self.comparer.corrections(store[chunk])
            count += cv2.connectedComponents(corrections.view(np.uint8))[0] - 1
            places = np.argwhere(corrections)[::PIXELS_A_POINT, ::-1]
            points.append(np.insert(places, 0, number, axis=1))
        return np.concatenate(points), count


def _offset_of(place: LabelledBlock) -> int:
    return place.chunk.offset


def has_features(pair: Pair) -> bool:
    return pair.labels is not None and is_vector(pair.labels)
