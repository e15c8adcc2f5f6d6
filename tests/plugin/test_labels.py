"""Label layers, in the training dialog and in Processing."""

import gc
import os
from contextlib import suppress

import numpy as np
import processing
import pytest
from osgeo import gdal, ogr, osr
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from dpbfn_roads.dpbfn.shared.events import Feedback
from dpbfn_roads.plugin.layers import areas
from dpbfn_roads.plugin.layers.geometry import reprojected
from dpbfn_roads.plugin.layers.labels import LabelSource
from dpbfn_roads.plugin.operations.pairs import Complete, area_of_corrections, pair_source
from dpbfn_roads.plugin.processing import outputs
from tests.plugin.driving import CORNER, CRS, SIZE, place

LON_LAT = QgsCoordinateReferenceSystem("EPSG:4326")


@pytest.fixture
def window(user, imagery):
    """The training dialog, with a new form."""
    user.press("Train")
    window = user.training_dialog
    window.tabs.add_pair()
    while window.tabs.count() > 1:
        window.tabs.tabCloseRequested.emit(0)
    yield window
    window.hide()


def line(*points):
    return QgsGeometry.fromPolylineXY([place(*point) for point in points])


def box(left, top, right, bottom):
    return QgsGeometry.fromRect(QgsRectangle(place(left, top), place(right, bottom)))


def write_layer(path, name, rows, fields=()):
    """`rows` are a geometry and the text of each field."""
    package = ogr.Open(str(path), 1) if path.exists() else None
    package = package or ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    (crs := osr.SpatialReference()).SetFromUserInput(CRS)
    kind = ogr.CreateGeometryFromWkt(rows[0][0].asWkt()).GetGeometryType()
    table = package.CreateLayer(name, crs, kind)
    for field in fields:
        table.CreateField(
            ogr.FieldDefn(field, ogr.OFTReal if field == "width_m" else ogr.OFTString)
        )
    table.StartTransaction()
    for shape, *values in rows:
        feature = ogr.Feature(table.GetLayerDefn())
        feature.SetGeometry(shape and ogr.CreateGeometryFromWkt(shape.asWkt()))
        for field, value in zip(fields, values):
            feature[field] = value
        table.CreateFeature(feature)
    table.CommitTransaction()
    package.Close()
    return QgsVectorLayer(f"{path}|layername={name}", name)


def write_mask(path, values, placed=True):
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    mask = gdal.GetDriverByName("MEM").Create("", SIZE, SIZE, len(bands))
    mask.WriteArray(bands.astype(np.uint8))
    if placed:
        mask.SetProjection(CRS)
        mask.SetGeoTransform((CORNER[0], 1, 0, CORNER[1], 0, -1))
    gdal.Translate(str(path), mask)
    return path


def preview(user, window):
    user.click(window.preview)
    user.settle()
    user.errors()
    return window.message.text()


def choose(user, form, **meanings):
    """Gives what the open list of classes showed."""
    shown = {name: box.currentText() for name, box in form.classes.dialog.meanings.items()}
    assert form.classes.dialog.isVisible()
    for name, meaning in meanings.items():
        user.choose(form.classes.dialog.meanings[name], meaning)
    form.classes.dialog.accept()
    return shown


def score(scene, labels, **values):
    values = {"INPUT": str(scene / "truth.tif"), "IS_MASK": True, "LABELS": labels, **values}
    return processing.run("dpbfn:evaluate", values)


def test_openstreetmap_classes_are_shown_and_can_be_changed(user, window, tmp_path):
    ways = [("primary", ""), ("service", ""), ("footway", ""), ("primary", "yes"), ("primary", "")]
    rows = [(line((-9, 100 * n), (700, 100 * n)), *way) for n, way in enumerate(ways, 1)]
    layer = write_layer(tmp_path / "l.gpkg", "osm", [*rows, (None,)], ("highway", "tunnel"))
    (form,) = window.forms
    form.labels.setLayer(user.add(layer))
    form.width.setValue(32)
    user.choose(form.area, "view")
    told = preview(user, window)
    assert "0.39 km² are labelled, and 10.5%" in told and "Ignored: service (1)" in told
    assert "1 feature was left out" in told
    user.click(form.classes.button)
    user.settle()
    assert choose(user, form, service="road", tunnel="road") == {
        "primary": "Road",
        "service": "Ignored",
        "footway": "Not road",
        "tunnel": "Not road",
    }
    assert "0.41 km² are labelled, and 20.0%" in preview(user, window)


def test_an_ambiguous_mask_with_no_georeference_is_asked_about(
    user, scene, truth, window, tmp_path
):
    blue = (np.indices(truth.shape)[0] < 64) & (truth == 0)
    mask = write_mask(tmp_path / "m.png", 255 * np.dstack([truth, 0 * truth, blue]), placed=False)
    (form,) = window.forms
    form.labels.setLayer(user.add(mask, "painted"))
    assert "painted holds several classes" in preview(user, window)
    assert set(choose(user, form, **{"#ff0000": "road"})) == {"#000000", "#ff0000", "#0000ff"}
    assert f"0.41 km² are labelled, and {truth.mean():.1%}" in preview(user, window)
    found = score(scene, str(mask), ROAD="255,0,0", IGNORE="#0000ff")
    assert found["IOU"] == 1 and found["AREA_KM2"] == pytest.approx((~blue).sum() / 1e6, rel=0.01)


def test_an_osm_file_keeps_its_tunnels_and_widths_in_qgis(user, scene, imagery, tmp_path):
    ends = [line((-9, row), (700, row)) for row in (100, 300)]
    points = [p for one in ends for p in reprojected(one, imagery.crs(), LON_LAT).asPolyline()]
    nodes = [f'<node id="{n}" lon="{p.x()}" lat="{p.y()}"/>' for n, p in enumerate(points, 1)]
    ways = [
        f'<way id="{n}"><nd ref="{n}"/><nd ref="{n + 1}"/><tag k="highway" v="trunk"/>{tag}</way>'
        for n, tag in ((1, '<tag k="width" v="20"/>'), (3, '<tag k="tunnel" v="yes"/>'))
    ]
    (path := tmp_path / "a.osm").write_text(f'<osm version="0.6">{"".join(nodes + ways)}</osm>')
    expected = np.zeros((SIZE, SIZE))
    expected[90:110] = 1
    values = {"INPUT": str(write_mask(tmp_path / "m.tif", expected)), "EXTENT": imagery}
    layer = QgsVectorLayer(f"{path}|layername=lines")
    assert score(scene, layer, WIDTH_FIELD="width", **values)["IOU"] == 1


def test_a_mask_with_no_georeference_fits_imagery_that_qgis_reads(user, scene, truth, tmp_path):
    gdal.Translate(str(tmp_path / "a.bil"), str(scene / "scene.tif"), format="EHdr")
    imagery = user.add(tmp_path / "a.bil")
    labels = LabelSource(user.add(write_mask(tmp_path / "m.png", truth, placed=False)))
    labels.place(labels.rough_area(imagery), imagery, is_fetched=True)
    placed = gdal.Open(labels.labels(tmp_path / "l.gpkg", Feedback()).path)
    assert placed.GetGeoTransform() == pytest.approx((CORNER[0], 1, 0, CORNER[1], 0, -1))


@pytest.mark.parametrize(("imagery_shift", "label_shift"), [(360, 0), (0, 360), (360, None)])
def test_longitudes_may_run_to_360(imagery_shift, label_shift, user, scene, true_lines, tmp_path):
    mask = gdal.Warp(str(tmp_path / "a.tif"), str(scene / "truth.tif"), dstSRS="EPSG:4326")
    mask.SetGeoTransform(np.add(mask.GetGeoTransform(), (imagery_shift, 0, 0, 0, 0, 0)))
    mask.Close()
    lines = true_lines
    if label_shift is not None:
        values = {"INPUT": lines, "TARGET_CRS": "EPSG:4326", "OUTPUT": "memory:"}
        lines = processing.run("native:reprojectlayer", values)["OUTPUT"]
        values = {"INPUT": lines, "DELTA_X": label_shift, "OUTPUT": "memory:"}
        lines = processing.run("native:translategeometry", values)["OUTPUT"]
    assert score(scene, lines, INPUT=str(tmp_path / "a.tif"))["IOU"] > 0.8


def test_of_a_large_layer_only_the_part_near_the_imagery_is_copied(user, imagery, tmp_path):
    far = [(line((9000 + n, 0), (9000 + n, 300)), "far", "") for n in range(2100)]
    near = [(line((100, 100), (200, 200)), name, "kept") for name in ("a", "filtered", "deleted")]
    layer = write_layer(tmp_path / "l.gpkg", "roads", [*far, *near], ("name", "dpbfn"))
    layer.setSubsetString("name != 'filtered'")
    layer.startEditing()
    layer.deleteFeature(2103)
    layer.changeGeometry(7, line((50, 50), (60, 60)))
    added = QgsFeature(layer.fields())
    added.setAttributes(["Autogenerate", "new", None])
    added.setGeometry(line((300, 300), (300, 400)))
    layer.addFeature(added)
    (new_id,) = layer.editBuffer().addedFeatures()
    source = LabelSource(layer)
    layer.rollBack()
    source.place(areas.whole(imagery), imagery)
    copy = QgsVectorLayer(source.lines(tmp_path / "c.gpkg", Feedback(), all_fields=True).path)
    assert {one["dpbfn_source_id"]: one["name"] for one in copy.getFeatures()} == {
        7: "far",
        2101: "a",
        new_id: "new",
    }
    extent = QgsGeometry.fromWkt(source.extent(Feedback()).wkt)
    assert extent.boundingBox() == box(50, 0, SIZE, 400).boundingBox()


def test_a_layer_that_lies_elsewhere_is_named(user, scene, imagery, tmp_path):
    layer = write_layer(tmp_path / "l.gpkg", "next town", [(line((900, 0), (1500, 600)),)])
    with pytest.raises(QgsProcessingException, match="next town covers none of"):
        score(scene, layer, EXTENT=imagery)


def test_reviewed_ground_is_of_two_kinds_and_corrections_have_lines(user, imagery, tmp_path):
    path, kinds = tmp_path / "c.gpkg", ("reviewed", "signed_off", "road")
    rows = [(box(100 * n, 0, 100 * n + 50, 50), kind) for n, kind in enumerate(kinds)]
    write_layer(path, "corrections", rows, ("kind",))
    assert area_of_corrections(path, imagery).area() == 3 * 2500
    lines = [(line((100, 300), (200, 300)), 20), (line((100, 400), (200, 400)), None)]
    labels = write_layer(path, "roads", lines, ("width_m",))
    area = area_of_corrections(path, imagery)
    assert area.contains(box(90, 290, 210, 310)) and area.contains(box(96, 396, 204, 404))
    assert area.area() < 20_000

    def build(complete):
        read = type("Imagery", (), {"fetch": None})
        return pair_source(imagery, LabelSource(labels), complete, path, lambda _: read)

    reviewed = build(Complete.IN_REVIEWED)
    assert QgsGeometry.fromWkt(reviewed.area.wkt).area() == 2 * 2500
    assert reviewed.corrections is None and build(areas.whole(imagery)).corrections == path


def test_stylers_are_let_go(user, imagery):
    styled = []
    for number in range(3):
        context = QgsProcessingContext()
        context.addLayerToLoadOnCompletion("a", QgsProcessingContext.LayerDetails())
        outputs.style_on_load(context, "a", styled.append)
        gc.collect()
        if number == 2:
            styler = context.layerToLoadOnCompletionDetails("a").postProcessor()
            styler.postProcessLayer(imagery, context, QgsProcessingFeedback())
        sip.delete(context)
    assert styled == [imagery] and not outputs._Styler.waiting


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it lists open files as Linux does")
def test_filling_a_sink_closes_the_file_that_it_read(user, tmp_path):
    sip.delete(write_layer(path := tmp_path / "l.gpkg", "roads", [(line((0, 0), (9, 9)),)]))
    algorithm = QgsApplication.processingRegistry().createAlgorithmById("dpbfn:compare")
    context, values = QgsProcessingContext(), {"OUTPUT": "memory:"}
    target = outputs.fill_sink(algorithm, values, "OUTPUT", context, path, "roads")
    held = []
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            held.append(os.readlink(f"/proc/self/fd/{descriptor}"))
    assert str(path) not in held and context.getMapLayer(target).featureCount() == 1
