import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

import dpbfn
from dpbfn.geo.grid import Window
from dpbfn.imagery.scene import Scene
from dpbfn.inference import stream
from dpbfn.inference.devices import Device
from dpbfn.inference.gpu import TorchBackend
from dpbfn.inference.predictor import Predictor, load_predictor
from dpbfn.inference.tiling import Tiling
from dpbfn.inputs import Imagery
from dpbfn.shared.description import BUNDLED
from dpbfn.shared.events import Feedback, Notice
from tests.dpbfn.support import iou, write_raster

windows = st.builds(Window, *[st.integers(-300, 300)] * 2, *[st.integers(1, 300)] * 2)


@given(windows, st.integers(7, 400))
def test_blocks_and_splits_cover_a_window_once(window, size):
    for parts in (list(window.blocks(size)), window.split(size)):
        count = np.zeros(window.shape, int)
        for part in parts:
            assert 0 < max(part.shape) <= size
            count[part.within(window)] += 1
        assert (count == 1).all()


@given(windows, st.integers(1, 50), st.integers(1, 50))
def test_reading_past_the_edge_mirrors(window, width, height):
    whole = np.arange(width * height).reshape(height, width)
    found = window.take_mirrored(Window(0, 0, width, height), lambda part: whole[part.slices])
    assert (found == np.pad(whole, 600, "symmetric")[window.shifted(600, 600).slices]).all()


@given(windows, st.tuples(*[st.integers(-999, 999)] * 2))
def test_blending_tiles_of_one_picture_gives_it_back(window, origin):
    whole = Window(0, 0, 700, 700)
    window, tiling = window.shifted(300, 300).clipped(whole), Tiling(whole, 64, origin)
    picture = np.random.default_rng(0).uniform(1, 254, (900, 900))
    tiles = [(tile, picture[tile.shifted(100, 100).slices]) for tile in tiling.touching(window)]
    assert np.allclose(
        tiling.blend(window, tiles), picture[window.shifted(100, 100).slices], atol=1e-3
    )


def test_tiles_that_disagree_meet_without_a_step():
    whole = Window(0, 0, 448, 100)
    tiling = Tiling(whole, 256)
    tiles = [
        (tile, np.full((256, 256), 100.0 * n)) for n, tile in enumerate(tiling.touching(whole))
    ]
    row = tiling.blend(whole, tiles)[50]
    assert (row[0], row[-1]) == (0, pytest.approx(100)) and np.diff(row).max() < 5.1


def test_each_tile_is_predicted_once_and_no_data_tiles_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_PX", 200)
    rgb = np.random.default_rng(0).integers(1, 255, (672, 896, 3), np.uint8)
    rgb[:, 400:] = 0
    predicted = []

    def red_band(tiles):
        predicted.extend(tiles)
        return [tile[..., 0] for tile in tiles]

    with Scene(Imagery(str(write_raster(tmp_path / "a.tif", rgb, nodata=0))), 1.0) as scene:
        blocks = stream.blocks_of(scene.window, scene.region)
        for block, values in stream.predict_blocks(scene, blocks, 256, red_band, Feedback()):
            red = rgb[block.slices][..., 0]
            assert (values == np.where(red, red, 255)).all()
    assert len(predicted) == 3 * 2


def test_blocks_far_from_a_region_are_skipped():
    corridor = shapely.LineString([(0, 0), (50_000, 50_000)]).buffer(10)
    assert len(stream.blocks_of(Window(0, 0, 50_000, 50_000), corridor)) < 3 * 50


@pytest.fixture
def tiles(town):
    return [town.rgb[row : row + 256, :256].copy() for row in (0, 100, 200, 300)]


def test_int8_and_best_quality_agree_with_torch(tiles):
    exact = np.stack(TorchBackend(dpbfn.load_model().network(), "cpu").predict(tiles)) >= 127
    predictor = load_predictor(BUNDLED, "cpu")
    assert iou(np.stack(predictor.predict(tiles, Feedback())) >= 127, exact) > 0.95
    assert np.max(predictor.predict(tiles, Feedback())) > 250
    best = predictor.predict(tiles[:1], Feedback(), best=True)[0]
    turned = predictor.predict([np.rot90(tiles[0]).copy()], Feedback(), best=True)[0]
    assert iou(best >= 127, exact[0]) > 0.8 and (np.rot90(best) == turned).all()


@pytest.mark.parametrize(("fits", "name"), [(2, "Card"), (0, "CPU")])
def test_a_gpu_short_of_memory_takes_smaller_batches_and_then_the_cpu(tiles, fits, name):
    model = dpbfn.load_model()
    network, sizes, events = model.network(), [], []

    def limited_memory(_, inputs):
        if len(inputs[0]) > fits:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(len(inputs[0]))

    network.register_forward_pre_hook(limited_memory)
    predictor = Predictor(model, Device("cuda", "Card"), TorchBackend(network, "cpu"))
    found = np.stack(predictor.predict(tiles, Feedback(events.append))) >= 127
    assert (
        iou(found, np.stack(load_predictor(BUNDLED, "cpu").predict(tiles, Feedback())) >= 127)
        > 0.95
    )
    assert predictor.in_use.name == name and sizes == [2, 2][:fits]
    assert "fewer tiles" in events[0].text
    assert events[1:] == (
        [] if fits else [Notice("Card ran out of memory. Going on with the CPU.")]
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
def test_cuda_agrees_with_the_cpu(tiles):
    cuda, cpu = (
        np.stack(load_predictor(BUNDLED, d).predict(tiles, Feedback())) for d in ("cuda", "cpu")
    )
    assert iou(cuda >= 127, cpu >= 127) > 0.95
