"""A model with two scales and a surface head."""

import copy
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch

import dpbfn
from dpbfn.model.file import Fine, save_model
from dpbfn.shared.description import FineScale
from dpbfn.shared.errors import ModelError

STORED = Path(__file__).parents[1] / "stored"


def test_a_model_of_format_2_gives_the_outputs_that_it_gave():
    """Its weights are a repeating pattern, which keeps the file small."""
    model = dpbfn.load_model(STORED / "2/pattern.dpbfn")
    expected = np.load(STORED / "2/pattern_output.npy")
    with rasterio.open(STORED / "1/generated.tif") as image:
        rgb = torch.from_numpy(image.read()[None, :, :32, :32]) / 255
    for pixel_m, settings, maps in ((0.6, (1.5, 0.6), expected[0]), (0.5, (0.4, 0.3), expected[1])):
        scale = model.for_pixels(pixel_m)
        assert (scale.description.resolution_m, scale.description.threshold) == settings
        assert np.allclose(scale.network(surface=True)(rgb)[0].detach(), maps, atol=0.01)
    assert np.abs(expected[0] - expected[1]).max() > 0.1


def test_a_fine_scale_stores_only_what_differs_and_a_scale_alone_saves_as_one(tmp_path):
    model = dpbfn.load_model()
    network = model.network()
    finer = copy.deepcopy(network)
    finer.cnn.resnet.bn1.running_mean += 1
    save_model(tmp_path / "two", model.description, network, None, Fine(FineScale(0.5, 0.7), finer))
    with zipfile.ZipFile(tmp_path / "two") as archive:
        assert archive.getinfo("fine/weights.safetensors").file_size < 1000
    two = dpbfn.load_model(tmp_path / "two")
    fine, coarse = two.for_pixels(0.7), two.for_pixels(0.71)
    means = [one.network().cnn.resnet.bn1.running_mean for one in (fine, coarse)]
    assert torch.allclose(means[0], means[1] + 1, atol=0.02) and fine.digest != coarse.digest
    assert fine.for_pixels(2) == fine and coarse.for_pixels(0.1).description.resolution_m == 1
    save_model(tmp_path / "one", two.description, network)
    assert dpbfn.load_model(tmp_path / "one").for_pixels(0.1).description.resolution_m == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"coarsest_pixel_m": 0.55', b'"coarsest_pixel_m": 2', "between the two resolutions"),
        (b'"threshold": 0.3', b'"threshold": 3', "threshold must be"),
        (b'"surface": true', b'"surface": false', "do not match the surface"),
        (b"final_head.0.1.weight", b"final_head.0.9.weight", "do not match the fine scale"),
    ],
)
def test_a_fine_scale_and_a_surface_head_are_checked_too(tmp_path, old, new, cause):
    path = tmp_path / "bad.dpbfn"
    with zipfile.ZipFile(STORED / "2/pattern.dpbfn") as source, zipfile.ZipFile(path, "w") as bad:
        for name in source.namelist():
            data = source.read(name)
            bad.writestr(name, data if name == "weights.safetensors" else data.replace(old, new))
    with pytest.raises(ModelError, match=cause):
        dpbfn.load_model(path)
