"""The open project's records: its results, and which imagery has which corrections."""

from __future__ import annotations

import uuid

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...dpbfn.shared.errors import DpbfnError
from ...dpbfn.shared.fingerprints import fingerprint
from ...dpbfn.shared.outputs import PROBABILITY_FILE
from .records import Records, Result, read_records, write_records


class Library(QObject):
    """It alone changes the records. It knows no file and no layer of the legend."""

    changed = pyqtSignal()
    #: A result whose threshold or corrections are now others.
    outdated = pyqtSignal(object)

    def __init__(self, project: QgsProject) -> None:
        super().__init__()
        self._project, self.records = project, Records()
        #: Why the project's records cannot be used. They are then never written.
        self.refusal: DpbfnError | None = None

    def load(self) -> None:
        self.records, self.refusal = Records(), None
        try:
            self.records = read_records(self._project)
        except DpbfnError as error:
            self.refusal = error

    @property
    def results(self) -> tuple[Result, ...]:
        return self.records.results

    def results_of(self, key: str) -> list[Result]:
        return [result for result in self.results if result.imagery == key]

    def files(self) -> list[str]:
        """Those of the results, named from the project's folder."""
        return [
            f"{result.id}/{name}"
            for result in self.results
            for name in (PROBABILITY_FILE, *result.files.values())
        ]

    def key_of(self, imagery: QgsRasterLayer) -> str:
        return self.records.imagery.get(imagery.id()) or fingerprint(imagery.source())[:10]

    def corrections_id(self, key: str) -> str:
        return self.records.shared.get(key, key)

    def remember(self, imagery: QgsRasterLayer) -> str:
        """Tie a layer to its work from now on. Gives its key."""
        if self.refusal is not None:
            raise self.refusal
        self.records.imagery[imagery.id()] = key = self.key_of(imagery)
        return key

    def hand_over(self, key: str, imagery: QgsRasterLayer) -> None:
        """Give a layer the results and corrections of imagery that has left the project."""
        self.records.imagery[imagery.id()] = key
        self.record()

    def share(self, imagery: QgsRasterLayer, corrections_id: str) -> None:
        self.records.shared[key := self.remember(imagery)] = corrections_id
        self.record()
        for result in self.results_of(key):
            self.outdated.emit(result)

    def add(self, result: Result) -> None:
        self.records.results += (result,)
        self.record()

    def remove(self, result: Result) -> None:
        self.records.results = tuple(other for other in self.results if other is not result)
        self.record()

    def set_threshold(self, result: Result, threshold: float) -> None:
        result.threshold = threshold
        self.record()
        self.outdated.emit(result)

    def set_part(self, result: Result, part: str, state: str, file: str | None = None) -> None:
        """`state` is what the part is now made from, or "" if it is out of date."""
        result.files[part], result.made_from[part] = file or result.files[part], state

    def set_folder(self, name: str, folder_id: str, save: str) -> None:
        self.records.folder, self.records.folder_id, self.records.save = name, folder_id, save
        self.record()

    def forget(self) -> None:
        """Start again with no results, corrections or folder."""
        self.records = Records(save=uuid.uuid4().hex)
        self.record()

    def record(self) -> None:
        if self.refusal is None:
            write_records(self._project, self.records)
        self.changed.emit()
