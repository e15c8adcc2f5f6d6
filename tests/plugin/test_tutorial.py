"""The tutorial, step by step. `make screenshots` runs it to remake the manual's pictures."""

import os
import re
from pathlib import Path

import pytest
from qgis.core import QgsFeatureRequest, QgsGeometry
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QAbstractButton, QDockWidget, QLabel
from qgis.utils import iface

from tests.plugin.driving import along, distance_to, place, route_m, wait_for

DOCS = Path(__file__).parents[2] / "docs"
FOR_PICTURES = bool(os.environ.get("DPBFN_PICTURES"))
Key = Qt.Key
LOST = [QgsGeometry.fromPointXY(place(375, 450)), QgsGeometry.fromPointXY(place(450, 525))]


@pytest.fixture
def picture(user):
    def take(name, widget=None):
        if FOR_PICTURES:
            iface.messageBar().clearWidgets()
            user.screenshot(DOCS / "pictures" / f"{name}.jpg", widget)

    if FOR_PICTURES:
        iface.mainWindow().findChild(QDockWidget, "Browser").hide()
        iface.mainWindow().resize(1440, 900)
        iface.mainWindow().resizeDocks([user.dock], [330], Qt.Orientation.Horizontal)
    return take


def test_the_tutorial(user, scene, true_lines, street, picture, save_as, tmp_path):
    # 1. Extract
    user.add(scene / "scene.tif", "generated sample")
    user.look_at()
    result = user.extract()
    user.set_threshold(45)
    wait_for(lambda: result.threshold == 0.45)
    user.save(tmp_path / "town.qgz")
    assert user.folder == tmp_path / "town_roads"

    # 2. Edit
    user.tool("check")
    for _ in range(20):
        user.settle()
        user.key(Key.Key_Y)
    assert user.hint.startswith("The network is checked")
    col, row = along(street, 0.5)
    user.look_at(col - 220, row - 170, col + 160, row + 130)
    user.draw((col, row - 100), (col, row + 60))
    user.network()
    user.command(Key.Key_B, (col, row - 2))
    user.command(Key.Key_W, along(street, 0.2))
    user.key(Key.Key_A)
    user.fill_in(name="Mill Road", **{"class": "tertiary"})
    user.tool("sign_off")
    user.drag((col - 190, row - 150), (col - 90, row - 60))
    user.settle()
    assert route_m(user.layer("centrelines"), (col, row - 100), along(street, 0.1)) is None
    user.tool("edit")
    picture("dock")
    exported = user.exported(save_as(tmp_path / "roads.gpkg"))
    assert {"Mill Road"} == {one["name"] for one in exported if one["class"] == "tertiary"}

    # 3. Update: the layer lacks two streets
    features = list(true_lines.getFeatures())
    lost = [min(features, key=lambda one: one.geometry().centroid().distance(at)) for at in LOST]
    kept = [one.id() for one in features if one not in lost]
    county = true_lines.materialize(QgsFeatureRequest(kept))
    county.setName("county roads")
    user.add(county)
    user.look_at()
    user.choose(user.panel("extract").updating.learning, "never")  # learning has its own tests
    user.press("Update roads")
    user.settle()
    assert not user.project.layerTreeRoot().findLayer(user.layer("centrelines")).isVisible()
    picture("update")
    user.key(Key.Key_Y)
    user.panel("extract").updating.sure.setValue(50)
    user.drawn()
    user.press("Add all")
    assert county.commitChanges()
    for one in lost:
        assert distance_to(county.getFeatures(), *along(one.geometry(), 0.5)) < 3

    # 4. Train
    user.press("Train a model")
    dialog = user.training_dialog
    dialog.forms[0].labels.setLayer(county)
    dialog.settings.minutes.setValue(0.4 if FOR_PICTURES else 0.1)
    user.click(dialog.preview)
    user.settle()
    assert "km² are labelled" in dialog.message.text()
    user.click(dialog.train)
    user.settle(240)
    picture("training", dialog)
    user.look_at()
    user.click(dialog.extract)
    user.settle()
    assert user.result.model.name == "My model" and len(user.network()) > 20

    texts = [
        one.text()
        for top in (user.dock, dialog)
        for one in top.findChildren((QAbstractButton, QLabel))
    ]
    texts += [layer.name() for layer in user.layers()]
    names = re.findall(r"\*\*(.+?)\*\*", (DOCS / "tutorial.md").read_text(encoding="utf-8"))
    assert [name for name in names if not any(text.startswith(name) for text in texts)] == []
    dialog.hide()
