"""Compares found roads with an existing road layer."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..geo import ground
from ..geo.grid import Array, Grid
from ..geo.vector_writing import FeatureWriter, driver_for, refuse_other_layers
from ..imagery.opening import grid_of, open_raster, reading
from ..inputs import Lines
from ..labels import NOT_ROAD
from ..labels.road_files import read_roads
from ..roads.matching import classified
from ..roads.polygons import outlines
from ..shared.comparing import MATCHED, NEW, NOT_SEEN, Compare, Comparison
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
    (found, crs), (existing, existing_crs) = _lines(request.found), _lines(request.existing)
    seen = _coverage(request.coverage, crs) if request.coverage else None
    if seen is None and len(found) == 0:
        raise InputError(f"{request.found.label} holds no lines to compare.")
    seen = shapely.box(*shapely.total_bounds(found)) if seen is None else seen
    plane = ground.local_crs(crs, *seen.envelope.centroid.coords[0])
    seen = ground.reproject(shapely.segmentize(seen, seen.length / 256), crs, plane)
    seen = shapely.make_valid(seen if request.coverage else seen.buffer(tolerance_m))
    found = ground.reproject(found, crs, plane)
    existing = _inside(ground.reproject(existing, existing_crs, plane), seen.buffer(tolerance_m))

    paths: dict[str, list[Array]] = {MATCHED: [], NEW: [], NOT_SEEN: []}
    for points, near in classified(found, existing, tolerance_m):
        feedback.check()
        paths[MATCHED if near else NEW].append(points)
    feedback.progress("Comparing", 0.5)
    for points, near in classified(_inside(existing, seen), found, tolerance_m):
        feedback.check()
        paths[NOT_SEEN] += [] if near else [points]

    totals_km = []
    with staged_file(output) as partial:
        fields = {"status": object, "length_m": float}
        writer = FeatureWriter(partial, COMPARISON_LAYER, "LineString", fields, crs)
        for status, group in paths.items():
            lines = shapely.simplify(
                np.array([shapely.linestrings(p) for p in group], object), 0.01
            )
            lengths = ground.lengths_m(lines, plane)
            writer.add(ground.reproject(lines, plane, crs), [status] * len(group), lengths.round(2))
            totals_km.append(float(lengths.sum() / 1000))
        writer.close()
    return Comparison(str(output), *totals_km)


def _lines(layer: Lines) -> tuple[Array, str]:
    features = read_roads(layer)
    crs = features.crs
    if crs is None or not ground.on_earth(crs):
        raise InputError(f"{layer.label} has no CRS, so it cannot be compared. Assign it one.")
    if len(features.geometries) and not len(_line_parts(features.geometries)):
        raise InputError(f"{layer.label} holds no lines. Choose a layer of road centrelines.")
    return _line_parts(features.geometries[features.meanings != NOT_ROAD]), crs


def _line_parts(geometries: Array) -> Array:
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[(shapely.get_dimensions(parts) == 1) & (shapely.length(parts) > 0)]


def _inside(lines: Array, region: Any) -> Array:
    lines = lines[np.isfinite(shapely.bounds(lines)).all(1)]
    shapely.prepare(region)
    lines = lines[shapely.intersects(region, lines)]
    crossing = ~shapely.contains(region, lines)
    lines[crossing] = shapely.intersection(lines[crossing], region)
    return _line_parts(lines)


def _coverage(path: str, crs: str) -> Any:
    with open_raster(path, path) as dataset, reading(path):
        whole = grid_of(dataset, path)
        grid: Grid = whole.resized(min(whole.width, COVERAGE_PX), min(whole.height, COVERAGE_PX))
        valid = dataset.read_masks(1, out_shape=grid.window.shape) > 0
    if not valid.any():
        raise InputError(f"{path} holds only no-data.")
    outline = grid.to_map(shapely.union_all(outlines(valid, grid.window)))
    return ground.reproject(outline, grid.crs, crs)
