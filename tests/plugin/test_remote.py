"""Web layers, against a loopback server."""

import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from qgis.core import Qgis, QgsDataSourceUri, QgsRasterLayer

from dpbfn_roads.plugin.common import profile_folder
from tests.plugin.driving import iou, on_scene, wait_for


@pytest.fixture(scope="module")
def server(scene):
    command = ["python", Path(__file__).with_name("tile_server.py"), scene / "scene.tif"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


def web_layer(user, address, kind="xyz", **more):
    picture = {"layers": "scene", "format": "image/png"}
    parameters = {
        "xyz": {"type": "xyz", "url": address + "/{z}/{x}/{y}", "zmax": "19"},
        "wms": {**picture, "url": address + "/wms", "crs": "EPSG:32619", "styles": ""},
        "wmts": {
            **picture,
            "url": address + "/WMTSCapabilities.xml",
            "crs": "EPSG:3857",
            "styles": "default",
            "tileMatrixSet": "web",
        },
    }[kind]
    uri = QgsDataSourceUri()
    for key, value in {**parameters, **more}.items():
        uri.setParam(key, value)
    user.canvas.setRenderFlag(False)  # so that only the plugin asks for tiles
    layer = user.add(QgsRasterLayer(bytes(uri.encodedUri()).decode(), "web", "wms"))
    assert layer.isValid()
    user.look_at(0, 0, 640, 640)
    return layer


@pytest.fixture(autouse=True)
def _draw_again(user):
    yield
    user.project.removeAllMapLayers()
    user.canvas.setRenderFlag(True)


@pytest.mark.parametrize(
    ("kind", "manner"), [("xyz", "slow"), ("xyz", "flaky"), ("wms", "flaky"), ("wmts", "ok")]
)
def test_a_web_layer_scores_like_its_file(user, server, result, imagery, truth, kind, manner):
    from_file = iou(user.mask(), truth)
    user.project.removeMapLayer(imagery)
    web_layer(user, f"{server}/{manner}", kind)
    user.extract()
    mask = user.mask()
    assert (mask[3:-3, 3:-3] != 255).all()
    # Through the probability, since a mask moved to another grid has ragged edges.
    found = on_scene(user.layer("probability").source(), "bilinear") >= 254 * result.threshold
    assert iou(np.where(mask == 255, 255, found), truth) > from_file - 0.03
    assert not list((profile_folder() / "unfinished").rglob("*.tif"))


def test_a_web_layer_gives_the_same_pixels_in_any_view(user, server):
    web_layer(user, f"{server}/ok")
    user.extract()
    whole = user.mask()
    user.look_at(250, 270, 400, 380)
    user.extract()
    part = user.mask()
    assert (part != 255).sum() > 10_000 and (part != whole)[part != 255].mean() < 0.002


def test_tiles_that_keep_failing_are_no_data_and_are_reported(user, server):
    web_layer(user, f"{server}/broken")
    user.extract()
    assert 0.15 < (user.mask() == 255).mean() < 0.55
    (warning,) = user.messages(Qgis.MessageLevel.Warning)
    assert "could not be fetched" in warning and "no-data" in warning


def test_a_password_is_used_and_never_shown_or_stored(user, server, truth):
    layer = web_layer(user, f"{server}/locked", username="ann", password="wrong word")
    assert user.extract() is None
    (message,) = user.errors()
    assert "web gave no imagery" in message and "wrong word" not in message
    user.project.removeMapLayer(layer)
    web_layer(user, f"{server}/locked", username="ann", password="open sesame")
    user.extract()
    assert iou(user.mask(), truth) > 0.6
    stored = [path for path in (profile_folder() / "unsaved").rglob("*") if path.is_file()]
    assert stored and not any(b"sesame" in path.read_bytes() for path in stored)


def test_cancel_does_not_wait_for_a_stuck_server(user, server):
    web_layer(user, f"{server}/stuck")
    user.press("Extract roads")
    wait_for(lambda: "Reading" in user.stage)
    began = time.monotonic()
    user.press("Cancel")
    wait_for(lambda: user.button("Extract roads").isEnabled())
    assert time.monotonic() - began < 5 and user.result is None


def test_large_downloads_are_asked_about_and_huge_ones_refused(user, server, questions):
    web_layer(user, f"{server}/ok")
    questions.answer = False
    user.look_at(0, 0, 20_000, 20_000)
    assert user.extract() is None
    assert "tiles to fetch" in questions[0]
    user.choose_area("whole")
    assert user.extract() is None
    assert "past the limit of 200,000" in user.errors()[0] and len(questions) == 1


def test_a_service_with_only_coarse_zoom_levels_is_refused(user, server):
    web_layer(user, f"{server}/ok", zmax="13")
    assert user.extract() is None
    assert "web is too coarse" in user.errors()[0]
