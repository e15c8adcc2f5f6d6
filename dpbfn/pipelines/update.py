"""Brings a road layer up to date: learn from it, extract, and offer the streets that it lacks."""

from __future__ import annotations

import time
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

import shapely

from ..geo import ground, longitudes
from ..geo.grid import Array, Grid
from ..geo.vector_writing import refuse_other_layers
from ..imagery.scene import Scene
from ..inference.scales import model_for
from ..labels.road_files import RoadFeatures, on_grid
from ..model.file import open_model
from ..requests import Extract
from ..roads.lines import Rows, read_rows
from ..roads.offset import find_offset
from ..roads.source import RoadSource, open_roads
from ..roads.updating import writing
from ..roads.updating.joins import in_layer
from ..roads.updating.layer import RoadLayer, Schema, holds_no_lines, read_lines
from ..roads.updating.offers import offers
from ..roads.updating.unseen import bare_ground, not_seen
from ..shared import updating as names
from ..shared.description import Description
from ..shared.editing import CONFIDENCE, LENGTH, WIDTH, Roads
from ..shared.errors import InputError, OffsetError, OutputError
from ..shared.events import Feedback
from ..shared.results import Extraction
from ..shared.staging import refuse_existing, scratch_in, staged
from ..shared.updating import Update, Updated
from .extract import extract

NEW_FIELDS = {LENGTH: float, WIDTH: float, CONFIDENCE: float}
LAYERS = (names.NEW_LAYER, names.NOT_SEEN_LAYER, names.MERGED_LAYER, names.ON_IMAGERY_LAYER)
#: Low, as learning takes the streets that the layer lacks for mistakes, and offers are sifted.
HIGHEST_THRESHOLD = 0.3
STAGE = "Comparing with your roads"


def update(request: Update, feedback: Feedback) -> Updated:
    began, folder = time.monotonic(), Path(request.output_dir)
    output, learnt = folder / names.UPDATE_FILE, folder / names.LEARNT_FILE
    _check_targets(request, output, learnt)
    schema = Schema(request.roads)
    with _scene(request, request.model) as scene:
        features = _read(request, schema, scene.grid.cut(scene.window))
    with staged(folder) as outputs, scratch_in(outputs) as scratch:
        model = request.model
        if has_learnt := request.learn and _learn(request, scratch / learnt.name, feedback):
            model = str((scratch / learnt.name).replace(outputs / learnt.name))
        found = _extract(request, model, scratch, feedback)
        with (
            open_roads(Roads(found.probability, corrections=request.corrections)) as source,
            _scene(request, model) as scene,
        ):
            changes = _Changes(request, schema, features, source, found, feedback)
            new = changes.write_new(outputs / output.name)
            unseen = changes.write_not_seen(outputs / output.name, scene)
        feedback.check()
    return Updated(
        str(output),
        *_totals(new),
        *_totals(unseen),
        changes.offset,
        changes.layer.splits_at_junctions,
        str(learnt) if has_learnt else None,
        found.area_km2,
        time.monotonic() - began,
    )


class _Changes:
    """Found lines are moved onto the layer, whose own lines stay where they are."""

    def __init__(
        self,
        request: Update,
        schema: Schema,
        features: RoadFeatures,
        source: RoadSource,
        extraction: Extraction,
        feedback: Feedback,
    ) -> None:
        self._request, self._source, self._feedback = request, source, feedback
        grid = self._grid = source.grid
        feedback.progress(STAGE, 0)
        layer = self.layer = RoadLayer(
            schema, features, lambda lines: grid.to_metres(on_grid(grid, lines, schema.crs))
        )
        self._shifts, self.offset = find_offset(
            layer.lines[layer.is_main], grid, source.read_probability, feedback
        )
        if self.offset.too_far:
            raise OffsetError(self.offset.describe(f"The lines of {request.roads.label}"))
        found = read_rows(str(extraction.roads))[1]
        found = Rows(self._onto_layer(found.lines), found.values)
        self._found = found.where(shapely.length(found.lines) > 0)

    def write_new(self, path: Path) -> Rows:
        request, layer, schema = self._request, self.layer, self.layer.schema
        self._feedback.progress(STAGE, 0.2)
        removed = self._onto_layer(self._source.edits.removed)
        streets = offers(self._found, layer, removed, self._feedback)
        lengths = [{LENGTH: round(line.length, 2)} for line in streets.lines]
        lines, joins = in_layer(streets.lines, layer, self._from_metres)
        new = writing.with_values(Rows(lines, streets.values), lengths)
        writing.write_rows(path, names.NEW_LAYER, new, NEW_FIELDS, schema.crs)
        if request.on_imagery:
            seen = Rows(self._from_metres(self._shifts.onto_imagery(streets.lines)), new.values)
            writing.write_rows(path, names.ON_IMAGERY_LAYER, seen, NEW_FIELDS, schema.crs)
        if request.merged:
            self._feedback.progress(STAGE, 0.5)
            writing.write_merged(path, request.roads, schema, lines, joins, self._feedback)
        return new

    def write_not_seen(self, path: Path, scene: Scene) -> Rows:
        """Service roads and tracks are left out, as the model is not taught to see them."""
        self._feedback.progress(STAGE, 0.7)
        layer, (main,) = self.layer, self.layer.is_main.nonzero()
        is_bare = partial(bare_ground, source=self._source, scene=scene, feedback=self._feedback)
        missed = list(not_seen(layer.lines[main], self._found.lines, self._shifts, is_bare))
        fields = writing.Fields({LENGTH: float})
        fields.include(layer, "layer_")
        rows = writing.path_rows([one.points for one in missed])
        rows = writing.with_values(rows, fields.values(layer, [main[one.line] for one in missed]))
        rows = Rows(self._from_metres(rows.lines), rows.values)
        writing.write_rows(path, names.NOT_SEEN_LAYER, rows, fields.types, layer.schema.crs)
        return rows

    def _onto_layer(self, on_map: Array) -> Array:
        return shapely.remove_repeated_points(self._shifts.onto_layer(self._grid.to_metres(on_map)))

    def _from_metres(self, lines: Array) -> Array:
        grid, crs, stored = self._grid, self.layer.schema.crs, self.layer.stored
        lines = ground.reproject(grid.to_map(grid.metres_to_pixels(lines)), grid.crs, crs)
        return longitudes.moved_near(lines, crs, stored[0].coords[0][0]) if len(stored) else lines


def _check_targets(request: Update, output: Path, learnt: Path) -> None:
    if Path(request.roads.path).resolve() == output.resolve():
        raise OutputError(f"{output} is the road layer itself. Choose another folder.")
    if not request.overwrite:
        refuse_existing(output, *[learnt][: request.learn])
    refuse_other_layers(output, *LAYERS)


def _description(request: Update, model: str) -> Description:
    return model_for(open_model(model), request.imagery, request.area).description


def _scene(request: Update, model: str) -> Scene:
    return Scene(request.imagery, _description(request, model).resolution_m, request.area)


def _read(request: Update, schema: Schema, grid: Grid) -> RoadFeatures:
    if schema.is_empty and not schema.is_copy:
        raise holds_no_lines(request.roads)
    features = read_lines(request.roads, grid)
    if features.misses:
        raise InputError(
            f"The lines of {request.roads.label} do not overlap the imagery, "
            f"{request.imagery.label}. Check the CRS of both, and that they belong together."
        )
    return features


def _learn(request: Update, output: Path, feedback: Feedback) -> bool:
    from .learn import learn_from_lines  # only this needs torch

    inputs = (request.imagery, request.roads, request.area, request.model)
    try:
        learnt = learn_from_lines(
            *inputs, output, feedback, request.device, corrections=request.corrections
        )
    except BaseException as error:
        # Its frames hold the training store open, and Windows cannot delete an open file.
        traceback.clear_frames(error.__traceback__)
        raise
    return learnt is not None


def _extract(request: Update, model: str, folder: Path, feedback: Feedback) -> Extraction:
    threshold = min(_description(request, model).threshold, HIGHEST_THRESHOLD)
    job = Extract(request.imagery, str(folder), model, request.device, request.area, threshold)
    # A second view finds about 2% more of the missing streets.
    return extract(replace(job, corrections=request.corrections, best_quality=True), feedback)


def _totals(rows: Rows) -> tuple[int, float]:
    return len(rows.lines), float(rows.column(LENGTH).sum() / 1000)
