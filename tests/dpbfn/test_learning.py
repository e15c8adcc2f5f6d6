"""Learning from the labels that users have: old road layers, and a few corrections."""

import copy
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
import torch
from affine import Affine
from typer.testing import CliRunner

import dpbfn
from dpbfn.cli import app
from dpbfn.inputs import Dataset, Imagery, Labels, Lines, Pair
from dpbfn.model.file import open_model
from dpbfn.pipelines import train as pipeline
from dpbfn.pipelines.learn import learn_from_lines
from dpbfn.requests import Train
from dpbfn.shared.errors import OffsetError
from dpbfn.shared.events import Feedback, Notice
from dpbfn.training import loop, recipes, restraint
from dpbfn.training.learner import Learner, background_trust
from dpbfn.training.preparation import TRAINING_STORE, Preparation
from dpbfn.training.sampling import Batch, Sampler
from dpbfn.training.store import LABEL, Store
from tests.dpbfn.support import TRANSFORM, files_in, on_map, read, write_raster, write_vector


def prepare(folder, image, labels):
    pairs = (Pair(Imagery(str(image)), Labels(str(labels))),)
    start, request = open_model().for_pixels(1), Train((Dataset(pairs=pairs),), "")
    plan = Preparation(request, [pairs], [], start, start.description, Feedback())
    return plan.in_folder(folder / "work"), Store(folder / "work" / TRAINING_STORE)


def test_a_district_that_the_layer_lacks_is_not_taught_as_having_no_roads(town, tmp_path):
    image = write_raster(tmp_path / "twice.tif", np.hstack([town.rgb, town.rgb[:, ::-1]]))
    _, store = prepare(tmp_path, image, write_vector(tmp_path / "west.gpkg", on_map(town.lines)))
    labelled = store[store.chunks[0]][..., LABEL] <= 1
    assert labelled[:, :600].mean() > 0.5 and not labelled[:, 1000:].any()


def test_a_sure_street_that_the_layer_lacks_costs_little_but_a_wider_road_does():
    logits, road = torch.full((1, 1, 64, 64), 5.0), torch.zeros(1, 1, 64, 64)
    logits[..., 48:], road[..., :8] = -2, 1
    trust = background_trust(logits, road, 0.2)[0, 0, 0]
    assert trust[10] == 1 and trust[32] < 0.05 and trust[60] > 0.95


def test_corrections_are_found_in_any_mask_and_drawn_most_often(image, result, town, tmp_path):
    mask = read(result.mask)
    drawn = np.s_[147:154, 100:200]
    assert not mask[drawn].any()
    mask[drawn] = 1
    prepared, store = prepare(tmp_path, image, write_raster(tmp_path / "mask.tif", mask))
    assert prepared.findings.corrections == 1 and prepared.findings.judged_on_own
    assert prepared.findings.growth == pytest.approx(
        100 / shapely.length(town.lines).sum(), rel=0.3
    )
    assert (np.abs(prepared.focus[:, 1:] - (150, 150)) <= (50, 4)).all()

    pixels = np.array(store[store.chunks[0]])
    pixels[..., :3] = 0
    pixels[drawn][..., :3] = 255
    Store(tmp_path / "work" / TRAINING_STORE, writable=True)[store.chunks[0]][:] = pixels
    plain, focused = (
        Sampler(store, [1], 128, 0, 0, prepared.focus, share).batch(0, 60).rgb.any((1, 2, 3)).mean()
        for share in (0, recipes.CORRECTIONS.focus_share)
    )
    assert focused > 0.55 and plain < 0.3


def test_the_threshold_falls_only_as_far_as_the_corrections_add_road():
    thresholds = [restraint.threshold_for(0.5, growth) for growth in (-0.5, 0, 0.1, 3)]
    assert thresholds == [0.6, 0.5, 0.4, 0.35]


def test_labels_made_apart_from_the_model_are_not_taken_for_corrections(image, town, tmp_path):
    road = np.roll(town.road, 1, (0, 1)).astype("uint8")
    road[147:154, 100:200] = 1
    prepared, _ = prepare(tmp_path, image, write_raster(tmp_path / "mask.tif", road))
    assert not prepared.findings.corrections
    # The road that the model lacks is still the place to learn from.
    assert len(prepared.focus) and (np.abs(prepared.focus[:, 1:] - (150, 150)) <= (50, 4)).all()


def test_learning_from_lines_keeps_to_its_time_and_follows_fine_imagery(
    town, tmp_path, monkeypatch
):
    monkeypatch.setattr(pipeline, "int8_graph", lambda *_: None)
    fine = town.rgb[:500, :500].repeat(2, 0).repeat(2, 1)
    image = Imagery(str(write_raster(tmp_path / "a.tif", fine, TRANSFORM * Affine.scale(0.5))))
    lines = Lines(str(write_vector(tmp_path / "roads.gpkg", on_map(town.lines))))
    learnt = learn_from_lines(image, lines, None, "bundled", tmp_path / "m", Feedback(), seconds=1)
    assert 0 < learnt.steps < 40 and not learnt.offset.is_evident
    assert dpbfn.load_model(learnt.model).description.resolution_m < 0.8


def test_a_layer_with_too_little_road_or_too_far_off_teaches_nothing(image, town, tmp_path):
    def learn(name, lines):
        layer = Lines(str(write_vector(tmp_path / f"{name}.gpkg", on_map(lines))), name=name)
        feedback = Feedback(events.append)
        return learn_from_lines(
            Imagery(str(image)), layer, None, "bundled", tmp_path / "m", feedback
        )

    events = []
    assert learn("few", town.lines[:3]) is None
    assert (
        Notice("few has too little road here to learn from, so the model is used as it is.")
        in events
    )
    with pytest.raises(OffsetError, match=r"do not match the roads in the imagery.*Check the CRS"):
        learn("far", shapely.transform(town.lines, lambda xy: xy + 75))
    assert files_in(tmp_path) == ["far.gpkg", "few.gpkg"]


def test_the_command_line_takes_an_image_with_a_layer(image, town, tmp_path):
    layer = write_vector(
        tmp_path / "paths.gpkg", on_map(town.lines), highway=["path"] * len(town.lines)
    )
    arguments = ["train", image, "--labels", layer, "-o", tmp_path / "m.dpbfn"]
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 1 and "hold no road on the imagery" in done.output


def test_fine_tuning_to_wide_labels_leaves_the_surface_as_it_was(town):
    network = open_model().network()
    network.surface_head = copy.deepcopy(network.final_head)
    learner = Learner(network, recipes.QUICK, "cpu")
    rgb = town.rgb[:256, :256].reshape(2, 128, 2, 128, 3).swapaxes(1, 2).reshape(4, 128, 128, 3)
    surface = learner.predict(rgb)
    wide = torch.nn.functional.max_pool2d(torch.tensor(surface > 127).float(), 9, 1, 4).numpy()
    batch = Batch(rgb, (255 * wide).astype("uint8"), np.ones_like(surface), surface)
    for step in range(30):
        learner.step(batch, 2e-3 * (1 - step / 30), step)
    road, after = (learner.average(torch.tensor(rgb).permute(0, 3, 1, 2) / 255) > 0.5).sum(
        (0, 2, 3)
    )
    before = (surface > 127).sum()
    assert road > 1.6 * before and after == pytest.approx(before, rel=0.2)


class Brightness(torch.nn.Module):
    """All that it can learn, it learns in a few steps."""

    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor([20.0]))

    def heads(self, rgb):
        return [self.scale * (rgb[:, :1] - 0.5)]

    def forward(self, rgb):
        return self.heads(rgb)[0].sigmoid()


def run_on_one_crop(town, folder, minutes, recipe=recipes.FINE_TUNING):
    pixels = np.dstack([town.road * np.uint8(255)] * 3 + [town.road])[None, :128, :128]

    class OneCrop:
        crops_per_epoch = 1

        def batch(self, *_):
            return Batch(
                pixels[..., :3].copy(), pixels[..., 0].copy(), np.ones((1, 128, 128), "uint8")
            )

    learner = Learner(Brightness(), recipe, "cpu")
    run = loop.Loop(Train((), "", minutes=minutes), learner, pixels, folder, Feedback())
    run.run(OneCrop(), recipe, 1)
    return run


@pytest.mark.parametrize(("least", "steps"), [(1, 6), (20, 20), (100, 36)])
def test_a_slow_computer_goes_past_its_time_for_the_least_steps(
    town, tmp_path, monkeypatch, least, steps
):
    """Each step takes a second, of six that are allowed."""
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=count().__next__))
    monkeypatch.setattr(loop, "REPORT_EVERY_S", 99)
    recipe = replace(recipes.FINE_TUNING, least_steps=least)
    assert run_on_one_crop(town, tmp_path, 0.1, recipe).state.step == steps


def test_training_stops_once_more_time_no_longer_helps(town, tmp_path, monkeypatch):
    for name, value in (
        ("REPORT_EVERY_S", 0),
        ("VALIDATION_SHARE", 1),
        ("LEAST_STEPS_TO_STOP", 30),
    ):
        monkeypatch.setattr(loop, name, value)
    run = run_on_one_crop(town, tmp_path, minutes=2)
    assert run.stopped_early and 30 < run.state.step < 200
