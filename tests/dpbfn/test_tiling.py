import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from dpbfn.geo.grid import Window
from dpbfn.imagery.scene import Scene
from dpbfn.inference import stream
from dpbfn.inference.tiling import Tiling
from dpbfn.inputs import Imagery
from dpbfn.shared.events import Feedback
from tests.dpbfn.support import write_raster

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


def test_batches_fill_across_blocks(tmp_path):
    rgb = np.random.default_rng(0).integers(1, 255, (2240, 2240, 3), np.uint8)
    sizes = []

    def red_and_green(tiles):
        sizes.append(len(tiles))
        return [tile.transpose(2, 0, 1)[:2] for tile in tiles]

    with Scene(Imagery(str(write_raster(tmp_path / "a.tif", rgb))), 1.0) as scene:
        blocks = stream.blocks_of(scene.window, scene.region)
        found = dict(
            stream.predict_blocks(
                scene, blocks, 256, red_and_green, Feedback(), batch_tiles=lambda: 32
            )
        )
    assert sizes == [32, 32, 32, 10 * 10 - 96] and list(found) == blocks
    for block, maps in found.items():
        assert (maps.transpose(1, 2, 0) == rgb[block.slices][..., :2]).all()
