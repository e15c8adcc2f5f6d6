"""Centrelines as they are stored: map coordinates, metres and attributes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from ..geo import ground
from ..geo.grid import Array, Grid, Window
from ..geo.vector_writing import FeatureWriter
from ..geo.vectors import read_features
from ..shared.outputs import CENTRELINES_LAYER
from .paths import Paths
from .pieces import Piece

SIMPLIFY_PX = 0.2
LINE_FIELDS = {"length_m": float, "width_m": float, "confidence": float, "bridged": bool}


class Lines(NamedTuple):
    geometries: Array
    length_m: Array
    width_m: Array
    confidence: Array
    bridged: Array


def in_pixels(pieces: Sequence[Piece]) -> Array:
    if not pieces:
        return np.empty(0, object)
    lines = Paths.of([piece.points for piece in pieces]).lines()
    rings = shapely.is_closed(lines)  # which plain simplifying may collapse
    lines[rings] = shapely.simplify(lines[rings], SIMPLIFY_PX)
    lines[~rings] = shapely.simplify(lines[~rings], SIMPLIFY_PX, preserve_topology=False)
    return lines


def to_lines(pieces: Sequence[Piece], grid: Grid) -> Lines:
    pieces = [piece for piece in pieces if len(piece.points) > 2 or piece.length > 0]
    geometries = grid.to_map(in_pixels(pieces))
    if grid.crs is not None and ground.on_earth(grid.crs):
        length_m = ground.lengths_m(geometries, grid.crs)
    else:
        length_m = shapely.length(grid.to_metres(geometries))
    return Lines(
        geometries,
        length_m.round(2),
        np.round([piece.width_px * pixel_side_m(grid) for piece in pieces], 1),
        np.round([piece.confidence for piece in pieces], 3),
        np.array([piece.bridged for piece in pieces], bool),
    )


def write_lines(path: Path, batches: Iterable[Sequence[Piece]], grid: Grid) -> float:
    """Gives the total length in km."""
    writer = FeatureWriter(path, CENTRELINES_LAYER, "LineString", LINE_FIELDS, grid.crs)
    total_m = 0.0
    for pieces in batches:
        if pieces:
            lines = to_lines(pieces, grid)
            writer.add(*lines)
            total_m += lines.length_m.sum()
    writer.close()
    return float(total_m / 1000)


def read_pieces(path: str, grid: Grid, window: Window | None = None) -> dict[int, Piece]:
    """Stored lines near a window, by feature id."""
    bbox = None if window is None else grid.to_map(window.grown(1).box).bounds
    ids, geometries, fields, _ = read_features(path, layer=CENTRELINES_LAYER, bbox=bbox)
    columns = (fields[name].tolist() for name in ("width_m", "confidence", "bridged"))
    return {
        fid: Piece(shapely.get_coordinates(line), width_m / pixel_side_m(grid), confidence, bridged)
        for fid, line, width_m, confidence, bridged in zip(
            ids.tolist(), grid.to_pixels(geometries), *columns, strict=True
        )
    }


def pixel_side_m(grid: Grid) -> float:
    return math.sqrt(math.prod(grid.pixel_m))
