"""The offer to set up the engine, shown until there is one."""

from __future__ import annotations

from functools import partial

from qgis.core import Qgis
from qgis.PyQt.QtWidgets import QGroupBox, QVBoxLayout

from ...dpbfn.shared.errors import DpbfnError
from ...dpbfn.shared.results import DeviceInUse
from ..common import tr
from ..install import installer
from ..runtime.engine import installation, interpreter
from ..runtime.jobs import Work
from ..workbench.bench import Workbench
from . import widgets


class SetupPanel(QGroupBox):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(tr("Engine"))
        self._bench = bench
        self.text, self.progress = widgets.plain_label(), widgets.JobBar()
        self.button = widgets.main_button(
            "",
            widgets.theme_icon("downloading_svg"),
            tr("Download and test the engine"),
            bench.on_click(self.install),
        )
        layout = QVBoxLayout(self)
        for widget in (self.text, self.button, self.progress):
            layout.addWidget(widget)
        bench.engine_changed.connect(self._show)
        self._show()
        home = installation()
        if home.current and home.leftovers:
            bench.jobs.start(lambda _: installer.tidy(home))

    def install(self, afresh: bool = False) -> None:
        build, engine = installer.build_for_this_computer(), self._bench.engine
        work = partial(installer.install, engine, installation(), build, afresh=afresh)
        self._change_engine(work, tr("Setting up the road engine"))

    def remove(self) -> None:
        engine, home = self._bench.engine, installation()
        self._change_engine(
            lambda _: installer.remove(engine, home), tr("Removing the road engine")
        )

    def _change_engine(self, work: Work[DeviceInUse | None], title: str) -> None:
        if self.progress.job is None:
            self.text.setText(title)
            job = self._bench.jobs.start(work, self._on_ready, title)
            job.reported.connect(self._bench.show_notice)
            self.progress.follow(job)
            job.ended.connect(self._bench.engine_changed)
            self._show()

    def _on_ready(self, device: DeviceInUse | None) -> None:
        if device is not None:
            text = tr("The engine is ready. It runs on: {0}. {1}").format(device.name, device.note)
            self._bench.say(text, Qgis.MessageLevel.Success)

    def _show(self) -> None:
        busy = self.progress.job is not None
        self.setVisible(busy or interpreter() is None)
        self.button.setVisible(not busy)
        if self.isHidden() or busy:
            return
        home = installation()
        if home.updatable:
            self.text.setText(
                tr(
                    "The engine's libraries must be brought up to date. Only what changed is "
                    "downloaded."
                )
            )
            self.button.setText(tr("Update engine"))
            return
        self.button.setText(tr("Set up engine"))
        try:
            build = installer.build_for_this_computer()
        except DpbfnError as error:
            self.text.setText(str(error))
            self.button.setEnabled(False)
            return
        offer = tr(
            "Finding roads needs a one-time download of about {0:g} GB, which takes {1:g} GB on "
            "disk. QGIS itself is not changed, and your data never leaves this computer."
        ).format(build.download_gb, build.disk_gb)
        replaces = tr("It replaces the engine of an earlier release.") if home.leftovers else ""
        self.text.setText(" ".join(filter(None, (offer, replaces, build.note))))
