"""The one reader of imagery, for extraction, training and evaluation."""

from __future__ import annotations

import math
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from ..geo import ground
from ..geo.grid import Array, Grid, Window
from ..inputs import Area, Imagery
from ..shared.errors import InputError
from ..shared.imagery_rules import MOST_KM2, SURVEY_STEP, refuse_coarse
from . import placement
from .bands import Bands
from .fill import WithoutFill
from .flat_regions import find_fill
from .opening import grid_of, open_raster, reading, room_for_rows
from .resampling import resample
from .stretch import ContrastStretch

#: Resampling is done in fixed cells, so that a pixel's value does not depend on what was asked.
CELL_PX = 256
#: Fill is looked for in pictures of at most this size.
COARSE_PX = 800
#: On the model's grid: a row of blocks with its tiles' overhang.
ROWS_IN_USE = 1536
#: Of the source, once fill is looked for: a cell with its margins, and the rows in use.
ROWS_SURVEYED = 4096
#: Roughness below this is taken for terrain, not a picture.
SMOOTHEST_PICTURE = 0.012
LENGTH_UNITS = {"m", "metre", "metres", "meter", "meters", "ft", "foot", "feet", "us survey foot"}


class Patch(NamedTuple):
    """uint8 RGB (H, W, 3), and where it holds data (H, W)."""

    rgb: Array
    valid: Array


class Scene(ExitStack):
    """Imagery as 8-bit RGB at a model's resolution.

    `grid` spans the whole layer, whatever was asked for. `region` is the asked area in that
    grid's pixels, and `window` the box around it. One thread at a time may read.
    """

    def __init__(self, imagery: Imagery, resolution_m: float, area: Area | None = None) -> None:
        super().__init__()
        self.imagery = imagery
        #: Opens the same scene again, for another thread.
        self.reopened = partial(Scene, imagery, resolution_m, area)
        with ExitStack() as opened, reading(imagery.label):
            dataset = opened.enter_context(open_raster(imagery.path, imagery.label))
            source = grid_of(dataset, imagery.label, imagery.crs, imagery.pixel_size_m)
            region = placement.region_of(source, area, imagery.label)
            source = placement.localised(source, region)
            crs_name = ground.parse_crs(source.crs).name if source.crs else ""
            refuse_coarse(1000 * source.pixel_km2**0.5, resolution_m, imagery.label, crs_name)
            _refuse_vast(source, region, imagery.label)
            self.grid = placement.model_grid(source, region, resolution_m)
            asked = self.grid.to_pixels(region, source.crs)
            self.window = _box_around(asked).clipped(self.grid.window)
            held = placement.held_by(dataset, source, region)
            self.region = self.grid.to_pixels(held, source.crs)
            shapely.prepare(self.region)
            self.files: list[str] = [imagery.path, *dataset.files]
            self._bands = Bands(dataset, imagery)
            #: Which bands are used, and why, for people to read.
            self.bands = str(self._bands.choice)
            if (level := _best_overview(dataset, source, resolution_m)) is not None:
                overview = open_raster(imagery.path, imagery.label, overview_level=level)
                dataset = opened.enter_context(overview)
                source = source.resized(dataset.width, dataset.height)
            opened.enter_context(
                room_for_rows(dataset, ROWS_IN_USE * resolution_m / source.pixel_m[1])
            )
            self._source = source
            self._dataset, self._survey, self._surveyed = dataset, None, False
            if imagery.survey is not None:
                self._survey = opened.enter_context(open_raster(imagery.survey, imagery.label))
            self._read_source = WithoutFill(
                partial(self._bands.read, dataset), self._coarse, source
            )
            self._cell = lru_cache(maxsize=256)(self._make_cell)
            self._raw_cell = lru_cache(maxsize=192)(self._make_raw_cell)
            self._stretch = ContrastStretch(self.grid.window, self._sample)
            self._refuse_terrain(dataset)
            self.push(opened.pop_all())
        self.callback(self._cell.cache_clear)
        self.callback(self._raw_cell.cache_clear)

    @property
    def area_km2(self) -> float:
        return float(self.region.area * self.grid.pixel_km2)

    def read(self, window: Window) -> Patch:
        """Any window. Past the layer's edges the imagery is mirrored."""
        read = lru_cache(maxsize=1)(self._read_inside)
        rgb = window.take_mirrored(self.grid.window, lambda inside: read(inside).rgb)
        return Patch(rgb, window.take_mirrored(self.grid.window, lambda inside: read(inside).valid))

    def _read_inside(self, window: Window) -> Patch:
        with reading(self.imagery.label):
            if self._bands.is_8bit and self.grid == self._source:
                return Patch(*self._read_source(window))
            whole = Patch(np.empty((*window.shape, 3), np.uint8), np.empty(window.shape, bool))
            for cell in window.cells(CELL_PX):
                cell = cell.clipped(self.grid.window)
                part = cell.clipped(window)
                for target, array in zip(whole, self._cell(cell), strict=True):
                    target[part.within(window)] = array[part.within(cell)]
            return whole

    def _make_cell(self, cell: Window) -> Patch:
        if self._bands.is_8bit:
            return Patch(*self._make_raw_cell(cell))
        values, valid = self._raw_cell(cell)
        return Patch(self._stretch(values, cell), valid)

    def _make_raw_cell(self, cell: Window) -> tuple[Array, Array]:
        found = resample(self._read_source, self._source, self.grid.cut(cell))
        return found or (np.zeros((*cell.shape, 3), np.uint8), np.zeros(cell.shape, bool))

    def _coarse(self, window: Window) -> tuple[Array, Array, int]:
        """A window of the source at every so many pixels, and that step."""
        if self._survey is None:
            if not self._surveyed:
                self._surveyed = True
                self.enter_context(room_for_rows(self._dataset, ROWS_SURVEYED))
            step = math.ceil(max(window.shape) / COARSE_PX)
            return *self._bands.read(self._dataset, window, step), step
        small = Window.covering(*np.divide(window.box.bounds, SURVEY_STEP))
        return *self._bands.read(self._survey, small), SURVEY_STEP

    def _sample(self, window: Window) -> tuple[Array, Array]:
        """A quarter of the window's cells side by side, or all if those hold few valid pixels."""
        if self._survey is not None:
            return self._sample_survey(window)
        cells = list(window.blocks(CELL_PX))
        for stride in (2 if len(cells) > 16 else 1, 1):
            rows: dict[int, list[tuple[Array, Array]]] = {}
            for cell in cells:
                if (cell.col | cell.row) // CELL_PX % stride == 0:
                    rows.setdefault(cell.row, []).append(self._raw_cell(cell))
            values, valid = (
                np.vstack(
                    [np.hstack([one[part][::2, ::2] for one in row]) for row in rows.values()]
                )
                for part in (0, 1)
            )
            if valid.sum() > 10_000:
                break
        return values, valid

    def _sample_survey(self, window: Window) -> tuple[Array, Array]:
        outline = self._source.to_pixels(self.grid.cut(window).footprint(), self.grid.crs)
        values, valid, step = self._coarse(
            Window.covering(*outline.bounds).clipped(self._source.window)
        )
        for fill in find_fill(values, valid, step, self._read_source.least_px, (1, 1, 1, 1)):
            valid &= ~fill.where
        return values, valid

    def _refuse_terrain(self, dataset: Any) -> None:
        if self._bands.is_8bit or len(self._bands.indexes) > 1:
            return
        unit = (dataset.units[self._bands.indexes[0] - 1] or "").lower()
        centre = self.region.representative_point()
        spot = Window(int(centre.x), int(centre.y), 0, 0).grown(256).clipped(self.grid.window)
        if unit in LENGTH_UNITS or _roughness(*self._make_raw_cell(spot)) < SMOOTHEST_PICTURE:
            raise InputError(
                f"{self.imagery.label} looks like an elevation model or another surface, not a "
                "picture of the ground. Choose aerial or satellite imagery."
            )


def fill_holes(rgb: Array, valid: Array) -> Array:
    """Mirror the ground into no-data, as past the layer's edges, so that roads run on to it."""
    if valid.all() or not valid.any():
        return rgb
    mean = np.array(cv2.mean(rgb, valid.astype(np.uint8))[:3]).astype(np.uint8)
    _, nearest = cv2.distanceTransformWithLabels(
        (~valid).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    rows, cols = (
        (2 * edge[nearest.astype(int) - 1] - own).astype(np.float32)
        for edge, own in zip(np.nonzero(valid), np.indices(valid.shape), strict=True)
    )
    plain = np.where(valid[..., None], rgb, mean)
    return np.asarray(cv2.remap(plain, cols, rows, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE))


def _roughness(values: Array, valid: Array) -> float:
    """Fine detail (at 2 px, so that enlarged imagery still has it) as a share of the range."""
    band, valid = values[::2, ::2, 0].astype(np.float32), valid[::2, ::2]
    inner = cv2.erode(valid.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if inner.sum() < 100:
        return np.inf
    low, high = np.percentile(band[inner], (1, 99))
    if np.isin(band[inner], (low, high)).mean() > 0.95:  # a mask, or blank ground
        return np.inf
    detail = np.abs(cv2.Laplacian(band, cv2.CV_32F))[inner].mean()
    return float(detail / (high - low))


def _box_around(region: shapely.Geometry) -> Window:
    """The pixels whose centres it can hold. A rim of no-data would bend the ends of the lines."""
    tight = Window.covering(*np.add(region.bounds, (0.499, 0.499, -0.499, -0.499)))
    return Window.covering(*region.bounds) if tight.empty else tight


def _refuse_vast(source: Grid, region: Any, label: str) -> None:
    km2 = source.to_pixels(region).envelope.area * source.pixel_km2
    if km2 > MOST_KM2:
        raise InputError(
            f"The area of {label} spans {km2:,.0f} km², past the limit of {MOST_KM2:,} km² for one "
            "job. Check its CRS, or choose a smaller area."
        )


def _best_overview(dataset: Any, source: Grid, resolution_m: float) -> int | None:
    """The coarsest overview that is still as fine as the model's grid."""
    fine_enough = [
        level
        for level, factor in enumerate(dataset.overviews(1))
        if factor * max(source.pixel_m) <= resolution_m * 1.01
    ]
    return max(fine_enough, default=None)
