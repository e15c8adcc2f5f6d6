"""`make model`: trains the bundled model. Run it again to resume.

Usage: python -m scripts.make_model FOLDER
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.scenes import DATA
from dpbfn.inference.devices import device_for_gradients
from dpbfn.model.conversion import int8_graph
from dpbfn.model.file import Fine, Model, open_model, save_model
from dpbfn.model.graphs import OpenVinoGraph
from dpbfn.model.network import DPBFN
from dpbfn.shared.staging import staged_file
from dpbfn.training.memory import keeping_freed_memory
from dpbfn.training.restraint import between
from scripts.recipe.crops import TILE_PX, CropMaker
from scripts.recipe.scout import Scout, teach
from scripts.recipe.self_labels import label_chips
from scripts.recipe.stages import (
    BATCHES,
    COARSE_M,
    FINE_M,
    FINE_THRESHOLD,
    FIRST_RATE,
    NEW_SHARE,
    STAGES,
    UNLABELLED,
    Diet,
    Look,
    Stage,
)
from scripts.recipe.twins import Twins

#: resources/roads.dpbfn of commit c4cd5c8, in this repository's history.
START_BLOB = "ca47a0a8ef1c33590eb5c95057114dfe2901ff51"
WARM_UP_STEPS, CHECKPOINT_STEPS = 20, 50
CALIBRATION_TILES = 48
CALIBRATION_LOOK = Look(scenery=False, decoys=False, augmentation=0.5)


def start_model(folder: Path) -> Model:
    if not (path := folder / "start.dpbfn").exists():
        path.write_bytes(subprocess.check_output(["git", "cat-file", "blob", START_BLOB]))
    return open_model(str(path))


def networks_of(model: Model) -> list[DPBFN]:
    return [model.for_pixels(size_m).network(surface=True) for size_m in (FINE_M, COARSE_M)]


def prepare(twins: Twins, maker: CropMaker, diet: Diet) -> None:
    for source in diet.shares:
        if source.name in UNLABELLED and not maker.model_labelled(source.name).exists():
            fine, coarse = twins.average
            chips = sorted((DATA / "unlabelled" / source.name).glob("*.tif"))
            teacher = fine if source.resolution_m == FINE_M else coarse
            label_chips(teacher, chips, maker.model_labelled(source.name))
        maker.sampler(source)


def rate_at(step: int) -> float:
    steps, rates = zip((0, FIRST_RATE), *((s.last_step, s.last_rate) for s in STAGES), strict=True)
    return float(np.interp(step, steps, rates)) * min((step + 1) / WARM_UP_STEPS, 1)


def train(twins: Twins, maker: CropMaker, stage: Stage, checkpoint: Path) -> None:
    def study(scale: int) -> float:
        rng = np.random.default_rng([scale, twins.step])
        count, side_px = BATCHES[twins.step % len(BATCHES)]
        return twins.study(scale, maker.batch(stage.diets[scale], count, side_px, rng))

    for diet in stage.diets:
        prepare(twins, maker, diet)
    with ThreadPoolExecutor(len(stage.diets)) as pool:
        while twins.step < stage.last_step:
            losses = list(pool.map(study, range(len(stage.diets))))
            twins.learn(rate_at(twins.step))
            if twins.step % CHECKPOINT_STEPS == 0 or twins.step == stage.last_step:
                twins.save(checkpoint)
                print(f"Step {twins.step}: losses {np.round(losses, 3)}", flush=True)


def taught_scout(start: Model, maker: CropMaker, path: Path) -> Scout:
    scout = Scout(start.network())
    if path.exists():
        scout.load_state_dict(torch.load(path, weights_only=True))
    else:
        teach(scout, maker, start.int8_graph())
        with staged_file(path) as partial:
            torch.save(scout.state_dict(), partial)
    return scout.eval()


def write_model(start: Model, twins: Twins, scout: Scout, maker: CropMaker, output: Path) -> None:
    def in_int8(network: torch.nn.Module, diet: Diet) -> OpenVinoGraph:
        plain, rng = diet._replace(look=CALIBRATION_LOOK), np.random.default_rng(0)
        tiles = maker.batch(plain, CALIBRATION_TILES, TILE_PX, rng).rgb
        return int8_graph(network, tiles) or sys.exit("The model loses accuracy in int8.")

    first = torch.nn.ModuleList(networks_of(start)).state_dict()
    twins.average.load_state_dict(between(first, twins.average.cpu().state_dict(), NEW_SHARE))
    # Training ran in bfloat16, so the bits past it are noise, and would not compress in the zip.
    with torch.no_grad():
        for weight in twins.average.parameters():
            if weight.ndim > 1:
                weight.copy_(weight.bfloat16())
    facts = {"started_from": "the bundled model of commit c4cd5c8", "steps": twins.step}
    description, (fine, coarse) = replace(start.description, training=facts), twins.average
    fine_diet, coarse_diet = STAGES[-1].diets
    fine_scale = Fine(
        replace(description.fine, threshold=FINE_THRESHOLD), fine, in_int8(fine, fine_diet)
    )
    coarse_graph, scout_graph = (in_int8(network, coarse_diet) for network in (coarse, scout))
    save_model(output, description, coarse, coarse_graph, fine_scale, scout_graph)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    start, maker, checkpoint = start_model(folder), CropMaker(folder), folder / "checkpoint.pt"
    # Each scale has a thread of its own, which keeps two cores busier than torch's own threads do.
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))
    cv2.setNumThreads(0)
    twins = Twins(*networks_of(start), device_for_gradients("auto").id)
    if checkpoint.exists():
        twins.restore(checkpoint)
    for stage in STAGES:
        if twins.step < stage.last_step:
            train(twins, maker, stage, checkpoint)
    scout = taught_scout(start, maker, folder / "scout.pt")
    write_model(start, twins, scout, maker, output := folder / "roads.dpbfn")
    print(f"Wrote {output}. To bundle it, copy it into resources/.")


if __name__ == "__main__":
    with keeping_freed_memory():
        main(Path(sys.argv[1]))
