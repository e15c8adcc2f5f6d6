"""Labels on imagery: as a preview, and as a dataset of chips."""

from __future__ import annotations

import heapq
import re
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..geo.grid import Array, Grid
from ..imagery import pictures
from ..imagery.opening import open_raster, reading
from ..imagery.writing import create, ensure_complete
from ..labels import NOT_ROAD, ROAD, UNLABELLED
from ..labels.folders import pairs_of
from ..labels.pairs import labelled_scenes
from ..requests import ExportDataset, PreviewLabels
from ..shared.errors import InputError
from ..shared.events import Feedback
from ..shared.fingerprints import fingerprint
from ..shared.results import Files, LabelSummary
from ..shared.staging import staged, staged_file
from ..training import holdout
from ..training.store import Store, write_store

PREVIEW_TILES, PREVIEW_PX = 3, 256
VALUES = f"{NOT_ROAD} not road, {ROAD} road, {UNLABELLED} unlabelled (no-data)"
README_FILE = "README.txt"
README = f"""A dataset for training road models, made by DPBFN Roads.

images/  8-bit red, green and blue GeoTIFFs. The mask band marks ground with no imagery.
labels/  One GeoTIFF for each image, with the same name and grid.
         Values: {VALUES}.
         Unlabelled ground was not checked. Leave it out of the loss and of any score.

To add a scene, export it into this folder. To train on the folder, press "Dataset folder" in
the training dialog, or run: dpbfn train FOLDER -o region.dpbfn
"""


class Chip(NamedTuple):
    grid: Grid
    rgb: Array
    valid: Array
    labels: Array


def preview_labels(request: PreviewLabels, feedback: Feedback) -> LabelSummary:
    """The labels exactly as training would see them."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        pairs = [pairs_of(dataset) for dataset in request.datasets]
        write_store(Path(folder), pairs, request.resolution_m, feedback)
        store = Store(Path(folder))
        places = holdout.places_in(store, PREVIEW_PX, seed=0)
        if not places:
            return LabelSummary(0, 0, None, holdout.problem_with(places))
        shown = heapq.nlargest(PREVIEW_TILES, places[:12], key=lambda place: place.road_px)
        # With their surroundings' labels, or those would look as if they were missing.
        shown = [
            one._replace(window=holdout.frame_of(one.window, PREVIEW_PX).clipped(one.chunk.window))
            for one in shown
        ]
        tiles = holdout.cut_tiles(store, shown, PREVIEW_PX)
        del store  # Windows cannot delete a file that is still mapped
    picture = pictures.side_by_side([pictures.with_labels(t[..., :3], t[..., 3]) for t in tiles])
    with staged_file(Path(request.picture)) as partial:
        partial.write_bytes(pictures.encode(picture))
    labelled = sum(place.labelled_px for place in places)
    return LabelSummary(
        labelled * request.resolution_m**2 / 1e6,
        sum(place.road_px for place in places) / labelled,
        request.picture,
        holdout.problem_with(places),
    )


def export_dataset(request: ExportDataset, feedback: Feedback) -> Files:
    """Lossless chips on the model's grid, which training reads back pixel for pixel.

    They join those that the folder holds. Where it has the same chip, the new labels lie over
    the old ones.
    """
    folder, chips = Path(request.output_dir), _chips(request, feedback)
    if (first := next(chips, None)) is None:
        raise InputError(
            f"Nothing on {request.pair.imagery.label} is labelled. Correct the roads in an "
            "area and sign it off."
        )
    scene = re.sub(r"\W+", "_", Path(request.pair.imagery.path).stem)[:40]
    # The labels arrive first, as an image that has none would spoil the dataset.
    with staged(folder / "images") as images, staged(folder / "labels") as masks:
        for grid, rgb, valid, labels in chain([first], chips):
            name = f"{scene}-{fingerprint(grid, rgb.tobytes())[:12]}.tif"
            if (earlier := folder / "labels" / name).exists():
                with open_raster(str(earlier), name) as old, reading(name):
                    labels = np.where(labels == UNLABELLED, old.read(1), labels)
            with create(images / name, grid, bands=3, photometric="rgb", predictor=2) as image:
                image.write(rgb.transpose(2, 0, 1))
                if not valid.all():
                    image.write_mask(valid)
            with create(masks / name, grid, nodata=UNLABELLED) as mask:
                mask.write(labels[None])
                mask.set_band_description(1, VALUES)
            ensure_complete(masks / name)
    if not (folder / README_FILE).exists():
        with staged_file(folder / README_FILE) as partial:
            partial.write_text(README, encoding="utf-8")
    return Files((str(folder),))


def _chips(request: ExportDataset, feedback: Feedback) -> Iterator[Chip]:
    """They lie on a lattice, so that a later export of the same scene meets the same chips."""
    for labelled in labelled_scenes([request.pair], request.resolution_m):
        whole, size = labelled.scene.grid, request.chip_px
        cells = sorted({cell for block in labelled.blocks(size) for cell in block.cells(size)})
        for index, cell in enumerate(cells):
            feedback.progress("Writing chips", index / len(cells))
            window = cell.clipped(whole.window)
            if ((labels := labelled.labels(window)) <= ROAD).any():
                rgb, valid = labelled.scene.read(window)
                labels[~valid] = UNLABELLED
                if (labels <= ROAD).any():
                    yield Chip(whole.cut(window), rgb, valid, labels)
