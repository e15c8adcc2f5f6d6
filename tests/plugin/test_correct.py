"""The correction tools, driven by mouse and keys."""

from collections import Counter

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import Qt

from dpbfn_roads.plugin.workbench.editor import RoadLine
from tests.plugin.driving import CORNER, CRS, RIGHT, on_scene, pixels, place, wait_for

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def lines_of(user):
    user.settle()
    return [feature.geometry() for feature in user.layer("centrelines").getFeatures()]


def degrees(lines):
    return Counter(
        (p.x(), p.y()) for line in lines for p in (line.asPolyline()[0], line.asPolyline()[-1])
    )


def pixel_of(point):
    return point.x() - CORNER[0], CORNER[1] - point.y()


def distance_to(lines, col, row):
    return min(line.distance(QgsGeometry.fromPointXY(place(col, row))) for line in lines)


@pytest.fixture
def street(true_lines):
    """A street between two crossroads near the middle, running east and west."""
    lines = [feature.geometry() for feature in true_lines.getFeatures()]
    level = [line for line in lines if line.boundingBox().width() > 100]
    return min(level, key=lambda line: line.centroid().asPoint().distance(place(300, 230)))


def along(street, share):
    return pixel_of(street.interpolate(share * street.length()).asPoint())


@pytest.mark.parametrize("view_crs", [CRS, "EPSG:4326"])
def test_the_brush_paints_its_width_in_metres_and_undo_takes_it_back(user, result, view_crs):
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
    assert distance_to(lines_of(user), 150, 150) < 0.5
    user.key(Qt.Key.Key_Z, CONTROL)
    assert (user.colour_at(150, 153) == field).all() and (user.mask() == before).all()
    assert distance_to(lines_of(user), 150, 150) > 20
    user.key(Qt.Key.Key_Y, CONTROL)
    assert (user.mask() == painted).all()


def test_the_eraser_shows_the_imagery_at_once_and_the_latest_stroke_wins(user, imagery, street):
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
    assert distance_to(lines_of(user), col, row) > 3


def test_shortcuts_choose_tools_and_change_the_width(user, result):
    user.canvas.setFocus()
    wait_for(user.canvas.hasFocus, 5)
    user.key(Qt.Key.Key_E, SHIFT)
    assert user.active_tool == "eraser"
    user.key(Qt.Key.Key_BracketRight)
    assert user.width == pytest.approx(8.8)


def test_a_drawn_road_snaps_to_the_network_and_can_be_routed_on(user, result, street):
    col, row = along(street, 0.5)
    before = lines_of(user)
    user.look_at(col - 100, row - 100, col + 100, row + 100)
    user.tool("draw")
    user.click_map(col, row + 5)
    user.click_map(col, row + 40)
    user.click_map(col + 20, row + 60)
    user.click_map(col + 20, row + 60, RIGHT)
    after = lines_of(user)
    junctions = [node for node, count in degrees(after).items() if count == 3]
    assert any(place(col, row).distance(*node) < 3 for node in junctions)
    assert len(after) == len(before) + 2
    start, end = place(col + 18, row + 58), street.asPolyline()[0]
    route = processing.run(
        "native:shortestpathpointtopoint",
        {
            "INPUT": user.layer("centrelines"),
            "START_POINT": start,
            "END_POINT": end,
            "OUTPUT": "memory:",
        },
    )
    length = next(route["OUTPUT"].getFeatures()).geometry().length()
    assert length == pytest.approx(40 + 25 + street.length() / 2, abs=8)


def test_patched_lines_match_lines_drawn_afresh(user, result, street, save_as, tmp_path):
    user.tool("brush")
    user.drag(along(street, 0.3), (300, 330), (500, 300))
    user.tool("eraser")
    user.drag((60, 20), (100, 600))
    patched = lines_of(user)
    save_as(tmp_path / "fresh.gpkg")
    user.menu(user.button("Export"), "Centrelines")
    user.settle()
    fresh = [f.geometry() for f in QgsVectorLayer(str(tmp_path / "fresh.gpkg")).getFeatures()]
    assert sorted(degrees(patched).values()) == sorted(degrees(fresh).values())
    assert sum(one.length() for one in patched) == pytest.approx(
        sum(one.length() for one in fresh), abs=2
    )


def test_trace_follows_the_road_around_a_corner(user, result, street, truth):
    col, row = along(street, 1)
    far = (
        np.flatnonzero(truth[int(row) + 70, int(col) - 30 : int(col) + 30]).mean()
        + int(col)
        - 29.5,
        row + 70,
    )
    user.tool("trace")
    user.set_width(3)
    user.click_map(*along(street, 0.3))
    user.click_map(*far)
    user.settle()
    (traced,) = user.corrections.shapes("road")
    core = traced.buffer(-1.2, 2)
    inside = [pixel_of(vertex) for vertex in core.vertices()]
    assert traced.distance(QgsGeometry.fromPointXY(place(col, row))) < 4
    assert np.mean([truth[int(y), int(x)] for x, y in inside]) > 0.95


def test_removing_a_road_leaves_the_roads_that_it_meets_whole(user, result, street):
    before = lines_of(user)
    user.tool("remove")
    user.click_map(*along(street, 0.5))
    after, mask = lines_of(user), user.mask()
    for share in (0.15, 0.5, 0.85):
        col, row = along(street, share)
        assert not mask[int(row) - 8 : int(row) + 8, int(col)].any()
    assert len(after) == len(before) - 1
    for end in (street.asPolyline()[0], street.asPolyline()[-1]):
        assert [n for node, n in degrees(after).items() if end.distance(*node) < 5] == [3]


def test_reviewed_ground_is_the_same_under_any_threshold_and_later_result(user, result):
    user.tool("reviewed")
    user.drag((50, 50), (200, 200), (400, 300))
    signed = user.mask()
    user.set_threshold(95)
    wait_for(lambda: result.threshold == 0.95)
    strict = user.mask()
    inside = np.s_[52:298, 52:398]
    assert (strict[inside] == signed[inside]).all() and signed[inside].sum() > 1000
    assert (strict[310:] != signed[310:]).any()
    user.set_threshold(5)
    wait_for(lambda: result.threshold == 0.05)
    assert (user.mask()[inside] == signed[inside]).all()


def test_the_review_queue_accepts_rejects_and_skips_by_key(user, scene, tmp_path, true_lines):
    """Trees are painted over several streets."""
    image = gdal.Translate(str(tmp_path / "trees.tif"), str(scene / "scene.tif"))
    rgb = image.ReadAsArray()
    inner = [f.geometry() for f in true_lines.getFeatures() if f.geometry().length() > 110]
    for line in inner[::3]:
        col, row = map(int, along(line, 0.5))
        rgb[:, row - 24 : row + 24, col - 24 : col + 24] = rgb[:, 125:173, 125:173]
    image.WriteArray(rgb)
    image.Close()
    user.add(tmp_path / "trees.tif")
    user.look_at()
    user.extract()
    user.tool("review")
    user.settle()
    review, count = user.panel("correct").review, len(user.panel("correct").review.places)
    doubts = [one.doubt for one in review.places]
    assert count >= 3 and doubts == sorted(doubts, reverse=True)
    middles = []
    for number, key in enumerate((Qt.Key.Key_A, Qt.Key.Key_R, Qt.Key.Key_S), 1):
        assert user.hint.startswith(f"{number} of {count}")
        assert user.canvas.extent().contains(review.line.shape.boundingBox())
        middles.append(along(review.line.shape, 0.5))
        user.key(key)
    mask = user.mask()
    assert [mask[int(row), int(col)] for col, row in middles[:2]] == [1, 0]
    user.click(user.tool_button("review"))
    user.tool("review")
    user.settle()
    left = [user.panel("correct").editor.result_reader()(one.wkb) for one in review.places]
    assert [distance_to(left, *middle) < 1 for middle in middles] == [False, False, True]


def test_accepting_a_found_road_freezes_it(user, result, street):
    before = user.mask()
    user.panel("correct").editor.accept("review", RoadLine(street, 7))
    user.settle()
    user.set_threshold(95)
    wait_for(lambda: result.threshold == 0.95)
    for share in (0.3, 0.5, 0.7):
        col, row = map(int, along(street, share))
        assert (user.mask()[row - 8 : row + 8, col] >= before[row - 8 : row + 8, col]).all()


def test_corrections_survive_reopening_apply_to_a_new_result_and_export(
    user, result, street, tmp_path, save_as
):
    user.tool("brush")
    user.drag((130, 150), (170, 150))
    user.tool("remove")
    user.click_map(*along(street, 0.5))
    corrected = user.mask()
    assert user.project.write(str(tmp_path / "map.qgz"))
    user.project.clear()
    assert user.project.read(str(tmp_path / "map.qgz"))
    wait_for(lambda: user.imagery is not None)
    user.look_at()
    user.extract()
    assert (user.mask() == corrected).all()

    for entry, name in (
        ("Mask", "m.tif"),
        ("Road polygons", "p.shp"),
        ("Centrelines", "l.geojson"),
    ):
        save_as(tmp_path / name)
        user.menu(user.button("Export"), entry)
        user.settle()
    assert (pixels(tmp_path / "m.tif") == corrected).all()
    burnt = gdal.Translate("", str(tmp_path / "m.tif"), format="MEM", scaleParams=[[0, 1, 0, 0]])
    gdal.Rasterize(burnt, str(tmp_path / "p.shp"), burnValues=[1])
    assert (burnt.ReadAsArray() == corrected).all()
    exported = QgsVectorLayer(str(tmp_path / "l.geojson"))
    assert exported.crs().isGeographic() and exported.featureCount() == len(lines_of(user))
    assert exported.fields().names() == ["length_m", "width_m", "confidence", "bridged"]


def test_labelling_from_scratch_exports_a_dataset_and_lines(user, imagery, tmp_path, save_as):
    user.look_at(0, 0, 320, 320)
    user.tool("draw")
    for point in ((40, 100), (280, 100)):
        user.click_map(*point)
    user.key(Qt.Key.Key_Return)
    user.tool("reviewed")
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
    save_as(tmp_path / "lines.gpkg")
    user.menu(user.button("More"), "Make an editable copy")
    user.settle()
    (copy,) = user.project.mapLayersByName("lines")
    assert [round(f["length_m"] / 10) for f in copy.getFeatures()] == [24] and not copy.readOnly()
    user.menu(user.button("Export"), "Centrelines")
    assert "is open as the layer lines" in user.errors()[0]


def test_corrections_belong_to_one_imagery_unless_shared(user, imagery, scene, tmp_path):
    user.tool("brush")
    user.drag((130, 150), (170, 150))
    gdal.Translate(str(tmp_path / "later.tif"), str(scene / "scene.tif"))
    later = user.add(tmp_path / "later.tif", "later")
    user.project.layerTreeRoot().findLayer(imagery).setItemVisibilityChecked(False)
    wait_for(lambda: user.imagery is later)
    user.extract()
    assert user.mask()[150, 150] == 0
    user.bench.library.share_corrections(later, imagery)
    user.choose_result(user.result)
    assert user.mask()[150, 150] == 1


def test_reviewing_freezes_every_result_that_is_shown_there(user, imagery):
    user.look_at(0, 0, 150, 150)
    first = user.extract()
    before = user.mask()
    user.look_at(480, 480, 640, 640)
    user.extract()
    user.look_at()
    user.tool("reviewed")
    user.drag((635, 635), (5, 5))
    user.settle()
    user.tool("brush")
    user.click_map(20, 20)
    assert user.result is first and user.active_tool == "brush"
    assert (user.mask()[40:] == before[40:]).all() and (before[40:] == 1).any()


def test_a_line_that_was_redrawn_since_it_was_listed_can_still_be_removed(user, result, street):
    editor, (col, row) = user.panel("correct").editor, along(street, 0.5)
    listed = editor.line_at(place(col, row), 5)
    user.tool("brush")
    user.drag(along(street, 0.2), (along(street, 0.2)[0], row + 50))
    user.settle()
    editor.remove("review", listed)
    assert user.mask()[int(row), int(col)] == 0


def test_zoom_to_layer_finds_every_correction(user, result):
    user.tool("brush")
    for row in (150, 400):
        user.drag((130, row), (170, row))
        (layer,) = user.layers(role="corrections")
        assert layer.extent().contains(place(150, row))
