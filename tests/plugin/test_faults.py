"""Each fault gives one message, leaves nothing behind, and the next job works."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from osgeo import gdal
from qgis import utils
from qgis.core import QgsApplication
from qgis.PyQt.QtTest import QTest

from dpbfn_roads.plugin import settings
from dpbfn_roads.plugin.common import ROOT, profile_folder
from dpbfn_roads.plugin.project import models
from tests.plugin.driving import LEFT, wait_for
from tests.plugin.launch import qgis_command


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def leftovers():
    return list((profile_folder() / "unsaved").glob("*"))


@pytest.fixture
def large(scene, tmp_path):
    """36 km², which takes long enough to be interrupted."""
    options = {
        "width": 6000,
        "height": 6000,
        "outputBounds": (320_000, 4_700_000, 326_000, 4_694_000),
    }
    gdal.Translate(str(tmp_path / "large.vrt"), str(scene / "scene.tif"), **options)
    return tmp_path / "large.vrt"


@pytest.fixture
def busy(user, large):
    """An extraction is under way. Gives its layer."""
    layer = user.add(large, "large")
    panel = user.panel("extract")
    user.choose(panel.area, "whole")
    user.click(panel.button)
    wait_for(lambda: panel.progress.bar.maximum() > 0 and panel.progress.bar.value() > 0)
    return layer


def assert_recovers(user, scene):
    user.settle()
    assert leftovers() == [] and user.results == ()
    user.project.removeAllMapLayers()
    user.add(scene / "scene.tif")
    user.look_at()
    assert user.extract() is not None


def test_cancel_stops_a_long_job_at_once(user, busy, scene):
    began = time.monotonic()
    user.press("Cancel")
    user.settle()
    assert time.monotonic() - began < 3 and user.errors() == []
    assert_recovers(user, scene)


def test_a_killed_worker(user, busy, scene):
    for worker in list(user.workers):
        os.kill(worker.pid, signal.SIGKILL)
    user.settle()
    (message,) = user.errors()
    assert "stopped unexpectedly" in message and "Traceback" not in message
    assert_recovers(user, scene)


def test_a_hung_worker_is_killed_on_cancel(user, busy, scene):
    for worker in list(user.workers):
        os.kill(worker.pid, signal.SIGSTOP)
    user.press("Cancel")
    user.settle(5)
    user.stop_engine()
    assert_recovers(user, scene)


def test_the_layer_is_removed(user, busy, scene):
    user.project.removeMapLayer(busy)
    assert any("imagery was removed" in text for text in user.messages())
    assert_recovers(user, scene)


def test_the_project_is_closed(user, busy, scene):
    user.project.clear()
    user.settle()
    assert user.project.mapLayers() == {}
    assert_recovers(user, scene)


def test_the_plugin_is_unloaded(user, busy, scene):
    pids = [worker.pid for worker in user.workers]
    plugin = user.plugin
    plugin.unload()
    QTest.qWait(50)
    assert pids and not any(map(is_running, pids))
    assert QgsApplication.processingRegistry().providerById("dpbfn") is None
    assert not utils.iface.mainWindow().findChildren(
        type(utils.iface.actionPan()), "DpbfnRoadsAction"
    )
    plugin.initGui()
    plugin.open_dock()
    assert_recovers(user, scene)


def test_a_double_click_starts_one_job(user, imagery):
    QTest.mouseClick(user.button("Extract roads"), LEFT)
    QTest.mouseDClick(user.button("Extract roads"), LEFT)
    user.button("Extract roads").clicked.emit()
    user.settle()
    assert len(user.results) == 1


def test_a_file_that_was_cut_short_after_loading(user, scene, tmp_path):
    path = Path(shutil.copy(scene / "scene.tif", tmp_path / "cut.tif"))
    user.add(path, "cut")
    user.look_at()
    user.drawn()
    os.truncate(path, path.stat().st_size // 2)
    assert user.extract() is None
    (message,) = user.errors()
    assert str(path) in message and "cut short" in message
    assert_recovers(user, scene)


def test_a_damaged_model(user, imagery, scene):
    model = models.add(ROOT / "resources/roads.dpbfn")
    user.choose_model(str(model))
    user.settle()
    os.truncate(model, 1000)
    assert user.extract() is None
    assert user.errors() == [
        f"{model} is damaged or is not a DPBFN model. Copy it again, or choose another model."
    ]
    user.choose_model("bundled")
    assert_recovers(user, scene)


def test_an_interpreter_that_is_not_there(user, imagery, scene):
    user.settle()
    settings.INTERPRETER.set("/no/such/python")
    assert user.extract() is None
    (message,) = user.errors()
    assert "/no/such/python" in message and "options" in message
    settings.INTERPRETER.set("")
    assert_recovers(user, scene)


def test_a_long_job_shows_its_cost_first(user, scene, tmp_path, questions):
    bounds = (320_000, 4_700_000, 520_000, 4_500_000)
    gdal.Translate(
        str(tmp_path / "state.vrt"),
        str(scene / "scene.tif"),
        width=200_000,
        height=200_000,
        outputBounds=bounds,
    )
    user.add(tmp_path / "state.vrt")
    user.choose_area("whole")
    questions.answer = False
    assert user.extract() is None
    assert "km²: about" in questions[0] and "MB of disk" in questions[0]
    assert float(questions[0].split()[0].replace(",", "")) == pytest.approx(40_000, rel=0.002)


def another_qgis(home, **task):
    plugins = home / "profiles/default/python/plugins"
    if not plugins.exists():
        plugins.mkdir(parents=True)
        (plugins / "dpbfn_roads").symlink_to(ROOT)
    environment = {**os.environ, "DPBFN_TESTS": json.dumps({**task, "notes": str(home / "notes")})}
    command = qgis_command(home, Path(__file__).with_name("other_qgis.py"))
    code = subprocess.run(command, env=environment, timeout=120).returncode
    return code, json.loads((home / "notes").read_text())


def test_quitting_during_a_job_leaves_no_process_and_no_files(tmp_path, large):
    code, pids = another_qgis(tmp_path / "home", action="quit", image=str(large))
    assert code == 0 and pids and not any(map(is_running, pids))
    assert not list((tmp_path / "home").rglob("*.tif"))


def test_a_stroke_survives_a_crash_and_the_workers_end(tmp_path, scene):
    code, pids = another_qgis(tmp_path / "home", action="crash", image=str(scene / "scene.tif"))
    assert code != 0 and pids
    wait_for(lambda: not any(map(is_running, pids)), 5)
    assert another_qgis(tmp_path / "home", action="look", image=str(scene / "scene.tif")) == (0, 1)
