"""`make model`: trains two teachers, then the bundled model from them. Run it again to resume.

Usage: python -m scripts.make_model FOLDER
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.scenes import DATA
from dpbfn.inference.devices import choose_device
from dpbfn.model.conversion import int8_graph
from dpbfn.model.file import Fine, Model, open_model, save_model
from dpbfn.model.graphs import OpenVinoGraph
from dpbfn.shared.staging import staged_file
from dpbfn.training.memory import keeping_freed_memory
from scripts.recipe.batches import batches
from scripts.recipe.crops import TILE_PX, CropMaker, Crops
from scripts.recipe.scout import Scout, teach
from scripts.recipe.self_labels import label_chips
from scripts.recipe.stages import (
    COARSE_M,
    CROPS,
    FINE_M,
    FINE_THRESHOLD,
    STUDENT,
    TEACHERS,
    UNLABELLED,
    Diet,
    Look,
    Stage,
)
from scripts.recipe.teachers import new_teachers, opinion
from scripts.recipe.trainee import Trainee
from scripts.recipe.twins import tied

#: resources/roads.dpbfn of commit c4cd5c8, in this repository's history.
START_BLOB = "ca47a0a8ef1c33590eb5c95057114dfe2901ff51"
CHECKPOINT_STEPS = 250
CALIBRATION_TILES = 48
CALIBRATION_LOOK = Look(scenery=False, decoys=False, augmentation=0.5)


def start_model(folder: Path) -> Model:
    if not (path := folder / "start.dpbfn").exists():
        path.write_bytes(subprocess.check_output(["git", "cat-file", "blob", START_BLOB]))
    return open_model(str(path))


def lessons(trainee: Trainee, maker: CropMaker, stage: Stage, checkpoint: Path) -> Iterator[Crops]:
    """Each batch that is still to come. The trainee learns from what it studied of the last."""
    if checkpoint.exists():
        trainee.restore(checkpoint)
    for crops in batches(maker, stage, trainee.step, trainee.device):
        yield crops
        trainee.learn(stage.rate_at(trainee.step))
        if trainee.step % CHECKPOINT_STEPS == 0 or trainee.step == stage.steps:
            trainee.save(checkpoint)
            print(f"{checkpoint.stem}: step {trainee.step} of {stage.steps}", flush=True)


def trained_teachers(maker: CropMaker, device: str, checkpoint: Path) -> torch.nn.ModuleList:
    teachers = Trainee(new_teachers(), device, TEACHERS.transformer_rate)
    for crops in lessons(teachers, maker, TEACHERS, checkpoint):
        for number in range(len(teachers.average)):
            teachers.study(number, crops)
    return teachers.average


def distilled(
    start: Model, teachers: torch.nn.ModuleList, maker: CropMaker, device: str, checkpoint: Path
) -> torch.nn.ModuleList:
    """The fine network and the coarse one."""
    for name in UNLABELLED:
        if not (labelled := maker.model_labelled(name)).exists():
            label_chips(teachers, sorted((DATA / "unlabelled" / name).glob("*.tif")), labelled)
    scales = (start.for_pixels(size_m).network(surface=True) for size_m in (FINE_M, COARSE_M))
    student = Trainee(tied(*scales), device, STUDENT.transformer_rate)
    for crops in lessons(student, maker, STUDENT, checkpoint):
        parts = (one.split(CROPS) for one in (*crops, opinion(teachers, crops.rgb)))
        for scale, (*own, taught) in enumerate(zip(*parts, strict=True)):
            student.study(scale, Crops(*own), taught)
    return student.average.cpu()


def taught_scout(start: Model, maker: CropMaker, path: Path) -> Scout:
    scout = Scout(start.network())
    if path.exists():
        scout.load_state_dict(torch.load(path, weights_only=True))
    else:
        teach(scout, maker, start.int8_graph())
        with staged_file(path) as partial:
            torch.save(scout.state_dict(), partial)
    return scout.eval()


def write_model(
    start: Model, scales: torch.nn.ModuleList, scout: Scout, maker: CropMaker, output: Path
) -> None:
    def in_int8(network: torch.nn.Module, diet: Diet) -> OpenVinoGraph:
        plain, rng = diet._replace(look=CALIBRATION_LOOK), np.random.default_rng(0)
        tiles = maker.batch(plain, CALIBRATION_TILES, TILE_PX, rng).rgb
        return int8_graph(network, tiles) or sys.exit("The model loses accuracy in int8.")

    # Training ran in bfloat16, so the bits past it are noise, and would not compress in the zip.
    with torch.no_grad():
        for weight in scales.parameters():
            if weight.ndim > 1:
                weight.copy_(weight.bfloat16())
    facts = {"started_from": "the bundled model of commit c4cd5c8", "steps": STUDENT.steps}
    description, (fine, coarse) = replace(start.description, training=facts), scales
    fine_diet, coarse_diet = STUDENT.diets
    fine_scale = Fine(
        replace(description.fine, threshold=FINE_THRESHOLD), fine, in_int8(fine, fine_diet)
    )
    coarse_graph, scout_graph = (in_int8(network, coarse_diet) for network in (coarse, scout))
    save_model(output, description, coarse, coarse_graph, fine_scale, scout_graph)


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    cv2.setNumThreads(0)
    torch.backends.cudnn.benchmark = True
    start, maker, device = start_model(folder), CropMaker(folder), choose_device("auto").id
    teachers = trained_teachers(maker, device, folder / "teachers.pt")
    scales = distilled(start, teachers, maker, device, folder / "student.pt")
    scout = taught_scout(start, maker, folder / "scout.pt")
    write_model(start, scales, scout, maker, output := folder / "roads.dpbfn")
    print(f"Wrote {output}. To bundle it, copy it into resources/.")


if __name__ == "__main__":
    with keeping_freed_memory():
        main(Path(sys.argv[1]))
