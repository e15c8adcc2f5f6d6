"""The parts of the bundled model's recipe."""

import numpy as np
import pytest
import torch

import dpbfn
from dpbfn.training.augment import false_colour
from scripts.recipe import decoys, scenery, scout
from scripts.recipe.crops import Crops, has_two_carriageways
from scripts.recipe.self_labels import confident_labels
from scripts.recipe.twins import Twins


@pytest.fixture
def crop(town):
    return town.rgb[:256, :256].copy(), town.road[:256, :256] * np.uint8(255)


@pytest.mark.parametrize("paint", [decoys.add_canal, decoys.add_roof])
def test_a_decoy_never_covers_a_road(crop, paint):
    changed = [(paint(*crop, np.random.default_rng(n)) != crop[0]).any(2) for n in range(5)]
    assert np.mean(changed) > 0.02 and not np.any(changed, 0)[crop[1] > 0].any()


def test_canopy_and_shadows_do_cover_roads(crop):
    (rgb, road), rng = crop, np.random.default_rng(0)
    for painted in (scenery.add_canopy(rgb, road, rng), scenery.add_shadows(rgb, rng)):
        darker = painted.sum(2)[road > 0] < 0.8 * rgb.sum(2)[road > 0]
        assert 0.01 < darker.mean() < 0.6


def test_the_scout_is_taught_to_pass_a_tile_that_one_road_crosses():
    road, labelled = torch.zeros(1, 16, 16), torch.ones(1, 16, 16)
    blind = torch.full_like(road, -5, requires_grad=True)
    nothing_missed = scout._loss(blind, road, labelled)
    road[0, 8] = 0.4
    (missed := scout._loss(blind, road, labelled)).backward()
    assert missed > 100 * nothing_missed and (blind.grad[0, 8] < 0).all()


def test_false_colour_shows_plants_as_red():
    rgb = np.full((32, 32, 3), 120, np.uint8)
    rgb[16:] = (50, 90, 40)
    pavement, grass = false_colour(rgb, 3)[[0, -1], 0].astype(int)
    assert grass[0] > 1.5 * grass[1:].max() and pavement[0] < pavement[1]


def test_only_roads_side_by_side_count_as_two_carriageways():
    crossing, dual = np.zeros((2, 256, 256), np.uint8)
    crossing[100:111] = crossing[:, 100:111] = dual[100:111] = dual[130:141] = 255
    assert has_two_carriageways(dual) and not has_two_carriageways(crossing)


def test_the_model_labels_only_what_it_is_sure_of():
    probability = np.zeros((20, 20))
    probability[2, :10], probability[2, 10:], probability[12] = 0.95, 0.5, 0.5
    assert confident_labels(probability)[[2, 7, 12], 15].tolist() == [1, 0, 255]


def test_the_scales_share_deep_kernels_and_only_surface_labels_teach_the_surface(crop):
    coarse, fine = (one.network(surface=True) for one in dpbfn.load_model().scales())
    twins = Twins(fine, coarse, "cpu")
    rgb, road = (np.stack([one[40:104, 40:104], one[40:104, 100:164]]) for one in crop)
    before = [one.surface_head[1].bias.clone() for one in twins.average]
    crops = [Crops(rgb, road, np.ones_like(road), road > 0, np.float32([w, w])) for w in (1, 0)]
    for scale, batch in enumerate(crops):
        twins.study(scale, batch)
    twins.learn(1e-3)
    fine, coarse = twins.average
    layers = [one.cnn.resnet.layer3[0] for one in (fine, coarse)]
    assert layers[0].conv1.weight is layers[1].conv1.weight
    assert layers[0].bn1.weight is not layers[1].bn1.weight
    assert not torch.equal(fine.surface_head[1].bias, before[0])
    assert torch.equal(coarse.surface_head[1].bias, before[1])
