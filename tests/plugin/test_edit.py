"""Drawing and editing lines, with mouse and keys."""

import numpy as np
import pytest
from osgeo import gdal, ogr
from qgis.core import QgsFeature, QgsField, QgsGeometry, QgsVectorLayer
from qgis.PyQt.QtCore import QEvent, QMetaType, QPoint, Qt
from qgis.PyQt.QtGui import QKeyEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication
from qgis.utils import iface

from dpbfn_roads.plugin.gui import prompts
from tests.plugin.driving import (
    LEFT,
    NO_KEYS,
    RIGHT,
    along,
    courses,
    degrees,
    distance_to,
    pixel_of,
    pixels,
    place,
    route_m,
    wait_for,
)

CONTROL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier
Key = Qt.Key


def nodes_near(features, col, row, reach=4):
    """The degrees of the nodes there."""
    return [n for node, n in degrees(features).items() if place(col, row).distance(*node) < reach]


def vertices(feature):
    return [tuple(np.round(pixel_of(point))) for point in feature.geometry().vertices()]


def look_around(user, col, row, reach=100):
    user.look_at(col - reach, row - reach, col + reach, row + reach)


def test_a_drawn_road_keeps_its_corner_snaps_and_can_be_routed_on(user, result, street):
    col, row = map(round, along(street, 0.5))
    before = user.network()
    look_around(user, col, row)
    user.draw((col, row + 2), (col, row + 40), (col + 30, row + 40))
    after = user.network()
    (own,) = (feature for feature in after if feature["source"] == "user")
    assert courses([own]) == courses(user.own_lines()) and (col, row + 40) in vertices(own)
    assert nodes_near(after, col, row) == [3] and len(after) == len(before) + 2
    length = route_m(user.layer("centrelines"), (col + 30, row + 40), along(street, 0))
    assert length == pytest.approx(70 + street.length() / 2, abs=5)
    assert user.mask()[row + 40, col + 15] == 1
    red, _, blue = user.colour_at(col + 15, row + 42.5)
    assert red > blue + 100  # yellow


def test_a_road_drawn_outside_the_result_is_exported(user, imagery, save_as, tmp_path):
    user.look_at(0, 0, 150, 150)
    user.extract()
    user.look_at()
    user.draw((400, 560), (470, 560))
    assert distance_to(user.network(), 430, 560) < 1
    assert distance_to(user.exported(save_as(tmp_path / "roads.gpkg")), 430, 560) < 1


def test_patched_lines_match_lines_drawn_afresh(user, result, street, save_as, tmp_path):
    file = user.layer("centrelines").source()
    user.tool("brush")
    user.drag(along(street, 0.3), (300, 330), (500, 300))
    user.tool("eraser")
    user.drag((60, 20), (100, 600))
    user.draw((130, 150), (170, 400))
    patched = user.network()
    assert user.layer("centrelines").source() == file  # so they were not drawn afresh
    fresh = user.exported(save_as(tmp_path / "fresh.gpkg"))
    assert sorted(degrees(patched).values()) == sorted(degrees(fresh).values())
    patched_m, fresh_m = (sum(one["length_m"] for one in lines) for lines in (patched, fresh))
    assert patched_m == pytest.approx(fresh_m, abs=2)


def test_trace_shows_its_path_as_the_mouse_moves_and_follows_the_road(user, result, street, truth):
    col, row = along(street, 1)
    across = truth[int(row) + 70, int(col) - 30 : int(col) + 30]
    far = (np.flatnonzero(across).mean() + int(col) - 29.5, row + 70)
    corner = QgsGeometry.fromPointXY(place(col, row))
    user.tool("trace")
    user.click_map(*along(street, 0.3))
    user.hover(*far)
    wait_for(lambda: user.preview.distance(corner) < 5)
    # Finished before the path through the second waypoint is known.
    user.draw(along(street, 0.6), far, tool="trace")
    assert len(user.own_lines()) == 1
    user.settle()
    (traced,) = (feature.geometry() for feature in user.own_lines())
    points = [along(traced, share) for share in np.linspace(0, 1, 100)]
    assert traced.distance(corner) < 5 and len(traced.asPolyline()) < 25
    assert np.mean([truth[int(y), int(x)] for x, y in points]) > 0.95
    user.key(Key.Key_Z, CONTROL)
    assert user.corrections.stamp == 0


def test_a_deleted_road_leaves_its_neighbours_whole_and_never_comes_back(user, result, street):
    before = user.network()
    user.tool("delete")
    user.click_map(*along(street, 0.5))
    after, mask = user.network(), user.mask()
    for share in (0.15, 0.5, 0.85):
        col, row = along(street, share)
        assert not mask[int(row) - 8 : int(row) + 8, int(col)].any()
    assert len(after) == len(before) - 1
    assert [nodes_near(after, *along(street, end)) for end in (0, 1)] == [[3], [3]]
    user.set_threshold(10)
    wait_for(lambda: result.threshold == 0.1)
    assert distance_to(user.network(), *along(street, 0.5)) > 20
    user.extract()
    assert distance_to(user.network(), *along(street, 0.5)) > 20


def test_a_moved_junction_takes_its_arms_along(user, result, street):
    before = user.network()
    col, row = along(street, 1)
    look_around(user, col, row)
    user.tool("edit")
    user.drag((col, row), (col + 4, row + 4), (col + 9, row + 8))
    after = user.network()
    assert nodes_near(after, col + 9, row + 8, 1) == [4] and nodes_near(after, col, row) == []
    assert len(user.own_lines()) == 4 and len(after) == len(before)
    user.key(Key.Key_Z, CONTROL)
    assert courses(user.network()) == courses(before)


def test_vertices_are_moved_added_and_deleted_and_side_streets_follow(user, imagery):
    user.look_at(0, 0, 200, 200)
    user.draw((20, 50), (100, 50), (180, 50))
    user.draw((140, 50), (140, 120))
    user.tool("edit")
    user.drag((100, 50), (100, 30))
    main, side = sorted(user.own_lines(), key=lambda one: -one.geometry().length())
    assert vertices(main) == [(20, 50), (100, 30), (180, 50)]
    assert main.geometry().distance(side.geometry()) < 1e-6
    user.drag((140, 100), (160, 100))
    assert (160, 100) in [point for line in user.own_lines() for point in vertices(line)]
    user.command(Key.Key_V, (160, 100))
    user.command(Key.Key_L, (60, 40))
    main, side = sorted(user.own_lines(), key=lambda one: -one.geometry().length())
    assert vertices(main) == [(20, 50), (180, 50)] and len(vertices(side)) == 2
    assert main.geometry().distance(side.geometry()) < 1e-6


def test_split_join_and_reshape(user, imagery):
    user.look_at(0, 0, 200, 200)
    user.tool("draw")
    user.click_map(20, 50)
    user.click_map(90, 90)
    user.key(Key.Key_Z, CONTROL)  # takes back the point
    user.draw((180, 50))
    user.command(Key.Key_S, (100, 50))
    assert sorted(map(vertices, user.own_lines())) == [
        [(20, 50), (100, 50)],
        [(100, 50), (180, 50)],
    ]
    user.draw((180, 150), (180, 80))
    user.tool("edit")
    user.click_map(140, 50)
    user.click_map(180, 120, keys=SHIFT)
    assert user.hint.startswith("Lines selected: 2")
    user.click_map(140, 50, RIGHT)
    menu = QApplication.activePopupWidget()
    next(action for action in menu.actions() if action.text().startswith("Join")).trigger()
    menu.close()
    assert [(100, 50), (180, 50), (180, 80), (180, 150)] in map(vertices, user.own_lines())
    user.command(Key.Key_R, (50, 50))
    user.draw((80, 50), (60, 30), (40, 50), tool="edit")
    assert [(20, 50), (40, 50), (60, 30), (80, 50), (100, 50)] in map(vertices, user.own_lines())
    user.command(Key.Key_Delete, (180, 120))
    assert len(user.own_lines()) == 1
    user.command(Key.Key_S, (20, 50))
    assert "ends here already" in user.errors()[0]


@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_lines_snap_and_follow_on_imagery_in_degrees_or_with_no_crs(
    user, scene, tmp_path, crs, monkeypatch
):
    monkeypatch.setattr(prompts, "pixel_size", lambda *_: 1.0)
    image = gdal.Warp(str(tmp_path / "other.tif"), str(scene / "scene.tif"), dstSRS=crs)
    if crs is None:
        image.SetProjection("")
    image.Close()
    user.add(tmp_path / "other.tif")
    user.look_at(0, 0, 200, 200)
    user.draw((20, 50), (100, 50), (180, 50))
    user.draw((140, 52), (140, 120))
    user.tool("edit")
    user.drag((100, 50), (100, 40))
    main, side = sorted(user.own_lines(), key=lambda one: -one.geometry().length())
    assert len(main.geometry().asPolyline()) == 3
    assert main.geometry().distance(side.geometry()) < 1e-6 * main.geometry().length()


def test_a_double_click_or_a_held_key_deletes_one_line(user, imagery):
    user.look_at()
    for row in (50, 53, 56):
        user.tool("draw")
        for col in (20, 180):
            user.click_map(col, row, keys=CONTROL)
        user.key(Key.Key_Return)
    user.tool("delete")
    user.click_map(100, 53)
    for send in (QTest.mouseDClick, QTest.mouseRelease):
        send(user.canvas.viewport(), LEFT, NO_KEYS, user.on_screen(100, 53))
    assert len(user.own_lines()) == 2
    user.command(Key.Key_Delete, (100, 53))
    repeat = QKeyEvent(QEvent.Type.KeyPress, Key.Key_Delete, NO_KEYS, "", True)
    QApplication.sendEvent(user.canvas, repeat)
    assert len(user.own_lines()) == 1


def test_a_line_that_has_gone_is_not_edited_nor_another_in_its_place(user, imagery, scene, pick):
    user.look_at(0, 0, 200, 200)
    user.draw((20, 50), (180, 50))
    first = user.corrections
    user.command(Key.Key_R, (50, 50))
    user.key(Key.Key_Z, CONTROL)
    user.draw((80, 50), (60, 30), (40, 50), tool="edit")
    assert "changed meanwhile" in user.errors()[0] and user.own_lines() == []
    user.key(Key.Key_Y, CONTROL)

    copy = user.bench.store.shelf.take_copy(first.path)
    user.command(Key.Key_W, (50, 50))
    user.bench.store.use_corrections(imagery, copy)
    user.hover(100, 150)
    user.key(Key.Key_Delete)
    assert "Point at a line" in user.errors()[0] and len(user.own_lines()) == 1


def test_closing_the_project_while_a_path_is_traced_is_harmless(user, result, street):
    user.tool("trace")
    user.click_map(*along(street, 0.2))
    user.hover(*along(street, 0.8))
    user.project.setDirty(False)
    iface.newProject()
    user.settle()
    assert user.active_tool is None and user.errors() == []


def test_a_found_crossroads_becomes_a_bridge(user, result, street):
    col, row = along(street, 1)
    ends = (along(street, 0.6), (col, row + 40))
    assert route_m(user.layer("centrelines"), *ends) < 120
    look_around(user, col, row, 60)
    user.command(Key.Key_B, (col - 1, row))
    after = user.network()
    assert nodes_near(after, col, row, 6) == []
    (bridge,) = (one.geometry() for one in after if one["level"] == 1)
    assert bridge.boundingBox().width() == pytest.approx(24, abs=2)
    assert route_m(user.layer("centrelines"), *ends) > 250
    assert route_m(user.layer("centrelines"), ends[0], (col + 30, row)) < 120


def test_a_flyover_and_a_named_street_outlive_everything(user, result, street, save_as, tmp_path):
    """Two carriageways pass over a street, from one field to the next."""

    def state(features):
        fields = ("name", "class", "level", "oneway")
        own = [one for one in features if one["source"] == "user"]
        return sorted((courses([one]), [str(one[name] or "") for name in fields]) for one in own)

    def routes(layer):
        through = [
            route_m(layer, (col + aside, row - 40), (col + aside, row + 40)) for aside in (0, 9)
        ]
        turning = route_m(layer, (col, row - 40), along(street, 0.1))
        return [*through, turning, route_m(layer, along(street, 0.1), along(street, 0.9))]

    col, row = map(round, along(street, 0.5))
    look_around(user, col, row, 80)
    user.draw((col, row - 40), (col, row + 40))
    user.draw((col + 9, row + 40), (col + 9, row - 40))
    assert nodes_near(user.network(), col, row, 12) == [4, 4]
    user.tool("edit")
    user.drag((col - 20, row + 20), (col + 30, row + 30))
    assert user.hint.startswith("Lines selected: 2")
    user.key(Key.Key_A)
    user.fill_in(level=1, one="yes", **{"class": "motorway"})
    assert [one["level"] for one in user.own_lines()] == [1, 1]
    assert nodes_near(user.network(), col, row, 12) == []
    name = 'Rue de l\'Église <b>&"%1"'
    user.command(Key.Key_W, along(street, 0.25))
    user.key(Key.Key_A)
    user.fill_in(name=name)
    named = [one for one in user.network() if one["name"] == name]
    assert sum(one["length_m"] for one in named) == pytest.approx(640, abs=30)
    user.look_at()
    user.tool("sign_off")
    user.drag((5, 5), (635, 635))
    user.settle()
    signed, paths = state(user.network()), routes(user.layer("centrelines"))
    assert len(signed) > 20 and paths[:3] == [pytest.approx(80, abs=1)] * 2 + [None]
    assert paths[3] == pytest.approx(0.8 * street.length(), abs=3)

    user.set_threshold(90)
    wait_for(lambda: result.threshold == 0.9)
    user.settle()
    user.open(user.save(tmp_path / "map.qgz"))
    assert state(user.network()) == signed
    exported = user.exported(path := save_as(tmp_path / "roads.gpkg"))
    assert state(exported) == signed and routes(QgsVectorLayer(str(path))) == pytest.approx(paths)
    user.exported(path := save_as(tmp_path / "roads.osm"))
    ways = list(QgsVectorLayer(f"{path}|layername=lines").getFeatures())
    assert [one["highway"] for one in ways].count("motorway") == 2
    assert name in [one["name"] for one in ways]


def test_a_one_way_street_runs_one_way_along_its_whole_length(user, result, street):
    user.command(Key.Key_W, along(street, 0.5))
    user.key(Key.Key_A)
    user.fill_in(one="yes")
    lines = [vertices(one) for one in user.network() if one["oneway"] == "yes"]
    assert len(lines) > 3 and len({line[0][0] < line[-1][0] for line in lines}) == 1


def test_the_users_own_field_reaches_the_network(user, result, street, monkeypatch, pick):
    monkeypatch.setattr(prompts.QInputDialog, "getText", lambda *_: ("owner's id", True))
    pick("Text")
    user.command(Key.Key_A, along(street, 0.5))
    user.click(user.dialog_button("Add a field"))
    user.fill_in(owner="007")
    assert [one["owner's id"] for one in user.network() if one["source"] == "user"] == ["007"]


def test_qgis_own_tools_edit_your_roads_in_the_same_history(user, result):
    user.draw((130, 150), (170, 150))
    (layer,) = user.layers(role="roads")
    (drawn,) = layer.getFeatures()
    assert layer.startEditing()
    layer.beginEditCommand("vertex tool")
    layer.moveVertex(place(170, 170).x(), place(170, 170).y(), drawn.id(), 1)
    layer.endEditCommand()
    wait_for(lambda: not layer.isModified())
    assert [vertices(one)[1] for one in user.own_lines()] == [(170, 170)]
    layer.addAttribute(QgsField("lanes", QMetaType.Type.Int))
    wait_for(lambda: not layer.isModified())
    added = QgsFeature(layer.fields())
    added.setGeometry(QgsGeometry.fromPolylineXY([place(130, 400), place(170, 400)]))
    added["lanes"] = 3
    layer.addFeature(added)
    assert layer.commitChanges()
    assert [one["lanes"] for one in user.network() if distance_to([one], 150, 400) < 1] == [3]
    for _ in range(2):
        user.key(Key.Key_Z, CONTROL)
    assert courses(user.own_lines()) == courses([drawn])


def test_a_line_keeps_its_id_so_that_an_open_form_can_go_on_editing_it(user, imagery):
    user.draw((130, 150), (170, 150))
    (layer,), (drawn,) = user.layers(role="roads"), user.own_lines()
    user.tool("edit")
    user.drag((170, 150), (170, 190))
    layer.startEditing()
    for field, value in (("name", "High Street"), ("level", 1)):
        layer.changeAttributeValue(drawn.id(), layer.fields().indexOf(field), value)
        wait_for(lambda: not layer.isModified())
    assert layer.commitChanges()
    (line,) = user.own_lines()
    assert (line.id(), line["name"], line["level"]) == (drawn.id(), "High Street", 1)
    for _ in range(3):
        user.key(Key.Key_Z, CONTROL)
    (line,) = user.own_lines()
    assert courses([line]) == courses([drawn]) and line.attributes() == drawn.attributes()


def test_qgis_keeps_its_edits_once_the_plugin_is_unloaded(user, imagery):
    user.draw((130, 150), (170, 150))
    (layer,), kept = user.layers(role="roads"), user.plugin.desk
    user.plugin.unload()
    try:
        layer.startEditing()
        layer.deleteFeature(next(layer.getFeatures()).id())
        QTest.qWait(20)
        assert layer.isModified() and kept
    finally:
        layer.rollBack()
        user.plugin.initGui()
        user.plugin.action.trigger()


def test_an_edit_saved_by_qgis_while_other_imagery_is_chosen_counts(user, imagery, scene):
    user.draw((130, 150), (170, 150))
    (layer,), corrections = user.layers(role="roads"), user.corrections
    stamp = corrections.stamp
    assert user.add(scene / "truth.tif", "other") is user.imagery
    layer.startEditing()
    layer.changeAttributeValue(next(layer.getFeatures()).id(), layer.fields().indexOf("name"), "A")
    assert layer.commitChanges()
    user.errors()
    assert [one["name"] for one in corrections.features("roads")] == ["A"]
    assert corrections.stamp > stamp


def test_the_check_takes_one_key_answers_and_skipped_is_not_finished(
    user, scene, tmp_path, true_lines
):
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
    user.drawn()
    below = user.button("Train a model").mapTo(user.canvas.window(), QPoint())
    user.tool("check")
    wait_for(lambda: user.hint.startswith("1 of"))
    assert user.button("Train a model").mapTo(user.canvas.window(), QPoint()) == below
    middles = []
    for key in (Key.Key_Y, Key.Key_N, Key.Key_S):
        assert user.canvas.extent().contains(user.preview.boundingBox())
        middles.append(along(user.asked_about.asGeometryCollection()[0], 0.5))
        user.key(key)
    assert [distance_to(user.network(), *middle) < 1 for middle in middles[:2]] == [True, False]
    assert distance_to(user.own_lines(), *middles[0]) < 1
    while not user.hint.startswith("Not finished: you skipped 1"):
        assert " of " in user.hint
        user.press("Yes")
    user.key(Key.Key_S)
    assert user.hint.startswith("1 of 1")
    for _ in range(20):
        user.key(Key.Key_Y)
        user.settle()
    assert user.hint.startswith("The network is checked")


def test_exports_follow_reopening_and_a_new_result(user, result, street, tmp_path, save_as):
    user.paint(150)
    user.tool("delete")
    user.click_map(*along(street, 0.5))
    corrected = user.mask()
    user.open(user.save(tmp_path / "map.qgz"))
    user.look_at()
    user.extract()
    assert (user.mask() == corrected).all()
    for entry, name in (("Mask", "m.tif"), ("Road polygons", "p.shp")):
        save_as(tmp_path / name)
        user.menu(user.button("Export"), entry)
        user.settle()
    assert (pixels(tmp_path / "m.tif") == corrected).all()
    burnt = gdal.Translate("", str(tmp_path / "m.tif"), format="MEM", scaleParams=[[0, 1, 0, 0]])
    gdal.Rasterize(burnt, str(tmp_path / "p.shp"), burnValues=[1])
    surface, (col, row) = burnt.ReadAsArray(), map(int, along(street, 0.5))
    assert (surface == corrected).mean() > 0.97 and (surface[150, 150], surface[row, col]) == (1, 0)
    exported = user.exported(save_as(tmp_path / "l.geojson"))
    assert (
        len(exported) == len(user.network()) and abs(exported[0].geometry().vertexAt(0).x()) < 180
    )
    assert {"length_m", "confidence", "source", "from_node"} < set(exported[0].fields().names())


def test_an_export_adds_a_layer_to_a_geopackage_that_is_open(
    user, result, scene, save_as, tmp_path
):
    gdal.VectorTranslate(str(path := tmp_path / "county!a;b.gpkg"), str(scene / "lines.gpkg"))
    theirs = user.add(QgsVectorLayer(f"{path}|layername=roads", "county"))
    before = courses(theirs.getFeatures())
    for name in ("centrelines", "centrelines_2"):
        assert courses(user.exported(save_as(path), name)) == courses(user.network())
        assert f"layer {name}" in user.messages()[0]
    assert courses(theirs.getFeatures()) == before and ogr.Open(str(path)).GetLayerCount() == 3
    user.paint(150)
    save_as(user.corrections.path)
    user.menu(user.button("Export"), "Centrelines")
    assert "the plugin's own files" in user.errors()[0]
