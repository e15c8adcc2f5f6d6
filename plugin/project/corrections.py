"""One set of corrections. Each edit goes straight to disk, and can be undone."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsRectangle,
)
from qgis.PyQt import QtGui, QtWidgets
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import OutputError
from ..common import tr
from ..layers.files import open_vector
from . import corrections_file, row_writes
from .corrections_file import TABLES, Header, cannot_save, plain
from .row_writes import Rows

# Qt6 moved these, and qgis.PyQt does not hide that.
_UNDO = QtGui if hasattr(QtGui, "QUndoStack") else QtWidgets
QUndoCommand: Any = _UNDO.QUndoCommand


MOST_OUTLINED = 200


class Edit:
    """Features to add and to remove. One whose id is among both is changed in place."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.added: Rows = defaultdict(list)
        self.removed: Rows = defaultdict(list)


class Corrections(QObject):
    """`changed` gives the ground of an edit: an empty shape, if anything may have changed."""

    changed = pyqtSignal(QgsGeometry)
    failed = pyqtSignal(object)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.history = _UNDO.QUndoStack(self)
        self._edits: list[Edit] = []
        #: How many steps of the history are on disk. Qt moves its own index even if one fails.
        self.steps_done = 0
        #: Another QGIS window has written to the file.
        self._is_shared = False
        self.open(path)

    def open(self, path: Path) -> None:
        """Also after the file has moved, which keeps the history."""
        format_table = open_vector(path, layout.FORMAT_TABLE)
        self.header = corrections_file.read_header(format_table, path)
        # Not layers of the project, so that removing one from the legend breaks nothing.
        tables = {
            name: open_vector(path, name)
            for name in (TABLES if self.is_current else [layout.LAYER])
        }
        if not all(table.isValid() for table in tables.values()):
            layout.check_version(None, str(path))
        self.path, self._format_table, self._tables = path, format_table, tables
        polygons = tables[layout.LAYER]
        self.crs = polygons.crs()
        newest = polygons.maximumValue(polygons.fields().indexOf(layout.SEQUENCE))
        self._stamp: int = self.header.stamp or plain(newest) or 0
        self._is_empty = self._holds_nothing()

    def close(self) -> None:
        self._format_table, self._tables = None, {}

    @property
    def is_current(self) -> bool:
        """Whether the file is of today's version, as it must be to be edited."""
        return self.header.version == layout.FORMAT_VERSION

    def upgrade(self, file_id: str, imagery: str) -> None:
        header = Header(layout.FORMAT_VERSION, file_id, imagery, self._stamp)
        self.close()
        try:
            corrections_file.upgrade(self.path, header)
        finally:
            self.open(self.path)

    @property
    def stamp(self) -> int:
        """Names the state of the corrections: 0 when empty, and the same again after an undo."""
        return 0 if self._is_empty else self._stamp

    def next_sequence(self) -> int:
        return max(self._stamp + 1, time.time_ns() // 1_000_000)

    def fields(self, table: str) -> QgsFields:
        return self._tables[table].fields()

    def features(self, table: str, request: QgsFeatureRequest | None = None) -> list[QgsFeature]:
        if table not in self._tables:
            return []
        return list(self._tables[table].getFeatures(request or QgsFeatureRequest()))

    def touching(self, table: str, shape: QgsGeometry) -> list[QgsFeature]:
        near = self.features(table, QgsFeatureRequest(shape.boundingBox()))
        return [feature for feature in near if shape.intersects(feature.geometry())]

    def holds(self, table: str, feature: QgsFeature) -> bool:
        """False where it has been edited or undone since it was read, or is another file's."""
        return any(
            stored.geometry().asWkb() == feature.geometry().asWkb()
            and all(plain(a) == plain(b) for a, b in zip(stored.attributes(), feature.attributes()))
            for stored in self.features(table, QgsFeatureRequest(feature.id()))
        )

    def of_kind(self, kind: str) -> list[QgsFeature]:
        request = QgsFeatureRequest().setFilterExpression(f"\"{layout.KIND}\" = '{kind}'")
        return self.features(layout.LAYER, request)

    def shapes(self, kind: str) -> list[QgsGeometry]:
        return [feature.geometry() for feature in self.of_kind(kind)]

    def extent(self) -> QgsRectangle:
        box = QgsRectangle()
        for table in self._tables.values():
            table.updateExtents()
            box.combineExtentWith(table.extent())
        return box

    def feature(self, table: str, shape: QgsGeometry, values: Mapping[str, Any]) -> QgsFeature:
        """A new one, with those of `values` that the table has a field for."""
        feature = QgsFeature(fields := self.fields(table))
        feature.setGeometry(shape)
        feature.setAttributes([None, *map(values.get, fields.names()[1:])])  # the first is its id
        return feature

    def apply(self, edit: Edit) -> None:
        if any(edit.added.values()) or any(edit.removed.values()):
            self._edits.append(edit)
            self.return_to_disk()
            self.history.push(_Command(self, edit, (self._stamp, self.next_sequence())))

    def return_to_disk(self) -> None:
        """After a failed undo or redo, which can then be tried again."""
        self.history.setIndex(self.steps_done)

    def resolve(self, table: str, provisional: QgsFeature, features: list[QgsFeature]) -> None:
        """Complete an edit that waited for the engine, as if it had been so from the start."""
        if not self.holds(table, provisional):
            return
        if not self.swap({table: features}, {table: [provisional]}, self.next_sequence()):
            return
        for edit in self._edits:
            for rows in (edit.added[table], edit.removed[table]):
                if any(row.id() == provisional.id() for row in rows):
                    rows[:] = [row for row in rows if row.id() != provisional.id()] + features
        for index in range(self.history.count()):
            self.history.command(index).forget_stamps()

    def add_field(self, field: QgsField) -> None:
        """To the user's lines. It is not in the history, as undoing it could lose their values."""
        table = self._tables[layout.ROADS_LAYER]
        if not table.dataProvider().addAttributes([field]):
            raise cannot_save(self.path)
        table.updateFields()
        self.mark_changed()

    def mark_changed(self) -> None:
        """After a change that is not in the history."""
        self._write_stamp(self.next_sequence())
        self.changed.emit(QgsGeometry())

    def swap(self, added: Rows, removed: Rows, stamp: int) -> bool:
        """The stamp comes first, so that nothing derived from the old state passes for current."""
        before, done = self._stamp, []
        alone = corrections_file.read_header(self._format_table, self.path).stamp == before
        self._is_shared |= not alone
        lines = removed.get(layout.ROADS_LAYER, []) if self._is_shared else []
        if not all(self.holds(layout.ROADS_LAYER, line) for line in lines):
            self.failed.emit(
                OutputError(tr("Another QGIS window has changed this line since, so it is left."))
            )
            return False
        written = self._write_stamp(stamp if alone else self.next_sequence())
        for step, opposite in row_writes.steps(self._tables, added, removed):
            if written := written and step():
                done.append(opposite)
        if not written:
            for opposite in reversed(done):
                opposite()
            self._write_stamp(before)
            self.failed.emit(cannot_save(self.path))
            return False
        self._is_empty = not any(added.values()) and self._holds_nothing()
        shapes = [row.geometry() for rows in (*added.values(), *removed.values()) for row in rows]
        self.changed.emit(_ground_of(shapes) if alone else QgsGeometry())
        return True

    def _write_stamp(self, stamp: int) -> bool:
        if written := corrections_file.write_header(self._format_table, stamp=stamp):
            self._stamp = stamp
        return written

    def _holds_nothing(self) -> bool:
        return not any(self.features(name, QgsFeatureRequest().setLimit(1)) for name in TABLES)


def _ground_of(shapes: list[QgsGeometry]) -> QgsGeometry:
    """Close around a few shapes, as the box of a long street holds much that has not changed."""
    box = QgsRectangle()
    for shape in shapes:
        box.combineExtentWith(shape.boundingBox())
    if len(shapes) > MOST_OUTLINED or box.isEmpty():
        return QgsGeometry.fromRect(box)
    margin = box.perimeter() / 1e4  # the hull of a straight line has no area
    return QgsGeometry.unaryUnion([shape.convexHull().buffer(margin, 1) for shape in shapes])


class _Command(QUndoCommand):
    def __init__(self, corrections: Corrections, edit: Edit, stamps: tuple[int, int]) -> None:
        super().__init__(edit.name)
        self._corrections, self._edit = corrections, edit
        self._before, self._after = stamps
        self._position, self._is_new = corrections.steps_done, True

    def forget_stamps(self) -> None:
        """The states that they named can no longer come back."""
        self._before = self._after = 0

    def redo(self) -> None:
        if self._corrections.steps_done == self._position:
            done = self._swap(self._edit.added, self._edit.removed, self._after, 1)
            self.setObsolete(self._is_new and not done)
            self._is_new = False

    def undo(self) -> None:
        if self._corrections.steps_done == self._position + 1:
            self._swap(self._edit.removed, self._edit.added, self._before, -1)

    def _swap(self, added: Rows, removed: Rows, stamp: int, steps: int) -> bool:
        corrections = self._corrections
        if done := corrections.swap(added, removed, stamp or corrections.next_sequence()):
            corrections.steps_done += steps
        else:
            QTimer.singleShot(0, corrections.return_to_disk)
        return done
