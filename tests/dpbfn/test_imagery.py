import shutil

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.control import GroundControlPoint
from scipy.ndimage import gaussian_filter

import dpbfn
from dpbfn.geo.grid import Window
from dpbfn.imagery.scene import Scene
from dpbfn.inputs import Area, Imagery
from dpbfn.shared.errors import InputError, PixelSizeNeededError
from tests.dpbfn import storage_forms as forms
from tests.dpbfn.support import TRANSFORM, iou, iou_of, read, read_lines, write_raster


def seen(path, window=None, **options):
    with Scene(Imagery(str(path), **options), 1.0) as scene:
        return scene.read(window or scene.window)


@pytest.mark.parametrize("name", [*forms.COLOUR_FORMS, *forms.POORER_FORMS])
def test_any_storage_scores_like_the_clean_file(name, town, result, tmp_path):
    store = {**forms.COLOUR_FORMS, **forms.POORER_FORMS}[name]
    found = dpbfn.extract(store(tmp_path / "a b#ü 路.tif", town.rgb), tmp_path / "out #2")
    # With no tags, red and blue cannot be told apart, and the network sees them swapped.
    allowed = 0.1 if name in forms.POORER_FORMS else 0.06 if "untagged" in name else 0.03
    assert iou_of(found, town.road) > iou_of(result, town.road) - allowed
    if name in forms.WITH_COLLAR:
        assert ((read(found.mask) == 255) == (forms.valid(town.rgb) == 0)).all()
    elif name != "rotated":
        assert found.length_km == pytest.approx(result.length_km, rel=0.04)
        assert np.median(read_lines(found.roads)[1]["width_m"]) == pytest.approx(7, abs=1.5)


@pytest.mark.parametrize("finer", [0.5, 1.3, 2, 3.7, 10])
def test_resampling_moves_nothing(finer, tmp_path):
    """A smooth spot's centre of mass stays where it is on the map."""
    y, x = (np.indices((round(120 * finer),) * 2) + 0.5) / finer
    spot = (250 * np.exp(-((x - 50.3) ** 2 + (y - 70.8) ** 2) / 200)).round().astype(np.uint8)
    values = seen(write_raster(tmp_path / "a.tif", spot, TRANSFORM * Affine.scale(1 / finer))).rgb
    moments = cv2.moments(values[..., 0])
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert centre == pytest.approx([50.3, 70.8], abs=0.05)


def test_three_centimetre_imagery_is_read_through_its_overviews(tmp_path):
    path = forms.drone(tmp_path / "a.tif", np.full((32, 32, 3), 200, np.uint8), finer=33)
    with rasterio.open(path, "r+") as file:
        file.write(np.zeros((3, *file.shape), np.uint8))  # leaves the overviews as they were
    assert (seen(path).rgb == 200).all()


def test_one_band_at_the_no_data_value_is_no_hole(tmp_path):
    rgb = np.full((8, 8, 3), 50, np.uint8)
    rgb[0, 0], rgb[1, 1, 0] = 0, 0
    valid = seen(write_raster(tmp_path / "a.tif", rgb, nodata=0)).valid
    assert np.argwhere(~valid).tolist() == [[0, 0]]


def test_the_stretch_of_a_large_scene_has_no_steps_and_ignores_the_view(tmp_path):
    texture = np.random.default_rng(0).uniform(0, 1, (300, 1, 3))
    path = write_raster(
        tmp_path / "a.tif", (texture * np.linspace(1000, 4000, 6200)[:, None]).astype(np.uint16)
    )
    whole, part = seen(path).rgb, Window(4000, 100, 200, 50)
    assert abs(np.diff(whole.astype(int), axis=1)).max() <= 1
    assert whole[:, :2000].std() > 40 and (seen(path, part).rgb == whole[part.slices]).all()


def test_a_worldwide_layer_is_read_in_the_metres_of_the_place(tmp_path):
    (
        tmp_path / "world.vrt"
    ).write_text("""<VRTDataset rasterXSize="80000000" rasterYSize="80000000">
        <SRS>EPSG:3857</SRS><GeoTransform>-2e7, 0.5, 0, 2e7, 0, -0.5</GeoTransform>
        <VRTRasterBand dataType="Byte" band="1"/></VRTDataset>""")
    at_60_north = Area.box(0, 8_399_738, 1000, 8_400_738)
    with Scene(Imagery(str(tmp_path / "world.vrt")), 1.0, at_60_north) as scene:
        assert scene.window.shape == pytest.approx((500, 500), rel=0.06)
    with pytest.raises(InputError, match="past the limit"):
        dpbfn.extract(tmp_path / "world.vrt", tmp_path / "out")


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (100, 90)])
def test_images_smaller_than_a_tile(town, shape, tmp_path):
    part = np.s_[40 : 40 + shape[0], 40 : 40 + shape[1]]
    mask = read(dpbfn.extract(write_raster(tmp_path / "a.tif", town.rgb[part]), tmp_path).mask)
    assert mask.shape == shape and (min(shape) < 50 or iou(mask == 1, town.road[part]) > 0.6)


def test_no_georeference_needs_a_pixel_size_and_stays_aligned(town, result, tmp_path):
    cv2.imwrite(str(photo := tmp_path / "photo.png"), town.rgb[..., ::-1])
    with pytest.raises(PixelSizeNeededError, match=r"photo\.png has no georeference"):
        dpbfn.extract(photo, tmp_path / "out")
    found = dpbfn.extract(photo, tmp_path / "out", pixel_size_m=1)
    assert (read(found.mask) == read(result.mask)).all()
    assert found.length_km == pytest.approx(result.length_km, rel=0.001)


def test_coarse_imagery_and_elevation_models_are_refused(town, tmp_path):
    coarse = write_raster(tmp_path / "coarse.tif", town.rgb, TRANSFORM * Affine.scale(10))
    with pytest.raises(InputError, match=r"coarse\.tif is too coarse: its pixels are 10 m"):
        dpbfn.extract(coarse, tmp_path / "out")
    random = np.random.default_rng(0)
    hills = 900 * gaussian_filter(random.normal(size=(600, 600)), 40) + random.normal(
        0, 0.03, (600, 600)
    )
    with pytest.raises(InputError, match=r"dem\.tif looks like an elevation model"):
        dpbfn.extract(write_raster(tmp_path / "dem.tif", hills.astype("float32")), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    panchromatic = write_raster(tmp_path / "pan.tif", town.rgb[..., 1] * np.uint16(7))
    assert iou_of(dpbfn.extract(panchromatic, tmp_path / "out"), town.road) > 0.6


def test_a_wrong_crs_is_named(town, tmp_path):
    with pytest.raises(InputError, match=r"off the globe in its CRS \(WGS 84\)"):
        dpbfn.extract(write_raster(tmp_path / "a.tif", town.rgb, crs="EPSG:4326"), tmp_path)


def test_the_real_formats(data, tmp_path):
    for path in sorted((data / "formats").glob("*.tif")):
        if "too_coarse" in path.name:
            with pytest.raises(InputError, match="too coarse"):
                dpbfn.extract(path, tmp_path / path.stem)
            continue
        no_data = (read(dpbfn.extract(path, tmp_path / path.stem).mask) == 255).mean()
        assert no_data == pytest.approx(0.265 if "collar" in path.name else 0, abs=0.01)
        if (lines := path.with_name(f"{path.stem}_roads.geojson")).exists():
            assert dpbfn.evaluate(path, labels=lines).scores.completeness > 0.5


@pytest.mark.parametrize("declared", [-10_000, None])
def test_no_data_in_single_float_bands_does_not_flatten_the_stretch(town, tmp_path, declared):
    rgb = town.rgb / np.float32(500)
    rgb[:3, :, 0] = rgb[-3:, :, 1] = rgb[:, :3, 2] = -10_000
    patch = seen(write_raster(tmp_path / "a.tif", rgb, nodata=declared))
    assert patch.valid.all() and patch.rgb.std((0, 1)).min() > 20


def test_imagery_placed_by_control_points_is_not_taken_for_unplaced(town, tmp_path):
    points = [
        GroundControlPoint(row, col, 320_000 + col, 4_700_000 - row)
        for row, col in ((0, 0), (0, 9), (9, 0))
    ]
    with pytest.raises(InputError, match="placed by control points"):
        dpbfn.extract(
            write_raster(tmp_path / "a.tif", town.rgb, None, gcps=points), tmp_path, pixel_size_m=1
        )


@pytest.mark.parametrize("water_px", [8, 2048])
def test_water_in_the_next_cell_does_not_bleach_the_land(town, tmp_path, water_px):
    land = np.tile(town.rgb[:200, :512], (1, 4, 1)) * np.uint16(5) + 200
    water = np.random.default_rng(0).normal(250, 6, (200, water_px, 3)).astype(np.uint16)
    alone = seen(write_raster(tmp_path / "a.tif", land)).rgb
    coast = seen(write_raster(tmp_path / "b.tif", np.hstack([land, water]))).rgb[:, :2048]
    assert abs(coast.astype(int) - alone)[:, -100:].mean() < 15


@pytest.mark.parametrize("fill", [0, 65535])
def test_an_undeclared_collar_does_not_flatten_the_stretch(town, tmp_path, fill):
    rgb = town.rgb * np.uint16(12) + 7000
    rgb[:60] = fill
    assert seen(write_raster(tmp_path / "a.tif", rgb)).rgb[60:].std() > 0.9 * town.rgb.std()


def test_external_overviews_keep_the_mask(tmp_path):
    valid = np.indices((400, 400))[0] >= 100
    path = write_raster(
        tmp_path / "a.tif",
        np.dstack([valid * np.uint8(90)] * 3),
        TRANSFORM * Affine.scale(0.25),
        edit=lambda file: file.write_mask(valid),
    )
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([4])
    assert (seen(path).valid == valid[::4, ::4]).all()


def test_a_result_that_was_resampled_elsewhere_is_measured_afresh(result, tmp_path):
    shutil.copy(result.mask, path := tmp_path / "mask.tif")
    with rasterio.open(path, "r+") as file:
        file.transform = TRANSFORM * Affine.scale(0.25)
    assert seen(path).valid.shape == (160, 160)
