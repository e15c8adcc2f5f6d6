"""A model with two scales and a surface head."""

import copy
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import torch
from affine import Affine

import dpbfn
from dpbfn import jobs, requests
from dpbfn.inputs import Area, Imagery
from dpbfn.model.file import Fine, save_model
from dpbfn.shared.description import FineScale
from dpbfn.shared.errors import ModelError
from tests.dpbfn.support import TRANSFORM, iou, iou_of, on_map, read, write_raster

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


@pytest.fixture(scope="module")
def sharp(town, tmp_path_factory):
    """The town's corner at 0.5 m."""
    rgb = cv2.resize(town.rgb[:320, :320], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    return write_raster(
        tmp_path_factory.mktemp("sharp") / "a.tif", rgb, TRANSFORM * Affine.scale(0.5)
    )


def pixel_m(path):
    with rasterio.open(path) as file:
        return file.res[0]


def test_the_imagery_chooses_the_scale_whatever_the_view(result, sharp, town, tmp_path):
    found = dpbfn.extract(sharp, tmp_path / "whole")
    assert pixel_m(result.mask) == 1 and pixel_m(found.mask) == pytest.approx(0.65, abs=0.002)
    assert iou_of(found, town.road[:320, :320]) > 0.7
    view = on_map(shapely.box(0, 0, 130, 130)).wkt
    part = dpbfn.extract(sharp, tmp_path / "part", area=view, centrelines=False)
    for name in ("probability.tif", "surface.tif"):
        whole, corner = (read(Path(one.mask).with_name(name)) for one in (found, part))
        assert corner.shape == (200, 200) and (corner == whole[:200, :200]).all()
    labels = write_raster(tmp_path / "labels.tif", town.road.astype("uint8"))
    scored = dpbfn.evaluate(sharp, labels=labels, output_dir=tmp_path / "scores")
    assert pixel_m(next((tmp_path / "scores").glob("*.tif"))) == pixel_m(found.mask)
    assert scored.scores.iou > 0.7


def test_the_surface_lies_on_the_probabilitys_grid(result, town):
    surface = Path(result.probability).with_name("surface.tif")
    with rasterio.open(surface) as one, rasterio.open(result.probability) as other:
        assert one.profile == other.profile and one.scales == other.scales
    assert iou(read(surface) >= 127, town.road) > 0.6
    assert (read(surface) != read(result.probability)).any()


def test_the_surface_is_extended_with_the_probability(result, image, tmp_path):
    def extract(name, box, **options):
        area = Area(on_map(shapely.box(*box)).wkt)
        request = requests.Extract(
            Imagery(str(image)), str(tmp_path / name), area=area, centrelines=False, **options
        )
        return jobs.run(request).probability

    first = extract("first", (0, 0, 200, 100))
    extract("both", (200, 0, 400, 100), extends=first)
    whole = read(Path(result.probability).with_name("surface.tif"))[:100, :400]
    assert (read(tmp_path / "both/surface.tif") == whole).all()
    (tmp_path / "first/surface.tif").unlink()  # as from a model with no surface head
    extract("both", (200, 0, 400, 100), extends=first, overwrite=True)
    surface = read(tmp_path / "both/surface.tif")
    assert (surface[:, :200] == 255).all() and (surface[:, 200:] == whole[:, 200:]).all()
    extract("both", (0, 0, 400, 100), blank=True, overwrite=True)
    assert not (tmp_path / "both/surface.tif").exists()
