import cv2
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from shapely import LineString

from dpbfn import jobs
from dpbfn.geo import ground
from dpbfn.inputs import Area, Dataset, Imagery, Labels, Pair
from dpbfn.labels.folders import pairs_of
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.requests import ExportDataset
from dpbfn.shared.errors import InputError
from tests.dpbfn.support import (
    CRS,
    TRANSFORM,
    iou,
    on_map,
    write_corrections,
    write_raster,
    write_vector,
)

ACROSS = on_map(LineString([(-10, 100), (700, 100)]))


def labels_of(*pairs):
    return [one.labels(one.window) for one in labelled_scenes(pairs, 1.0)]


def on(image, path, **options):
    return labels_of(Pair(Imagery(str(image)), Labels(str(path), **options)))[0]


MASKS = {
    "0 and 1": lambda p, road: write_raster(p, road),
    "0 and 255": lambda p, road: write_raster(p, road * 255),
    "background as no-data": lambda p, road: write_raster(p, road, nodata=0),
    "only roads, on no-data": lambda p, road: write_raster(
        p, np.where(road, 1, -9999).astype("int16"), nodata=-9999
    ),
    "255 wrongly no-data": lambda p, road: write_raster(p, road * 255, nodata=255),
    "on a clear ground": lambda p, road: write_raster(
        p, np.dstack([road * 200] * 3 + [road * 255]), alpha="yes"
    ),
    "red on black": lambda p, road: write_raster(p, np.dstack([road * 255, 0 * road, 0 * road])),
    "float": lambda p, road: write_raster(p, (0.1 + 0.8 * road).astype("float32")),
    "JPEG": lambda p, road: write_raster(p, road * 255, None, None, "JPEG"),
    "opaque PNG": lambda p, road: write_raster(
        p, np.dstack([road * 255] * 3 + [0 * road + 255]), None, None, "PNG"
    ),
    "finer": lambda p, road: write_raster(
        p, road.repeat(3, 0).repeat(3, 1), TRANSFORM * Affine.scale(1 / 3)
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_are_read_however_they_spell_road(name, image, town, tmp_path):
    assert (
        on(image, MASKS[name](tmp_path / "m.img", town.road.astype(np.uint8))) == town.road
    ).all()


def test_one_rule_holds_for_a_whole_dataset(image, town, tmp_path):
    """Alone, the second mask would read as a road along its top."""
    unlabelled_top = np.zeros_like(town.road, np.uint8)
    unlabelled_top[:9] = 255
    masks = [
        write_raster(tmp_path / f"{n}.tif", m)
        for n, m in enumerate((town.road | unlabelled_top, unlabelled_top))
    ]
    assert (
        labels_of(*(Pair(Imagery(str(image)), Labels(str(m))) for m in masks))[1] == unlabelled_top
    ).all()


def test_masks_that_could_be_misread_are_refused(image, town, tmp_path):
    road = town.road.astype("uint8")
    ids = road * np.arange(640, dtype="float32")
    for masks, cause in (
        ([255 - 255 * road], "dark on a light"),
        ([road, 255 * road], "holds 255 instead"),
        ([ids], "unclear which"),
    ):
        paths = [write_raster(tmp_path / f"{n}.tif", mask) for n, mask in enumerate(masks)]
        with pytest.raises(InputError, match=cause):
            labels_of(*(Pair(Imagery(str(image)), Labels(str(path))) for path in paths))


def test_the_clipped_part_of_a_mask_is_unlabelled(image, town, tmp_path):
    alpha = np.full(town.road.shape, 255, np.uint8)
    alpha[:100] = 0
    found = on(
        image,
        write_raster(tmp_path / "m.tif", np.dstack([town.road & (alpha > 0), alpha]), alpha="yes"),
    )
    assert (found[:100] == 255).all() and (found[100:] == town.road[100:]).all()


def test_a_map_of_several_classes_is_not_guessed_at(image, tmp_path):
    classes = write_raster(
        tmp_path / "cover.tif", np.arange(640 * 640).reshape(640, 640).astype("uint8") % 4
    )
    with pytest.raises(InputError, match=r"cover\.tif holds several classes.*1, 2, 3"):
        on(image, classes)


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:2249", "EPSG:3857"])
def test_lines_are_widened_in_metres_in_any_crs(crs, image, tmp_path):
    path = write_vector(tmp_path / "l.gpkg", [ground.reproject(ACROSS, CRS, crs)], crs)
    assert np.flatnonzero(on(image, path, width_m=10)[:, 320]).tolist() == list(range(95, 105))


def test_invalid_empty_multipart_and_z_geometries(image, tmp_path):
    bow_tie = shapely.Polygon([(0, 0), (40, 40), (40, 0), (0, 40)])
    two = shapely.MultiLineString([[(0, 200), (640, 200)], [(0, 300), (640, 300)]])
    shapes = [
        on_map(bow_tie),
        LineString(),
        None,
        shapely.force_3d(on_map(two), 9),
        on_map(shapely.Point(9, 500)),
    ]
    assert on(image, write_vector(tmp_path / "l.gpkg", shapes), width_m=6).sum() == pytest.approx(
        800 + 2 * 6 * 640, abs=40
    )


def test_outside_the_complete_area_only_corrections_count(image, tmp_path):
    corrections = write_corrections(
        tmp_path / "c.gpkg",
        ("road", shapely.box(400, 400, 410, 410)),
        ("not_road", shapely.box(0, 90, 50, 110)),
    )
    labels = Labels(str(write_vector(tmp_path / "l.gpkg", [ACROSS])), width_m=6)
    (found,) = labels_of(
        Pair(
            Imagery(str(image)),
            labels,
            Area(on_map(shapely.box(0, 0, 200, 200)).wkt),
            str(corrections),
        )
    )
    assert (found == 1).sum() == 150 * 6 + 100 and (found != 255).sum() == 200 * 200 + 100


def test_export_followed_by_import_loses_no_pixel(town, tmp_path):
    rgb = cv2.resize(town.rgb, None, fx=1.5, fy=1.5) * np.uint16(9)
    rgb[:, :90] = 0
    image = write_raster(tmp_path / "a.tif", rgb, TRANSFORM * Affine.scale(1 / 1.5), nodata=0)
    strokes = (
        ("reviewed", shapely.box(30, 50, 600, 400)),
        ("road", shapely.union_all(town.lines).buffer(4)),
    )
    pair = Pair(
        Imagery(str(image)), corrections=str(write_corrections(tmp_path / "c.gpkg", *strokes))
    )
    request = ExportDataset(pair, str(tmp_path / "set"), chip_px=256)
    jobs.run(request)
    for original in labelled_scenes([pair], 1.0):
        grid = original.scene.grid
        (rgb, valid), labels = original.scene.read(grid.window), original.labels(grid.window)
    labels[~valid], again = 255, np.full_like(labels, 255)
    for chip in labelled_scenes(pairs_of(Dataset(str(tmp_path / "set"))), 1.0):
        place = chip.window.shifted(*chip.scene.grid.offset_in(grid)).slices
        again[place], patch = chip.labels(chip.window), chip.scene.read(chip.window)
        assert (patch.valid == valid[place]).all() and (patch.rgb == rgb[place]).all()
    assert (again == labels).all() and set(np.unique(labels)) == {0, 1, 255}


@pytest.mark.parametrize(
    ("picture", "mask"), [("sat/1_15.tiff", "map/1_15.tif"), ("7_sat.jpg", "7_mask.png")]
)
def test_published_layouts_are_read_as_they_are(picture, mask, town, tmp_path):
    for name, pixels in ((picture, town.rgb), (mask, np.dstack([town.road * np.uint8(255)] * 3))):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(
            str(tmp_path / name),
            cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST),
        )
    (tmp_path / picture).with_name("._junk_sat.jpg").touch()
    (found,) = labels_of(*pairs_of(Dataset(str(tmp_path), pixel_size_m=0.5)))
    assert iou(found == 1, town.road) == 1
    (tmp_path / mask).unlink()
    with pytest.raises(InputError, match="1 of 1 images have no labels"):
        pairs_of(Dataset(str(tmp_path)))


def test_a_collar_in_a_mask_with_no_road_is_not_taken_for_road(image, tmp_path):
    mask = np.zeros((640, 640), np.uint8)
    mask[:30] = 255
    with pytest.raises(InputError, match="wide roads or unlabelled"):
        on(image, write_raster(tmp_path / "m.tif", mask, nodata=255))


@pytest.mark.parametrize(("name", "driver"), [("l.json", "GeoJSON"), ("l.kml", "KML")])
def test_lines_are_known_by_their_content(name, driver, image, tmp_path):
    options = {"driver": driver, "geometry_type": "LineString", "crs": CRS}
    pyogrio.raw.write(tmp_path / name, shapely.to_wkb([ACROSS]), [], [], **options)
    assert on(image, tmp_path / name, width_m=10)[:, 320].sum() == 10


def test_a_mask_may_be_in_a_geopackage(image, town, tmp_path):
    mask = write_raster(tmp_path / "m.gpkg", town.road.astype("float32"), driver="GPKG")
    assert (on(image, mask) == town.road).all()


def test_a_folders_lines_take_the_datasets_width(town, tmp_path):
    write_raster(tmp_path / "images/a.tif", town.rgb)
    (tmp_path / "labels").mkdir()
    write_vector(tmp_path / "labels/a.gpkg", [ACROSS])
    (found,) = labels_of(*pairs_of(Dataset(str(tmp_path), width_m=20)))
    assert found[:, 320].sum() == 20
