"""Reads imagery together with its labels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import shapely
from pyogrio.errors import DataSourceError

from ..geo.grid import Array, Window
from ..geo.shapes import covered
from ..geo.vectors import layers_of_geometries
from ..imagery.opening import open_raster
from ..imagery.scene import Scene
from ..inputs import Area, Classes, Labels, Pair
from ..shared.errors import InputError
from ..shared.events import Feedback
from . import UNLABELLED
from .corrections import CorrectionPixels
from .features import FeatureLabels
from .folders import RASTER_SUFFIXES, VECTOR_SUFFIXES
from .mask_values import MaskRule, find_rule
from .masks import MaskLabels
from .remarks import Remarks

#: Imagery around lone corrections, which gives the network their surroundings.
CONTEXT_PX = 128


class LabelledScene(ExitStack):
    """`window` spans all that is labelled, on the scene's grid."""

    def __init__(self, pair: Pair, rule: MaskRule, resolution_m: float, remarks: Remarks) -> None:
        super().__init__()
        if pair.labels is None and pair.corrections is None:
            raise InputError(f"{pair.imagery.label} has no labels. Choose some.")
        with ExitStack() as opened:
            area = pair.area or (None if pair.labels else _corrected_area(pair))
            self.scene = opened.enter_context(Scene(pair.imagery, resolution_m, area))
            grid, window = self.scene.grid, self.scene.window
            self._corrections = CorrectionPixels(pair.corrections, grid)
            self._base: MaskLabels | FeatureLabels | None = None
            if pair.labels and is_vector(pair.labels):
                self._base = FeatureLabels(pair.labels, grid, window, remarks)
                _refuse_astray(self._base.misses, pair.labels, pair)
            elif pair.labels:
                self._base = opened.enter_context(MaskLabels(pair, pair.labels, rule, grid))
                _refuse_astray(self._base.misses(window), pair.labels, pair)
            self.push(opened.pop_all())
        boxes = shapely.bounds(self._corrections.shapes) + CONTEXT_PX * np.array([-1, -1, 1, 1])
        bounds = shapely.total_bounds([self.scene.window.box, *shapely.box(*boxes.T)])
        self.window = Window.covering(*bounds).clipped(grid.window)

    @property
    def features(self) -> FeatureLabels | None:
        return self._base if isinstance(self._base, FeatureLabels) else None

    def blocks(self, most_px: int) -> list[Window]:
        """Pieces of the window, without those that cannot hold labels."""
        return [
            block
            for block in self.window.split(most_px)
            if self._corrections.touch(block.box)
            or (self._base and self.scene.region.intersects(block.box))
        ]

    def labels(self, window: Window) -> Array:
        labels = self._corrections.read(window)
        if self._base is not None:
            open_ground = (labels == UNLABELLED) & covered(self.scene.region, window)
            np.copyto(labels, self._base.read(window), where=open_ground)
        return labels


def labelled_scenes(
    pairs: Sequence[Pair], resolution_m: float, feedback: Feedback | None = None
) -> Iterator[LabelledScene]:
    """Each pair in turn. Masks with the same choice of classes are all read by one rule."""
    masks: dict[Classes, list[Labels]] = {}
    for pair in pairs:
        if pair.labels and not is_vector(pair.labels):
            masks.setdefault(pair.labels.classes, []).append(pair.labels)
    rules, remarks = {choice: find_rule(group) for choice, group in masks.items()}, Remarks()
    for pair in pairs:
        rule = rules.get(pair.labels.classes if pair.labels else Classes(), MaskRule())
        with LabelledScene(pair, rule, resolution_m, remarks) as scene:
            yield scene
    remarks.tell(feedback or Feedback())


def is_vector(labels: Labels) -> bool:
    """By content, as a GeoPackage may be either. One that cannot be read goes by its suffix."""
    suffix = Path(labels.path).suffix.lower()
    if suffix not in RASTER_SUFFIXES:
        with suppress(DataSourceError):
            return bool(layers_of_geometries(labels.path))
        with suppress(InputError), open_raster(labels.path, labels.label):
            return False
    return suffix in VECTOR_SUFFIXES


def _refuse_astray(misses: bool, labels: Labels, pair: Pair) -> None:
    if misses:
        raise InputError(
            f"The labels in {labels.label} do not overlap the imagery, {pair.imagery.label}. "
            "Check the CRS of both, and that they belong together."
        )


def _corrected_area(pair: Pair) -> Area:
    area = CorrectionPixels.extent(str(pair.corrections))
    if area is None:
        raise InputError(
            f"There are no corrections for {pair.imagery.label} yet. Correct the roads in an area "
            "and sign it off."
        )
    return area
