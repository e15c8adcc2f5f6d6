"""Model-labelled datasets: the teachers' confident answers on imagery that has no labels."""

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
from dpbfn.shared.staging import staged

from .teachers import opinion

#: Road is what lies above the first and is joined to ground above the second.
LIKELY, SURE = 0.4, 0.9
SURELY_NOT = 0.05
LEAST_ROAD_SHARE = 0.01


def label_chips(teachers: Sequence[torch.nn.Module], images: Sequence[Path], folder: Path) -> None:
    """Write a dataset of the chips that hold road. They are seen at their own pixel size."""
    with staged(folder) as scratch:
        for part in ("images", "labels"):
            (scratch / part).mkdir()
        for image in images:
            with rasterio.open(image) as file:
                rgb, place = file.read((1, 2, 3)), {"crs": file.crs, "transform": file.transform}
            labels = confident_labels(_probability(teachers, rgb))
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


def _probability(teachers: Sequence[torch.nn.Module], rgb: Array) -> Array:
    height, width = rgb.shape[1:]
    padded = np.pad(rgb, ((0, 0), (0, -height % 32), (0, -width % 32)), "symmetric")
    tile = torch.from_numpy(padded.transpose(1, 2, 0)[None].copy())
    return opinion(teachers, tile)[0, 0, :height, :width].cpu().numpy()
