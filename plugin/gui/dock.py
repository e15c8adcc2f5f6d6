"""The dock: three steps, one under the other."""

from __future__ import annotations

from qgis.gui import QgisInterface, QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtWidgets import QFrame, QTextBrowser, QVBoxLayout, QWidget

from ..common import NAME, ROOT, tr
from ..workbench import Workbench
from . import widgets
from .correct_panel import CorrectPanel
from .extract_panel import ExtractPanel
from .setup_panel import SetupPanel
from .train_panel import TrainPanel


class Dock(QgsDockWidget):
    def __init__(self, iface: QgisInterface, bench: Workbench) -> None:
        super().__init__(NAME, iface.mainWindow())
        self.setObjectName("DpbfnRoadsDock")
        self.bench = bench
        self.setup = SetupPanel(bench)
        self.extract = ExtractPanel(bench)
        self.correct = CorrectPanel(bench)
        self.train = TrainPanel(bench)
        links = widgets.row(
            widgets.icon_button(
                widgets.theme_icon("mActionHelpContents"), tr("Open the manual"), self._open_manual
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
        for panel in (self.setup, self.extract, self.correct, self.train):
            layout.addWidget(panel)
        layout.addStretch()
        layout.addWidget(links, alignment=Qt.AlignmentFlag.AlignRight)
        scroll = QgsScrollArea()
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        scroll.setWidget(page)
        scroll.setVerticalOnly(True)
        self.setWidget(scroll)
        self.opened.connect(self.extract.warm_up)

    def close_down(self) -> None:
        for panel in (self.extract, self.correct, self.train):
            panel.close_down()

    def _open_manual(self) -> None:
        """In a window of QGIS's own: many computers have no program for Markdown."""
        manual = QTextBrowser(self)
        manual.setWindowFlag(Qt.WindowType.Window)
        manual.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        manual.setWindowTitle(NAME)
        manual.setSource(QUrl.fromLocalFile(str(ROOT / "docs" / "tutorial.md")))
        manual.resize(860, 680)
        manual.show()
