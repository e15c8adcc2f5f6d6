"""The figures of the model card, through `dpbfn.evaluate` and `dpbfn.extract`.

Usage: python -m benchmarks.accuracy [regions] [unseen] [best] [bands] [widths] [float32] [overlap]
[storage]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import rasterio

import dpbfn
from benchmarks.scenes import DATA
from benchmarks.widths import widths
from dpbfn.inference import predictor
from dpbfn.inference.choice import DeviceChoice
from dpbfn.inference.devices import CPU
from dpbfn.inference.gpu_thread import Gpu
from dpbfn.inference.tiling import Tiling
from dpbfn.inputs import Dataset, Imagery
from dpbfn.labels.folders import pairs_of
from dpbfn.training.augment import false_colour
from scripts.recipe.stages import HELD_OUT
from tests.dpbfn import storage_forms, support

VALIDATION = ("massachusetts", "pardubice", "shanghai", "cologne", "vegas", "dubai")
BANDS = {
    "RGB": lambda rgb: rgb,
    "grey": lambda rgb: (rgb @ (0.299, 0.587, 0.114)).round().astype(np.uint8),
    "BGR": lambda rgb: rgb[..., ::-1],
    "false colour, simulated": lambda rgb: false_colour(rgb, plant_gain=3),
}


def show(name: str, dataset: Path | Dataset, **options: object) -> None:
    scores = dpbfn.evaluate(dataset, **options).scores
    names = ("iou", "length_f1", "completeness", "correctness", "apls")
    figures = "  ".join(f"{one} {100 * getattr(scores, one):.1f}" for one in names)
    print(f"{name:<40}{figures}", flush=True)


def regions(**options: object) -> None:
    for name in VALIDATION:
        show(name, DATA / name / "val", **options)


def held_out_places() -> Dataset:
    pairs = pairs_of(Dataset(str(DATA / "earthmap/train")))
    return Dataset(pairs=tuple(p for p in pairs if Path(p.imagery.path).name.startswith(HELD_OUT)))


def unseen(**options: object) -> None:
    """The ground that chooses recipes."""
    show("shanghai/train", DATA / "shanghai/train", **options)
    show(" and ".join(HELD_OUT), held_out_places(), **options)


def best() -> None:
    unseen(best_quality=True)
    regions(best_quality=True)


def bands() -> None:
    """The same ground at each scale, with its bands changed and not tagged."""
    for region, stem in (("massachusetts", "val_03"), ("pardubice", "")):
        pairs = pairs_of(Dataset(str(DATA / region / "val")))
        pair = next(one for one in pairs if Path(one.imagery.path).stem.startswith(stem))
        with rasterio.open(pair.imagery.path) as file:
            rgb, place = file.read().transpose(1, 2, 0), (file.transform, file.crs)
        for name, change in BANDS.items():
            with tempfile.TemporaryDirectory() as folder:
                path = support.write_raster(Path(folder, "a.tif"), change(rgb), *place)
                changed = Dataset(pairs=(replace(pair, imagery=Imagery(str(path))),))
                show(f"{region}, {name}", changed)


def float32() -> None:
    from dpbfn.inference.gpu import TorchBackend

    def exact(model, _):
        backend = TorchBackend(model.network(surface=True), "cpu")
        return predictor.Predictor(model, DeviceChoice(lambda: Gpu(CPU, backend)))

    with mock.patch.object(predictor, "_warm", exact):
        regions()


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
    all_parts = (regions, unseen, best, bands, widths, float32, overlap, storage)
    parts = {part.__name__: part for part in all_parts}
    for part in sys.argv[1:] or parts:
        parts[part]()
