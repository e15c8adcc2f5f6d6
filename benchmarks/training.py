"""Training speed against plain float32 torch, and the share of it that making batches takes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import dpbfn
from benchmarks.scenes import DATA
from dpbfn.events import Feedback
from dpbfn.inference.devices import choose_device
from dpbfn.inputs import Dataset
from dpbfn.labels.folders import pairs_of
from dpbfn.nn.loss import supervised_loss
from dpbfn.training.learner import Learner
from dpbfn.training.recipes import FROM_IMAGENET
from dpbfn.training.sampling import Sampler
from dpbfn.training.store import Store, write_store

STEPS = 8


def seconds_a_step(step: Callable[[int], object]) -> float:
    for number in range(2):
        step(number)
    began = time.perf_counter()
    for number in range(STEPS):
        step(number)
    return (time.perf_counter() - began) / STEPS


def main() -> None:
    device = choose_device("auto")
    size = FROM_IMAGENET.batch_size_on(device.kind)
    with tempfile.TemporaryDirectory() as folder:
        write_store(Path(folder), [pairs_of(Dataset(str(DATA / "vegas/train")))], 1.0, Feedback())
        sampler = Sampler(Store(Path(folder)), [1], 256, 0, FROM_IMAGENET.look_rounds)
        loading, batch = seconds_a_step(lambda n: sampler.batch(n, size)), sampler.batch(0, size)
    network = dpbfn.load_model().network().to(device.id).train()
    optimiser = torch.optim.AdamW(network.parameters())

    def plain_step(_: int) -> float:
        rgb, road, labelled = (torch.from_numpy(array).to(device.id) for array in batch)
        heads = network.heads(rgb.permute(0, 3, 1, 2).contiguous() / 255)
        loss = supervised_loss(heads, road[:, None] / 255, labelled[:, None].float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    plain = seconds_a_step(plain_step)
    learner = Learner(network, FROM_IMAGENET, device.id)
    ours = seconds_a_step(lambda number: learner.step(batch, 1e-4, number).item())
    print(
        f"training on {device.name}: {size / ours:.1f} crops/s, {plain / ours:.2f} x plain "
        f"float32; "
        f"making a batch takes {loading / ours:.0%} of a step"
    )


if __name__ == "__main__":
    main()
