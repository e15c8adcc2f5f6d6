"""The plugin's place in QGIS. The rest loads when it is first needed, so that QGIS starts fast."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from qgis.core import QgsApplication, QgsPathResolver, QgsProject
from qgis.gui import QgisInterface, QgsOptionsPageWidget, QgsOptionsWidgetFactory
from qgis.PyQt.QtCore import Qt, QTimer
from qgis.PyQt.QtWidgets import QAction, QWidget

from . import settings
from .common import NAME, PROJECT_SCOPE, icon, tr
from .processing.provider import Provider
from .project.redirect import redirected

if TYPE_CHECKING:
    from .gui.dock import Dock
    from .runtime.engine import Engine
    from .workbench.bench import Workbench
    from .workbench.desk import Desk


class Plugin:
    def __init__(self, iface: QgisInterface) -> None:
        """Under qgis_process `iface` is None, and only `initProcessing` is called."""
        self.iface = iface
        self._provider: Provider | None = None
        self.action: QAction | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider(lambda: self.engine)
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()
        self.action = QAction(icon("roads"), NAME, self.iface.mainWindow())
        self.action.setObjectName("DpbfnRoadsAction")
        self.action.setToolTip(tr("DPBFN Roads: extract roads from imagery"))
        self.action.triggered.connect(self.open_dock)
        self.iface.addToolBarIcon(self.action)
        self.iface.addPluginToRasterMenu(NAME, self.action)
        self._options = _OptionsFactory(self)
        self.iface.registerOptionsWidgetFactory(self._options)
        self._redirection = QgsPathResolver.setPathPreprocessor(redirected)
        self.iface.projectRead.connect(self._attend_project)
        self._attend_project()
        if settings.DOCK_IS_OPEN.get():
            QTimer.singleShot(0, self.action.trigger)

    def unload(self) -> None:
        if self.action is not None:
            QgsPathResolver.removePathPreprocessor(self._redirection)
            self.iface.projectRead.disconnect(self._attend_project)
            self.iface.unregisterOptionsWidgetFactory(self._options)
            self.iface.removePluginRasterMenu(NAME, self.action)
            self.iface.removeToolBarIcon(self.action)
            self.action.deleteLater()
        made = vars(self)  # where cached properties keep what they have made
        if dock := made.pop("dock", None):
            dock.close_down()
            self.iface.removeDockWidget(dock)
            dock.deleteLater()
        for name in ("desk", "bench", "engine"):
            if part := made.pop(name, None):
                part.close()
        QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = self.action = None

    def open_dock(self) -> None:
        self.dock.setUserVisible(True)

    @cached_property
    def engine(self) -> Engine:
        from .runtime.engine import Engine

        return Engine()

    @cached_property
    def bench(self) -> Workbench:
        from .workbench.bench import Workbench

        return Workbench(self.iface, self.engine)

    @cached_property
    def desk(self) -> Desk:
        from .workbench.desk import Desk

        return Desk(self.bench)

    @cached_property
    def dock(self) -> Dock:
        from .gui.dock import Dock

        dock = Dock(self.iface, self.desk)
        dock.hide()
        self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock)
        return dock

    def _attend_project(self) -> None:
        """A project's roads must follow Save As even if the dock is never opened."""
        if QgsProject.instance().entryList(PROJECT_SCOPE, ""):
            _ = self.desk


class _OptionsFactory(QgsOptionsWidgetFactory):
    def __init__(self, plugin: Plugin) -> None:
        super().__init__(NAME, icon("roads"))
        self._plugin = plugin

    def createWidget(self, parent: QWidget | None = None) -> QgsOptionsPageWidget:
        from .gui.options_page import OptionsPage

        return OptionsPage(parent, self._plugin.dock)
