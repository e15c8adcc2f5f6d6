"""`make model`: trains the bundled model in two stages, and averages them. Run it again to resume.

Usage: python -m scripts.make_model FOLDER
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch.optim.swa_utils import update_bn

import dpbfn
from benchmarks.datasets import WEIGHTS, training_sampler
from benchmarks.scenes import DATA
from dpbfn.inputs import Dataset
from dpbfn.model.conversion import int8_graph
from dpbfn.model.file import Model, save_model
from dpbfn.pipelines.train import CALIBRATION_TILES
from dpbfn.requests import IMAGENET
from dpbfn.shared.events import TrainingPoint
from dpbfn.training.sampling import Sampler

STEPS = {"first": 4000, "second": 7500}
VALIDATION = ("massachusetts/val", "dubai/val", "vegas/val")
#: The second stage alone is better in the regions that it saw, and worse elsewhere.
SECOND_SHARE = 0.7
THRESHOLD = 0.5
NORM_BATCHES, NORM_AUGMENTATION = 48, 0.75


def stage(folder: Path, name: str, start: Model | str) -> Model:
    def show(event: object) -> None:
        if isinstance(event, TrainingPoint) and event.iou is not None:
            print(f"{name}, {event.seconds / 60:.0f} min: IoU {100 * event.iou:.1f}", flush=True)

    if not (path := folder / f"{name}.dpbfn").exists():
        datasets = [Dataset(str(DATA / one / "train"), weight=WEIGHTS[one]) for one in WEIGHTS]
        val = [DATA / one for one in VALIDATION]
        dpbfn.train(datasets, path, start=start, val=val, steps=STEPS[name], on_event=show)
    return dpbfn.load_model(path)


def average(first: Model, second: Model, sampler: Sampler, output: Path) -> None:
    network = second.network()
    with torch.no_grad():
        for weight, earlier in zip(network.parameters(), first.network().parameters(), strict=True):
            weight.lerp_(earlier, 1 - SECOND_SHARE)
    # Averaged weights give other activations, so the batch norms measure theirs again.
    batches = (torch.from_numpy(sampler.batch(step, 16).rgb) for step in range(NORM_BATCHES))
    update_bn((rgb.permute(0, 3, 1, 2) / 255 for rgb in batches), network)
    stages = [model.description.training for model in (first, second)]
    facts = {"stages": stages, "second_share": SECOND_SHARE}
    description = replace(second.description, threshold=THRESHOLD, training=facts)
    if (int8 := int8_graph(network, sampler.batch(0, CALIBRATION_TILES).rgb)) is None:
        sys.exit("The averaged model loses accuracy in int8.")
    save_model(output, description, network, int8)


def main(folder: Path) -> None:
    first = stage(folder, "first", IMAGENET)
    second = stage(folder, "second", first)
    with tempfile.TemporaryDirectory() as scratch:
        sampler = training_sampler(Path(scratch), NORM_AUGMENTATION)
        average(first, second, sampler, output := folder / "roads.dpbfn")
    print(f"Wrote {output}. To bundle it, copy it into resources/.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
