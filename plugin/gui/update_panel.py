"""Update roads: its button and choices, and the offers, which show only while there are any."""

from __future__ import annotations

from typing import Callable

from qgis.core import Qgis, QgsGeometry
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QLabel, QSizePolicy, QSpinBox, QWidget

from ...dpbfn.shared.errors import InputError
from .. import settings
from ..common import icon, tr
from ..operations.extraction import resolution_of
from ..tools.offers import ReviewOffers
from ..workbench import updater
from ..workbench.desk import Desk
from ..workbench.offers import Offer
from . import widgets
from .consent import source_of

HINT_LINES = 3
SURE_PERCENT = 90


class UpdatePanel(QWidget):
    """The panel that holds it lays out `button`, `roads` and `learning`."""

    started = pyqtSignal(object)

    def __init__(
        self, desk: Desk, area: Callable[[], QgsGeometry | None], model: Callable[[], str]
    ) -> None:
        super().__init__()
        bench = self._bench = desk.bench
        self._area, self._model, self._canvas = area, model, bench.iface.mapCanvas()
        self.updater, self.tool = updater.Updater(desk), ReviewOffers(desk)
        self.button = widgets.main_button(
            tr("Update roads"),
            icon("update"),
            tr("Find the streets that your road layer lacks in the chosen area"),
            bench.on_click(self._update),
        )
        self.roads = widgets.layer_choices(Qgis.LayerFilter.LineLayer, tr("The layer to update"))
        self.roads_label = QLabel(tr("Update"))
        self.learning = widgets.choices(
            {
                tr("At each update"): updater.ALWAYS,
                tr("Once, then reuse"): updater.ONCE,
                tr("Off"): updater.NEVER,
            },
            tr("An update first learns what your layer calls a road. That takes a minute or two."),
        )
        self.learning.setCurrentIndex(self.learning.findData(settings.LEARNING.get()))
        self.totals, self.hint = widgets.plain_label(), widgets.steady_label(HINT_LINES)
        self.resume = widgets.button(
            tr("Go on"), tr("Step through the offers that are left"), bench.on_click(self._review)
        )
        self.sure = QSpinBox(suffix=" %", maximum=100, value=SURE_PERCENT)
        self.sure.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.sure.setToolTip(tr("The least confidence of the streets that are added together"))
        self.accept_all = widgets.button(
            "", tr("Add them all, as one undo step"), bench.on_click(self._accept_all)
        )
        self._queue = QWidget()
        self._lay_out()
        self.learning.activated.connect(lambda: settings.LEARNING.set(self.learning.currentData()))
        self.sure.valueChanged.connect(self._show_state)
        self.tool.hinted.connect(self.hint.setText)
        self.tool.deactivated.connect(self._show_state, Qt.ConnectionType.QueuedConnection)
        self.updater.changed.connect(self._show_state)
        self.updater.offered.connect(self._review)
        bench.changed.connect(self._show_state)
        self._show_state()

    def close_down(self) -> None:
        self.updater.close()
        self.tool.deleteLater()

    def follow_legend(self) -> None:
        """With one line layer there is nothing to choose."""
        widgets.leave_out_own_layers(self.roads)
        for widget in (self.roads_label, self.roads):
            widget.setVisible(self.roads.count() > 1)

    def _lay_out(self) -> None:
        close = widgets.icon_button(
            widgets.theme_icon("mIconClose"), tr("Close these offers"), self.updater.dismiss
        )
        layout, queue = widgets.form(self), widgets.form(self._queue)
        for form in (layout, queue):
            form.setContentsMargins(0, 0, 0, 0)
        queue.addRow(self.hint)
        queue.addRow(widgets.answers(self._bench.on_click, self.tool))
        queue.addRow(widgets.row(self.accept_all, self.sure))
        for widget in (widgets.row(self.totals, close), self.resume, self._queue):
            layout.addRow(widget)

    def _update(self) -> None:
        imagery, roads, model = (
            self._bench.needs_imagery(),
            self.roads.currentLayer(),
            self._model(),
        )
        if roads is None:
            raise InputError(tr("There is no layer to update. Add your road lines to the project."))
        area = self._area()
        if source := source_of(self._bench, imagery, area, resolution_of(model)):
            self.updater.update(source, area, roads, model)
            self.started.emit(self.updater.job)

    def _review(self) -> None:
        if (offers := self.updater.offers) is not None and offers.open and self._can_review():
            self.roads.setLayer(offers.layer)
            for result in self._bench.results:  # or they would pass for the layer's own roads
                self._bench.store.legend.set_visible(result, False)
            self.tool.offers = offers
            self._canvas.setMapTool(self.tool)
            self._canvas.setFocus()
        self._show_state()

    def _can_review(self) -> bool:
        """Rejections go to the chosen imagery, and a running update would miss new answers."""
        offers, imagery = self.updater.offers, self._bench.imagery
        if offers is None or imagery is None or self.updater.job is not None:
            return False
        return bool(imagery.id() == offers.imagery_id)

    def _sure_ones(self, offers: list[Offer]) -> list[Offer]:
        return [one for one in offers if round(100 * one.confidence) >= self.sure.value()]

    def _accept_all(self) -> None:
        self.tool.accept_all(self._sure_ones(self.tool.offers.open))
        self._canvas.setFocus()

    def _show_state(self, *_: object) -> None:
        if not self._can_review():
            self._canvas.unsetMapTool(self.tool)
        self.setVisible(self.updater.offers is not None)
        if (offers := self.updater.offers) is None:
            return
        found, left = offers.found, offers.open
        added = list(filter(offers.is_accepted, offers.items))
        text = tr("Added {0} ({1:.2f} km), rejected {2}, left {3}. Not seen: {4} ({5:.2f} km).")
        rejected = len(offers.items) - len(added) - len(left)
        added_km = sum(one.length_m for one in added) / 1000
        self.totals.setText(
            text.format(
                len(added), added_km, rejected, len(left), found.not_seen_count, found.not_seen_km
            )
        )
        self._queue.setVisible(self.tool.isActive())
        self.resume.setVisible(bool(left) and not self.tool.isActive())
        self.resume.setEnabled(self._can_review())
        sure = self._sure_ones(left)
        self.accept_all.setText(tr("Add all {0} of at least").format(len(sure)))
        self.accept_all.setEnabled(bool(sure))
