"""Reads a layer through QGIS at the model's resolution, into files for the engine.

Credentials, proxies and drivers so stay with QGIS.
"""

from __future__ import annotations

import math
import shutil
from pathlib import Path

import numpy as np
from qgis.core import QgsGeometry, QgsRasterLayer

from ...dpbfn.inputs import Imagery
from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback, Notice
from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.imagery_rules import CELL_MARGIN_PX, CELL_PX, SURVEY_STEP, refuse_coarse
from ...dpbfn.shared.pixel_rules import flat_runs
from ..common import tr
from .chunks import FetchedChunk, write_chunk, write_mosaic
from .geometry import Ground
from .provider_reader import ProviderReader
from .zoom_levels import TILE_PX

CHUNK_PX = 1024
#: A tile of the model that touches the area may reach this far beyond it.
CONTEXT_PX = 256
ASK_ABOVE_TILES, MOST_TILES = 2_000, 200_000
#: Pixel sizes are powers of this, so that nearby views share one grid.
SCALE_STEP = 1.05


class Fetch:
    """Made on the main thread, and run once on any.

    The mosaic of a file spans all of it, with pixels only near the region. A survey of the ground
    around gives the engine the same stretch and fill in every view. `coarsest_m` is the coarsest
    resolution that the model works at.
    """

    def __init__(
        self,
        layer: QgsRasterLayer,
        imagery: Imagery,
        region: QgsGeometry,
        ground: Ground,
        resolution_m: float,
        coarsest_m: float,
    ) -> None:
        self._imagery, self._region = imagery, QgsGeometry(region)
        across, down = (
            SCALE_STEP ** round(math.log(resolution_m / unit_m, SCALE_STEP))
            for unit_m in (ground.across_m, ground.up_m)
        )
        self._step, self._resolution_m = (across, down), resolution_m
        refuse_coarse(finest_pixel_m(layer, ground) or 0, resolution_m, layer.name())
        box = region.boundingBox().buffered(CONTEXT_PX * max(self._step)).intersect(layer.extent())
        self._reader = reader = ProviderReader(
            layer, imagery, (across, coarsest_m / ground.across_m)
        )
        self._box = FetchedChunk.of(box, self._step)
        self._whole = (
            self._box if reader.is_picture else FetchedChunk.of(layer.extent(), self._step)
        )
        self.bands = reader.bands
        # A service may have only levels far finer than the model's. QGIS caches 256 tiles.
        finer = 1 if reader.zooms is None else across / reader.zooms.best
        self._chunk_px = CHUNK_PX >> max(0, round(math.log2(finer)))
        reach = (CONTEXT_PX + self._chunk_px / 2) * max(self._step)
        fetched = region.buffer(reach, 2).intersection(QgsGeometry.fromRect(box))
        self.disk_mb = 4 * fetched.area() / (across * down) / 1e6
        # The tiles at its outline lie half outside it.
        sides = [TILE_PX * one for one in (self._step if finer == 1 else (across / finer,) * 2)]
        self.tiles = round(fetched.area() / math.prod(sides) + fetched.length() / sum(sides) + 1)
        if reader.is_remote and self.tiles > MOST_TILES:
            raise InputError(
                tr(
                    "This area of {0} is about {1:,} tiles to download, past the limit of {2:,}. "
                    "Zoom in, or choose a smaller area."
                ).format(layer.name(), self.tiles, MOST_TILES)
            )
        self.name = fingerprint(layer.source(), imagery, region.asWkt(), resolution_m)

    def run(self, home: Path, feedback: Feedback) -> Imagery:
        """Chunks that an earlier attempt finished in `home` are kept."""
        folder = home / self.name
        folder.mkdir(parents=True, exist_ok=True)
        mosaic, survey, chunks = folder / "imagery.vrt", folder / "survey.vrt", self._chunks()
        with self._reader:
            paths, needs_survey = self._fetch_all(chunks, mosaic, feedback)
            if needs_survey and not (self._reader.is_picture or survey.exists()):
                self._survey(chunks, survey, feedback)
        if not mosaic.exists():  # last, so that it stands for a finished fetch
            write_mosaic(mosaic, paths, self._whole.extent(self._step))
        return Imagery(
            str(mosaic),
            self._imagery.crs,
            pixel_size_m=self._imagery.pixel_size_m and self._resolution_m,
            origin_px=self._whole[:2],
            name=self._imagery.name,
            survey=str(survey) if survey.exists() else None,
        )

    def discard(self, home: Path) -> None:
        shutil.rmtree(home / self.name, ignore_errors=True)

    def _fetch_all(
        self, chunks: list[FetchedChunk], mosaic: Path, feedback: Feedback
    ) -> tuple[list[Path], bool]:
        """The files, and whether the engine needs a survey: to stretch, or to judge flat ground."""
        reader, paths, holes, needs_survey = self._reader, [], 0, False
        for index, chunk in enumerate(chunks):
            feedback.progress(tr("Reading the imagery"), index / len(chunks))
            path = mosaic.with_name(f"{chunk.left}_{chunk.top}.tif")
            if path.exists():
                paths.append(path)
                needs_survey |= not mosaic.exists()
                continue
            if reader.zooms is not None:
                reader.zooms.probe(self._region, feedback)
            mosaic.unlink(missing_ok=True)
            box = chunk.extent(self._step)
            bands, valid, doubtful = reader.read(box, *chunk.size, feedback)
            if doubtful:
                holes += int(valid.size - valid.sum())
                if not valid.any():  # its made-up bands could not join the others
                    continue
                path = path.with_suffix(".holes.tif")  # to be tried again another time
            write_chunk(path, box.xMinimum(), box.yMaximum(), self._step, bands, valid)
            paths.append(path)
            needs_survey |= bands.dtype != np.uint8 or flat_runs(bands.T, valid.T).any()
        if not paths:
            raise reader.server.refusal()
        self._tell(holes / sum(math.prod(chunk.size) for chunk in chunks), feedback)
        return paths, needs_survey

    def _tell(self, hole_share: float, feedback: Feedback) -> None:
        reader, label = self._reader, self._imagery.label
        if hole_share:
            notice = tr(
                "{0:.1%} of {1} here was blank or could not be fetched. That ground is no-data "
                "in the result. {2}"
            )
            feedback.emit(Notice(notice.format(hole_share, label, reader.server.answer).strip()))
        elif reader.zooms is not None and reader.zooms.used_coarser:
            notice = tr("{0} lacks tiles here at the best zoom level, so coarser ones were used.")
            feedback.emit(Notice(notice.format(label)))

    def _survey(self, chunks: list[FetchedChunk], survey: Path, feedback: Feedback) -> None:
        """Each cell that has a say in the chunks, with its margin."""
        whole, paths = self._whole, []
        near = (chunk.grown(CELL_PX // 2, whole).cells(CELL_PX, whole[:2]) for chunk in chunks)
        sheets = {cell.grown(CELL_MARGIN_PX, whole) for cells in near for cell in cells}
        corner = (whole.left - CELL_MARGIN_PX, whole.top - CELL_MARGIN_PX)
        pieces = {one.grown(0, whole) for sheet in sheets for one in sheet.cells(1024, corner)}
        step = (self._step[0] * SURVEY_STEP, self._step[1] * SURVEY_STEP)
        for index, piece in enumerate(sorted(pieces, key=lambda one: (one.top, one.left))):
            feedback.progress(tr("Reading the surroundings"), index / len(pieces))
            box = piece.extent(self._step)
            width, height = (math.ceil(px / SURVEY_STEP) for px in piece.size)
            bands, valid, doubtful = self._reader.read(box, width, height, feedback, smooth=False)
            if not doubtful:
                paths.append(survey.with_name(f"survey_{piece.left}_{piece.top}.tif"))
                write_chunk(paths[-1], box.xMinimum(), box.yMaximum(), step, bands, valid)
        if paths:
            width, height = (px + -px % SURVEY_STEP for px in whole.size)
            padded = whole._replace(right=whole.left + width, bottom=whole.top + height)
            write_mosaic(survey, paths, padded.extent(self._step))

    def _chunks(self) -> list[FetchedChunk]:
        """Those near the region."""
        box, reach = self._box, CONTEXT_PX * max(self._step)
        chunks = (cell.grown(0, box) for cell in box.cells(self._chunk_px, box[:2]))
        return [
            one for one in chunks if self._region.intersects(one.extent(self._step).buffered(reach))
        ]


def finest_pixel_m(layer: QgsRasterLayer, ground: Ground) -> float | None:
    """None for a service that draws at any scale."""
    provider = layer.dataProvider()
    steps = provider.nativeResolutions()
    if provider.xSize() > 0:
        steps = [layer.rasterUnitsPerPixelX()]
    return min(steps) * ground.across_m if steps else None
