"""Run by QGIS at start-up: installs the zip as a user would, then runs pytest there."""

import json
import os
import sys
import traceback
from pathlib import Path

from qgis.core import QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.utils import iface


def run_tests():
    task, code = json.loads(os.environ["DPBFN_TESTS"]), 1
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    try:
        import pyplugin_installer
        import pytest

        package = max(Path(task["root"], "dist").glob("*.zip"), key=os.path.getmtime)
        pyplugin_installer.instance().installFromZipFile(str(package))
        arguments = ["-o", "testpaths=tests/plugin", *task["arguments"]]
        code = int(pytest.main(arguments))
    except Exception:
        traceback.print_exc()
    Path(task["outcome"]).write_text(str(code))
    sys.stdout.flush()
    QgsProject.instance().setDirty(False)
    iface.actionExit().trigger()


QTimer.singleShot(0, run_tests)
