"""What to train on: a tab for each pair of imagery and labels, and for each dataset folder."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtWidgets import QFileDialog, QTabWidget, QWidget

from ...dpbfn.inputs import Dataset
from ..common import tr
from ..layers.imagery import Resolution
from ..operations.training import Source
from ..workbench.bench import Workbench
from . import widgets
from .pair_form import PairForm


class DatasetTab(QWidget):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.dataset = Dataset(folder)
        widgets.form(self).addRow(tr("Folder"), widgets.plain_label(str(Path(folder))))


class LabelTabs(QTabWidget):
    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self._bench = bench
        more = widgets.icon_button(
            widgets.theme_icon("symbologyAdd"), tr("Add more imagery with labels"), self.add_pair
        )
        self.open_dataset = widgets.button(
            tr("Dataset folder…"),
            tr("Add an exported training dataset, or any folder of images and labels"),
            self._add_dataset,
        )
        self.setCornerWidget(widgets.row(more, self.open_dataset))
        self.tabCloseRequested.connect(self._remove)
        self.add_pair()

    @property
    def forms(self) -> list[PairForm]:
        return [tab for tab in self._tabs if isinstance(tab, PairForm)]

    def add_pair(self) -> None:
        self._add(PairForm(self._bench))

    def sources(self, resolution: Resolution) -> list[Source]:
        """Empty if the user backs out of a question."""
        sources: list[Source] = [tab.dataset for tab in self._tabs if isinstance(tab, DatasetTab)]
        for form in self.forms:
            if (source := form.source(resolution)) is None:
                return []
            sources.append(source)
        return sources

    @property
    def _tabs(self) -> list[QWidget]:
        return [self.widget(index) for index in range(self.count())]

    def _add_dataset(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, tr("Choose a dataset folder")):
            self._add(DatasetTab(folder))
            for form in filter(self._has_no_labels, self.forms):
                self._remove(self.indexOf(form))

    def _has_no_labels(self, form: PairForm) -> bool:
        store, imagery = self._bench.store, form.imagery.currentLayer()
        corrections = imagery and store.shelf.of(store.library.key_of(imagery))
        return form.labels.currentLayer() is None and not (corrections and corrections.stamp)

    def _add(self, tab: QWidget) -> None:
        self.setCurrentIndex(self.addTab(tab, ""))
        self._number()

    def _remove(self, index: int) -> None:
        tab = self.widget(index)
        self.removeTab(index)
        tab.deleteLater()
        self._number()

    def _number(self) -> None:
        self.setTabsClosable(self.count() > 1)
        for index, tab in enumerate(self._tabs):
            title = tr("Dataset {0}") if isinstance(tab, DatasetTab) else tr("Labels {0}")
            self.setTabText(index, title.format(index + 1))
