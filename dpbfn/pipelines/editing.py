"""The operations behind the editor. They write no file, and most read only a small window."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from ..geo import longitudes
from ..geo.grid import Array, Grid, Window
from ..geo.ground import reproject
from ..geo.plane import Plane
from ..geo.shapes import burn, covered, polygons_of
from ..imagery import placement
from ..inputs import Area
from ..roads import patching, tracing
from ..roads.checking import questions_about
from ..roads.lines import Rows, read_rows
from ..roads.polygons import outlines
from ..roads.source import open_roads
from ..shared import corrections_format as layout
from ..shared.editing import (
    MOST_FROZEN_KM2,
    CheckNetwork,
    Freeze,
    Frozen,
    Line,
    LineChanges,
    Question,
    Questions,
    RefreshLines,
    Shape,
    Shapes,
    Trace,
    WarmUpEditing,
)
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.levels import NO_DATA, level_of

FROZEN_POLYGON_PX = 256


def warm_up(request: WarmUpEditing, feedback: Feedback) -> None:
    """Importing this module was the work."""


def refresh_lines(request: RefreshLines, feedback: Feedback) -> LineChanges:
    with open_roads(request.roads) as source:
        edited = source.grid.to_metres(_on_map(request.area, source.grid))
        gone, new = patching.changes(source, request.lines, shapely.make_valid(edited), feedback)
    return LineChanges(
        tuple(gone.tolist()), tuple(map(Line, _wkb(new.lines), new.values, strict=True))
    )


def freeze(request: Freeze, feedback: Feedback) -> Frozen:
    with open_roads(request.roads) as source:
        grid, level = source.grid, level_of(source.threshold)
        region = _part_on(grid, request.area)
        if region.area * grid.pixel_km2 > MOST_FROZEN_KM2:
            raise InputError(f"Sign off at most {MOST_FROZEN_KM2} km² at a time.")
        if region.is_empty:
            return Frozen(shapely.MultiPolygon().wkb_hex, ())
        areas = source.around(grid.to_map(region)).edits.areas
        settled = shapely.STRtree(areas.of(layout.REVIEWED, layout.SIGNED_OFF).shapes)
        # A pixel whose centre is on the very edge must not be signed off without being frozen.
        reach, roads, missing = region.buffer(0.01, join_style="mitre"), [], []
        blocks = list(
            Window.covering(*region.bounds).clipped(grid.window).blocks(FROZEN_POLYGON_PX)
        )
        for number, block in enumerate(blocks):
            feedback.progress("Signing off", number / len(blocks))
            if not reach.intersects(block.box):
                continue
            probability, chosen = source.read_probability(block), covered(reach, block)
            burn(chosen.view(np.uint8), [(settled.geometries[settled.query(block.box)], 0)], block)
            roads += list(
                outlines(chosen & (probability >= level) & (probability != NO_DATA), block)
            )
            missing += list(outlines(probability == NO_DATA, block))
    ground = shapely.MultiPolygon(list(polygons_of(region - shapely.union_all(missing))))
    return Frozen(grid.to_map(ground).wkb_hex, _wkb(grid.to_map(np.array(roads, object))))


def trace(request: Trace, feedback: Feedback) -> Shapes:
    with open_roads(request.roads) as source:
        plane = Plane(source.grid)
        (waypoints,) = plane.in_metres(np.array([_on_map(request.waypoints, source.grid)]))
        line = tracing.trace(source, shapely.get_coordinates(waypoints), feedback)
    return Shapes(_wkb(plane.on_map(np.array([line]))))


def check_network(request: CheckNetwork, feedback: Feedback) -> Questions:
    with open_roads(request.roads) as source:
        plane, (_, stored) = Plane(source.grid), read_rows(request.lines)
        doubts = questions_about(
            Rows(plane.in_metres(stored.lines), stored.values), source, feedback
        )
    wkbs = _wkb(plane.on_map(np.array([doubt.shape for doubt in doubts], object)))
    return Questions(
        tuple(
            Question(doubt.kind, wkb, round(float(doubt.width_m), 1), round(float(doubt.doubt), 3))
            for doubt, wkb in zip(doubts, wkbs, strict=True)
        )
    )


def _on_map(shape: Area | Shape, grid: Grid) -> Any:
    moved = reproject(shapely.force_2d(shapely.from_wkt([shape.wkt])), shape.crs, grid.crs)
    if moved[0].is_empty or not np.isfinite(moved[0].bounds).all():
        raise InputError("This place is too far from the result. Extract roads there first.")
    return longitudes.moved_near(moved, grid.crs, longitudes.centre_of(grid).x)[0]


def _part_on(grid: Grid, area: Area) -> Any:
    """In pixels. It is empty where the area misses the grid."""
    try:
        return grid.to_pixels(placement.region_of(grid, area, "the result"))
    except InputError as error:
        if error.__cause__:
            raise
        return shapely.Polygon()


def _wkb(geometries: Array) -> tuple[str, ...]:
    """Hexadecimal WKB, because text would round the end points that lines share."""
    return tuple(shapely.to_wkb(geometries, hex=True))
