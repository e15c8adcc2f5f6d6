"""A generated suburb with known roads, for trying the product and for verifying an installation."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine
from numpy.random import Generator

from .geo import ground
from .geo.grid import Array, Grid, Window
from .geo.shapes import covered
from .imagery.writing import create

ROAD_WIDTH_M = 7
CRS = "EPSG:32619"
CORNER = (320_000, 4_700_000)
STREET_SPACING_M = 150


class Sample(NamedTuple):
    """1 m pixels. `lines` are the centrelines, in pixels, split where they cross."""

    rgb: Array
    road: Array
    lines: Array

    @property
    def grid(self) -> Grid:
        transform = Affine.translation(*CORNER) * Affine.scale(1, -1)
        height, width = self.road.shape
        return Grid(ground.parse_crs(CRS).to_wkt(), transform, width, height, (1, 1))


def generate(size_px: int = 1024, seed: int = 0) -> Sample:
    rng, whole = np.random.default_rng(seed), Window(0, 0, size_px, size_px)
    streets = _streets(size_px, rng)
    road = covered(shapely.union_all(shapely.buffer(streets, ROAD_WIDTH_M / 2)), whole)

    def noise(cell_px: int) -> Array:
        coarse = rng.normal(size=(size_px // cell_px + 2,) * 2).astype(np.float32)
        return cv2.resize(coarse, whole.shape, interpolation=cv2.INTER_CUBIC)[..., None]

    woods = (noise(90) + 0.4 * noise(16)).clip(0, 1)
    rgb = (1 - woods) * (104, 116, 78) + woods * (58, 70, 50) + noise(30) * (7, 4, 4)
    rgb += noise(3) * (3 + 13 * woods)
    rgb[road] = ((138, 138, 134) + 4 * noise(20))[road]
    for street in streets:
        _build_along(rgb, street, road, rng)
    rgb = cv2.GaussianBlur(rgb, (3, 3), 0.65) + rng.normal(0, 2.5, rgb.shape)
    lines = shapely.get_parts(shapely.line_merge(shapely.union_all(streets) & whole.box))
    return Sample(rgb.clip(0, 255).astype(np.uint8), road, lines)


def write_sample(path: Path, sample: Sample) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with create(path, sample.grid, bands=3, photometric="rgb") as dataset:
        dataset.write(sample.rgb.transpose(2, 0, 1))


def _streets(size_px: int, rng: Generator) -> Array:
    along, streets = np.arange(-20, size_px + 30, 5.0), []
    for flip in (1, -1):
        for offset in np.arange(STREET_SPACING_M / 2, size_px - 45, STREET_SPACING_M):
            wave = np.sin(along / rng.uniform(80, 160) + rng.uniform(0, 7))
            across = offset + rng.uniform(-12, 12) + rng.uniform(4, 24) * wave
            streets.append(shapely.linestrings(np.column_stack([along, across])[:, ::flip]))
    return np.array(streets)


def _build_along(rgb: Array, street: shapely.LineString, road: Array, rng: Generator) -> None:
    """Houses with shadows, on both sides, clear of other roads."""
    for distance in np.arange(0, street.length - 1, 26):
        here, ahead = shapely.get_coordinates(street.interpolate([distance, distance + 1]))
        dx, dy = ahead - here
        x, y = here + rng.choice([-1, 1]) * rng.uniform(20, 26) * np.array([-dy, dx])
        plot = Window(int(x), int(y), 0, 0).grown(14).clipped(Window(0, 0, *road.shape))
        if not road[plot.slices].any():
            size = (rng.uniform(11, 17), rng.uniform(8, 11))
            corners = cv2.boxPoints(((x, y), size, np.degrees(np.arctan2(dy, dx)))).astype(np.int32)
            roof = rng.uniform(70, 215) * rng.uniform((1, 0.92, 0.88), (1.1, 1, 1))
            cv2.fillPoly(rgb, [corners - 2], (30, 34, 36))
            cv2.fillPoly(rgb, [corners], roof.tolist())


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]), generate())
