"""The dock: three steps, one under the other."""

from __future__ import annotations

from qgis.gui import QgisInterface, QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QFrame, QVBoxLayout, QWidget

from .. import settings
from ..common import NAME, tr
from ..workbench.desk import Desk
from . import widgets
from .edit_panel import EditPanel
from .extract_panel import ExtractPanel
from .manual import Manual
from .setup_panel import SetupPanel
from .train_panel import TrainPanel


class Dock(QgsDockWidget):
    def __init__(self, iface: QgisInterface, desk: Desk) -> None:
        super().__init__(NAME, iface.mainWindow())
        self.setObjectName("DpbfnRoadsDock")
        self.bench = bench = desk.bench
        self.setup = SetupPanel(bench)
        self.extract = ExtractPanel(desk)
        self.edit = EditPanel(desk)
        self.train = TrainPanel(bench)
        links = widgets.row(
            widgets.icon_button(
                widgets.theme_icon("mActionHelpContents"),
                tr("Open the manual"),
                lambda: Manual(self).show(),
            ),
            widgets.icon_button(
                widgets.theme_icon("mActionOptions"),
                tr("Options: device, engine and diagnostics"),
                lambda: iface.showOptionsDialog(iface.mainWindow(), "DpbfnRoadsOptions"),
            ),
        )
        page = QWidget()
        layout = QVBoxLayout(page)
        layout.setContentsMargins(4, 4, 4, 0)
        for panel in (self.setup, self.extract, self.edit, self.train):
            layout.addWidget(panel)
        layout.addStretch()
        layout.addWidget(links, alignment=Qt.AlignmentFlag.AlignRight)
        widgets.order_tabs(page)
        scroll = QgsScrollArea()
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setWidget(page)
        scroll.setVerticalOnly(True)
        self.setWidget(scroll)
        self.train.extraction_wanted.connect(self.extract.button.click)
        self.opened.connect(self.extract.warm_up)
        self.openedStateChanged.connect(settings.DOCK_IS_OPEN.set)

    def close_down(self) -> None:
        for panel in (self.extract, self.edit, self.train):
            panel.close_down()
