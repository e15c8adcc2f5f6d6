"""The writes that one edit of the corrections is made of."""

from __future__ import annotations

from functools import partial
from typing import Callable

from qgis.core import QgsFeature, QgsVectorLayer

#: Features by the name of their table.
Rows = dict[str, list[QgsFeature]]
#: It gives False if it failed.
Write = Callable[[], bool]


def steps(
    tables: dict[str, QgsVectorLayer], added: Rows, removed: Rows
) -> list[tuple[Write, Write]]:
    """Each write with its opposite. Removing comes last, so that a crash midway loses nothing."""
    first: list[tuple[Write, Write]] = []
    last: list[tuple[Write, Write]] = []
    for name, table in tables.items():
        new, old = added.get(name, []), removed.get(name, [])
        both = {row.id() for row in new} & {row.id() for row in old}
        fresh, gone = ([row for row in rows if row.id() not in both] for rows in (new, old))
        after, before = ([row for row in rows if row.id() in both] for rows in (new, old))
        if fresh:
            first.append((partial(_add, table, fresh), partial(_remove, table, fresh)))
        if both:
            last.append((partial(_change, table, after), partial(_change, table, before)))
        if gone:
            last.append((partial(_remove, table, gone), partial(_add, table, gone)))
    return first + last


def _add(table: QgsVectorLayer, rows: list[QgsFeature]) -> bool:
    _pad(table, rows)
    written, stored = table.dataProvider().addFeatures(rows)
    for row, one in zip(rows, stored) if written else ():
        row.setId(one.id())  # which it keeps through undo and redo
        row.setAttribute(0, one.id())
    return written


def _change(table: QgsVectorLayer, rows: list[QgsFeature]) -> bool:
    """In place, as QGIS's forms, tables and selections know a line by its id."""
    _pad(table, rows)
    values = {row.id(): dict(enumerate(row.attributes()[1:], 1)) for row in rows}
    return table.dataProvider().changeFeatures(values, {row.id(): row.geometry() for row in rows})


def _remove(table: QgsVectorLayer, rows: list[QgsFeature]) -> bool:
    return table.dataProvider().deleteFeatures([row.id() for row in rows])


def _pad(table: QgsVectorLayer, rows: list[QgsFeature]) -> None:
    """A field may have been added since a row was made."""
    for row in rows:
        row.padAttributes(table.fields().count() - row.attributeCount())
