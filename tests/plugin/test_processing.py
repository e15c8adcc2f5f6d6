"""The Processing algorithms."""

import json
import os
import subprocess
from pathlib import Path

import processing
import pytest
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.utils import iface

from tests.plugin.driving import courses, iou, on_scene, pixels, place, wait_for


def test_every_algorithm_has_help():
    algorithms = QgsApplication.processingRegistry().providerById("dpbfn").algorithms()
    assert {one.name() for one in algorithms} == {
        "extractroads",
        "train",
        "exportlabels",
        "evaluate",
        "compare",
        "updateroads",
    }
    assert all(len(one.shortHelpString()) > 100 for one in algorithms)


def test_input_and_output_are_enough_and_give_the_docks_mask(user, result, scene, tmp_path):
    result = processing.run(
        "dpbfn:extractroads", {"INPUT": str(scene / "scene.tif"), "OUTPUT": str(tmp_path / "m.tif")}
    )
    assert (pixels(result["OUTPUT"]) == user.mask()).all()
    assert [path.name for path in tmp_path.iterdir()] == ["m.tif"]


def test_an_extent_other_formats_and_styles(user, imagery, truth, tmp_path):
    values = {
        "INPUT": imagery,
        "EXTENT": QgsReferencedRectangle(QgsRectangle(place(0, 0), place(300, 200)), imagery.crs()),
        "OUTPUT": str(tmp_path / "m.img"),
        "CENTRELINES": "memory:",
    }
    result = processing.runAndLoadResults("dpbfn:extractroads", values)
    assert (
        pixels(result["OUTPUT"]).shape == (200, 300)
        and iou(on_scene(result["OUTPUT"]), truth) > 0.7
    )
    lines = user.project.mapLayer(result["CENTRELINES"])
    assert lines.featureCount() > 3 and lines.renderer().type() == "categorizedSymbol"
    wait_for(lambda: len(user.offered_imagery) == 1, 2)


def test_it_runs_as_a_background_task_inside_a_model(user, scene, truth, tmp_path):
    model = QgsProcessingModelAlgorithm()
    child = QgsProcessingModelChildAlgorithm("dpbfn:extractroads")
    child.setChildId("roads")
    for name, value in (("INPUT", scene / "scene.tif"), ("OUTPUT", tmp_path / "m.tif")):
        child.addParameterSources(
            name, [QgsProcessingModelChildParameterSource.fromStaticValue(str(value))]
        )
    model.addChildAlgorithm(child)
    context, feedback, outcomes = QgsProcessingContext(), QgsProcessingFeedback(), []
    task = QgsProcessingAlgRunnerTask(model, {}, context, feedback)
    task.executed.connect(lambda worked, _: outcomes.append(worked))
    QgsApplication.taskManager().addTask(task)
    wait_for(lambda: outcomes)
    assert outcomes == [True] and iou(pixels(tmp_path / "m.tif"), truth) > 0.7


def test_qgis_process(scene, truth, tmp_path):
    home = Path(QgsApplication.qgisSettingsDirPath()).parent.parent
    environment = {
        **os.environ,
        "QGIS_CUSTOM_CONFIG_PATH": str(home),
        "QT_QPA_PLATFORM": "offscreen",
    }
    arguments = [f"INPUT={scene / 'scene.tif'}", f"OUTPUT={tmp_path / 'm.tif'}"]
    command = ["qgis_process", "--json", "run", "dpbfn:extractroads", "--", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert iou(pixels(json.loads(done.stdout)["results"]["OUTPUT"]), truth) > 0.7


def test_the_imagery_is_never_the_output(scene):
    path = str(scene / "scene.tif")
    with pytest.raises(QgsProcessingException, match="the imagery itself"):
        processing.run("dpbfn:extractroads", {"INPUT": path, "OUTPUT": path})


def test_export_applies_corrections_and_does_not_overwrite_unasked(user, result, imagery, tmp_path):
    user.tool("brush")
    user.drag((130, 150), (170, 150))
    values = {
        "PROBABILITY": user.layer("probability"),
        "CORRECTIONS": str(user.corrections.path),
        "INPUT": imagery,
        "MASK": str(tmp_path / "m.tif"),
        "CENTRELINES": str(tmp_path / "l.shp"),
    }
    processing.run("dpbfn:exportlabels", {**values, "DATASET": str(tmp_path / "set")})
    assert (pixels(tmp_path / "m.tif") == user.mask()).all() and user.mask()[150, 150] == 1
    assert len(list((tmp_path / "set/images").iterdir())) == 1
    with pytest.raises(QgsProcessingException, match="already exists"):
        processing.run("dpbfn:exportlabels", values)
    processing.run("dpbfn:exportlabels", {**values, "OVERWRITE": True, "THRESHOLD": 0.9})
    assert pixels(tmp_path / "m.tif").sum() < user.mask().sum()


def test_compare_honours_another_crs_and_unsaved_edits(user, true_lines):
    reproject = {"INPUT": true_lines, "TARGET_CRS": "EPSG:4326", "OUTPUT": "memory:"}
    existing = processing.run("native:reprojectlayer", reproject)["OUTPUT"]
    found = processing.run(
        "native:savefeatures", {"INPUT": true_lines, "OUTPUT": "TEMPORARY_OUTPUT"}
    )["OUTPUT"]
    found = QgsVectorLayer(found)
    found.startEditing()
    gone = max(found.getFeatures(), key=lambda feature: feature.geometry().length())
    found.deleteFeature(gone.id())
    extra = QgsFeature(found.fields())
    extra.setGeometry(QgsGeometry.fromPolylineXY([place(130, 150), place(170, 150)]))
    found.addFeature(extra)
    result = processing.run(
        "dpbfn:compare", {"FOUND": found, "EXISTING": existing, "OUTPUT": "memory:"}
    )
    total = sum(feature.geometry().length() for feature in true_lines.getFeatures())
    assert result["NEW_KM"] == pytest.approx(0.040, abs=0.001)
    assert result["NOT_SEEN_KM"] == pytest.approx(gone.geometry().length() / 1000, abs=0.002)
    assert result["MATCHED_KM"] == pytest.approx(
        (total - gone.geometry().length()) / 1000, rel=0.002
    )
    assert set(result["OUTPUT"].uniqueValues(result["OUTPUT"].fields().indexOf("status"))) == {
        "matched",
        "new",
        "not seen",
    }
    found.rollBack()


def test_evaluate_scores_a_model_and_a_mask_alike(
    user, result, imagery, true_lines, truth, tmp_path
):
    outputs = {"ERRORS": str(tmp_path / "e.tif"), "REPORT": str(tmp_path / "r.html")}
    of_model = processing.runAndLoadResults(
        "dpbfn:evaluate", {"INPUT": imagery, "LABELS": true_lines, "WIDTH_FIELD": "w", **outputs}
    )
    of_mask = processing.run(
        "dpbfn:evaluate", {"INPUT": user.layer("mask"), "IS_MASK": True, "LABELS": true_lines}
    )
    assert of_model["IOU"] == pytest.approx(iou(user.mask(), truth), abs=0.005)
    assert of_mask["IOU"] == pytest.approx(of_model["IOU"], abs=1e-9)
    assert "Road IoU" in (tmp_path / "r.html").read_text()
    (errors,) = (
        one for one in user.project.mapLayers().values() if one.source() == outputs["ERRORS"]
    )
    assert [one.label for one in errors.renderer().classes()] == [
        "Correct road",
        "False road",
        "Missed road",
    ]


def test_train_writes_a_model_that_has_learnt(user, imagery, true_lines, truth, tmp_path):
    """The labels are twice as wide as the roads, which no starting model would draw."""
    values = {"INPUT": imagery, "LABELS": true_lines, "WIDTH": 14, "STEPS": 20}
    trained = processing.run("dpbfn:train", {**values, "OUTPUT": str(tmp_path / "m.dpbfn")})
    assert trained["IOU"] > trained["START_IOU"] + 0.05
    values = {"INPUT": imagery, "MODEL": trained["OUTPUT"], "OUTPUT": str(tmp_path / "m.tif")}
    found = pixels(processing.run("dpbfn:extractroads", values)["OUTPUT"]) == 1
    assert found.sum() > 1.3 * truth.sum() and found[truth == 1].mean() > 0.9


def test_a_network_fed_back_as_your_roads_comes_out_unchanged(user, imagery, true_lines):
    values = {"INPUT": imagery, "OUTPUT": "TEMPORARY_OUTPUT", "CENTRELINES": "memory:"}
    network = processing.run("dpbfn:extractroads", values)["CENTRELINES"]
    again = processing.run("dpbfn:extractroads", {**values, "ROADS": network})["CENTRELINES"]
    assert courses(again.getFeatures()) == courses(network.getFeatures())
    assert {one["source"] for one in again.getFeatures()} == {"user"}
    assert set(again.fields().names()) - {"user_fid"} == set(network.fields().names())


def test_an_output_lands_above_the_imagery(user, scene, true_lines):
    user.add(true_lines)
    imagery, root = user.add(scene / "scene.tif"), user.project.layerTreeRoot()
    root.insertLayer(0, imagery)
    root.removeChildNode([node for node in root.findLayers() if node.layer() is imagery][1])
    iface.layerTreeView().setCurrentLayer(true_lines)
    processing.runAndLoadResults(
        "dpbfn:extractroads", {"INPUT": imagery, "OUTPUT": "TEMPORARY_OUTPUT"}
    )
    wait_for(lambda: root.layerOrder()[0].customProperty("dpbfn/role") == "output", 2)
    assert root.layerOrder()[1:] == [imagery, true_lines]
