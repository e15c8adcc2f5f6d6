"""The manual, in a window of QGIS's own: many computers have no program for Markdown."""

from __future__ import annotations

from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtWidgets import QDialog, QTextBrowser, QVBoxLayout, QWidget

from ..common import NAME, ROOT, tr
from . import widgets


class Manual(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(NAME)
        self.page = QTextBrowser()
        self.page.setSource(QUrl.fromLocalFile(str(ROOT / "docs" / "tutorial.md")))
        self.back = widgets.button(tr("Back"), tr("To the previous page"), self.page.backward)
        self.back.setEnabled(False)
        self.page.backwardAvailable.connect(self.back.setEnabled)
        layout = QVBoxLayout(self)
        layout.addWidget(self.back, alignment=Qt.AlignmentFlag.AlignLeft)
        layout.addWidget(self.page)
        self.resize(860, 640)
