"""Sets each scene's labels beside the starting model's own prediction, before they are stored.

A user's road layer is often some metres off, and may lack whole districts. Taught as it is, it
would make the model blur roads and miss them.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress

import cv2
import numpy as np
import shapely

from ..geo.grid import Array, Grid, Window
from ..imagery.resampling import resample
from ..imagery.scene import Scene
from ..inference.predictor import Predictor
from ..inputs import Area
from ..labels import NOT_ROAD, ROAD, UNLABELLED
from ..labels.pairs import LabelledScene
from ..roads.offset import NO_SHIFTS, find_offset
from ..shared.errors import InputError
from ..shared.events import Feedback, Notice
from ..shared.levels import CERTAIN, NO_DATA
from ..shared.offset import Offset

#: A district is unmapped if the layer has less than this share of the road found in it.
DISTRICT_M, CELL_M, LEAST_MAPPED = 750, 25, 0.2
#: Long straight lines get a vertex this often, so that they can follow an offset that varies.
BEND_M = 100


class Review:
    """`most_km2` limits the ground that is taken from a road layer's scene."""

    def __init__(self, predictor: Predictor, feedback: Feedback, most_km2: float) -> None:
        self._predictor, self._feedback, self._most_km2 = predictor, feedback, most_km2
        #: One for each scene whose labels are road lines.
        self.offsets: list[Offset] = []

    def __call__(
        self, labelled: LabelledScene, blocks: list[Window]
    ) -> Iterator[tuple[Window, Array]]:
        """Each block with three channels: labels, and the starting model's road and surface."""
        grid, features = labelled.scene.grid, labelled.features
        lines = features.road_lines if features else np.empty(0, object)
        if len(lines):
            blocks = _some_with_lines(blocks, lines, grid, self._most_km2)
        maps = _StartMaps(self._predictor, labelled.scene, blocks, self._feedback)
        if features and len(lines):
            shifts, offset = find_offset(lines, grid, maps.road, self._feedback, labelled.window)
            self.offsets.append(offset)
            if offset.too_far:
                name = labelled.scene.imagery.label
                self._feedback.emit(Notice(f"{name} is left out, as its labels do not match it."))
                return
            if shifts is not NO_SHIFTS:
                features.move(lambda parts: shifts.onto_imagery(shapely.segmentize(parts, BEND_M)))
        for block in blocks:
            labels, start = labelled.labels(block), maps.of(block)
            if len(lines):
                labels[_unmapped(labels, start[..., 0], min(grid.pixel_m))] = UNLABELLED
            yield block, np.dstack([labels, start])


class _StartMaps:
    """The model sees the imagery as it does in an extraction. Its maps are kept compressed."""

    def __init__(
        self, predictor: Predictor, scene: Scene, blocks: list[Window], feedback: Feedback
    ) -> None:
        self._blocks: dict[Window, bytes] = {}
        with ExitStack() as stack:
            seen, resolution_m = scene, predictor.model.description.resolution_m
            if not math.isclose(resolution_m, min(scene.grid.pixel_m), rel_tol=0.02):
                area = Area(scene.grid.to_map(scene.region).wkt, scene.grid.crs)
                with suppress(InputError):  # imagery too coarse for it is seen on the new grid
                    seen = stack.enter_context(Scene(scene.imagery, resolution_m, area))
            windows = [_window_on(seen.grid, scene.grid.cut(block)) for block in blocks]
            found = stack.enter_context(closing(predictor.blocks(seen, windows, feedback)))
            for block, (window, maps) in zip(blocks, found, strict=True):
                if len(blocks) > 1:
                    feedback.progress("Running the starting model", len(self._blocks) / len(blocks))
                pair = np.dstack([maps[0], maps[-1]])
                pair = _resampled(pair, seen.grid.cut(window), scene.grid.cut(block))
                self._blocks[block] = zlib.compress(pair.tobytes(), 1)

    def of(self, block: Window) -> Array:
        pair = np.frombuffer(zlib.decompress(self._blocks[block]), np.uint8)
        return pair.reshape(*block.shape, 2)

    def road(self, window: Window) -> Array:
        road = np.full(window.shape, NO_DATA, np.uint8)
        for block in self._blocks:
            if not (part := block.clipped(window)).empty:
                road[part.within(window)] = self.of(block)[part.within(block)][..., 0]
        return road


def _window_on(grid: Grid, other: Grid) -> Window:
    return Window.covering(*grid.to_pixels(other.footprint(), other.crs).bounds).clipped(
        grid.window
    )


def _resampled(maps: Array, source: Grid, target: Grid) -> Array:
    found = resample(lambda part: (part.of(maps), part.of(maps)[..., 0] != NO_DATA), source, target)
    if found is None:
        return np.full((*target.window.shape, 2), NO_DATA, np.uint8)
    return np.where(found[1][..., None], found[0], np.uint8(NO_DATA))


def _some_with_lines(blocks: list[Window], lines: Array, grid: Grid, km2: float) -> list[Window]:
    """Spread evenly along the lines, so that a block with more road is the likelier."""
    areas_km2 = [block.width * block.height * grid.pixel_km2 for block in blocks]
    if sum(areas_km2) <= km2:
        return blocks
    in_pixels = grid.metres_to_pixels(lines)
    index = shapely.STRtree(in_pixels)
    lengths = [
        shapely.length(shapely.clip_by_rect(in_pixels[index.query(one.box)], *one.box.bounds)).sum()
        for one in blocks
    ]
    count, along = math.ceil(km2 / max(areas_km2)), np.cumsum(lengths)
    chosen = np.searchsorted(along, (np.arange(count) + 0.5) / count * along[-1])
    return [blocks[number] for number in np.unique(chosen)]


def _unmapped(labels: Array, start: Array, pixel_m: float) -> Array:
    """Background in districts where the model finds streets, and the layer has next to none."""
    size = [max(1, round(side * pixel_m / CELL_M)) for side in labels.shape[::-1]]
    found = (start > CERTAIN // 2) & (start != NO_DATA) & (labels <= ROAD)

    def cells_around(road: Array, least_share: float) -> Array:
        share = cv2.resize(road.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        has_road, reach = (share > least_share).astype(np.float32), DISTRICT_M // CELL_M | 1
        return cv2.boxFilter(has_road, -1, (reach, reach), normalize=False)

    # A few cells are let off, so that a stray find does not void a whole district.
    lacking = cells_around(labels == ROAD, 0) + 1 < LEAST_MAPPED * cells_around(found, 0.15)
    pixels = cv2.resize(lacking.view(np.uint8), labels.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return (pixels > 0) & (labels == NOT_ROAD)
