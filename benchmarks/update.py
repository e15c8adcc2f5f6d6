"""How well an update finds the streets that were taken out of Pardubice's road layer.

Usage: python -m benchmarks.update [--seed N] [--main-classes] [--model FILE] [--no-learn]

The layer loses a fifth of its streets and is moved by 6 m. One run takes under two minutes.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely

from benchmarks import users
from benchmarks.learning import UNSEEING_MODEL
from benchmarks.scenes import DATA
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


def main(folder: Path, options: argparse.Namespace) -> None:
    if (model := options.model) is None:
        (model := folder / "start.dpbfn").write_bytes(
            subprocess.check_output(["git", "show", UNSEEING_MODEL])
        )
    roads = users.old_layer(
        TRUTH, folder / "roads.gpkg", seed=options.seed, main_only=options.main_classes
    )
    command = [
        sys.executable,
        "-m",
        "dpbfn",
        "update",
        IMAGE,
        roads,
        "-o",
        folder,
        "--model",
        model,
    ]
    began = time.monotonic()
    subprocess.run([*command, *["--no-learn"] * options.no_learn], check=True)
    seconds, used = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    new = read_features(str(folder / "update.gpkg"), layer="new").geometries
    offered, right, near, loose = figures(new, read_features(str(roads)).geometries)
    print(f"Missing streets that are offered  {offered:.1%}")
    print(f"Offers that are right             {right:.1%}")
    print(f"Ends near the layer, not joined   {loose / max(near, 1):.1%} ({loose} of {near})")
    print(f"Time for 17.3 km²                 {seconds:.0f} s")
    print(f"CPU time {used.ru_utime + used.ru_stime:.0f} s, memory {used.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2, help="chooses the streets to remove")
    parser.add_argument("--main-classes", action="store_true", help="no service roads or paths")
    parser.add_argument("--model", help="by default release 0.2.0's, which has not seen the town")
    parser.add_argument("--no-learn", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
