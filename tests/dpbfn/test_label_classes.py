"""Masks of several classes, and naming classes on the command line."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from dpbfn import jobs
from dpbfn.cli import app
from dpbfn.inputs import Classes, Labels
from dpbfn.shared.classes import ListClasses
from dpbfn.shared.errors import ClassesNeededError
from tests.dpbfn.label_files import across, read
from tests.dpbfn.support import iou, write_raster, write_vector

RED, BLUE, GREEN = (255, 0, 0), (0, 0, 255), (60, 160, 40)


@pytest.fixture
def blocks(town):
    row, col = np.indices(town.road.shape) // 40
    return ((row + col) % 5 == 0) & ~town.road


def coloured(ground_colour, *parts):
    rgb = np.full((640, 640, 3), ground_colour, np.uint8)
    for where, colour in parts:
        rgb[where] = colour
    return rgb


@pytest.mark.parametrize(
    ("road", "ignored", "kind"),
    [(1, -100, "int16"), (255, -1, "float32"), (1, 65535, "uint16"), (1, -128, "int8")],
)
def test_an_ignore_value_is_unlabelled(road, ignored, kind, image, town, blocks, tmp_path):
    mask = write_raster(tmp_path / "m.tif", (town.road * road + blocks * ignored).astype(kind))
    assert (read(image, mask)[0] == town.road + 255 * blocks).all()


@pytest.mark.parametrize(
    ("values", "kind"), [((1, 3, 2), "uint8"), ((0, 1000, 2000), "int32"), ((7, 0, -5), "float32")]
)
def test_numbered_classes_are_asked_about_and_chosen(values, kind, image, town, blocks, tmp_path):
    rest, road, other = values
    pixels = np.select([town.road, blocks], [road, other], rest).astype(kind)
    mask = write_raster(tmp_path / "m.tif", pixels)
    with pytest.raises(ClassesNeededError, match=r"m\.tif"):
        read(image, mask)
    choice = Classes(road=(str(road),), ignored=(str(other),))
    assert (read(image, mask, classes=choice)[0] == town.road + 255 * blocks).all()
    choice = Classes(road=[road, other])
    assert (read(image, mask, classes=choice)[0] == town.road | blocks).all()
    with pytest.raises(ClassesNeededError, match="no pixel of 9"):
        read(image, mask, classes=Classes(road=("9",)))


@pytest.mark.parametrize(("driver", "least"), [("PNG", 1), ("JPEG", 0.95)])
@pytest.mark.parametrize("back", [(0, 0, 0), GREEN])
def test_colours_are_asked_about_and_chosen(driver, least, back, image, town, blocks, tmp_path):
    pixels = coloured(back, (town.road, RED), (blocks, BLUE))
    mask = write_raster(tmp_path / "m.img", pixels, None, None, driver)
    with pytest.raises(ClassesNeededError, match="several classes"):
        read(image, mask)
    listed = jobs.run(ListClasses(Labels(str(mask)))).classes
    assert len(listed) == 3 and {one.meaning for one in listed} == {None}
    reddest = max(listed, key=lambda one: int(one.colour[1:3], 16))
    for names in (("#FF0000",), ("ff0000",), ("255", "0", "0"), (reddest.name,)):
        found = read(image, mask, classes=Classes(names, ignored=("#0000ff",)))[0]
        assert iou(found == 1, town.road) >= least and iou(found == 255, blocks) >= least


@pytest.mark.parametrize("colour", [RED, BLUE, (255, 255, 0), (128, 64, 128)])
def test_one_colour_on_black_needs_no_choice_even_in_a_jpeg(colour, image, town, tmp_path):
    mask = write_raster(tmp_path / "m.jpg", coloured(0, (town.road, colour)), None, None, "JPEG")
    assert iou(read(image, mask)[0] == 1, town.road) > 0.95


@pytest.mark.parametrize("quality", [98, 75])
@pytest.mark.parametrize("colour", [RED, (255, 255, 255)])
def test_thin_roads_in_a_jpeg_are_one_class(colour, quality, image, tmp_path):
    thin = np.add(*np.indices((640, 640))) % 90 < 4
    mask = write_raster(
        tmp_path / "m.jpg", coloured(0, (thin, colour)), None, None, "JPEG", quality=quality
    )
    assert iou(read(image, mask)[0] == 1, thin) > 0.9


def test_greys_in_a_jpeg_are_classes(image, town, blocks, tmp_path):
    pixels = np.select([town.road, blocks], [100, 255]).astype("uint8")
    mask = write_raster(tmp_path / "m.jpg", pixels, None, None, "JPEG")
    with pytest.raises(ClassesNeededError, match="several classes"):
        read(image, mask)
    assert iou(read(image, mask, classes=Classes(road=100))[0] == 1, town.road) > 0.93


def test_many_classes_with_an_ignore_value_are_not_taken_for_a_blurred_mask(image, town, tmp_path):
    pixels = np.where(town.road, 0, np.arange(640) // 32 + 1).astype("uint8")
    pixels[:50] = 255
    mask = write_raster(tmp_path / "m.tif", pixels)
    with pytest.raises(ClassesNeededError):
        read(image, mask)
    found, _ = read(image, mask, classes=Classes(road="0", ignored="255"))
    assert (found[:50] == 255).all() and (found[50:] == town.road[50:]).all()


def test_a_colour_with_smoothed_edges_is_one_class(image, town, tmp_path):
    pixels = coloured(0, (town.road, RED))
    pixels[0, :30] = np.arange(30)[:, None] * (8, 0, 0)
    assert (read(image, write_raster(tmp_path / "m.tif", pixels))[0][1:] == town.road[1:]).all()


def test_a_colour_table_is_chosen_from_by_value_or_by_colour(image, town, blocks, tmp_path):
    mask = write_raster(
        tmp_path / "m.tif",
        (2 * town.road + blocks).astype("uint8"),
        edit=lambda file: file.write_colormap(1, {0: GREEN, 1: BLUE, 2: RED}),
    )
    for name in ("2", "#ff0000"):
        assert (read(image, mask, classes=Classes((name,)))[0] == town.road).all()


def test_a_named_value_is_road_even_if_it_is_dark_or_no_data(image, town, tmp_path):
    dark = write_raster(tmp_path / "d.tif", np.uint8(255) * ~town.road)
    assert (read(image, dark, classes=Classes(("0",)))[0] == town.road).all()
    wide = np.zeros((640, 640), bool)
    wide[:60] = True
    mask = write_raster(tmp_path / "w.tif", np.uint8(255) * wide, nodata=255)
    assert (read(image, mask, classes=Classes(("255",)))[0] == wide).all()
    assert (read(image, mask, classes=Classes(ignored=("255",)))[0] == 255 * wide).all()


def test_the_command_line_names_classes_and_layers(town, blocks, tmp_path):
    def evaluate(labels, *options):
        words = ["evaluate", str(truth), "--mask", "--json", "--labels", str(labels), *options]
        result = CliRunner().invoke(app, words)
        return result.stderr if result.exit_code else json.loads(result.stdout)["iou"]

    truth = write_raster(tmp_path / "truth.tif", town.road.astype("uint8"))
    mask = write_raster(tmp_path / "m.tif", coloured(0, (town.road, RED), (blocks, BLUE)))
    assert "#0000ff, #ff0000" in (refusal := evaluate(mask)) and "--road" in refusal
    assert evaluate(mask, "--road", "255,0,0") == 1
    rows = np.zeros((640, 640), np.uint8)
    rows[45:55] = rows[95:105] = 1
    write_raster(truth, rows)
    for layer in ("a", "b"):
        write_vector(tmp_path / "l.gpkg", across(3), layer=layer, t=["x", "y", "z"], w=[10] * 3)
    assert "--layer" in evaluate(tmp_path / "l.gpkg")
    options = "--layer b --class-field t --road x,y --width-field w"
    assert evaluate(tmp_path / "l.gpkg", *options.split()) == 1
