"""`make model`: trains the bundled model. Run it again to resume.

Usage: python -m scripts.make_model FOLDER
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.scenes import DATA
from dpbfn.inference.devices import device_for_gradients
from dpbfn.model.conversion import int8_graph
from dpbfn.model.file import Fine, Model, open_model, save_model
from scripts.recipe.crops import TILE_PX, CropMaker
from scripts.recipe.self_labels import label_chips
from scripts.recipe.stages import CALIBRATION_DIETS, FINE, STAGES, UNLABELLED, Diet, Look, Stage
from scripts.recipe.twins import Twins

#: Release 0.2.0's resources/roads.dpbfn, in this repository's history.
START_BLOB = "db26eda981a4fdd7a503617006947bf5450ec605"
RATE, WARM_UP_STEPS, CHECKPOINT_STEPS = 8e-4, 20, 50
CALIBRATION_TILES = 48
CALIBRATION_LOOK = Look(scenery=False, decoys=False, augmentation=0.5)


def start_model(folder: Path) -> Model:
    if not (path := folder / "start.dpbfn").exists():
        path.write_bytes(subprocess.check_output(["git", "cat-file", "blob", START_BLOB]))
    return open_model(str(path))


def label_unlabelled(twins: Twins, maker: CropMaker, diet: Diet) -> None:
    for name, resolution_m in diet.shares:
        if name in UNLABELLED and not maker.model_labelled(name).exists():
            fine, coarse = twins.average
            chips = sorted((DATA / "unlabelled" / name).glob("*.tif"))[::2]
            teacher = fine if resolution_m == FINE.resolution_m else coarse
            label_chips(teacher, chips, maker.model_labelled(name))


def train(twins: Twins, maker: CropMaker, stage: Stage, first_step: int, checkpoint: Path) -> None:
    twins.train_only([scale for scale, diet in enumerate(stage.diets) if diet])
    for diet in filter(None, stage.diets):
        label_unlabelled(twins, maker, diet)
    while (step := twins.step) < stage.last_step:
        rng, batches = np.random.default_rng([0, step]), []
        for diet in filter(None, stage.diets):
            count, side_px = diet.batches[step % len(diet.batches)]
            batches.append((maker.batch(diet, count, side_px, stage.look, rng), diet.loss_weight))
        left = (stage.last_step - step) / (stage.last_step - first_step) if stage.decay else 1
        losses = twins.learn(
            batches, RATE * min((step + 1) / WARM_UP_STEPS, left), stage.slowest_average
        )
        if twins.step % CHECKPOINT_STEPS == 0 or twins.step == stage.last_step:
            twins.save(checkpoint)
            print(f"Step {twins.step}: losses {np.round(losses, 3)}", flush=True)


def write_model(start: Model, twins: Twins, maker: CropMaker, output: Path) -> None:
    # Training ran in bfloat16, so the bits past it are noise, and would not compress in the zip.
    with torch.no_grad():
        for weight in twins.average.parameters():
            if weight.ndim > 1:
                weight.copy_(weight.bfloat16())
    graphs = []
    for network, diet in zip(twins.average, CALIBRATION_DIETS, strict=True):
        tiles = maker.batch(
            diet, CALIBRATION_TILES, TILE_PX, CALIBRATION_LOOK, np.random.default_rng(0)
        ).rgb
        graphs.append(int8_graph(network, tiles) or sys.exit("The model loses accuracy in int8."))
    facts = {"started_from": "the bundled model of release 0.2.0", "steps": twins.step}
    description, (fine, coarse) = replace(start.description, training=facts), twins.average
    save_model(output, description, coarse, graphs[1], Fine(FINE, fine, graphs[0]))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    start, maker, checkpoint = start_model(folder), CropMaker(folder), folder / "checkpoint.pt"
    twins = Twins(start.network(), device_for_gradients("auto").id)
    if checkpoint.exists():
        twins.restore(checkpoint)
    for stage, first_step in zip(STAGES, [0, *(one.last_step for one in STAGES)], strict=False):
        if stage.pull_back and twins.step == first_step:
            twins.pull_back(start.network(), stage.pull_back)
        if twins.step < stage.last_step:
            train(twins, maker, stage, first_step, checkpoint)
    write_model(start, twins, maker, output := folder / "roads.dpbfn")
    print(f"Wrote {output}. To bundle it, copy it into resources/.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
