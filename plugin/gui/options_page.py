"""The plugin's page in QGIS's options."""

from __future__ import annotations

import platform
from typing import TYPE_CHECKING

from qgis.core import Qgis
from qgis.gui import QgsFileWidget, QgsOptionsPageWidget
from qgis.PyQt.QtCore import QT_VERSION_STR
from qgis.PyQt.QtWidgets import QApplication, QWidget

from ...dpbfn import __version__
from ...dpbfn.shared.errors import DpbfnError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.health import Diagnose
from .. import settings
from ..common import NAME, tr
from ..install.hardware import find_gpu
from ..runtime.engine import Engine, installation, named_interpreter
from . import prompts, widgets

if TYPE_CHECKING:
    from .dock import Dock


class OptionsPage(QgsOptionsPageWidget):
    def __init__(self, parent: QWidget | None, dock: Dock) -> None:
        super().__init__(parent)
        self.setObjectName("DpbfnRoadsOptions")
        self._dock, bench = dock, dock.bench
        self.device = widgets.device_choices()
        self.device.setCurrentIndex(self.device.findData(settings.DEVICE.get()))
        self.interpreter = QgsFileWidget()
        self.interpreter.setFilePath(settings.INTERPRETER.get())
        self.repair = widgets.button(
            tr("Repair"),
            tr("Build the engine again. Running jobs go on."),
            bench.on_click(self._repair),
        )
        self.remove = widgets.button(
            tr("Remove"),
            tr("Delete the engine. Your work and models stay."),
            bench.on_click(self._remove),
        )
        self.diagnostics = widgets.button(
            tr("Copy diagnostics"),
            tr("Versions and devices, for a bug report"),
            self._copy_diagnostics,
        )
        self.status = widgets.plain_label(self._state())
        self.repair.setEnabled(named_interpreter() is None)
        self.remove.setEnabled(installation().exists)
        layout = widgets.form(self)
        layout.addRow(tr("Device"), self.device)
        layout.addRow(tr("Engine"), widgets.row(self.repair, self.remove, self.diagnostics))
        layout.addRow("", self.status)
        layout.addRow(tr("Another Python"), self.interpreter)
        hint = tr(
            "Leave this empty unless the engine cannot be set up here (Flatpak, conda, no "
            "internet). It must be Python 3.14 or later, with the libraries in the plugin's "
            "requirements.txt."
        )
        layout.addRow("", widgets.plain_label(hint))

    def apply(self) -> None:
        chosen = (self.device.currentData(), self.interpreter.filePath().strip())
        if chosen != (settings.DEVICE.get(), settings.INTERPRETER.get()):
            settings.DEVICE.set(chosen[0])
            settings.INTERPRETER.set(chosen[1])
            self._dock.bench.engine_changed.emit()

    def _state(self) -> str:
        if python := named_interpreter():
            return tr("Using {0}").format(python)
        managed = installation()
        return (
            tr("Installed in {0}").format(managed.folder) if managed.current else tr("Not set up.")
        )

    def _repair(self) -> None:
        self._dock.setUserVisible(True)
        self._dock.setup.install(afresh=True)
        self.status.setText(tr("Repairing. The panel shows the progress."))

    def _remove(self) -> None:
        if prompts.confirm(self, tr("Remove the engine? You can set it up again later.")):
            self._dock.setUserVisible(True)
            self._dock.setup.remove()
            self.status.setText(tr("Removing. The panel shows the progress."))

    def _copy_diagnostics(self) -> None:
        bench = self._dock.bench

        def copy(text: str) -> None:
            QApplication.clipboard().setText(text)
            bench.say(tr("The diagnostics are on the clipboard."))

        bench.jobs.start(lambda feedback: diagnostics(bench.engine, feedback), copy)


def diagnostics(engine: Engine, feedback: Feedback) -> str:
    """Works with a broken engine too, which is when it is needed."""
    try:
        of_engine = engine.run(Diagnose(), feedback).text
    except DpbfnError as error:
        of_engine = f"{error}\n{error.details}"
    return (
        f"{NAME} {__version__}, QGIS {Qgis.version()}, Qt {QT_VERSION_STR}, "
        f"Python {platform.python_version()}, {platform.platform()}\n"
        f"NVIDIA GPU: {find_gpu() or 'none'}\n{of_engine}"
    )
