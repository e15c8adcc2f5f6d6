"""Labels on imagery: as a preview, and as a dataset of chips."""

from __future__ import annotations

import heapq
import tempfile
from pathlib import Path

import numpy as np

from ..imagery import pictures
from ..imagery.writing import create, ensure_complete
from ..labels import ROAD, UNLABELLED
from ..labels.pairs import labelled_scenes
from ..requests import ExportDataset, PreviewLabels
from ..shared.errors import InputError, OutputError
from ..shared.events import Feedback
from ..shared.results import Files, LabelSummary
from ..shared.staging import staged, staged_file
from ..training import holdout
from ..training.store import Store, write_store

PREVIEW_TILES, PREVIEW_PX = 3, 256


def preview_labels(request: PreviewLabels, feedback: Feedback) -> LabelSummary:
    """The labels exactly as training would see them."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_store(Path(folder), [request.pairs], request.resolution_m, feedback)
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
    """Lossless chips on the model's grid, which training reads back pixel for pixel."""
    folder, written = Path(request.output_dir), 0
    if any((folder / name).exists() for name in ("images", "labels")):
        raise OutputError(f"{folder} already holds a dataset. Choose an empty folder.")
    with staged(folder) as scratch:
        images, masks = scratch / "images", scratch / "labels"
        images.mkdir()
        masks.mkdir()
        for labelled in labelled_scenes([request.pair], request.resolution_m):
            blocks = labelled.blocks(request.chip_px)
            for index, block in enumerate(blocks):
                feedback.progress("Writing chips", index / len(blocks))
                labels = labelled.labels(block)
                if not (labels <= ROAD).any():
                    continue
                rgb, valid = labelled.scene.read(block)
                if not (valid & (labels <= ROAD)).any():
                    continue
                grid, name = labelled.scene.grid.cut(block), f"{block.col}_{block.row}.tif"
                with create(images / name, grid, bands=3, photometric="rgb", predictor=2) as image:
                    image.write(rgb.transpose(2, 0, 1))
                    if not valid.all():
                        image.write_mask(valid)
                with create(masks / name, grid, nodata=UNLABELLED) as mask:
                    mask.write(np.where(valid, labels, UNLABELLED)[None])
                ensure_complete(masks / name)
                written += 1
        if not written:
            raise InputError(
                f"Nothing on {request.pair.imagery.label} is labelled. Correct the roads in an "
                "area and mark it as reviewed."
            )
    return Files((str(folder),))
