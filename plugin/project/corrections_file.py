"""Making, upgrading and identifying a GeoPackage of corrections."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsField,
    QgsGeometry,
    QgsVariantUtils,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import OutputError
from ...dpbfn.shared.staging import staged_file
from ..common import tr
from ..layers.files import new_table, open_vector, opened_vector

VERSION, ID, IMAGERY, STAMP = "version", "id", "imagery", "stamp"
ID_FIELD = "fid"
TEXT, WHOLE, REAL = QMetaType.Type.QString, QMetaType.Type.LongLong, QMetaType.Type.Double
TABLES = {
    layout.LAYER: (
        Qgis.WkbType.MultiPolygon,
        {layout.KIND: TEXT, layout.SEQUENCE: WHOLE, layout.TOOL: TEXT, layout.SOURCE: TEXT},
    ),
    layout.ROADS_LAYER: (
        Qgis.WkbType.LineString,
        {
            layout.NAME: TEXT,
            layout.CLASS: TEXT,
            layout.SURFACE: TEXT,
            layout.LEVEL: QMetaType.Type.Int,
            layout.ONEWAY: TEXT,
            layout.WIDTH: REAL,
            layout.IN_MASK: QMetaType.Type.Bool,
        },
    ),
    layout.REMOVED_LAYER: (Qgis.WkbType.LineString, {layout.WIDTH: REAL}),
    layout.CHECKED_LAYER: (Qgis.WkbType.Unknown, {layout.KIND: TEXT}),
}
HEADER = {VERSION: QMetaType.Type.Int, ID: TEXT, IMAGERY: TEXT, STAMP: WHOLE}


class Header(NamedTuple):
    """The one row of the format table. Version 1 has only `version`."""

    version: int
    id: str | None = None
    #: The name of the imagery that the corrections were made on.
    imagery: str | None = None
    stamp: int | None = None


def read_header(table: QgsVectorLayer, path: Path) -> Header:
    rows = list(table.getFeatures()) if table.isValid() else []
    values = {name: plain(value) for row in rows[:1] for name, value in row.attributeMap().items()}
    version = values.get(VERSION)
    layout.check_version(version if isinstance(version, int) else None, str(path))
    return Header(*map(values.get, HEADER))  # type: ignore[arg-type]


def header_of(path: Path) -> Header:
    with opened_vector(path, layout.FORMAT_TABLE) as table:
        return read_header(table, path)


def write_header(table: QgsVectorLayer, **values: object) -> bool:
    (row,) = table.getFeatures()
    changes = {table.fields().indexOf(name): value for name, value in values.items()}
    return table.dataProvider().changeAttributeValues({row.id(): changes})


def create(path: Path, crs: QgsCoordinateReferenceSystem, file_id: str, imagery: str) -> None:
    with staged_file(path) as partial:
        for name, (kind, columns) in TABLES.items():
            with new_table(partial, name, columns, kind, crs):
                pass
        with new_table(partial, layout.FORMAT_TABLE, HEADER) as add:
            add([layout.FORMAT_VERSION, file_id, imagery, 0], QgsGeometry())


def upgrade(path: Path, header: Header) -> None:
    """Only adds tables and fields. The version comes last, so a crash leaves a whole version 1."""
    crs = open_vector(path, layout.LAYER).crs()
    for name, (kind, columns) in {**TABLES, layout.FORMAT_TABLE: (None, HEADER)}.items():
        if not (table := open_vector(path, name)).isValid():
            with new_table(path, name, columns, kind, crs):
                continue
        known = table.fields().names()
        missing = [QgsField(one, holds) for one, holds in columns.items() if one not in known]
        if missing and not table.dataProvider().addAttributes(missing):
            raise cannot_save(path)
    if not write_header(open_vector(path, layout.FORMAT_TABLE), **header._asdict()):
        raise cannot_save(path)


def cannot_save(path: Path) -> OutputError:
    return OutputError(
        tr(
            "Cannot save the correction in {0}. Check that the disk is not full and the file not "
            "locked."
        ).format(path)
    )


def plain(value: Any) -> Any:
    """QGIS 3 has a null of its own, which is not None."""
    return None if QgsVariantUtils.isNull(value) else value
