"""The entries of the More menu."""

from __future__ import annotations

import html
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Callable

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog, QWidget

from ...dpbfn.shared.errors import DpbfnError, InputError
from ..common import NAME, tr
from ..layers import areas
from ..layers.imagery import is_imagery
from ..project.abandoned import abandoned_corrections
from ..project.corrections_file import header_of
from ..project.orphans import orphans_on
from ..project.records import CENTRELINES
from ..workbench.desk import Desk
from . import prompts, widgets

#: Of the corrections that unsaved projects have left, the list shows the newest few.
MOST_ABANDONED = 10


class MoreMenu:
    def __init__(self, desk: Desk, parent: QWidget) -> None:
        self._desk, self._bench, self._parent = desk, desk.bench, parent

    def entries(self) -> dict[str, widgets.Slot]:
        actions = {
            tr("Compare with a road layer…"): self._compare,
            tr("Use other corrections…"): self._choose_corrections,
            tr("Clear corrections in the view…"): self._clear,
        }
        return {text: self._bench.on_click(action) for text, action in actions.items()}

    def _compare(self) -> None:
        import processing  # QGIS's own plugin, which may load after this one

        store, result = self._bench.store, self._bench.needs_result()
        shown = store.legend.layers(result, CENTRELINES)
        found = {"FOUND": shown[0].id()} if shown else {}
        coverage = str(store.storage.probability(result))
        processing.execAlgorithmDialog("dpbfn:compare", {**found, "COVERAGE": coverage})

    def _choose_corrections(self) -> None:
        layer = self._bench.needs_imagery()
        choices = {
            f"{n}. {text}": use for n, (text, use) in enumerate(self._corrections_for(layer), 1)
        }
        question = tr("<p>Which corrections should {0} use?</p>").format(html.escape(layer.name()))
        name, accepted = QInputDialog.getItem(self._parent, NAME, question, list(choices), 0, False)
        if accepted:
            choices[name]()

    def _corrections_for(self, layer: QgsRasterLayer) -> list[tuple[str, Callable[[], None]]]:
        bench, project = self._bench, QgsProject.instance()
        store, library = bench.store, bench.library
        choices: list[tuple[str, Callable[[], None]]] = [
            (tr("Its own"), partial(store.use_corrections, layer, library.key_of(layer)))
        ]
        for other in filter(is_imagery, project.mapLayers().values()):
            if other is not layer and store.shelf.of(key := library.key_of(other)):
                use = partial(store.use_corrections, layer, library.corrections_id(key))
                choices.append((tr("Those of {0}").format(other.name()), use))
        for orphan in orphans_on(layer, store, project):
            text = tr("Those of {0}, which left the project").format(orphan.name)
            choices.append((text, partial(bench.hand_over, orphan.key, layer)))
        for path in abandoned_corrections()[:MOST_ABANDONED]:
            with suppress(DpbfnError):
                name = header_of(path).imagery or path.name
                text = tr("Those of {0}, from a project that was not saved").format(name)
                choices.append((text, partial(self._use_copy, layer, path)))
        return [*choices, (tr("A copy of a file…"), partial(self._browse, layer))]

    def _browse(self, layer: QgsRasterLayer) -> None:
        kind, home = tr("Corrections (*.gpkg)"), str(prompts.home_folder())
        if name := QFileDialog.getOpenFileName(self._parent, tr("Corrections"), home, kind)[0]:
            self._use_copy(layer, Path(name))

    def _use_copy(self, layer: QgsRasterLayer, path: Path) -> None:
        self._bench.store.use_corrections(layer, self._bench.store.shelf.take_copy(path))

    def _clear(self) -> None:
        layer, corrections = self._bench.needs_imagery(), self._bench.corrections
        if corrections is None or not corrections.stamp:
            raise InputError(tr("{0} has no corrections.").format(layer.name()))
        view = areas.in_view(self._bench.iface.mapCanvas(), layer)
        question = tr(
            "Clear your lines, paint and sign-offs in the view? Undo brings them back until the "
            "project is closed."
        )
        if prompts.confirm(self._parent, question):
            self._desk.editor.clear(view)
