"""How well an update finds the streets that were taken out of Pardubice's road layer.

Usage: python -m benchmarks.update [--seed N] [--main-classes] [--model FILE] [--no-learn]
[--copies N]

The layer loses a fifth of its streets and is moved by 6 m. One run takes under two minutes.
With `--copies`, the town is repeated eastwards, and only time and memory are given.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.windows import Window

from benchmarks import users
from benchmarks.learning import UNSEEING_MODEL
from benchmarks.scenes import DATA
from benchmarks.speed import DPBFN
from dpbfn.geo.vectors import read_features
from dpbfn.inputs import Lines
from dpbfn.labels import ROAD, UNLABELLED
from dpbfn.labels.road_files import read_roads
from dpbfn.pipelines.compare import coverage
from dpbfn.roads.matching import matched_length

IMAGE, TRUTH = DATA / "pardubice/train/images/west.tif", DATA / "pardubice/roads.gpkg"
WITHIN_M, NEAR_M = 5, 10


def figures(new: np.ndarray, layer: np.ndarray) -> tuple[float, float, int, int]:
    """The shares offered and right, the ends near the layer, and those of them not joined."""
    truth = read_roads(Lines(str(TRUTH)))
    lines, seen = users.moved(truth.geometries), users.moved(coverage(str(IMAGE), truth.crs))
    is_kept = np.isin(shapely.to_wkb(lines), shapely.to_wkb(layer))
    missing = lines[(truth.meanings == ROAD) & ~is_kept]
    on_imagery = shapely.get_parts(shapely.intersection(missing, seen))
    on_imagery = on_imagery[shapely.length(on_imagery) > 0]
    offered = matched_length(on_imagery, new, WITHIN_M) / shapely.length(on_imagery).sum()
    right_m = matched_length(new, missing, WITHIN_M)
    not_wrong_m = matched_length(
        new, np.append(missing, lines[truth.meanings == UNLABELLED]), WITHIN_M
    )
    wrong_m = shapely.length(new).sum() - not_wrong_m
    ends = np.append(shapely.get_point(new, 0), shapely.get_point(new, -1))
    roads = lines[is_kept & (truth.meanings != 0)]
    near = np.unique(shapely.STRtree(roads).query(ends, "dwithin", NEAR_M)[0])
    touching = np.bincount(shapely.STRtree(np.append(layer, new)).query(ends, "dwithin", 1e-6)[0])
    # An end touches its own street.
    return offered, right_m / (right_m + wrong_m), len(near), int((touching[near] < 2).sum())


def repeated(roads: Path, copies: int, folder: Path) -> tuple[Path, Path]:
    """The imagery and the layer."""
    image, layer = folder / "towns.tif", folder / "towns.gpkg"
    with rasterio.open(IMAGE) as town:
        rgb, valid, box = town.read(), town.dataset_mask(), town.bounds
        with rasterio.open(image, "w", **town.profile | {"width": copies * town.width}) as towns:
            for number in range(copies):
                window = Window(number * town.width, 0, town.width, town.height)
                towns.write(rgb, window=window)
                towns.write_mask(valid, window=window)
    meta, _, shapes, values = pyogrio.raw.read(roads, bbox=tuple(box))
    for number in range(copies):
        shift = (number * (box.right - box.left), 0)
        lines = shapely.transform(shapely.from_wkb(shapes), lambda xy, shift=shift: xy + shift)
        options = {"geometry_type": "Unknown", "crs": meta["crs"], "append": number > 0}
        pyogrio.raw.write(layer, shapely.to_wkb(lines), values, meta["fields"], **options)
    return image, layer


def main(folder: Path, options: argparse.Namespace) -> None:
    if (model := options.model) is None:
        (model := folder / "start.dpbfn").write_bytes(
            subprocess.check_output(["git", "show", UNSEEING_MODEL])
        )
    roads = users.old_layer(
        TRUTH, folder / "roads.gpkg", seed=options.seed, main_only=options.main_classes
    )
    image, roads = repeated(roads, options.copies, folder) if options.copies > 1 else (IMAGE, roads)
    command = [*DPBFN, "update", image, roads, "-o", folder, "--model", model]
    began = time.monotonic()
    subprocess.run([*command, *["--no-learn"] * options.no_learn], check=True)
    seconds, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"Time for {17.3 * options.copies:g} km²: {seconds:.0f} s")
    print(f"CPU time {used.ru_utime + used.ru_stime:.0f} s, memory {used.ru_maxrss / 1e6:.2f} GB")
    if options.copies > 1:
        return
    new = read_features(str(folder / "update.gpkg"), layer="new").geometries
    offered, right, near, loose = figures(new, read_features(str(roads)).geometries)
    print(f"Missing streets that are offered  {offered:.1%}")
    print(f"Offers that are right             {right:.1%}")
    print(f"Ends near the layer, not joined   {loose / max(near, 1):.1%} ({loose} of {near})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2, help="chooses the streets to remove")
    parser.add_argument("--main-classes", action="store_true", help="no service roads or paths")
    parser.add_argument("--model", help="by default release 0.2.0's, which has not seen the town")
    parser.add_argument("--no-learn", action="store_true")
    parser.add_argument("--copies", type=int, default=1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
