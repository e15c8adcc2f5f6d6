"""Model-labelled datasets: the model's own confident answers on imagery that has no labels."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
import torch
from skimage.filters import apply_hysteresis_threshold

from dpbfn.geo.grid import Array
from dpbfn.labels import NOT_ROAD, ROAD, UNLABELLED
from dpbfn.model.network import DPBFN
from dpbfn.shared.staging import staged
from dpbfn.training.learner import low_precision

#: Road is what lies above the first and is joined to ground above the second.
LIKELY, SURE = 0.4, 0.9
SURELY_NOT = 0.05
LEAST_ROAD_SHARE = 0.01


def label_chips(network: DPBFN, images: Sequence[Path], folder: Path) -> None:
    """Write a dataset of the chips that hold road. They are seen at their own pixel size."""
    with staged(folder) as scratch:
        for part in ("images", "labels"):
            (scratch / part).mkdir()
        for image in images:
            with rasterio.open(image) as file:
                rgb, place = file.read((1, 2, 3)), {"crs": file.crs, "transform": file.transform}
            labels = confident_labels(_probability(network, rgb))
            if (labels == ROAD).mean() < LEAST_ROAD_SHARE:
                continue
            shutil.copyfile(image, scratch / "images" / image.name)
            path, (height, width) = scratch / "labels" / image.name, labels.shape
            with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="uint8", **place) as out:
                out.write(labels, 1)


def confident_labels(probability: Array) -> Array:
    road = apply_hysteresis_threshold(probability, LIKELY, SURE)
    # A sure road's own soft edge is background, or roads would be free to grow wider.
    edge = cv2.dilate(road.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    clear = (probability < SURELY_NOT) | (edge & (probability < LIKELY / 2))
    return np.select([road, clear], [ROAD, NOT_ROAD], UNLABELLED).astype(np.uint8)


@torch.no_grad()
def _probability(network: DPBFN, rgb: Array) -> Array:
    height, width = rgb.shape[1:]
    padded = np.pad(rgb, ((0, 0), (0, -height % 16), (0, -width % 16)), "symmetric")
    device = next(network.parameters()).device
    tile = torch.from_numpy(padded[None]).to(device, memory_format=torch.channels_last)
    dtype = low_precision(device)
    with torch.autocast(device.type, dtype, enabled=dtype is not None):
        return network(tile / 255)[0, 0, :height, :width].float().cpu().numpy()
