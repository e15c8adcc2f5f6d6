"""Opening the plugin's own files as layers, and copying them while they are open."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, Callable

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsSqliteUtils,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QMetaType

from ...dpbfn.shared.errors import OutputError
from ...dpbfn.shared.staging import staged_file
from ..common import tr


def vector_uri(path: Path, layer: str) -> str:
    return QgsProviderRegistry.instance().encodeUri("ogr", {"path": str(path), "layerName": layer})


def open_vector(path: Path, layer: str, name: str = "") -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    return QgsVectorLayer(vector_uri(path, layer), name, "ogr", options)


@contextmanager
def opened_vector(path: Path, layer: str) -> Iterator[QgsVectorLayer]:
    """Closed at the end, as Windows cannot move or delete an open file."""
    opened = open_vector(path, layer)
    try:
        yield opened
    finally:
        # Reading features leaves a pooled connection open, which would outlive the layer.
        opened.reload()
        sip.delete(opened)


def open_raster(path: Path, name: str = "") -> QgsRasterLayer:
    options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    return QgsRasterLayer(str(path), name, "gdal", options)


@contextmanager
def new_table(
    package: Path,
    name: str,
    columns: dict[str, QMetaType.Type],
    kind: Qgis.WkbType = Qgis.WkbType.NoGeometry,
    crs: QgsCoordinateReferenceSystem | None = None,
    layer_options: tuple[str, ...] = (),
) -> Iterator[Callable[[list[Any], QgsGeometry], None]]:
    """Add a table to a GeoPackage, which may be new. Gives a function that adds a row."""
    fields, options = QgsFields(), QgsVectorFileWriter.SaveVectorOptions()
    for column, holds in columns.items():
        fields.append(QgsField(column, holds))
    options.driverName, options.layerName = "GPKG", name
    options.datasourceOptions = ["VERSION=1.2"]  # an older GDAL warns of later ones
    options.layerOptions = list(layer_options)
    if package.exists():
        options.actionOnExistingFile = (
            QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        )
    package.parent.mkdir(parents=True, exist_ok=True)
    place = (crs or QgsCoordinateReferenceSystem(), QgsCoordinateTransformContext())
    writer = QgsVectorFileWriter.create(str(package), fields, kind, *place, options)

    def check() -> None:
        if failure := writer.errorMessage():
            raise OutputError(tr("Cannot write {0}: {1}").format(package, failure))

    def add(values: list[Any], shape: QgsGeometry) -> None:
        feature = QgsFeature(fields)
        feature.setAttributes(values)
        feature.setGeometry(shape)
        writer.addFeature(feature)
        check()

    try:
        check()
        yield add
    finally:
        sip.delete(writer)  # closes the file


def append_layer(source: Path, table: str, package: Path) -> str:
    """Copy a table into a GeoPackage, under a name that is free there. Gives that name."""
    if (tables := _query(package, "SELECT name FROM sqlite_master")) is None:
        raise OutputError(
            tr("Cannot add to {0}: it is locked, or is no GeoPackage. Choose another name.").format(
                package
            )
        )
    taken, options = {name.casefold() for name in tables}, QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    numbered = (f"{table}_{number}" for number in count(2))
    options.layerName = next(name for name in chain([table], numbered) if name not in taken)
    options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
    with opened_vector(source, table) as layer:
        code, failure, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
            layer, str(package), QgsCoordinateTransformContext(), options
        )
    if code != QgsVectorFileWriter.WriterError.NoError:
        raise OutputError(tr("Cannot write {0}: {1}").format(package, failure))
    return options.layerName


def checkpoint(package: Path) -> None:
    """Move a GeoPackage's recent edits out of its -wal file, so that a copy of it is whole."""
    if package.with_name(f"{package.name}-wal").exists():
        _query(package, "PRAGMA wal_checkpoint(TRUNCATE)")


def copy_file(source: Path, target: Path) -> None:
    with staged_file(target) as partial:
        if source.suffix != ".gpkg":
            shutil.copy(source, partial)
            return
        # Through SQLite: closing an ordinary handle would drop this process's locks on the file.
        _execute(source, f"VACUUM INTO {QgsSqliteUtils.quotedString(str(partial))}")
        if not partial.exists():
            raise OSError(tr("the copy of {0} failed").format(source))


def deliver_raster(made: Path, target: Path) -> None:
    """Move one of the engine's GeoTIFFs to where the user wants it, in the format of its suffix."""
    with staged_file(target) as partial:
        if target.suffix.lower() in (".tif", ".tiff"):
            shutil.move(made, partial)
        else:
            driver = QgsRasterFileWriter.driverForExtension(target.suffix)
            # A VRT would point at a file that is about to go.
            if driver not in ("", "VRT"):
                with suppress(RuntimeError):  # GDAL raises, or gives None, as QGIS has set it
                    gdal.Translate(str(partial), str(made), format=driver)
            if not partial.exists():
                raise OutputError(
                    tr("Cannot write {0} in that format. Choose GeoTIFF.").format(target)
                )


def _query(package: Path, statement: str) -> list[Any] | None:
    """The first column. Through GDAL, as QGIS 3.40 never closes a file that it has queried."""
    with suppress(RuntimeError, AttributeError):  # GDAL raises, or gives None, as QGIS has set it
        file = gdal.OpenEx(str(package), gdal.OF_VECTOR | gdal.OF_UPDATE, ["GPKG"])
        rows = file.ExecuteSQL(statement)
        values = [row.GetField(0) for row in rows]
        file.ReleaseResultSet(rows)
        return values
    return None


def _execute(package: Path, statement: str) -> None:
    metadata = QgsProviderRegistry.instance().providerMetadata("ogr")
    try:
        metadata.createConnection(str(package), {}).executeSql(statement)
    except QgsProviderConnectionException as error:
        raise OutputError(tr("Cannot save {0}: {1}").format(package, error)) from error
