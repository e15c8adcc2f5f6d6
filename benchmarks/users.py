"""Simulated users' labels: an old and shifted road layer, and corrections to a model's result."""

from pathlib import Path

import numpy as np
import pyogrio
import shapely

import dpbfn
from dpbfn.evaluation.blocks import as_probability, lines_of
from dpbfn.geo.grid import Window
from dpbfn.geo.vectors import read_features
from dpbfn.inputs import DEFAULT_WIDTH_M, Dataset, Labels, Pair
from dpbfn.labels import ROAD
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.labels.road_files import read_roads
from dpbfn.roads.matching import classified
from dpbfn.shared import corrections_format
from dpbfn.shared.events import Feedback

#: What a user sees as a missed or a false road is this far from the other lines.
EVIDENT_M = 8
KINDS = (corrections_format.PAINTED, corrections_format.ERASED)


def moved(geometries: np.ndarray, shift_m: float = 6) -> np.ndarray:
    return shapely.transform(geometries, lambda xy: xy + shift_m * np.array([0.8, 0.6]))


def old_layer(
    source: Path, target: Path, missing: float = 0.2, seed: int = 0, main_only: bool = False
) -> Path:
    """All the ways of a layer in metres, moved, less whole streets. Unnamed ways are one each."""
    roads = read_roads(Labels(str(source)), all_fields=True)
    names = [name or str(number) for number, name in enumerate(roads.fields["name"])]
    street = np.unique(names, return_inverse=True)[1]
    is_road = roads.meanings == ROAD
    lengths = np.bincount(street, shapely.length(roads.geometries) * is_road)
    order = np.random.default_rng(seed).permutation(len(lengths))
    removed = order[lengths[order].cumsum() <= missing * lengths.sum()]
    keep = ~(np.isin(street, removed) & is_road) & (is_road | (not main_only))
    fields = {name: one[keep] for name, one in roads.fields.items()}
    _write(target, moved(roads.geometries[keep]), roads.crs, **fields)
    return target


def corrected(
    pairs: tuple[Pair, ...], model: str, count: int, folder: Path, seed: int = 0
) -> Dataset:
    """The user extracts each image, mends `count` mistakes, and marks those images as reviewed.

    Longer mistakes are the likelier to be noticed, whether missed or false. The others stay.
    """
    masks, grids, mistakes = [], [], []
    for number, labelled in enumerate(labelled_scenes(pairs, 1.0)):
        grid, result = (
            labelled.scene.grid,
            dpbfn.extract(pairs[number].imagery, folder / str(number), model=model),
        )
        found = read_features(result.roads)
        found = grid.to_metres(found.geometries, found.crs)
        labels = labelled.labels(Window(0, 0, grid.width, grid.height))
        truth = lines_of(grid, as_probability(labels), labels > ROAD, Feedback())
        for kind, lines, others in zip(KINDS, (truth, found), (found, truth), strict=True):
            if len(lines):
                parts = classified(lines, others, EVIDENT_M)
                wrong = [shapely.linestrings(points) for points, matched in parts if not matched]
                merged = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(wrong)))
                mistakes += [(number, kind, line) for line in merged]
        masks.append(result.mask)
        grids.append(grid)
    chances = np.array([line.length for _, _, line in mistakes]) ** 2
    picks = np.random.default_rng(seed).choice(len(chances), count, False, chances / chances.sum())
    chosen = [mistakes[pick] for pick in picks]
    made = []
    for number in sorted({number for number, _, _ in chosen}):
        kinds, lines = zip(*(one[1:] for one in chosen if one[0] == number), strict=True)
        radii = [
            DEFAULT_WIDTH_M / 2 if kind == corrections_format.PAINTED else EVIDENT_M
            for kind in kinds
        ]
        grid, path = grids[number], folder / f"{number}.gpkg"
        strokes = grid.to_map(grid.metres_to_pixels(shapely.buffer(lines, radii)))
        fields = {"kind": np.array(kinds, object), "sequence": np.arange(len(kinds))}
        _write(path, strokes, grid.crs, corrections_format.LAYER, **fields)
        pyogrio.raw.write(
            path, None, [np.array([1])], ["version"], layer=corrections_format.FORMAT_TABLE
        )
        made.append(Pair(pairs[number].imagery, Labels(masks[number]), corrections=str(path)))
    return Dataset(pairs=tuple(made))


def _write(
    path: Path, geometries: np.ndarray, crs: str, layer: str | None = None, **fields
) -> None:
    options = {"layer": layer, "geometry_type": "Unknown", "crs": crs}
    pyogrio.raw.write(
        path, shapely.to_wkb(geometries), list(fields.values()), list(fields), **options
    )
