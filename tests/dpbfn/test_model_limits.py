"""A model file may come from anyone: it is usable, or it is refused when it is opened."""

import json
import math
import struct
import tracemalloc
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import dpbfn
from dpbfn.model.file import save_model
from dpbfn.model.network import DPBFN
from dpbfn.model.presets import PRESETS
from dpbfn.shared.description import model_path, read_description
from dpbfn.shared.errors import InputError, ModelError
from dpbfn.shared.model_parts import DESCRIPTION_PART, FINE_FOLDER, GRAPH_PARTS, WEIGHTS_PART
from tests.dpbfn.support import read, write_raster

STORED = Path(__file__).parents[1] / "stored/1/pattern.dpbfn"
GONE = object()


def parts_of(model):
    with zipfile.ZipFile(model) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def parts():
    return parts_of(STORED)


def fine_weights(values):
    return safetensors.numpy.save({"cnn.resnet.bn1.weight": np.array(values, np.float16)})


@pytest.fixture(scope="module")
def two_scales(parts):
    fine = {"resolution_m": 0.2, "coarsest_pixel_m": 0.3, "threshold": 0.5}
    new = {"format_version": 2, "fine": fine, "surface": False}
    return parts | {
        DESCRIPTION_PART: json.dumps(json.loads(parts[DESCRIPTION_PART]) | new),
        FINE_FOLDER + WEIGHTS_PART: fine_weights([1] * 64),
    }


def write(path, parts, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    return path


def changed(parts, place, value):
    """`place` is the keys that lead to a value of the description."""
    plain = holder = json.loads(parts[DESCRIPTION_PART])
    for key in place[:-1]:
        holder = holder[key]
    if value is GONE:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return parts | {DESCRIPTION_PART: json.dumps(plain)}


def refusal(path):
    with pytest.raises(ModelError) as caught:
        read_description(path)
    assert str(path) in str(caught.value) and "choose another model" in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        *(("tile_px", size, "a multiple of 32 from 128 to 512") for size in (0, 32, 250, 4096)),
        ("tile_px", 256.0, "tile_px must be a whole number"),
        *(("resolution_m", size, "from 0.01 to 30 m") for size in (math.nan, 1e6, 0, -1)),
        ("resolution_m", "1", "resolution_m must be a number, not '1'"),
        *(("threshold", value, "above 0 and below 1") for value in (0, 1, math.nan)),
        ("format_version", 0, "1 or more"),
        ("surprise", 1, "'surprise' is not a known key"),
        ("architecture.upsampling_convs", 10**6, "upsampling_convs must be from 1 to 4"),
        ("architecture.widths", [128, 64, 10**6], "widths must be from 8 to 512"),
        ("architecture.cnn", "hf-hub:someone/model", "cnn must be resnet18.a1_in1k or"),
        ("architecture.transformer", "local-dir:folder", "transformer must be deit_tiny"),
        ("architecture.cnn", GONE, "cnn is missing"),
        ("architecture.cnn", "resnet34.a1_in1k", "do not match the cnn "),
        ("architecture.transformer", PRESETS["paper"].transformer, "match the transformer "),
        ("architecture.transformer_blocks", 5, "do not match the transformer_blocks"),
        ("architecture.dcpa", False, "do not match the dcpa "),
        ("architecture.dcpa_width", 64, "do not match the dcpa_width"),
        ("architecture.widths", [128, 64, 64], "do not match the widths"),
        ("architecture.upsampling_convs", 2, "do not match the upsampling_convs"),
        ("architecture.product_kernel", 3, "do not match the product_kernel"),
    ],
)
def test_a_description_is_refused_with_its_limit(parts, tmp_path, place, value, cause):
    assert cause in refusal(write(tmp_path / "m.dpbfn", changed(parts, place.split("."), value)))


@pytest.mark.parametrize(
    ("name", "value"),
    [("conv1.weight", math.nan), ("conv1.weight", -math.inf), ("bn1.running_var", -1)],
)
def test_weights_that_would_give_nan_are_refused(parts, tmp_path, name, value):
    weights = safetensors.numpy.load(parts[WEIGHTS_PART])
    weights[f"cnn.resnet.{name}"].flat[-1] = value
    spoilt = parts | {WEIGHTS_PART: safetensors.numpy.save(weights)}
    assert "NaN, infinity" in refusal(write(tmp_path / "m.dpbfn", spoilt))


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        (WEIGHTS_PART, lambda data: data[:-2], "cut short"),
        (WEIGHTS_PART, lambda _: b"", "not in the safetensors format"),
        (DESCRIPTION_PART, lambda _: b"[" * 100_000, "is damaged"),
        (DESCRIPTION_PART, lambda _: b"[]", "is damaged"),
        (DESCRIPTION_PART, lambda data: data + b" " * 10**6, "larger than 1 MB"),
    ],
)
def test_a_broken_part_is_refused(parts, tmp_path, part, change, cause):
    assert cause in refusal(write(tmp_path / "m.dpbfn", parts | {part: change(parts[part])}))


def test_a_part_that_hides_its_size_is_not_unpacked(tmp_path):
    bomb = {DESCRIPTION_PART: b" " * 20_000_000}
    data = bytearray(write(tmp_path / "m.dpbfn", bomb, zipfile.ZIP_DEFLATED).read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 100)  # the directory's size field
    (tmp_path / "m.dpbfn").write_bytes(data)
    tracemalloc.start()
    message = refusal(tmp_path / "m.dpbfn")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "is damaged" in message and peak_bytes < 1e6
    other = write(tmp_path / "n.dpbfn", {DESCRIPTION_PART: b"{}"}, zipfile.ZIP_BZIP2)
    assert "stored or deflated" in refusal(other)


def places_in(plain, place=()):
    if isinstance(plain, dict | list):
        for key in plain if isinstance(plain, dict) else range(len(plain)):
            yield (*place, key)
            if key != "training":
                yield from places_in(plain[key], (*place, key))


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
VALUES = st.one_of(
    st.sampled_from([GONE, 10**400, 128, 3, 0.25]),
    SCALARS,
    st.lists(SCALARS, max_size=3),
    st.dictionaries(st.text(max_size=4), SCALARS, max_size=2),
)


def test_any_changed_description_gives_a_model_or_a_refusal(two_scales, tmp_path):
    places = list(places_in(json.loads(two_scales[DESCRIPTION_PART])))
    original = read_description(write(tmp_path / "whole.dpbfn", two_scales))

    @settings(max_examples=100)
    @given(st.sampled_from(places), VALUES)
    def check(place, value):
        path = write(tmp_path / "m.dpbfn", changed(two_scales, place, value))
        try:
            found = read_description(path)
        except ModelError as error:
            assert str(error).startswith(str(path)) and len(str(error)) < len(str(path)) + 600
            return
        assert found.architecture == original.architecture and found.tile_px % 32 == 0
        for scale in (found, found.for_pixels(0.01)):
            assert 0.01 <= scale.resolution_m <= 30 and 0 < scale.threshold < 1

    check()


def test_what_is_saved_is_within_the_limits(tmp_path):
    architecture = replace(PRESETS["paper"], dcpa=False)
    description = replace(read_description(STORED), architecture=asdict(architecture))
    network = DPBFN(architecture)
    network.cnn.resnet.bn1.running_var[0] = 1e6  # more than float16 holds
    save_model(tmp_path / "m.dpbfn", description, network)
    assert read_description(tmp_path / "m.dpbfn").architecture["widths"] == [256, 128, 64]


def test_an_int8_graph_for_other_tiles_is_passed_over(town, tmp_path):
    bundled = parts_of(model_path("bundled"))
    model = write(tmp_path / "m.dpbfn", changed(bundled, ["tile_px"], 128))
    image = write_raster(tmp_path / "town.tif", town.rgb[:256, :256])
    result = dpbfn.extract(image, tmp_path / "out", model=model, device="cpu", centrelines=False)
    assert np.mean((read(result.mask) == 1) == town.road[:256, :256]) > 0.9
    assert read(result.mask).any()
    assert dpbfn.load_model().int8_graph() is not None
    broken = write(tmp_path / "n.dpbfn", bundled | {GRAPH_PARTS[1]: b""})
    assert dpbfn.load_model(broken).int8_graph() is None


@pytest.mark.parametrize("resolution_m", [0, 0.001, 31, math.nan])
def test_training_refuses_a_resolution_that_no_model_may_have(dataset, tmp_path, resolution_m):
    with pytest.raises(InputError, match=r"resolution must be from 0\.01 to 30 m"):
        dpbfn.train(dataset, tmp_path / "m.dpbfn", resolution_m=resolution_m)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("fine.resolution_m", math.nan, "from 0.01 to 30 m"),
        ("fine.threshold", 2, "above 0 and below 1"),
        *(("fine.coarsest_pixel_m", size, "between the two") for size in (0.1, 0.5, math.nan)),
        ("fine.coarsest_pixel_m", GONE, "fine.coarsest_pixel_m is missing"),
        ("surface", "yes", "surface must be true or false"),
        ("surface", True, "do not match the surface"),
    ],
)
def test_the_keys_of_format_2_have_limits(two_scales, tmp_path, place, value, cause):
    spoilt = changed(two_scales, place.split("."), value)
    assert cause in refusal(write(tmp_path / "m.dpbfn", spoilt))


@pytest.mark.parametrize(
    ("values", "cause"), [([math.inf] * 64, "NaN, infinity"), ([1] * 3, "match the fine scale")]
)
def test_a_fine_scales_weights_are_checked(two_scales, tmp_path, values, cause):
    spoilt = two_scales | {FINE_FOLDER + WEIGHTS_PART: fine_weights(values)}
    assert cause in refusal(write(tmp_path / "m.dpbfn", spoilt))
