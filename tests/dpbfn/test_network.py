import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from torch.utils.flop_counter import FlopCounterMode

import dpbfn
from dpbfn.model.dcpa import DCPA
from dpbfn.model.gradcam import grad_cam
from dpbfn.model.loss import pixel_weights, structure_loss, supervised_loss
from dpbfn.model.network import DPBFN
from dpbfn.model.presets import PRESETS
from dpbfn.model.streamlining import streamlined
from dpbfn.training import muon
from dpbfn.training.learner import Learner
from dpbfn.training.muon import orthogonalise
from dpbfn.training.recipes import FROM_IMAGENET
from dpbfn.training.sampling import Batch
from tests.dpbfn.support import iou


def tensor(array):
    return torch.tensor(np.array(array), dtype=torch.float32)[None, None]


def test_the_loss_of_four_pixels_worked_out_by_hand():
    # p = 0.5, 0.75, 0.25; the fourth pixel is ignored.
    logits, road = tensor([[0, math.log(3), -math.log(3), 9]]), tensor([[1, 1, 0, 0]])
    entropy = (1 * math.log(2) + 2 * math.log(4 / 3) + 4 * math.log(4 / 3)) / 7
    intersection, union = 0.5 + 1.5, 1 + 2 + 1
    expected = entropy + 1 - (intersection + 1) / (union + 1)
    assert structure_loss(logits, road, tensor([[1, 2, 4, 0]])).item() == pytest.approx(expected)


def test_weights_follow_the_papers_formula_and_vanish_where_unlabelled():
    road, labelled = np.zeros((64, 64)), np.ones((64, 64))
    road[20:27], labelled[50:] = 1, 0
    expected = (1 + 5 * abs(uniform_filter(road, 31, mode="constant") - road)) * labelled
    assert pixel_weights(tensor(road), tensor(labelled))[0, 0].numpy() == pytest.approx(
        expected, abs=1e-5
    )


def test_heads_are_weighted_and_ignored_pixels_teach_nothing():
    road, labelled = tensor(np.eye(32)), tensor(np.tri(32))
    right, wrong = 40 * road - 20, (20 - 40 * road).requires_grad_()
    assert supervised_loss([right] * 3, road, labelled) < 1e-5
    losses = [
        supervised_loss([wrong if n == m else right for m in range(3)], road, labelled)
        for n in range(3)
    ]
    assert [(loss / sum(losses)).item() for loss in losses] == pytest.approx(
        [0.5, 0.3, 0.2], abs=1e-4
    )
    losses[0].backward()
    assert not wrong.grad[labelled == 0].any() and wrong.grad[labelled == 1].all()


@pytest.mark.parametrize(
    ("preset", "dcpa", "millions"), [("fast", True, 6), ("fast", False, 5), ("paper", True, 28)]
)
def test_every_parameter_gets_a_gradient(preset, dcpa, millions):
    torch.manual_seed(0)
    network = DPBFN(replace(PRESETS[preset], dcpa=dcpa))
    road = (torch.rand(2, 1, 64, 64) > 0.8).float()
    # timm starts each residual branch at zero, which blocks its gradients for one step.
    for _ in range(2):
        network.zero_grad()
        supervised_loss(
            network.heads(torch.rand(2, 3, 64, 64)), road, torch.ones_like(road)
        ).backward()
        torch.optim.SGD(network.parameters(), 0.1).step()
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []
    assert sum(weight.numel() for weight in network.parameters()) / 1e6 == pytest.approx(
        millions, rel=0.1
    )
    assert any(isinstance(module, DCPA) for module in network.modules()) == dcpa


def test_a_small_model_learns_a_small_scene(town):
    torch.manual_seed(0)
    rgb, road = (
        np.stack([array[40:104, col : col + 64] for col in (40, 200)]) for array in town[:2]
    )
    learner = Learner(DPBFN(PRESETS["fast"]), FROM_IMAGENET, "cpu")
    assert iou(learner.predict(rgb) >= 127, road) < 0.2
    for step in range(40):
        learner.step(Batch(rgb, road * np.uint8(255), np.ones_like(road, np.uint8)), 4e-3, step)
    assert iou(learner.predict(rgb) >= 127, road) > 0.7


def test_the_bundled_network_ignores_tint_and_keeps_to_its_budget(town):
    network = dpbfn.load_model().network()
    rgb = torch.from_numpy(town.rgb[:256, :256]).permute(2, 0, 1)[None] / 255
    with FlopCounterMode(display=False) as counter:
        plain = network(rgb).detach() > 0.5
    tinted = network(rgb * torch.tensor([0.5, 0.7, 0.8])[:, None, None] + 0.1) > 0.5
    assert iou(tinted, plain) > 0.9
    assert counter.get_total_flops() / 256**2 < 130e3
    assert sum(weight.numel() for weight in network.parameters()) < 8e6


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.randn(48, 16, generator=torch.manual_seed(0)) * torch.logspace(-1, 0, 16)
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert values.min() > 0.6 and values.max() < 1.25


def test_grad_cam_weighs_each_channel_by_its_effect_on_the_road_score(town):
    """Raising a whole channel a little measures the same weight as its mean gradient."""
    network = dpbfn.load_model().network().double()
    rgb = torch.from_numpy(town.rgb[40:104, 40:104]).permute(2, 0, 1)[None].double() / 255
    layer, kept = network.transformer.to_stride4, []
    with torch.no_grad():
        with layer.register_forward_hook(lambda _, __, out: kept.append(out)):
            logits = network.heads(rgb).final
        weights = []
        for nudge in 1e-7 * torch.eye(kept[0].shape[1]).double():
            with layer.register_forward_hook(lambda _, __, out, n=nudge: out + n[:, None, None]):
                weights.append((network.heads(rgb).final - logits)[logits > 0].sum() / 1e-7)
    heat = (torch.stack(weights)[:, None, None] * kept[0]).sum(1, keepdim=True).relu() / 16**2
    expected = torch.nn.functional.interpolate(heat, (64, 64), mode="bilinear")
    assert expected.max() > 0
    assert torch.allclose(grad_cam(network, rgb)[:, 2:], expected, atol=0.01 * expected.max())


def test_the_streamlined_network_has_fewer_layers_and_the_same_answers(town):
    network = dpbfn.load_model().network(surface=True)
    quick, rgb = streamlined(network), torch.from_numpy(town.rgb[None, 60:140, 60:172]) / 255
    assert not any(isinstance(layer, torch.nn.Linear) for layer in quick.modules())
    assert len(list(quick.parameters())) < len(list(network.parameters()))
    with torch.no_grad():
        before, after = (one(rgb.permute(0, 3, 1, 2)) for one in (network, quick))
    assert before.max() > 0.9 and torch.allclose(before, after, atol=1e-4)


def test_muon_takes_the_same_step_with_kernels_stacked_as_on_a_gpu(monkeypatch):
    def stepped():
        torch.manual_seed(0)
        kernels = [torch.randn(16, 24, 3, 3, requires_grad=True) for _ in range(3)]
        first = torch.stack(kernels)
        for kernel in kernels:
            kernel.grad = torch.randn_like(kernel)
        muon.Muon([{"params": kernels, "lr": 1.0}], 0, torch.float32).step()
        return torch.stack(kernels) - first

    each = stepped()
    monkeypatch.setattr(muon, "_alike", lambda weights: [list(weights)])
    assert torch.allclose(stepped(), each, atol=1e-4) and 0.1 < each.std() < 0.3
