"""The quick operations behind the correction tools. They read small windows and write no file."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from ..geo.grid import Array, Window
from ..geo.shapes import covered
from ..imagery import placement
from ..labels import ROAD
from ..roads import tracing
from ..roads.centrelines import pieces_in
from ..roads.doubts import doubtful_places
from ..roads.lines import LINE_FIELDS, pixel_side_m, read_pieces, to_lines
from ..roads.pieces import join, split_at
from ..roads.polygons import outlines
from ..roads.source import open_roads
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
    Shapes,
    Trace,
    WarmUpEditing,
)
from ..shared.errors import InputError
from ..shared.events import Feedback

#: How far an edit can change the lines: a bridge, and the dead end that it starts from.
INFLUENCE_PX = 96
FROZEN_POLYGON_PX = 256


def warm_up(request: WarmUpEditing, feedback: Feedback) -> None:
    """Importing this module was the work."""


def refresh_lines(request: RefreshLines, feedback: Feedback) -> LineChanges:
    with open_roads(request.roads) as source:
        grid = source.grid
        edited = grid.to_pixels(shapely.from_wkt(request.area.wkt), request.area.crs)
        window = Window.covering(*edited.bounds).grown(INFLUENCE_PX).clipped(grid.window)
        if window.empty:
            return LineChanges((), ())
        pieces, stale = pieces_in(source, window), []
    for fid, old in read_pieces(request.lines, grid, window).items():
        parts = list(split_at(old.points, window))
        if any(inside for _, inside, _ in parts):
            stale.append(fid)
            outside = (
                replace(old, points=path, cut=cut) for path, inside, cut in parts if not inside
            )
            pieces += [piece for piece in outside if piece.length > 0.01]
    geometries, *columns = to_lines(join(pieces), grid)
    rows = zip(_wkb(geometries), *(column.tolist() for column in columns), strict=True)
    return LineChanges(
        tuple(stale),
        tuple(Line(wkb, dict(zip(LINE_FIELDS, row, strict=True))) for wkb, *row in rows),
    )


def freeze(request: Freeze, feedback: Feedback) -> Frozen:
    with open_roads(request.roads) as source:
        grid = source.grid
        region = grid.to_pixels(placement.region_of(grid, request.area, "the result"))
        if region.area * grid.pixel_km2 > MOST_FROZEN_KM2:
            raise InputError(f"Mark at most {MOST_FROZEN_KM2} km² as reviewed at a time.")
        polygons = [np.empty(0, object)]
        for block in Window.covering(*region.bounds).clipped(grid.window).blocks(FROZEN_POLYGON_PX):
            feedback.check()
            evidence = source.read(block)
            chosen = (evidence.mask == ROAD) & ~evidence.decided & covered(region, block)
            polygons.append(outlines(chosen, block))
    return Frozen(grid.to_map(region).wkb_hex, _wkb(grid.to_map(np.concatenate(polygons))))


def trace(request: Trace, feedback: Feedback) -> Shapes:
    with open_roads(request.roads) as source:
        ends = source.grid.to_pixels(shapely.from_wkt(request.waypoints.wkt), request.waypoints.crs)
        line = tracing.trace(source, shapely.get_coordinates(ends)[[0, -1]])
    return Shapes(_wkb(source.grid.to_map(np.array([line]))))


def check_network(request: CheckNetwork, feedback: Feedback) -> Questions:
    with open_roads(request.roads) as source:
        grid = source.grid
        places = doubtful_places(list(read_pieces(request.lines, grid).values()), source)
    lines = np.array([shapely.linestrings(place.points) for place in places], object)
    return Questions(
        tuple(
            Question(place.kind, wkb, place.width_px * pixel_side_m(grid), place.doubt)
            for place, wkb in zip(places, _wkb(grid.to_map(lines)), strict=True)
        )
    )


def _wkb(geometries: Array) -> tuple[str, ...]:
    """Hexadecimal WKB, because text would round the end points that lines share."""
    return tuple(shapely.to_wkb(geometries, hex=True))
