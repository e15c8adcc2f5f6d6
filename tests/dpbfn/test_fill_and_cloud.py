"""Fill that a file does not declare, flat ground that is no fill, and cloud."""

import cv2
import numpy as np
import pytest
from affine import Affine

import dpbfn
from dpbfn.geo.grid import Window
from dpbfn.imagery.scene import Scene
from dpbfn.inputs import Imagery
from tests.dpbfn.support import TRANSFORM, read, write_raster

Y, X = np.indices((640, 640)) / 640
DIAMOND = abs(X - 0.5) + 1.2 * abs(Y - 0.5) > 0.56
COLLARS = {
    "diamond": DIAMOND,
    "strip": X < 0.02,
    "corner": X + Y > 1.8,
    "ragged": np.hypot(X - 0.5, Y - 0.5) > 0.42 + 0.04 * np.sin(30 * X),
}


def seen(path, window=None):
    with Scene(Imagery(str(path)), 1.0) as scene:
        return scene.read(window or scene.window)


def with_fill(pixels, where, value):
    return np.where(where[..., None], np.array(value, pixels.dtype), pixels)


@pytest.mark.parametrize("shape", COLLARS)
@pytest.mark.parametrize(
    ("dtype", "gain", "value"),
    [
        ("uint8", 1, 255),
        ("uint8", 1, 0),
        ("uint8", 1, (255, 0, 255)),
        ("uint16", 3, 4095),
        ("int16", 9, -1),
        ("float32", 1 / 640, -999),
        ("float32", 1 / 640, np.finfo("float32").max),
    ],
)
def test_undeclared_fill_is_read_like_declared_no_data(town, tmp_path, shape, dtype, gain, value):
    collar, pixels = COLLARS[shape], (town.rgb * float(gain)).astype(dtype)
    found = seen(write_raster(tmp_path / "a.tif", with_fill(pixels, collar, value)))
    told = seen(write_raster(tmp_path / "b.tif", pixels, edit=lambda f: f.write_mask(~collar)))
    assert (found.valid == ~collar).all()
    assert abs(found.rgb.astype(int) - told.rgb)[~collar].max() <= 1


@pytest.mark.parametrize("value", [0, 128, 255])
@pytest.mark.parametrize("finer", [1, 3])
def test_a_collar_blurred_by_jpeg_is_fill(town, tmp_path, value, finer):
    pixels = cv2.resize(with_fill(town.rgb, DIAMOND, value), None, fx=finer, fy=finer)
    options = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 70, "tiled": True}
    path = write_raster(tmp_path / "a.tif", pixels, TRANSFORM * Affine.scale(1 / finer), **options)
    valid = seen(path).valid
    assert valid[DIAMOND].mean() < 0.01 and valid[~DIAMOND].mean() > 0.96


@pytest.mark.parametrize("edge_px", [193, 198, 207])
def test_jpeg_blurs_a_straight_collar_for_a_whole_block(town, tmp_path, edge_px):
    pixels = town.rgb[:300, :300] + np.uint8((0, 30, 0))
    pixels[:, edge_px:] = 0
    path = write_raster(tmp_path / "a.tif", pixels, compress="jpeg", photometric="ycbcr")
    valid = seen(path).valid
    assert valid[:, : edge_px - 4].all() and valid[:, edge_px:].mean() < 0.01


def test_fill_inside_other_fill_or_no_data_is_found(town, tmp_path):
    pixels = with_fill(with_fill(town.rgb, DIAMOND, 0), abs(X - 0.5) + abs(Y - 0.5) > 0.62, 255)
    pixels[[0, -1]] = pixels[:, [0, -1]] = 255
    for name, nodata in (("a.tif", None), ("b.tif", 255)):
        valid = seen(write_raster(tmp_path / name, pixels, nodata=nodata)).valid
        assert (valid != ~DIAMOND).mean() < 0.001


def test_roofs_snow_shadow_and_water_are_not_fill(town, tmp_path):
    noise = np.random.default_rng(0).normal(size=(640, 640, 1))
    pixels = town.rgb.astype(float)
    pixels[:60, 200:260] = pixels[250:400, 150:400] = 255  # a roof on the border, and a vast one
    pixels[450:500, 200:400] = 0
    pixels[:, 600:] = 255  # fill of the roofs' value
    pixels += 400 * (1 - np.hypot(X, Y - 0.25) / 0.2).clip(0)[..., None] * (1 + noise / 9)  # snow
    pixels[540:] = (20, 30, 40) + 3 * X[540:, :, None] + 0.7 * noise[540:]  # JPEG flattens it
    for name, options in (("a.tif", {}), ("b.tif", {"compress": "jpeg"})):
        path = write_raster(tmp_path / name, pixels.clip(0, 255).astype(np.uint8), **options)
        valid = seen(path).valid
        assert valid[:, :595].all() and not valid[:530, 605:].any()


def test_fill_is_the_same_in_any_view_of_a_large_scene(town, tmp_path):
    rows, cols = np.indices((640, 5120))
    collar = rows < cols / 12 - 40
    pixels = with_fill(np.tile(town.rgb, (1, 8, 1)), collar, 255)
    pixels[400:600, 1900:2200] = 255
    path = write_raster(tmp_path / "a.tif", pixels, tiled=True)
    whole = seen(path).valid
    assert whole[~collar].all() and whole[collar].mean() < 0.001
    for part in (Window(2030, 7, 30, 30), Window(2001, 450, 90, 90), Window(501, 0, 99, 33)):
        assert (seen(path, part).valid == part.of(whole)).all()


def test_a_collar_gets_no_roads_and_counts_in_no_score(town, tmp_path):
    image = write_raster(tmp_path / "a.tif", with_fill(town.rgb, DIAMOND, 255))
    labels = write_raster(tmp_path / "labels.tif", town.road.astype("uint8"))
    assert ((read(dpbfn.extract(image, tmp_path / "out").mask) == 255) == DIAMOND).all()
    scores = dpbfn.evaluate(image, labels=labels).scores
    assert scores.area_km2 == pytest.approx((~DIAMOND).sum() / 1e6, rel=0.01)


def test_a_real_collar_is_fill_and_the_snow_and_shadow_beside_it_are_not(data):
    with Scene(Imagery(str(data / "formats/white_and_black_collar.tif")), 2.0) as scene:
        valid = scene.read(scene.window).valid
    assert valid[:, 316:].all() and valid[:200, 290:].all() and valid[950:, 205:].all()
    assert not valid[:, :170].any() and not valid[250:550, :283].any()


@pytest.mark.parametrize(
    ("radius", "edge", "value", "grain"),
    [
        (0.16, 0.05, 9000, 0),
        (0.4, 0.15, 5000, 60),
        (0.05, 0.001, 3000, 20),
        (0.55, 0.05, 7000, 100),
    ],
)
def test_cloud_does_not_bend_the_stretch(town, tmp_path, radius, edge, value, grain):
    cover = ((radius - np.hypot(X - 0.75, Y - 0.25)) / edge).clip(0, 1)[..., None]
    cloud = np.random.default_rng(0).normal(value, grain, cover.shape)
    ground = town.rgb * 6.0 + 200
    clear, cloudy = (
        seen(write_raster(tmp_path / name, pixels.astype(np.uint16), nodata=0)).rgb
        for name, pixels in (
            ("a.tif", ground * (cover == 0)),
            ("b.tif", ground * (1 - cover) + cloud * cover),
        )
    )
    assert abs(cloudy.astype(int) - clear)[cover[..., 0] == 0].mean() < 10


def test_land_in_a_sea_is_not_taken_for_cloud(town, tmp_path):
    land = town.rgb * np.uint16(6) + 200
    sea = np.random.default_rng(0).normal(260, 5, land.shape).astype(np.uint16)
    coast = seen(write_raster(tmp_path / "a.tif", np.where(X[..., None] < 0.08, land, sea))).rgb
    assert (coast[:, :50] == 255).mean() < 0.05


def test_a_collar_inside_another_is_fill_though_it_reaches_no_border(town, tmp_path):
    pixels = town.rgb.copy()
    pixels[:, :100], pixels[100:400, 100:160], pixels[500:, 100:230] = 255, 0, 0
    valid = seen(write_raster(tmp_path / "a.tif", pixels)).valid
    assert not valid[100:400, :160].any() and valid[:490, 165:].all()
