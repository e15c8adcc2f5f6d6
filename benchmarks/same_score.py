"""How much sooner `dpbfn train` reaches the score that plain float32 torch has after 5 minutes.

Usage: python -m benchmarks.same_score

Both fine-tune the bundled model on Shanghai's training split, and are scored by `dpbfn evaluate` on
its validation split. Plain torch trains all layers with AdamW, on the same kind of crops.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

import dpbfn
from benchmarks.datasets import TILE_PX
from benchmarks.scenes import DATA
from benchmarks.training import plain_step
from dpbfn.inputs import Dataset
from dpbfn.labels.folders import pairs_of
from dpbfn.model.file import save_model
from dpbfn.shared.events import Feedback
from dpbfn.training.recipes import QUICK
from dpbfn.training.sampling import Sampler
from dpbfn.training.store import Store, write_store

PLAIN_S, PLAIN_RATE, RATIOS = 300, 3e-4, (3, 6)
TRAIN, VAL, PIXEL_M = DATA / "shanghai/train", DATA / "shanghai/val", 0.76


def train_plainly(output: Path) -> int:
    """Gives the number of steps."""
    start, folder = dpbfn.load_model().for_pixels(PIXEL_M), output.with_suffix("")
    description, network = start.description, start.network().train()
    write_store(folder, [pairs_of(Dataset(str(TRAIN)))], description.resolution_m, Feedback())
    sampler = Sampler(Store(folder), [1], TILE_PX, 0, QUICK.augmentation)
    optimiser, began, step = torch.optim.AdamW(network.parameters()), time.monotonic(), 0
    while (progress := (time.monotonic() - began) / PLAIN_S) < 1:
        optimiser.param_groups[0]["lr"] = replace(QUICK, learning_rate=PLAIN_RATE).rate(
            step, progress, 0
        )
        plain_step(network, optimiser, sampler.batch(step, QUICK.batch_size, QUICK.quarters(step)))
        step += 1
    save_model(output, description, network)
    return step


def show(title: str, model: Path, steps: int) -> None:
    scores = dpbfn.evaluate(VAL, model=model).scores
    figures = f"IoU {100 * scores.iou:.1f}  length F1 {100 * scores.length_f1:.1f}"
    print(f"{title:<32}{steps:5} steps  {figures}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, "plain.dpbfn")
        show(f"plain float32, {PLAIN_S} s", plain, train_plainly(plain))
        for ratio in RATIOS:
            ours = Path(scratch, f"{ratio}.dpbfn")
            steps = dpbfn.train(TRAIN, ours, minutes=PLAIN_S / ratio / 60).steps
            show(f"ours, in 1/{ratio} of that time", ours, steps)
