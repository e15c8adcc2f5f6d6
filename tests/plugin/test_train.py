"""The training dialog, models and heat maps."""

import json
import re
from pathlib import Path

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsGeometry,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsVectorLayer,
)

from dpbfn_roads.plugin.common import ROOT, profile_folder
from dpbfn_roads.plugin.gui import model_picker
from dpbfn_roads.plugin.project import models
from tests.plugin.driving import CRS, SIZE, iou, pixels, wait_for


@pytest.fixture
def dialog(user):
    def open_it():
        user.forget_training_dialog()
        user.click(user.panel("train").button)
        return user.training_dialog

    return open_it


def store_as_release_0_2_0(path):
    """It stored the message to the worker, with no version and with just these fields."""
    known = re.findall(
        r"\w+",
        "datasets output start minutes steps validation preset dcpa resolution_m device seed "
        "paper_recipe overwrite work_dir folder pairs weight pixel_size_m width_m imagery labels "
        "area corrections path crs bands nodata origin_px name width_field wkt fields",
    )
    stored = json.loads(
        path.read_bytes(), object_hook=lambda d: {k: d[k] for k in d.keys() & known}
    )
    path.write_text(json.dumps({"kind": "Train", **stored}) + "\n")


def best_iou(window):
    return max(point.iou or 0 for point in window.curves.points)


def test_from_a_line_layer_to_a_better_model_after_an_interruption(
    user, imagery, true_lines, truth, dialog
):
    """This region's roads are 14 m wide. Only the northern two thirds are labelled."""
    wide = gdal.Rasterize(
        "",
        true_lines.source(),
        format="MEM",
        SQLStatement="SELECT ST_Buffer(geom, 7) FROM roads",
        outputBounds=imagery.extent().toRectF().getCoords(),
        width=SIZE,
        height=SIZE,
        burnValues=[1],
    ).ReadAsArray()
    user.extract()
    before = iou(user.mask()[460:], wide[460:])
    reproject = {"INPUT": true_lines, "TARGET_CRS": "EPSG:4326", "OUTPUT": "memory:"}
    lines = user.add(processing.run("native:reprojectlayer", reproject)["OUTPUT"])
    lines.startEditing()
    for feature in lines.getFeatures():
        lines.changeAttributeValue(feature.id(), lines.fields().indexOf("w"), "14,0 m")
    north = QgsVectorLayer(f"Polygon?crs={CRS}", "north", "memory")
    box, feature = imagery.extent(), QgsFeature()
    box.setYMinimum(box.yMaximum() - 430)
    feature.setGeometry(QgsGeometry.fromRect(box))
    north.dataProvider().addFeature(feature)
    user.add(north)

    window = dialog()
    (form,) = window.forms
    form.labels.setLayer(lines)
    form.width_field.setField("w")
    user.choose(form.area, "polygons")
    window.settings.name.setText("Wide / roads")
    window.settings.minutes.setValue(30)
    user.click(window.preview)
    user.settle()
    assert window.message.text().startswith("0.28 km² are labelled, and ")
    share = float(window.message.text().split()[5].rstrip("%"))
    assert share == pytest.approx(100 * wide[:430].mean(), abs=0.5)
    assert not window.picture.pixmap().isNull() and not window.isModal()

    user.click(window.train)
    wait_for(lambda: len(window.curves.points) > 3)
    user.press("Extract roads")
    wait_for(lambda: len(user.results) == 2)
    user.click(window.progress.cancel)
    user.settle()
    lines.rollBack()
    user.project.removeMapLayer(lines)
    store_as_release_0_2_0(*profile_folder().glob("training/*/request.json"))

    window = dialog()
    assert "Wide _ roads was not finished" in window.message.text()
    user.click(window.resume)
    wait_for(
        lambda: window.curves.points and best_iou(window) > window.curves.points[0].iou + 0.1, 180
    )
    user.click(window.stop)
    user.settle(240)
    result = window.result_of_training
    assert result.iou > result.start_iou + 0.05 and "too little ground" in window.message.text()
    assert not window.resume.isVisible() and user.model_name != "Wide _ roads"
    user.click(window.extract)
    assert user.model_name == "Wide _ roads"
    assert iou(user.mask()[460:], wide[460:]) > before + 0.1


def test_from_corrections_to_a_model_that_is_better_on_other_ground(
    user, scene, truth, dialog, tmp_path
):
    """This region has chequered lanes, which the model misses. The user draws two of them."""
    file = gdal.Translate(str(tmp_path / "lanes.tif"), str(scene / "scene.tif"))
    rgb, lanes = file.ReadAsArray(), np.zeros(truth.shape, bool)
    for row in (150, 300, 450, 590):
        lanes[row - 3 : row + 4, 100:560] = True
    squares = (np.indices(truth.shape) // 6).sum(0) % 2 == 0
    rgb[:, lanes] = np.where(squares[lanes], [[230], [20], [200]], [[10], [30], [90]])
    file.WriteArray(rgb)
    del file
    user.add(tmp_path / "lanes.tif")
    user.look_at()
    user.extract()
    south, roads = np.s_[420:], lanes | (truth == 1)
    before = user.mask()[south]
    for row in (150, 300):
        user.draw((100, row), (560, row))
    user.tool("sign_off")
    user.drag((-5, -5), (645, 400))
    user.settle()

    window = dialog()
    user.click(window.train)
    user.settle(300)
    assert "of the roads that you accepted" in window.message.text()
    assert "more time would not help" in window.message.text()
    user.click(window.extract)
    after = user.mask()[south]
    assert len(user.results) == 2 and not window.isVisible()
    assert (after[lanes[south]] == 1).mean() > (before[lanes[south]] == 1).mean() + 0.25
    assert iou(after, roads[south]) > iou(before, roads[south]) + 0.05


def test_a_training_from_processing_outlives_a_cancel_and_an_unwritable_output(
    user, imagery, true_lines, dialog, questions, tmp_path
):
    (tmp_path / "a file").touch()
    output = tmp_path / "a file/Coast.dpbfn"
    values = {"INPUT": imagery, "LABELS": true_lines, "STEPS": 1, "OUTPUT": str(output)}
    feedback = QgsProcessingFeedback()
    feedback.progressChanged.connect(feedback.cancel)
    with pytest.raises(QgsProcessingException):
        processing.run("dpbfn:train", values, feedback=feedback)
    window = dialog()
    assert "Coast was not finished" in window.message.text()
    user.click(window.discard)

    with pytest.raises(QgsProcessingException, match="press Resume"):
        processing.run("dpbfn:train", values)
    window = dialog()
    user.click(window.resume)
    user.settle()
    assert not window.curves.points, "it trained again"
    assert [path.stem for path in models.installed()] == ["Coast"]
    assert not window.resume.isVisible()


def test_labels_that_cannot_be_used_are_explained_before_training(
    user, imagery, true_lines, dialog
):
    window = dialog()
    (form,) = window.forms

    def preview():
        user.click(window.preview)
        user.settle()
        user.errors()
        return window.message.text()

    assert "is signed off yet" in preview()
    user.tool("brush")
    user.drag((130, 150), (170, 150))
    user.tool("sign_off")
    user.drag((100, 100), (200, 200))
    assert "too few" in preview()

    form.labels.setLayer(user.add(true_lines))
    true_lines.setSubsetString("fid < 0")
    assert "true roads holds no features" in preview()
    true_lines.setSubsetString("fid > 4")
    true_lines.startEditing()
    true_lines.changeAttributeValue(9, 1, "wide")
    form.width_field.setField("w")
    assert '"wide", in feature 9 of true roads' in preview()
    true_lines.rollBack()
    true_lines.setCrs(type(imagery.crs())("EPSG:32620"))
    assert "covers none of scene" in preview()


def test_the_corrected_result_can_be_the_labels_and_so_can_its_export(
    user, result, dialog, save_as, tmp_path
):
    user.tool("sign_off")
    user.drag((-5, -5), (645, 645))
    share = (user.mask() == 1).mean()
    window = dialog()
    for area in ("reviewed", "view"):
        user.choose(window.forms[0].area, area)
        user.click(window.preview)
        user.settle()
        assert window.message.text().startswith(f"0.41 km² are labelled, and {share:.1%}")

    values = {"INPUT": user.imagery, "CORRECTIONS": str(user.corrections.path)}
    processing.run("dpbfn:exportlabels", {**values, "DATASET": str(save_as(tmp_path / "set"))})
    user.click(window.tabs.open_dataset)
    window.tabs.tabCloseRequested.emit(0)
    user.click(window.preview)
    user.settle()
    assert not window.forms
    assert window.message.text().startswith(f"0.41 km² are labelled, and {share:.1%}")


def test_models_can_be_imported_renamed_exported_and_deleted(
    user, questions, save_as, tmp_path, monkeypatch
):
    picker, bundled = user.panel("extract").models, ROOT / "resources/roads.dpbfn"
    monkeypatch.setattr(model_picker.QFileDialog, "getOpenFileName", lambda *_: (str(bundled), ""))
    monkeypatch.setattr(model_picker.QInputDialog, "getText", lambda *_, **__: ("Coast", True))
    assert [action.isEnabled() for action in picker.manage.menu().actions()] == [
        True,
        True,
        False,
        False,
    ]
    for entry in ("Import", "Rename", "Import", "Rename"):
        user.menu(picker.manage, entry)
        user.settle()
    assert [path.stem for path in models.installed()] == ["Coast", "Coast 2"]
    save_as(tmp_path / "shared")
    user.menu(picker.manage, "Export")
    assert (tmp_path / "shared.dpbfn").read_bytes() == bundled.read_bytes()
    user.menu(picker.manage, "Delete")
    assert [path.stem for path in models.installed()] == ["Coast"] and picker.model == "bundled"


def test_explain_adds_three_heat_maps_that_follow_the_project(user, imagery, truth, tmp_path):
    user.press("Explain")
    user.settle()
    assert user.project.write(str(tmp_path / "map.qgz"))
    layers = user.layers(role="heat")
    assert len(layers) == 3 and all(Path(one.source()).is_relative_to(tmp_path) for one in layers)
    maps = [pixels(layer.source()) for layer in layers]
    assert all(heat.shape == truth.shape for heat in maps) and not np.array_equal(*maps[:2])
    assert user.imagery is imagery
