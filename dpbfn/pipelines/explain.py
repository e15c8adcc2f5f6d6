"""Heat maps of the ground that each branch of the network relies on."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch

from ..geo.shapes import covered
from ..imagery.scene import Scene, fill_holes
from ..imagery.writing import band_writer
from ..inference.devices import choose_device
from ..inference.scales import model_for
from ..inference.tiling import Tiling
from ..model.file import open_model
from ..model.gradcam import LAYERS, grad_cam
from ..requests import Explain
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.levels import CERTAIN, NO_DATA
from ..shared.results import Files
from ..shared.staging import refuse_existing, staged

#: The maps are held in memory.
MOST_PIXELS = 36_000_000


def explain(request: Explain, feedback: Feedback) -> Files:
    model = model_for(open_model(request.model), request.imagery, request.area)
    device = choose_device(request.device).id
    paths = [Path(request.output_dir, f"{layer}.tif") for layer in LAYERS]
    if not request.overwrite:
        refuse_existing(*paths)
    with Scene(request.imagery, model.description.resolution_m, request.area) as scene:
        window = scene.window
        if window.width * window.height > MOST_PIXELS:
            raise InputError(
                f"Heat maps cover at most {MOST_PIXELS * scene.grid.pixel_km2:.0f} km². "
                f"Choose a smaller area of {request.imagery.label}."
            )
        network = model.network().to(device)
        tiling = Tiling(scene.grid.window, model.description.tile_px, request.imagery.origin_px)
        tiles, heats = tiling.touching(window), []
        for index, tile in enumerate(tiles):
            feedback.progress("Working out heat maps", index / len(tiles))
            rgb = torch.from_numpy(fill_holes(*scene.read(tile))).to(device)
            heat = grad_cam(network, rgb[None].permute(0, 3, 1, 2) / 255)[0].cpu().numpy()
            # A tile with more road has larger gradients, which would show as a chequerboard.
            heats.append(heat / (np.percentile(heat, 99.5, axis=(1, 2), keepdims=True) + 1e-12))
        valid = scene.read(window).valid & covered(scene.region, window)
    grid = scene.grid.cut(window)
    blended = tiling.blend(window, list(zip(tiles, heats, strict=True)))
    with staged(Path(request.output_dir)) as scratch:
        for layer, path in enumerate(paths):
            with band_writer(scratch / path.name, grid, fraction=True) as write:
                values = (blended[layer].clip(0, 1) * CERTAIN + 0.5).astype(np.uint8)
                write(grid.window, np.where(valid, values, NO_DATA))
    return Files(tuple(map(str, paths)))
