"""Timings inside the real application. `benchmarks.speed` results this as it results the tests."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import processing
from qgis.core import QgsPointXY, QgsRectangle
from qgis.PyQt.QtCore import QTimer

from dpbfn_roads.dpbfn.shared.editing import Derive
from dpbfn_roads.plugin.common import ROOT
from dpbfn_roads.plugin.tools.map_tools import path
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
    """Also notes the longest time for which the interface thread did not result."""
    ticks = [time.perf_counter()]
    timer = QTimer(interval=2, timeout=lambda: ticks.append(time.perf_counter()))
    timer.start()
    yield
    ticks.append(time.perf_counter())
    timer.stop()
    longest = np.diff(ticks).max()
    print(f"{name:<44}{ticks[-1] - ticks[0]:7.3f} s  longest block {1000 * longest:.0f} ms")


def test_timings(user, server, tmp_path):  # noqa: F811
    print()
    layer = user.add(os.environ["DPBFN_MOSAIC"])
    user.project.setCrs(layer.crs())
    centre, size = layer.extent().center(), user.canvas.size()
    unit = (2e6 / (size.width() * size.height())) ** 0.5
    user.canvas.setExtent(
        QgsRectangle.fromCenterAndSize(centre, unit * size.width(), unit * size.height())
    )
    user.settle()

    def click(name):
        user.drawn()
        count = len(user.results)
        with timed(name):
            user.press("Extract roads")
            wait_for(lambda: len(user.results) > count)
        user.settle()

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

    editor, changes, drawn = user.panel("correct").editor, [], []
    user.bench.refresher.lines_changed.connect(lambda: changes.append(1))
    user.canvas.mapCanvasRefreshed.connect(lambda: drawn.append(1))
    user.canvas.zoomByFactor(0.4)
    user.tool("brush")
    user.settle()
    for number in range(3):
        user.drawn()
        start = QgsPointXY(centre.x(), centre.y() + 30 * number)
        drawn.clear()
        changes.clear()
        with timed("  stroke on 56 km², to the lines"):
            with timed("  stroke on 56 km², to the screen"):
                editor.paint("brush", path([start, QgsPointXY(start.x() + 80, start.y())]), 7)
                wait_for(lambda: drawn)
            wait_for(lambda: changes)
    user.settle()
    with timed("  trace, 700 m"):
        editor.trace(centre, QgsPointXY(centre.x() + 500, centre.y() + 500), drawn.append)
        user.settle()
    with timed("  mark 1 km² as reviewed"):
        stamp = user.corrections.stamp
        editor.mark_reviewed("reviewed", editor.widen(path([centre]), 1128))
        wait_for(lambda: user.corrections.stamp != stamp)
    user.settle()
    with timed("  review queue, 56 km²"):
        user.tool("review")
        user.settle()
    with timed("  export mask and lines, 56 km²"):
        user.bench.ask(
            Derive(
                user.bench.library.roads(user.result),
                str(tmp_path / "e.tif"),
                str(tmp_path / "e.shp"),
            )
        )
        user.settle()
    began = time.perf_counter()
    layers = {"FOUND": user.layer("centrelines"), "EXISTING": outputs["CENTRELINES"]}
    matched = processing.run("dpbfn:compare", {**layers, "OUTPUT": "memory:"})["MATCHED_KM"]
    print(f"{f'  compare, {matched:.0f} km':<44}{time.perf_counter() - began:7.3f} s")

    user.project.removeAllMapLayers()
    user.choose_area("view")
    web_layer(user, f"{server}/ok")
    click("click to layer, 0.5 km² of loopback XYZ")
