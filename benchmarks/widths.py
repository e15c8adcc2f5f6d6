"""The error of `width_m` on held-out labels of the road's surface, beside that of a constant."""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
import shapely

import dpbfn
from benchmarks.scenes import DATA
from scripts.recipe.stages import HELD_OUT
from tests.dpbfn.support import read_lines

STATION_SPACING_M, STEP_M, REACH_M = 5, 0.1, 25
#: A line is scored if this share of its stations lie on a labelled road with two kerbs.
LEAST_SEEN = 0.5


def labelled_width_m(line: shapely.LineString, road: np.ndarray, transform: object) -> float:
    """The median distance from kerb to kerb, across the line. The CRS is in metres."""
    along = np.arange(STATION_SPACING_M / 2, line.length - 1, STATION_SPACING_M)
    here, ahead = (shapely.get_coordinates(line.interpolate(along + d)) for d in (0, 1))
    across = (ahead - here)[:, ::-1] * (1, -1) / np.hypot(*(ahead - here).T)[:, None]
    widths = np.zeros(len(along))
    for side in (1, -1):
        steps = side * np.arange(STEP_M / 2, REACH_M, STEP_M)
        x, y = (here[:, None] + across[:, None] * steps[:, None]).transpose(2, 0, 1)
        cols, rows = np.floor(~transform * (x, y)).astype(int)
        inside = (rows >= 0) & (rows < road.shape[0]) & (cols >= 0) & (cols < road.shape[1])
        on_road = inside & road[rows * inside, cols * inside]
        kerb = on_road.argmin(1)
        seen = (kerb > 0) & inside[np.arange(len(kerb)), kerb]
        widths += np.where(seen, kerb * STEP_M, np.nan)
    enough = len(widths) and np.isfinite(widths).mean() >= LEAST_SEEN
    return float(np.nanmedian(widths)) if enough else np.nan


def measure(images: list[Path], **options: object) -> np.ndarray:
    """A row for each line found on a labelled road: its length, its width and the label's."""
    rows = []
    for image in images:
        with rasterio.open(image.parents[1] / "labels" / image.name) as file:
            road, transform = file.read(1) == 1, file.transform
        with tempfile.TemporaryDirectory() as folder:
            lines, fields = read_lines(dpbfn.extract(image, folder, **options).roads, "centrelines")
        for line, width_m in zip(lines, fields["width_m"], strict=True):
            rows.append((line.length, width_m, labelled_width_m(line, road, transform)))
    table = np.array(rows)
    return table[np.isfinite(table).all(1)]


def widths(**options: object) -> None:
    """Mean absolute errors, weighted by length. The best constant is chosen with the answers."""
    places = [next((DATA / "earthmap/train/images").glob(f"{name}*")) for name in HELD_OUT]
    sets = {" and ".join(HELD_OUT): places, "dubai": sorted(DATA.glob("dubai/val/images/*.tif"))}
    for name, images in sets.items():
        length, found, truth = measure(images, **options).T

        def error(guess, length=length, truth=truth):
            return np.average(np.abs(guess - truth), weights=length)

        constant = min(truth, key=error)
        print(
            f"{name}, {length.sum() / 1000:.1f} km: width_m is off by {error(found):.2f} m, 7 m by "
            f"{error(7):.2f} m, and the best constant, {constant:.1f} m, by {error(constant):.2f} m"
        )
