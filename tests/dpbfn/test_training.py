import zipfile

import numpy as np
import pytest
import rasterio
import shapely
import torch
from affine import Affine
from scipy.ndimage import distance_transform_edt

import dpbfn
from dpbfn import jobs
from dpbfn.inputs import Dataset, Imagery, Labels, Pair
from dpbfn.model.network import DPBFN
from dpbfn.model.presets import PRESETS
from dpbfn.pipelines import train as pipeline
from dpbfn.requests import ExportDataset, Train
from dpbfn.shared.errors import CancelledError, InputError, OutputError
from dpbfn.shared.events import Feedback, Notice
from dpbfn.training import loop, recipes
from dpbfn.training.holdout import GAP_PX, blocks_in, choose, hold_out
from dpbfn.training.learner import Learner
from dpbfn.training.sampling import Sampler
from dpbfn.training.store import Store, write_store
from tests.dpbfn.support import (
    TRANSFORM,
    files_in,
    on_map,
    read,
    write_corrections,
    write_raster,
    write_vector,
)


def pair(folder, name, rgb, road, transform=TRANSFORM):
    image = write_raster(folder / f"{name}.tif", rgb, transform)
    return Pair(
        Imagery(str(image)),
        Labels(str(write_raster(folder / f"{name}-l.tif", road.astype("uint8"), transform))),
    )


def store_of(folder, *datasets):
    write_store(folder / "store", datasets, 1.0, Feedback())
    return Store(folder / "store", writable=True)


def test_crops_keep_labels_on_their_roads_and_follow_the_weights(town, tmp_path):
    white_roads = np.dstack([town.road * np.uint8(200) + 20] * 3)
    store = store_of(
        tmp_path,
        [pair(tmp_path, "a", white_roads, town.road)],
        [pair(tmp_path, "b", town.rgb, np.zeros_like(town.road))],
    )
    sampler = Sampler(store, [3, 1], 128, seed=0, augmentation=0.75)
    batch = sampler.batch(5, 200)
    with_road = batch.road.any((1, 2))
    assert with_road.mean() == pytest.approx(0.75, abs=0.1)
    fits = [
        np.corrcoef(rgb[..., 1].ravel(), road.ravel())[0, 1]
        for rgb, road in zip(batch.rgb[with_road], batch.road[with_road], strict=True)
    ]
    assert np.median(fits) > 0.98
    assert (sampler.batch(5, 2).rgb == batch.rgb[:2]).all() and (
        sampler.batch(6, 2).rgb != batch.rgb[:2]
    ).any()


def test_quartered_batches_hold_as_many_pixels_in_more_places(town, tmp_path):
    sampler = Sampler(store_of(tmp_path, [pair(tmp_path, "a", town.rgb, town.road)]), [1], 256, 0)
    assert sampler.batch(1, 2, quartered=True).rgb.shape == (8, 128, 128, 3)


def test_road_rich_ground_is_drawn_more_often(town, tmp_path):
    rgb, road = np.tile(town.rgb[:256, :512], (1, 8, 1)), np.zeros((256, 4096), bool)
    road[::8, :1024] = True
    batch = Sampler(store_of(tmp_path, [pair(tmp_path, "a", rgb, road)]), [None], 64, 0).batch(
        0, 300
    )
    assert batch.road.any((1, 2)).mean() > 0.35  # a quarter of the ground


def test_held_out_ground_is_in_no_training_image_and_has_a_gap(town, tmp_path):
    """Two images overlap. Their pixels spell out their own position."""
    rows, cols = np.indices(town.road.shape)
    rgb = np.dstack([rows % 256, cols % 256, rows // 256 * 4 + cols // 256]).astype(np.uint8)
    shifted = TRANSFORM * Affine.translation(100, 0)
    store = store_of(
        tmp_path,
        [
            pair(tmp_path, "a", rgb, town.road),
            pair(tmp_path, "b", rgb[:, 100:], town.road[:, 100:], shifted),
        ],
    )

    def ground_of(pixels):
        red, green, blue = pixels[pixels[..., 3] <= 1][:, :3].astype(int).T
        found = np.zeros(town.road.shape, bool)
        found[red + blue // 4 * 256, green + blue % 4 * 256] = True
        return found

    places, frame_px = blocks_in(store, 256, seed=0)
    held = ground_of(hold_out(store, choose(places, 99), frame_px))
    trained = np.any([ground_of(store[chunk]) for chunk in store.chunks], 0)
    assert held.mean() > 0.1 and trained.mean() > 0.3
    assert distance_transform_edt(~held)[trained].min() >= GAP_PX


def test_a_layer_that_is_off_teaches_a_fast_model_where_the_roads_are(image, town, tmp_path):
    """This user's roads are 15 m wide, and the layer lies 6 m east of them."""
    wide = distance_transform_edt(~town.road) <= 4
    layer = write_vector(
        tmp_path / "roads.gpkg", on_map(shapely.transform(town.lines, lambda xy: xy + (6, 0)))
    )
    before = layer.read_bytes()
    labels = Labels(str(layer), width_m=15)
    result = dpbfn.train(image, tmp_path / "out/m.dpbfn", labels=labels, steps=40)
    assert result.iou > result.start_iou + 0.1 and layer.read_bytes() == before
    for words in ("too little ground to tell", "length F1 from", "APLS from", "about 6 m east"):
        assert words in str(result)
    labelled = Dataset(pairs=(pair(tmp_path, "a", town.rgb, wide),))
    assert files_in(tmp_path / "out") == ["m.dpbfn"]
    assert zipfile.ZipFile(result.model).namelist() == [
        "description.json",
        "weights.safetensors",
        "openvino/int8.xml",
        "openvino/int8.bin",
    ]
    scored = dpbfn.evaluate(labelled, model=result.model)
    assert scored.scores.iou > result.start_iou + 0.1 and not scored.offset.is_evident
    assert str(tmp_path) not in repr(dpbfn.load_model(result.model).description)
    with pytest.raises(OutputError, match="already exists"):
        dpbfn.train(labelled, result.model)


def test_a_stopped_run_resumes_to_the_same_weights(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "int8_graph", lambda *_: None)
    monkeypatch.setattr(loop, "REPORT_EVERY_S", 999)  # checks on the way go by the clock
    straight = dpbfn.train(dataset, tmp_path / "straight.dpbfn", steps=4, device="cpu")
    request = Train(
        (Dataset(str(dataset)),), str(tmp_path / "resumed.dpbfn"), steps=4, device="cpu"
    )
    feedback, step = Feedback(), Learner.step

    def stop_after_two(learner, batch, rate, number):
        if number == 1:
            feedback.cancelled.set()
        return step(learner, batch, rate, number)

    monkeypatch.setattr(Learner, "step", stop_after_two)
    with pytest.raises(CancelledError):
        jobs.run(request, feedback)
    events = []
    resumed = jobs.run(request, Feedback(events.append))
    assert (
        any(isinstance(e, Notice) and "Resuming" in e.text for e in events) and resumed.steps == 4
    )
    first, second = (dpbfn.load_model(r.model).network().state_dict() for r in (straight, resumed))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_gpu_short_of_memory_learns_from_the_batch_in_pieces(dataset, town, tmp_path):
    network, sizes = DPBFN(PRESETS["fast"]), []

    def limited_memory(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(len(inputs[0]))

    network.standardise.register_forward_pre_hook(limited_memory)
    batch = Sampler(
        store_of(tmp_path, [pair(tmp_path, "a", town.rgb, town.road)]), [1], 64, 0
    ).batch(0, 8)
    assert Learner(network, recipes.PAPER, "cpu").step(batch, 1e-4, 0) > 0 and sizes == [2] * 4


def test_the_papers_rate_drops_tenfold_every_thirty_epochs():
    assert [recipes.PAPER.rate(0, 0, epochs) for epochs in (0, 29, 30, 61)] == pytest.approx(
        [1e-4, 1e-4, 1e-5, 1e-6]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda road: (np.zeros_like(road), TRANSFORM), "hold no road"),
        (
            lambda road: (road, TRANSFORM * Affine.translation(9000, 0)),
            "do not overlap the imagery",
        ),
        (lambda road: (road[:200, :200], TRANSFORM), "too few"),
    ],
)
def test_unusable_labels_are_explained_and_leave_nothing(change, message, image, town, tmp_path):
    road, transform = change(town.road.astype("uint8"))
    labels = Labels(str(write_raster(tmp_path / "l.tif", road, transform)))
    with pytest.raises(InputError, match=message):
        dpbfn.train(Dataset(pairs=(Pair(Imagery(str(image)), labels),)), tmp_path / "m.dpbfn")
    assert files_in(tmp_path) == ["l.tif"]


def test_validation_data_may_not_be_the_training_data(dataset, tmp_path):
    with pytest.raises(InputError, match="both the training and the validation"):
        dpbfn.train(dataset, tmp_path / "m.dpbfn", val=dataset)


def test_an_exported_dataset_explains_itself_and_takes_more_ground_and_scenes(town, tmp_path):
    def export(scene, rgb, left):
        image = Imagery(str(write_raster(tmp_path / scene / "scene.tif", rgb)))
        box = ("reviewed", shapely.box(left, 0, left + 100, 100))
        corrections = write_corrections(tmp_path / scene / f"{left}.gpkg", box)
        jobs.run(ExportDataset(Pair(image, corrections=str(corrections)), str(tmp_path / "set")))
        masks = sorted((tmp_path / "set/labels").iterdir())
        assert files_in(tmp_path / "set/images") == [mask.name for mask in masks]
        return masks, sum(np.count_nonzero(read(mask) == 0) for mask in masks)

    assert export("a", town.rgb, 0)[1] == 100 * 100
    assert export("a", town.rgb, 50)[1] == 150 * 100
    masks, labelled_px = export("b", town.rgb[::-1], 0)
    assert labelled_px == 250 * 100
    values = "0 not road, 1 road, 255 unlabelled"
    with rasterio.open(masks[0]) as mask:
        assert values in mask.descriptions[0]
    assert values in (tmp_path / "set/README.txt").read_text()
