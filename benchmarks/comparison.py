"""The paper's comparison: five networks with the same data, trainer and time budget.

Usage: python -m benchmarks.comparison [--minutes N] [--preset fast|paper] [--device D]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import dpbfn.environment  # noqa: F401  # isort: skip
import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn

from benchmarks.datasets import TILE_PX, all_tiles, stored, training_sampler
from benchmarks.scenes import REGIONS
from dpbfn.inference.devices import choose_device
from dpbfn.model.blocks import Standardise
from dpbfn.model.decoder import ROAD_PRIOR_LOGIT
from dpbfn.model.network import DPBFN
from dpbfn.model.presets import PRESETS
from dpbfn.requests import IMAGENET, Train
from dpbfn.shared.events import Feedback
from dpbfn.training import recipes
from dpbfn.training.learner import Learner
from dpbfn.training.loop import Loop, road_iou

CHOOSING_TILES = 48
SWIN = "swin_tiny_patch4_window7_224.ms_in1k"


class Baseline(nn.Module):
    """A rival network, with DPBFN's input scaling and starting bias, as the trainer takes one."""

    def __init__(self, kind: type[nn.Module], encoder: str, **options: object) -> None:
        super().__init__()
        parts = kind(f"tu-{encoder}", encoder_weights=True, **options)
        self.standardise, self.decoder = Standardise(), parts.decoder
        self.final_head = parts.segmentation_head
        nn.init.constant_(self.final_head[0].bias, ROAD_PRIOR_LOGIT)
        # The trainer knows a pretrained transformer, which learns more slowly, by its name.
        self._branch = "transformer" if encoder == SWIN else "cnn"
        self.add_module(self._branch, nn.ModuleDict({"blocks": parts.encoder}))

    def heads(self, rgb: Tensor) -> list[Tensor]:
        features = getattr(self, self._branch)["blocks"](self.standardise(rgb))
        return [self.final_head(self.decoder(features))]

    def forward(self, rgb: Tensor) -> Tensor:
        return self.heads(rgb)[0].sigmoid()


def networks(preset: str) -> dict[str, Callable[[], nn.Module]]:
    ours = PRESETS[preset]
    return {
        "DPBFN": lambda: DPBFN(ours, pretrained=True),
        "DPBFN without DCPA": lambda: DPBFN(replace(ours, dcpa=False), pretrained=True),
        "U-Net": lambda: Baseline(smp.Unet, ours.cnn),
        "DeepLabv3+": lambda: Baseline(smp.DeepLabV3Plus, ours.cnn),
        "Swin U-Net": lambda: Baseline(smp.Unet, SWIN, img_size=TILE_PX),
    }


def main(minutes: float, preset: str, device: str) -> None:
    request = Train((), "", IMAGENET, minutes)
    # Swin's windows are laid out for one size of crop.
    recipe, chosen = (
        replace(recipes.recipe_for(request), mixed_sizes=False),
        choose_device(device),
    )
    print(f"{minutes:g} minutes each, on {chosen.name} with {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        sampler = training_sampler(Path(scratch, "train"), recipe.augmentation)
        val = {name: all_tiles(stored(Path(scratch, name), f"{name}/val")) for name in REGIONS}
        for index, (name, make) in enumerate(networks(preset).items()):
            torch.manual_seed(0)
            learner, size = Learner(make(), recipe, chosen.id), recipe.batch_size_on(chosen.kind)
            choosing = val["massachusetts"][:CHOOSING_TILES]
            loop = Loop(request, learner, choosing, Path(scratch, str(index)), Feedback())
            loop.run(sampler, recipe, size)
            learner.average.load_state_dict(loop.state.best_weights)
            millions = sum(weight.numel() for weight in learner.average.parameters()) / 1e6
            print(f"{name:<20}{millions:5.1f} M{loop.state.step * size:8,} crops", end="")
            for region, tiles in val.items():
                found, labels = learner.predict(tiles[..., :3]), tiles[..., 3]
                (iou,) = road_iou(found, labels, [loop.state.best_threshold])
                print(f"  {region} {100 * iou:.1f}", end="")
            print(flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="for each network")
    parser.add_argument("--preset", choices=PRESETS, default="fast")
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
