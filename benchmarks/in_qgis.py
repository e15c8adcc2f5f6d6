"""Timings inside the real application. `benchmarks.speed` runs this as it runs the tests."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import processing
from qgis.core import QgsPointXY, QgsRectangle
from qgis.PyQt.QtCore import QTimer

from dpbfn_roads.dpbfn.shared.editing import Derive, Shape, Trace
from dpbfn_roads.plugin.common import ROOT
from dpbfn_roads.plugin.tools.base import path
from dpbfn_roads.plugin.workbench.line_edits import Change
from dpbfn_roads.plugin.workbench.roads import Road
from tests.plugin.driving import wait_for
from tests.plugin.launch import qgis_command
from tests.plugin.test_remote import server, web_layer  # noqa: F401

#: QGIS's own record of the processor time that importing and starting each plugin took.
LOAD = """
import os, sys
from qgis.utils import plugin_times
print(f"{'loading the plugin':<46}{plugin_times['dpbfn_roads']}", file=sys.__stdout__, flush=True)
os._exit(0)
"""


def test_loading(tmp_path):
    (script := tmp_path / "load.py").write_text(LOAD)
    command, profile = qgis_command(tmp_path, script), tmp_path / "profiles/default"
    shutil.copy("scripts/profile.ini", profile / "QGIS/QGIS3.ini")
    shutil.copytree(ROOT, profile / "python/plugins/dpbfn_roads")
    print()
    for _ in range(2):  # the first start compiles it
        subprocess.run(command, check=True, timeout=120)


@contextmanager
def timed(name):
    """Also notes the longest time for which the interface thread did not run."""
    ticks = [time.perf_counter()]
    timer = QTimer(interval=2, timeout=lambda: ticks.append(time.perf_counter()))
    timer.start()
    yield
    ticks.append(time.perf_counter())
    timer.stop()
    longest = np.diff(ticks).max()
    print(f"{name:<44}{ticks[-1] - ticks[0]:7.3f} s  longest block {1000 * longest:.0f} ms")


def time_editing(user, centre):
    """On the 56 km² result: first as it is, and then with 5,000 lines of the user's."""
    desk, drawn, random = user.plugin.desk, [], np.random.default_rng(0)
    user.canvas.mapCanvasRefreshed.connect(lambda: drawn.append(1))
    user.canvas.zoomByFactor(0.4)
    user.tool("draw")

    def line(x, y):
        return path([QgsPointXY(x, y), QgsPointXY(x + 80, y + 20), QgsPointXY(x + 90, y + 110)])

    def edit(name, action):
        user.settle()
        user.drawn()
        drawn.clear()
        with timed(f"  {name}, to the lines"):
            action()
            wait_for(lambda: user.bench.refresher.has_current_lines(user.result))
        with timed("    and then to the screen"):
            wait_for(lambda: drawn)

    def stroke(y):
        desk.editor.paint("brush", line(centre.x(), centre.y() + y), 7, "road")

    edit("the first edit", lambda: stroke(0))
    edit("a stroke", lambda: stroke(30))
    with timed("  the check's queue, 56 km²"):
        user.tool("check")
        user.settle()
    user.tool("draw")
    user.canvas.setCenter(centre)
    box = desk.places.extent(user.result)
    corners = (box.xMinimum(), box.yMinimum()), (box.xMaximum(), box.yMaximum())
    own = [Road(line(x, y), {}) for x, y in random.uniform(*corners, (5000, 2))]
    desk.editor.change("draw", Change(add=own))
    for number in range(3):
        start = (centre.x() - 200, centre.y() + 50 * number)
        edit("a line among 5,000", partial(desk.editor.draw, "draw", line(*start), 7))
    for road in desk.editor.network.found(user.canvas.extent(), user.result)[:3]:
        edit("deleting a found line", partial(desk.editor.change, "delete", Change([road])))
    edit("a stroke among them", lambda: stroke(60))
    user.settle()
    for metres in (300, 700):
        far = QgsPointXY(centre.x() + 0.7 * metres, centre.y() + 0.7 * metres)
        request = Trace(user.bench.store.roads(user.result), Shape(path([centre, far]).asWkt()))
        with timed(f"  trace, {metres} m"):
            user.bench.ask(request)
            user.settle()
    with timed("  signing off 1 km²"):
        desk.sign_off.sign("sign_off", desk.editor.widen(path([centre]), 1128))
        wait_for(lambda: not user.corrections.shapes("signing"))
    user.settle()


def test_timings(user, server, tmp_path):  # noqa: F811
    print()

    def look_at_2_km2(path):
        layer = user.add(path)
        user.project.setCrs(layer.crs())
        centre, size = layer.extent().center(), user.canvas.size()
        unit = (2e6 / (size.width() * size.height())) ** 0.5
        user.canvas.setExtent(
            QgsRectangle.fromCenterAndSize(centre, unit * size.width(), unit * size.height())
        )
        user.settle()
        return layer, centre

    def click(name):
        user.drawn()
        count = len(user.results)
        with timed(name):
            user.press("Extract roads")
            wait_for(lambda: len(user.results) > count)
        user.settle()

    layer, centre = look_at_2_km2(os.environ["DPBFN_MOSAIC"])
    user.stop_engine()
    click("click to layer, 2 km², no worker yet")
    for _ in range(2):
        click("click to layer, 2 km², warm")
    user.choose_area("whole")
    click("56 km², with centrelines: dock")
    outputs = {"OUTPUT": str(tmp_path / "m.tif"), "CENTRELINES": str(tmp_path / "l.gpkg")}
    began = time.perf_counter()
    processing.run("dpbfn:extractroads", {"INPUT": layer, **outputs})
    print(f"{'56 km², with centrelines: Processing':<44}{time.perf_counter() - began:7.3f} s")

    time_editing(user, centre)
    with timed("  export mask and lines, 56 km²"):
        roads = user.bench.store.roads(user.result)
        user.bench.ask(Derive(roads, str(tmp_path / "e.tif"), str(tmp_path / "e.shp")))
        user.settle()
    began = time.perf_counter()
    layers = {"FOUND": user.layer("centrelines"), "EXISTING": outputs["CENTRELINES"]}
    matched = processing.run("dpbfn:compare", {**layers, "OUTPUT": "memory:"})["MATCHED_KM"]
    print(f"{f'  compare, {matched:.0f} km':<44}{time.perf_counter() - began:7.3f} s")

    user.project.removeAllMapLayers()
    user.choose_area("view")
    look_at_2_km2(os.environ["DPBFN_FINE"])
    for _ in range(3):
        click("click to layer, 2 km² at 0.3 m, warm")
    user.project.removeAllMapLayers()
    web_layer(user, f"{server}/ok")
    click("click to layer, 0.5 km² of loopback XYZ")
