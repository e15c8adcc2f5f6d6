"""Compares found roads with an existing road layer."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..geo import ground
from ..geo.grid import Array, Grid
from ..geo.vector_writing import driver_for, refuse_other_layers
from ..imagery.opening import grid_of, open_raster, reading
from ..inputs import Lines
from ..labels.road_files import RoadFeatures
from ..labels.user_lines import single_lines
from ..roads.lines import Rows
from ..roads.matching import NONE, Match, stretches
from ..roads.polygons import outlines
from ..roads.updating import writing
from ..roads.updating.layer import RoadLayer, Schema, read_lines
from ..shared.comparing import MATCHED, NEW, NOT_SEEN, STATUS, Compare, Comparison
from ..shared.editing import LENGTH
from ..shared.errors import InputError, OutputError
from ..shared.events import Feedback
from ..shared.outputs import COMPARISON_LAYER
from ..shared.staging import refuse_existing, staged_file

TOLERANCES_M = (0.5, 500)
#: The ground that was looked at is outlined from at most this many pixels a side.
COVERAGE_PX = 4096


def compare(request: Compare, feedback: Feedback) -> Comparison:
    output, tolerance_m = Path(request.output), request.tolerance_m
    driver_for(output)
    if not TOLERANCES_M[0] <= tolerance_m <= TOLERANCES_M[1]:
        raise InputError("The tolerance must lie between {} and {} m.".format(*TOLERANCES_M))
    if output.resolve() in (Path(one.path).resolve() for one in (request.found, request.existing)):
        raise OutputError(f"{output} is one of the layers to compare. Choose another name.")
    if not request.overwrite:
        refuse_existing(output)
    refuse_other_layers(output, COMPARISON_LAYER)
    features, existing_features = _features(request.found), _features(request.existing)
    crs = str(features.crs)
    seen = coverage(request.coverage, crs) if request.coverage else None
    if seen is None and not len(features.ids):
        raise InputError(f"{request.found.label} holds no lines to compare.")
    seen = shapely.box(*shapely.total_bounds(features.geometries)) if seen is None else seen
    plane = ground.local_crs(crs, *seen.envelope.centroid.coords[0])
    seen = ground.reproject(shapely.segmentize(seen, seen.length / 256), crs, plane)
    seen = shapely.make_valid(seen if request.coverage else seen.buffer(tolerance_m))
    found, existing = (
        RoadLayer(Schema(source), read, partial(ground.reproject, source=read.crs, target=plane))
        for source, read in ((request.found, features), (request.existing, existing_features))
    )
    fields = writing.Fields({STATUS: object, LENGTH: float})
    fields.include(found, "found_")
    fields.include(existing, "existing_")

    def rows(status: str, group: list[Match], *sides: tuple[RoadLayer, list[int]]) -> Rows:
        feedback.check()
        values = (fields.values(layer, lines) for layer, lines in sides)
        paths = writing.path_rows([one.points for one in group])
        return writing.with_values(paths, [{STATUS: status}] * len(group), *values)

    roads = np.flatnonzero(found.is_road)
    near, owner = _inside(existing, seen.buffer(tolerance_m))
    compared = list(stretches(found.lines[roads], near, tolerance_m))
    matched, new = ([one for one in compared if (one.other == NONE) == no] for no in (False, True))
    feedback.progress("Comparing", 0.5)
    inside, inside_owner = _inside(existing, seen)
    missed = [
        one for one in stretches(inside, found.lines[roads], tolerance_m) if one.other == NONE
    ]
    groups = [
        rows(
            MATCHED,
            matched,
            (found, [roads[one.line] for one in matched]),
            (existing, [owner[one.other] for one in matched]),
        ),
        rows(NEW, new, (found, [roads[one.line] for one in new])),
        rows(NOT_SEEN, missed, (existing, [inside_owner[one.line] for one in missed])),
    ]
    every = Rows.of(*groups)
    every = Rows(ground.reproject(every.lines, plane, crs), every.values)
    with staged_file(output) as staging:
        writing.write_rows(staging, COMPARISON_LAYER, every, fields.types, crs)
    return Comparison(str(output), *(float(one.column(LENGTH).sum() / 1000) for one in groups))


def _features(source: Lines) -> RoadFeatures:
    features = read_lines(source)
    if not ground.on_earth(features.crs):
        raise InputError(f"{source.label} has no CRS, so it cannot be compared. Assign it one.")
    return features


def _inside(layer: RoadLayer, region: Any) -> tuple[Array, Array]:
    """The parts of its roads in a region, and the line that each is from."""
    shapely.prepare(region)
    chosen = np.flatnonzero(layer.is_road & shapely.intersects(region, layer.lines))
    lines = layer.lines[chosen]
    crossing = ~shapely.contains(region, lines)
    lines[crossing] = shapely.intersection(lines[crossing], region)
    parts, owner = single_lines(lines)
    return parts, chosen[owner]


def coverage(path: str, crs: str) -> Any:
    with open_raster(path, path) as dataset, reading(path):
        whole = grid_of(dataset, path)
        grid: Grid = whole.resized(min(whole.width, COVERAGE_PX), min(whole.height, COVERAGE_PX))
        valid = dataset.read_masks(1, out_shape=grid.window.shape) > 0
    if not valid.any():
        raise InputError(f"{path} holds only no-data.")
    outline = grid.to_map(shapely.union_all(outlines(valid, grid.window)))
    return ground.reproject(outline, grid.crs, crs)
