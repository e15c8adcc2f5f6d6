"""The figures of the model card, through `dpbfn.extract` with its defaults.

Usage: python -m benchmarks.accuracy [regions] [best] [float32] [bridging] [overlap] [storage]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio
from rasterio.warp import reproject

import dpbfn
from benchmarks.scenes import DATA, REGIONS
from dpbfn.inference import predictor
from dpbfn.inference.choice import DeviceChoice
from dpbfn.inference.devices import CPU
from dpbfn.inference.gpu_thread import Gpu
from dpbfn.inference.tiling import Tiling
from dpbfn.roads import bridging as bridging_module
from tests.dpbfn import storage_forms, support


def mask_iou(region: str, **options: object) -> float:
    """mask.tif on the labels' own grid, pooled over all labelled pixels."""
    both = either = 0
    for image in sorted((DATA / region / "val/images").glob("*.tif")):
        with (
            tempfile.TemporaryDirectory() as folder,
            rasterio.open(image.parent.parent / "labels" / image.name) as file,
        ):
            labels, mask = file.read(1), np.full(file.shape, 255, np.uint8)
            with rasterio.open(
                dpbfn.extract(image, folder, centrelines=False, **options).mask
            ) as found:
                reproject(
                    rasterio.band(found, 1), mask, dst_transform=file.transform, dst_crs=file.crs
                )
        valid = (labels != 255) & (mask != 255)
        both += ((mask == 1) & (labels == 1) & valid).sum()
        either += (((mask == 1) | (labels == 1)) & valid).sum()
    return 100 * both / either


def regions(**options: object) -> None:
    print(options or "defaults", {name: f"{mask_iou(name, **options):.1f}" for name in REGIONS})


def float32() -> None:
    from dpbfn.inference.gpu import TorchBackend

    model = dpbfn.load_model()
    exact = predictor.Predictor(
        model, DeviceChoice(lambda: Gpu(CPU, TorchBackend(model.network(surface=True), "cpu")))
    )
    with mock.patch.object(predictor, "_warm", lambda *_: exact):
        print(f"float32 torch, massachusetts: {mask_iou('massachusetts'):.2f}")
    print(f"int8, massachusetts: {mask_iou('massachusetts'):.2f}")


def bridging() -> None:
    print("with bridges", dpbfn.evaluate(DATA / "massachusetts/val").scores.table())
    with mock.patch.object(bridging_module, "bridge"):
        print("without", dpbfn.evaluate(DATA / "massachusetts/val").scores.table()[-6:])


def overlap() -> None:
    for pixels in (8, 16, 24, 32, 64):
        with mock.patch.object(Tiling, "overlap_px", pixels):
            scores = dpbfn.evaluate(DATA / "massachusetts/val").scores
        print(f"tiles overlap by {pixels} px: IoU {100 * scores.iou:.2f}", scores.table()[-3:])


def storage() -> None:
    """One real square kilometre, stored in each way."""
    with rasterio.open(DATA / "massachusetts/val/images/val_03.tif") as file:
        rgb = file.read().transpose(1, 2, 0)[:1000, :1000].copy()
    road = support.read(DATA / "massachusetts/val/labels/val_03.tif")[:1000, :1000] == 1
    forms = {
        "clean": support.write_raster,
        **storage_forms.COLOUR_FORMS,
        **storage_forms.POORER_FORMS,
    }
    for name, store in forms.items():
        with tempfile.TemporaryDirectory() as folder:
            found = dpbfn.extract(store(Path(folder, "a.tif"), rgb), folder, centrelines=False)
            print(f"{name:<28}{100 * support.iou_of(found, road):.1f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (regions, float32, bridging, overlap, storage)}
    parts["best"] = partial(regions, best_quality=True)
    for part in sys.argv[1:] or parts:
        parts[part]()
