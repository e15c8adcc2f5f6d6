"""Painting the mask and signing off, with mouse and keys."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest

from tests.plugin.driving import CRS, RIGHT, along, courses, distance_to, on_scene, place, wait_for

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def sign_off(user, *corners):
    user.tool("sign_off")
    user.drag(*corners)


def at_threshold(user, percent):
    user.set_threshold(percent)
    wait_for(lambda: user.result.threshold == percent / 100)
    return user.mask()


@pytest.mark.parametrize("view_crs", [CRS, "EPSG:4326"])
def test_paint_has_its_width_in_metres_and_undo_takes_it_back(user, result, view_crs):
    before = user.mask()
    assert not before[140:160, 130:170].any()
    user.look_at(100, 100, 200, 200, view_crs)
    field = user.colour_at(150, 153)
    user.tool("brush")
    user.set_width(10)
    user.drag((130, 150), (150, 150), (170, 150))
    assert user.colour_at(150, 153)[1] > field[1] + 40
    painted = user.mask()
    assert np.flatnonzero(painted[140:160, 150]).tolist() == list(range(5, 15))
    assert distance_to(user.network(), 150, 150) < 0.5
    user.key(Qt.Key.Key_Z, CONTROL)
    assert (user.colour_at(150, 153) == field).all() and (user.mask() == before).all()
    assert distance_to(user.network(), 150, 150) > 20
    user.key(Qt.Key.Key_Y, CONTROL)
    assert (user.mask() == painted).all()


def test_unpainting_shows_the_imagery_at_once_and_the_latest_stroke_wins(user, imagery, street):
    col, row = along(street, 0.5)
    user.look_at(col - 50, row - 50, col + 50, row + 50)
    beside = (col + 2, row + 2)  # off the lines, which follow a moment later
    bare = user.colour_at(*beside)
    user.extract()
    assert (user.colour_at(*beside) != bare).any()
    for tool, expected in (("eraser", 0), ("brush", 1), ("eraser", 0)):
        user.tool(tool)
        user.drag((col, row - 15), (col, row + 15))
        assert (user.colour_at(*beside) == bare).all() == (not expected)
        assert user.mask()[int(row), int(col)] == expected
    # The user's gap is not bridged.
    assert distance_to(user.network(), col, row) > 3


def test_lines_keep_their_colour_over_paint_and_h_hides_it_all(user, imagery):
    user.look_at(100, 100, 200, 200)
    bare = [user.colour_at(150, row) for row in (150, 153)]
    user.extract()
    user.tool("brush")
    user.set_width(10)
    user.drag((120, 150), (180, 150))
    user.settle()
    user.hover(110, 110)
    red, green, _ = max(
        (user.colour_at(150, 150 + n / 10) for n in range(-4, 5)), key=lambda c: c[0]
    )
    assert red > 200 and green < 60
    QTest.keyPress(user.canvas, Qt.Key.Key_H)
    assert all((user.colour_at(150, row) == was).all() for row, was in zip((150, 153), bare))
    QTest.keyRelease(user.canvas, Qt.Key.Key_H)
    assert (user.colour_at(150, 153) != bare[1]).any()


def test_shortcuts_choose_tools_and_each_keeps_its_own_width(user, result):
    user.canvas.setFocus()
    wait_for(user.canvas.hasFocus, 5)
    user.key(Qt.Key.Key_E, SHIFT)
    user.key(Qt.Key.Key_BracketRight)
    assert (user.active_tool, user.width) == ("eraser", pytest.approx(8.8))
    user.key(Qt.Key.Key_D, SHIFT)
    assert (user.active_tool, user.width) == ("draw", 7)
    user.key(Qt.Key.Key_E, SHIFT)
    assert user.width == pytest.approx(8.8)


def test_signing_off_changes_neither_lines_nor_mask_and_keeps_them_so(user, result):
    def inside(features):
        return courses(f for f in features if f.geometry().intersects(area))

    mask, lines = user.mask(), user.network()
    sign_off(user, (50, 50), (200, 200), (400, 300))
    assert (user.mask() == mask).all() and courses(user.network()) == courses(lines)
    (area,) = user.corrections.shapes("signed_off")
    window = np.s_[52:298, 52:398]
    assert mask[window].sum() > 1000 and len(inside(lines)) > 5
    for percent in (95, 5):
        other = at_threshold(user, percent)
        assert (other[window] == mask[window]).all() and (other[310:] != mask[310:]).any()
        assert {one["source"] for one in user.network() if one.geometry().within(area)} == {"user"}
        assert courses(user.own_lines()) == inside(lines)


def test_the_map_shows_the_frozen_mask_as_it_showed_the_models(user, result, street):
    col, row = along(street, 0.5)
    user.look_at(col - 50, row - 50, col + 50, row + 50)
    places = [(col, row + aside) for aside in (-2, 2, 12)]
    before = np.array([user.colour_at(*one) for one in places])
    sign_off(user, (col - 40, row - 40), (col + 40, row + 40))
    user.settle()
    assert abs(np.array([user.colour_at(*one) for one in places]) - before).max() <= 2


def test_edits_made_while_the_mask_is_frozen_count_in_their_order(user, result, street):
    before, (col, row) = user.mask(), map(int, along(street, 0.5))
    sign_off(user, (5, 5), (635, 635))
    assert "Signing off" in user.tasks and len(user.corrections.shapes("signing")) == 1
    user.tool("eraser")
    user.drag((col, row - 15), (col, row + 15))
    assert before[row, col] == 1 and user.mask()[row, col] == 0
    user.key(Qt.Key.Key_Z, CONTROL)
    assert (user.mask() == before).all() and len(user.corrections.shapes("signed_off")) == 1
    user.key(Qt.Key.Key_Z, CONTROL)
    assert user.corrections.stamp == 0
    user.key(Qt.Key.Key_Y, CONTROL)
    assert (at_threshold(user, 95)[8:632, 8:632] == before[8:632, 8:632]).all()


def test_a_sign_off_outlives_closing_the_project_at_once(user, result, tmp_path):
    user.save(tmp_path / "map.qgz")
    seen = at_threshold(user, 90)
    sign_off(user, (5, 5), (635, 635))
    user.open(tmp_path / "map.qgz")
    assert user.result.threshold < 0.9
    assert (user.mask()[8:632, 8:632] == seen[8:632, 8:632]).all()


def test_only_extracted_ground_is_signed_off_in_every_result_shown(user, imagery, truth):
    user.look_at(0, 0, 150, 150)
    first = user.extract()
    before = user.mask()
    user.look_at(480, 480, 640, 640)
    user.extract()
    user.look_at()
    sign_off(user, (635, 635), (5, 5))
    user.settle()
    user.tool("brush")
    user.click_map(20, 20)
    assert user.result is first and user.active_tool == "brush"
    assert (user.mask()[40:] == before[40:]).all() and (before[40:] == 1).any()
    assert len(user.corrections.shapes("signed_off")) == 2
    user.extract()
    between = np.s_[250:400, 100:540]
    assert (user.mask()[between] == 1)[truth[between] == 1].mean() > 0.7


def test_labelling_from_scratch_exports_a_dataset_and_lines(user, imagery, tmp_path, save_as):
    user.look_at(0, 0, 320, 320)
    user.draw((40, 100), (280, 100))
    user.tool("sign_off")
    for point in ((20, 20), (300, 20), (300, 200), (20, 200)):
        user.click_map(*point)
    user.click_map(20, 200, RIGHT)
    save_as(tmp_path / "set")
    user.menu(user.button("Export"), "Training dataset")
    user.settle()
    (chip,) = (tmp_path / "set/labels").glob("*.tif")
    labels = on_scene(chip)
    assert (labels[100, 150], labels[50, 150], labels[250, 150]) == (1, 0, 255)
    assert (labels == 1).sum() == pytest.approx(7 * 240 + 38, rel=0.05)
    assert courses(user.exported(save_as(tmp_path / "lines.gpkg"))) == courses(user.own_lines())


def test_corrections_belong_to_one_imagery_unless_shared(user, imagery, scene, tmp_path, pick):
    user.paint(150)
    gdal.Translate(str(tmp_path / "later.tif"), str(scene / "scene.tif"))
    later = user.add(tmp_path / "later.tif", "later")
    user.project.layerTreeRoot().findLayer(imagery).setItemVisibilityChecked(False)
    wait_for(lambda: user.imagery is later)
    user.extract()
    assert user.mask()[150, 150] == 0
    pick("Those of scene")
    user.menu(user.button("More"), "Use other corrections")
    assert user.mask()[150, 150] == 1


def test_zoom_to_layer_finds_every_correction(user, result):
    for row in (150, 400):
        user.paint(row)
        (layer,) = user.layers(role="corrections")
        assert layer.extent().contains(place(150, row))
