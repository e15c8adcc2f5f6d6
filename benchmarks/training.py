"""Training speed against plain float32 torch, and the share of it that making batches takes.

Usage: python -m benchmarks.training fine-tuning|all-layers|imagenet|long
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import dpbfn
from benchmarks.datasets import TILE_PX, stored
from dpbfn.inference.devices import Device, choose_device
from dpbfn.model.loss import supervised_loss
from dpbfn.model.network import DPBFN
from dpbfn.training.learner import Learner
from dpbfn.training.memory import keeping_freed_memory
from dpbfn.training.recipes import FINE_TUNING, FROM_IMAGENET, LONG, QUICK, Recipe
from dpbfn.training.sampling import Batch, Sampler
from dpbfn.training.store import Store

STEPS = 6
RECIPES = {"fine-tuning": QUICK, "all-layers": FINE_TUNING, "imagenet": FROM_IMAGENET, "long": LONG}


def seconds_a_step(step: Callable[[int], object]) -> float:
    for number in range(2):
        step(number)
    began = time.perf_counter()
    for number in range(STEPS):
        step(number)
    return (time.perf_counter() - began) / STEPS


def plain_step(network: DPBFN, optimiser: torch.optim.Optimizer, batch: Batch) -> float:
    device = next(network.parameters()).device
    rgb, road, labelled = (torch.from_numpy(array).to(device) for array in batch[:3])
    heads = network.heads(rgb.permute(0, 3, 1, 2).contiguous() / 255)
    loss = supervised_loss(heads, road[:, None] / 255, labelled[:, None].float())
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss.item()


def compare(recipe: Recipe, store: Store, device: Device) -> None:
    """Both sides take the same batches, with the recipe's mix of crop sizes."""
    size = recipe.batch_size_on(device.kind)
    sampler = Sampler(store, [1], TILE_PX, 0, recipe.augmentation)
    loading = seconds_a_step(lambda number: sampler.batch(number, size, recipe.quarters(number)))
    batches = [sampler.batch(number, size, recipe.quarters(number)) for number in range(STEPS)]
    network = dpbfn.load_model().network().to(device.id).train()
    optimiser = torch.optim.AdamW(network.parameters())
    plain = seconds_a_step(lambda number: plain_step(network, optimiser, batches[number]))
    learner = Learner(network, recipe, device.id)
    with keeping_freed_memory():
        ours = seconds_a_step(lambda number: learner.step(batches[number], 1e-4, number).item())
    print(
        f"training on {device.name}, batch {size}: {size / ours:.1f} crops/s, "
        f"{plain / ours:.2f} x plain float32; making a batch takes {loading / ours:.0%} of a step"
    )


def main(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(RECIPES[name], stored(Path(folder), "vegas/train"), choose_device("auto"))


if __name__ == "__main__":
    main(*sys.argv[1:])
