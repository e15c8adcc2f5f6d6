"""Update roads, from the dock and from Processing."""

import processing
import pytest
from osgeo import ogr, osr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsDefaultValue,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgsAttributeDialog
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QApplication, QLineEdit

from tests.plugin.driving import CRS, RIGHT, along, degrees, pixel_of, place, route_m, wait_for

KEY, CONTROL = Qt.Key, Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def lost(true_lines):
    """Three streets, each between two crossroads, that the layer lacks."""
    lines = [feature.geometry() for feature in true_lines.getFeatures()]
    middles = (place(300, 225), place(375, 450), place(150, 375))
    return [min(lines, key=lambda one: one.centroid().asPoint().distance(at)) for at in middles]


@pytest.fixture
def roads(user, imagery, true_lines, lost, tmp_path):
    """Makes the user's layer, with a primary key and a required field, and adds it."""

    def make(split=True, crs=CRS, default="'local'"):
        lines = [one.geometry() for one in true_lines.getFeatures()]
        lines = [one for one in lines if not any(map(one.equals, lost))]
        if not split:
            lines = [line for way in _ways(lines) for line in way]
        reference = osr.SpatialReference()
        reference.SetFromUserInput(crs)
        file = ogr.GetDriverByName("GPKG").CreateDataSource(str(tmp_path / "roads.gpkg"))
        table = file.CreateLayer("roads", reference, ogr.wkbMultiLineString, ["FID=road_id"])
        (field := ogr.FieldDefn("kind", ogr.OFTString)).SetNullable(False)
        table.CreateField(field)
        for line in lines:
            feature = ogr.Feature(table.GetLayerDefn())
            feature["kind"] = "old"
            feature.SetGeometry(
                ogr.ForceToMultiLineString(ogr.CreateGeometryFromWkt(_in(line, crs)))
            )
            table.CreateFeature(feature)
        del table, file
        layer = QgsVectorLayer(str(tmp_path / "roads.gpkg"), "county")
        layer.setDefaultValueDefinition(1, QgsDefaultValue(default))
        made.append(layer.id())
        return user.add(layer)

    made = []
    user.choose(user.panel("extract").updating.learning, "never")
    yield make
    for layer in filter(None, map(user.project.mapLayer, made)):
        layer.rollBack()


def _ways(lines):
    """Lines that run east and west are merged, and so are the others."""
    for level in (True, False):
        way = [
            one
            for one in lines
            if (one.boundingBox().width() > one.boundingBox().height()) == level
        ]
        yield QgsGeometry.collectGeometry(way).mergeLines().asGeometryCollection()


def _in(line, crs):
    line, systems = QgsGeometry(line), map(QgsCoordinateReferenceSystem, (CRS, crs))
    line.transform(QgsCoordinateTransform(*systems, QgsProject.instance()))
    return line.asWkt()


def update(user):
    user.press("Update roads")
    user.settle()
    return user.panel("extract").updating


def contents(layer):
    return sorted((one.id(), one["kind"], one.geometry().asWkt()) for one in layer.getFeatures())


def single(layer):
    """Not by Processing, which in QGIS 3.40 drops a feature whose key is yet to be generated."""
    features = []
    for whole in layer.getFeatures():
        for part in whole.geometry().asGeometryCollection():
            features.append(QgsFeature(whole))
            features[-1].setGeometry(part)
    return features


def test_offers_are_accepted_rejected_and_undone_and_then_carry_routes(user, roads, lost):
    layer = roads()
    before, panel = contents(layer), update(user)
    assert not panel.roads.isVisible() and panel.hint.text().startswith("1 of 3. Add this street?")
    first = user.asked_about
    user.key(KEY.Key_Y)
    user.key(KEY.Key_N)
    assert "Added 1 (0.1" in panel.totals.text() and "rejected 1, left 1" in panel.totals.text()
    assert layer.undoStack().count() == 1 and len(user.corrections.features("removed")) == 1

    user.key(KEY.Key_Z, CONTROL)
    assert user.corrections.features("removed") == [] and panel.hint.text().startswith("2 of 3")
    user.key(KEY.Key_Z, CONTROL)
    assert contents(layer) == before and user.asked_about.equals(first)
    user.key(KEY.Key_Y, CONTROL)
    user.key(KEY.Key_S)
    rejected = user.asked_about
    user.key(KEY.Key_N)
    user.key(KEY.Key_S)
    user.key(KEY.Key_Y)
    assert "Save your layer's edits" in panel.hint.text()
    assert contents(QgsVectorLayer(layer.source())) == before

    assert layer.commitChanges() and "Added 2" in panel.totals.text()
    assert contents(layer)[: len(before)] == before
    assert [kind for _, kind, _ in contents(layer)[len(before) :]] == ["local"] * 2
    for street in lost:
        route = route_m(layer, along(street, 0), along(street, 1))
        assert (route < 1.05 * street.length()) == (street.hausdorffDistance(rejected) > 10)
    assert "left 0" in update(user).totals.text()


@pytest.mark.parametrize("split", [True, False])
def test_a_reshaped_street_joins_as_the_layers_other_junctions_do(user, roads, split):
    layer = roads(split)
    count, panel = layer.featureCount(), update(user)
    street, old = user.asked_about, single(layer)
    # To a place on the road at its end, 30 m to the side, where that road has no vertex.
    aside = street.interpolate(street.length()).buffer(31, 8).convertToType(Qgis.GeometryType.Line)
    crossings = [one.geometry().intersection(aside) for one in old]
    end = street.vertexAt(street.constGet().nCoordinates() - 1)
    is_level = street.boundingBox().width() > street.boundingBox().height()
    target = max(
        (point for one in crossings for point in one.vertices()),
        key=lambda point: point.y() - end.y() if is_level else point.x() - end.x(),
    )
    user.click_map(*along(street, 0.5))
    user.click_map(*pixel_of(target))
    user.click_map(*pixel_of(target), RIGHT)
    user.key(KEY.Key_Y)
    lines = single(layer)
    assert layer.featureCount() == count + 1 + split and layer.undoStack().count() == 1
    joint = min(degrees(lines), key=lambda xy: target.distance(*xy))
    assert target.distance(*joint) < 2 and degrees(lines)[joint] == (3 if split else 1)
    assert (
        sum(joint in [(p.x(), p.y()) for p in f.geometry().vertices()] for f in lines) == 2 + split
    )
    assert layer.commitChanges() and "Added 1" in panel.totals.text()
    assert sorted(one["kind"] for one in layer.getFeatures()) == [
        "local",
        *["old"] * (count + split),
    ]


def test_a_required_field_with_no_default_is_asked_for_once(user, roads):
    def answer(text):
        dialog = QApplication.activeModalWidget()
        assert isinstance(dialog, QgsAttributeDialog)
        if text is None:
            dialog.reject()
        else:
            next(one for one in dialog.findChildren(QLineEdit, "kind")).setText(text)
            dialog.accept()

    layer = roads(crs="EPSG:4326", default="")
    before, panel = contents(layer), update(user)
    QTimer.singleShot(0, lambda: answer(None))
    user.key(KEY.Key_Y)
    assert contents(layer) == before and not layer.isEditable() and "left 3" in panel.totals.text()

    assert panel.tool.isActive()
    panel.sure.setValue(30)
    QTimer.singleShot(0, lambda: answer("typed"))
    user.press("Add all 3")
    assert [kind for _, kind, _ in contents(layer)] == ["typed"] * 3 + ["old"] * len(before)
    assert layer.undoStack().count() == 1 and sorted(set(degrees(single(layer)).values())) == [1, 4]
    layer.rollBack()
    assert "left 3" in panel.totals.text()


def test_a_read_only_layer_gets_a_merged_copy(user, roads):
    layer = roads()
    layer.setReadOnly(True)
    before, panel = contents(layer), update(user)
    user.key(KEY.Key_Y)
    (copy,) = user.project.mapLayersByName("county (merged)")
    assert copy.commitChanges() and copy.featureCount() == len(before) + 1
    assert contents(layer) == before and contents(copy)[-1][1] == "local"
    wait_for(panel.roads.isVisible, 5)
    user.project.removeMapLayer(copy)
    assert not panel.isVisible() and not panel.tool.isActive()


def test_a_layer_that_is_missing_or_elsewhere_is_refused(user, imagery):
    update(user)
    assert "no layer to update" in user.errors()[0]
    layer = user.add(QgsVectorLayer("LineString?crs=EPSG:32633", "far", "memory"))
    update(user)
    assert "far holds no features" in user.errors()[0]
    (feature := QgsFeature()).setGeometry(QgsGeometry.fromWkt("LineString (5e5 5e6, 6e5 5e6)"))
    layer.dataProvider().addFeature(feature)
    update(user)
    assert "far covers none of scene" in user.errors()[0]


def test_processing_writes_all_three_layers(user, imagery, roads, lost, tmp_path):
    layer = roads(split=False)
    outputs = {"NEW": "memory:", "NOT_SEEN": "memory:", "MERGED": str(tmp_path / "merged.gpkg")}
    values = {"INPUT": imagery, "ROADS": layer, "LEARN": False, **outputs}
    result = processing.run("dpbfn:updateroads", values)
    merged = QgsVectorLayer(result["MERGED"])
    assert result["NEW_KM"] == pytest.approx(sum(one.length() for one in lost) / 1000, rel=0.03)
    assert result["NEW"].featureCount() == 3 and "kind" in result["NOT_SEEN"].fields().names()
    assert merged.fields().names() == ["fid", "road_id", "kind"]
    assert merged.featureCount() == layer.featureCount() + 3
    assert route_m(merged, along(lost[0], 0), along(lost[0], 1)) < 1.05 * lost[0].length()
