"""What training gains from the labels that users have, scored on separate validation imagery.

Usage: python -m benchmarks.learning [layer] [shanghai] [corrections] [--users N]

All three take ten to fifteen minutes on two cores.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dpbfn
from benchmarks import users
from benchmarks.scenes import DATA
from dpbfn.inputs import Dataset
from dpbfn.labels.folders import pairs_of
from dpbfn.shared.description import BUNDLED

#: Release 0.2.0's model, which unlike the bundled one has not seen Pardubice.
UNSEEING_MODEL = "ab24f27:resources/roads.dpbfn"
CORRECTIONS = 20


def score(title: str, region: str, model: Path | str, note: str = "") -> float:
    scores = dpbfn.evaluate(DATA / region / "val", model=model).scores
    figures = (100 * one for one in (scores.length_f1, scores.apls, scores.iou))
    print(
        "{:<36} length F1 {:.1f}  APLS {:.1f}  IoU {:.1f}  {}".format(title, *figures, note),
        flush=True,
    )
    return 100 * scores.length_f1


def train(title: str, region: str, model: Path, *arguments: object) -> None:
    """Through the command line, so that the time is all that a user waits."""
    command, began = (
        [sys.executable, "-m", "dpbfn", "train", "-o", model, *arguments],
        time.monotonic(),
    )
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, steps = time.monotonic() - began, dpbfn.load_model(model).description.training["steps"]
    score(title, region, model, f"{steps} steps, {seconds:.0f} s in all")
    print(f"    {done.stdout.splitlines()[0]}")


def layer(folder: Path, options: argparse.Namespace) -> None:
    start = folder / "start.dpbfn"
    start.write_bytes(subprocess.check_output(["git", "show", UNSEEING_MODEL]))
    (image,) = (DATA / "pardubice/train/images").glob("*.tif")
    roads = users.old_layer(DATA / "pardubice/roads.gpkg", folder / "roads.gpkg")
    score("Pardubice, before", "pardubice", start)
    for title, labels in {
        "old layer": (image, "--labels", roads),
        "clean masks": (DATA / "pardubice/train",),
    }.items():
        arguments = (*labels, "--from", start, "--minutes", 1)
        train(f"Pardubice, 1 minute, {title}", "pardubice", folder / f"{title}.dpbfn", *arguments)


def shanghai(folder: Path, options: argparse.Namespace) -> None:
    score("Shanghai, before", "shanghai", BUNDLED)
    arguments = (DATA / "shanghai/train", "--minutes", 3)
    train("Shanghai, 3 minutes", "shanghai", folder / "shanghai.dpbfn", *arguments)


def corrections(folder: Path, options: argparse.Namespace) -> None:
    before = score("Shanghai, before", "shanghai", BUNDLED)
    pairs = pairs_of(Dataset(str(DATA / "shanghai/train")))
    for seed in range(options.users):
        labels = users.corrected(pairs, BUNDLED, CORRECTIONS, folder / f"user{seed}", seed)
        result = dpbfn.train(labels, folder / f"user{seed}.dpbfn", minutes=3)
        title = f"Shanghai, {CORRECTIONS} corrections, user {seed + 1}"
        after = score(title, "shanghai", result.model, f"{result.steps} steps")
        print(f"    Length F1 {after - before:+.1f}. {result}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (layer, shanghai, corrections)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--users", type=int, default=1, help="who each make other corrections")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen.parts or parts:
            parts[name](Path(scratch), chosen)
