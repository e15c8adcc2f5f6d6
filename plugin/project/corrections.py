"""One set of corrections. Each edit goes straight to disk, and can be undone."""

from __future__ import annotations

import time
from collections.abc import Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsRectangle,
)
from qgis.PyQt import QtGui, QtWidgets
from qgis.PyQt.QtCore import QMetaType, QObject, pyqtSignal

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import OutputError
from ...dpbfn.shared.staging import staged_file
from ..common import tr
from ..layers.files import new_table, open_vector
from ..layers.geometry import polygonal, reprojected

# Qt6 moved these, and qgis.PyQt does not hide that.
_UNDO = QtGui if hasattr(QtGui, "QUndoStack") else QtWidgets
QUndoCommand: Any = _UNDO.QUndoCommand


class Corrections(QObject):
    """`changed` gives the box around an edit; `failed`, why one could not be written."""

    changed = pyqtSignal(QgsRectangle)
    failed = pyqtSignal(object)

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.history = _UNDO.QUndoStack(self)
        self.open(path)

    def open(self, path: Path) -> None:
        """Also after the file has moved, which keeps the history."""
        versions = open_vector(path, layout.FORMAT_TABLE)
        rows = list(versions.getFeatures()) if versions.isValid() else []
        layout.check_version(rows[0]["version"] if rows else None, str(path))
        self.path = path
        # Not a layer of the project, so that removing one from the legend breaks nothing.
        self._layer = open_vector(path, layout.LAYER)
        self.crs = self._layer.crs()
        self._stamp = self._newest()

    def close(self) -> None:
        self._layer = None

    @property
    def stamp(self) -> int:
        """Names the state of the corrections: 0 when empty, and the same again after an undo."""
        return self._stamp

    def shapes(self, kind: str) -> list[QgsGeometry]:
        return [one.geometry() for one in self._layer.getFeatures() if one[layout.KIND] == kind]

    def add(
        self,
        tool: str,
        shapes: Sequence[tuple[str, QgsGeometry]],
        crs: QgsCoordinateReferenceSystem,
    ) -> None:
        """One edit, of (kind, polygon). `tool` names it in the file and in the undo history."""
        sequence = self._next_sequence()
        added, removed, box = [], [], QgsRectangle()
        for kind, shape in shapes:
            shape = polygonal(reprojected(shape, crs, self.crs))
            if shape.isEmpty():
                continue
            added.append(self._feature(shape, kind, sequence, tool))
            box.combineExtentWith(shape.boundingBox())
            # Roads are drawn over everything, so what is erased must be cut out of them.
            for other in self._touching(shape) if kind == layout.ERASED else ():
                if other[layout.KIND] == layout.PAINTED:
                    removed.append(other)
                    added += self._outside(other, shape)
        if added:
            self.history.push(_Edit(self, tool, added, removed, (self._stamp, sequence), box))

    def clear(self, area: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        """One edit that gives an area back to the model."""
        area = polygonal(reprojected(area, crs, self.crs))
        removed = self._touching(area)
        if not removed:
            return
        # The stamp of a reopened file is its highest sequence, which must therefore change.
        ids = {feature.id() for feature in removed}
        by_age = self._layer.getFeatures(QgsFeatureRequest().addOrderBy(layout.SEQUENCE, False))
        removed += islice((feature for feature in by_age if feature.id() not in ids), 1)
        by_age.close()
        added = [rest for feature in removed for rest in self._outside(feature, area)]
        stamp = 0
        if added:
            stamp = self._next_sequence()
            max(added, key=itemgetter(layout.SEQUENCE))[layout.SEQUENCE] = stamp
        self.history.push(
            _Edit(self, "clear", added, removed, (self._stamp, stamp), area.boundingBox())
        )

    def swap(
        self, added: list[QgsFeature], removed: list[QgsFeature], stamp: int, box: QgsRectangle
    ) -> bool:
        """Adding comes first, so that a crash between the two steps loses nothing."""
        provider = self._layer.dataProvider()
        done, stored = provider.addFeatures(added) if added else (True, [])
        if not (done and provider.deleteFeatures([feature.id() for feature in removed])):
            message = tr(
                "Cannot save the correction in {0}. Check that the disk is not full and the file "
                "not locked."
            )
            self.failed.emit(OutputError(message.format(self.path)))
            return False
        added[:] = stored  # now with their ids, which they keep through undo and redo
        self._stamp = stamp
        self.changed.emit(box)
        return True

    def _newest(self) -> int:
        return self._layer.maximumValue(self._layer.fields().indexOf(layout.SEQUENCE)) or 0

    def _next_sequence(self) -> int:
        return max(self._stamp + 1, time.time_ns() // 1_000_000)

    def _touching(self, shape: QgsGeometry) -> list[QgsFeature]:
        near = self._layer.getFeatures(QgsFeatureRequest(shape.boundingBox()))
        return [feature for feature in near if feature.geometry().intersects(shape)]

    def _outside(self, feature: QgsFeature, shape: QgsGeometry) -> list[QgsFeature]:
        """What is left of a correction outside `shape`: one feature, or none."""
        rest = polygonal(feature.geometry().difference(shape))
        values = (feature[name] for name in (layout.KIND, layout.SEQUENCE, layout.TOOL))
        return [] if rest.isEmpty() else [self._feature(rest, *values)]

    def _feature(self, shape: QgsGeometry, kind: str, sequence: int, tool: str) -> QgsFeature:
        feature = QgsFeature(self._layer.fields())
        feature.setGeometry(shape)
        feature[layout.KIND], feature[layout.SEQUENCE], feature[layout.TOOL] = kind, sequence, tool
        return feature


class _Edit(QUndoCommand):
    def __init__(
        self,
        corrections: Corrections,
        name: str,
        added: list[QgsFeature],
        removed: list[QgsFeature],
        stamps: tuple[int, int],
        box: QgsRectangle,
    ) -> None:
        super().__init__(name)
        self._corrections, self._added, self._removed = corrections, added, removed
        (self._before, self._after), self._box = stamps, box

    def redo(self) -> None:
        self.setObsolete(
            not self._corrections.swap(self._added, self._removed, self._after, self._box)
        )

    def undo(self) -> None:
        self.setObsolete(
            not self._corrections.swap(self._removed, self._added, self._before, self._box)
        )


def create_file(path: Path, crs: QgsCoordinateReferenceSystem) -> None:
    text, number = QMetaType.Type.QString, QMetaType.Type.LongLong
    columns = {layout.KIND: text, layout.SEQUENCE: number, layout.TOOL: text}
    with staged_file(path) as partial:
        with new_table(partial, layout.LAYER, columns, Qgis.WkbType.MultiPolygon, crs):
            pass
        with new_table(partial, layout.FORMAT_TABLE, {"version": QMetaType.Type.Int}) as add:
            add([layout.FORMAT_VERSION], QgsGeometry())
