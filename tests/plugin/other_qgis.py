"""Run by a second QGIS, which the fault tests may quit or kill."""

import json
import os
import signal
import sys
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication, QMessageBox


def answer_yes():
    if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
        box.button(QMessageBox.StandardButton.Yes).click()


def act(task):
    sys.path.append(os.getcwd())
    from tests.plugin.driving import User, wait_for

    utils.updateAvailablePlugins()
    assert utils.loadPlugin("dpbfn_roads") and utils.startPlugin("dpbfn_roads")
    user = User()
    user.add(task["image"])
    user.look_at()
    panel, notes = user.panel("extract"), Path(task["notes"])
    if task["action"] == "look":
        user.extract()
        notes.write_text(str(user.mask()[150, 150]))
        return
    if task["action"] == "quit":
        user.choose(panel.area, "whole")
        user.click(panel.button)
        wait_for(lambda: panel.progress.bar.maximum() > 0 and panel.progress.bar.value() > 0)
    else:
        user.tool("brush")
        user.drag((130, 150), (170, 150))
    notes.write_text(json.dumps([worker.pid for worker in user.workers]))
    if task["action"] == "crash":
        os.kill(os.getpid(), signal.SIGKILL)


def main():
    try:
        act(json.loads(os.environ["DPBFN_TESTS"]))
    except Exception:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(3)
    # QGIS asks whether to cancel its tasks, and then waits to be told to quit again.
    timer = QTimer(QgsApplication.instance(), interval=100, timeout=answer_yes)
    timer.start()
    again = QTimer(QgsApplication.instance(), interval=500, timeout=leave)
    again.start()


def leave():
    if QApplication.activeModalWidget() is None:
        from qgis.core import QgsProject

        QgsProject.instance().setDirty(False)
        utils.iface.actionExit().trigger()


QTimer.singleShot(0, main)
