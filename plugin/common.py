"""Names, paths and text helpers that the whole plugin shares."""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsApplication, QgsMessageLog
from qgis.PyQt.QtCore import QCoreApplication
from qgis.PyQt.QtGui import QIcon

NAME = "DPBFN Roads"
#: The part of a project file that is the plugin's.
PROJECT_SCOPE = "dpbfn_roads"
ROOT = Path(__file__).absolute().parent.parent


def tr(text: str) -> str:
    return QCoreApplication.translate("DpbfnRoads", text)


def icon(name: str) -> QIcon:
    return QIcon(str(ROOT / "resources" / "icons" / f"{name}.svg"))


def log(text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Info) -> None:
    QgsMessageLog.logMessage(text, NAME, level, notifyUser=False)


def profile_folder() -> Path:
    """Outside the plugin's own folder, which an update replaces."""
    return Path(QgsApplication.qgisSettingsDirPath()) / "dpbfn_roads"
