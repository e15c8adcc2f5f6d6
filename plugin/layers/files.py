"""Opening the plugin's own files as layers, and copying them while they are open."""

from __future__ import annotations

import shutil
from pathlib import Path

from osgeo import gdal
from qgis.core import (
    QgsProviderConnectionException,
    QgsProviderRegistry,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsSqliteUtils,
    QgsVectorLayer,
)

from ...dpbfn.errors import OutputError
from ...dpbfn.files import remove_sidecars, staged_file
from ..common import tr


def vector_uri(path: Path, layer: str) -> str:
    return QgsProviderRegistry.instance().encodeUri("ogr", {"path": str(path), "layerName": layer})


def open_vector(path: Path, layer: str, name: str = "") -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    return QgsVectorLayer(vector_uri(path, layer), name, "ogr", options)


def open_raster(path: Path, name: str = "") -> QgsRasterLayer:
    options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    return QgsRasterLayer(str(path), name, "gdal", options)


def checkpoint(package: Path) -> None:
    """Move a GeoPackage's recent edits out of its -wal file, so that a copy of it is whole."""
    if package.with_name(f"{package.name}-wal").exists():
        _execute(package, "PRAGMA wal_checkpoint(TRUNCATE)")


def copy_file(source: Path, target: Path) -> None:
    with staged_file(target) as partial:
        if source.suffix != ".gpkg":
            shutil.copy(source, partial)
            return
        # Through SQLite: closing an ordinary handle would drop this process's locks on the file.
        _execute(source, f"VACUUM INTO {QgsSqliteUtils.quotedString(str(partial))}")
        if not partial.exists():
            raise OSError(tr("the copy of {0} failed").format(source))
        for journal in ("-wal", "-shm"):  # an old journal would be replayed into the new file
            target.with_name(target.name + journal).unlink(missing_ok=True)


def deliver_raster(made: Path, target: Path) -> None:
    """Move one of the engine's GeoTIFFs to where the user wants it, in the format of its suffix."""
    with staged_file(target) as partial:
        if target.suffix.lower() in (".tif", ".tiff"):
            shutil.move(made, partial)
        else:
            driver = QgsRasterFileWriter.driverForExtension(target.suffix)
            try:
                if driver in ("", "VRT"):  # a VRT would point at a file that is about to go
                    raise RuntimeError(tr("choose a format such as GeoTIFF"))
                with gdal.ExceptionMgr():
                    gdal.Translate(str(partial), str(made), format=driver).Close()
            except RuntimeError as error:
                raise OutputError(tr("Cannot write {0}: {1}.").format(target, error)) from error
        remove_sidecars(target)


def _execute(package: Path, statement: str) -> None:
    metadata = QgsProviderRegistry.instance().providerMetadata("ogr")
    try:
        metadata.createConnection(str(package), {}).executeSql(statement)
    except QgsProviderConnectionException as error:
        raise OutputError(tr("Cannot save {0}: {1}").format(package, error)) from error
