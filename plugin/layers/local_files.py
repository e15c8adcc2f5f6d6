"""Whether the engine can read a layer's file by itself, and what GDAL says of that file."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from osgeo import gdal
from qgis.core import QgsGeometry, QgsProviderRegistry, QgsRasterLayer, QgsRectangle

from ...dpbfn.shared.band_choice import picture_among, variable_of
from ...dpbfn.shared.imagery_rules import source_boxes

#: The engine's GDAL reads these. QGIS may have other drivers, such as ECW and MrSID.
BY_PATH = {".tif", ".tiff", ".vrt", ".jp2", ".gpkg", ".mbtiles", ".png", ".jpg", ".jpeg", ".img"}
#: And it decodes these. QGIS may have other codecs, such as JPEG XL.
CODECS = ("NONE", "LZW", "DEFLATE", "PACKBITS", "RLE", "ZSTD", "LERC", "WEBP", "JPEG", "YCbCr JPEG")
#: So many of a mosaic's files are opened to see their codec.
FILES_TRIED = 8


def engine_path(layer: QgsRasterLayer) -> str | None:
    """None where QGIS must read the layer."""
    parts = _parts(layer)
    path = parts.get("path", "")
    if (container := colours_file(layer)) is not None:
        return container
    if not _is_local(parts) or parts.get("vsiPrefix") or parts.get("openOptions"):
        return None
    path = os.path.abspath(path)
    if Path(path).suffix.lower() not in BY_PATH or _reaches_further(path):
        return None
    if (file := _open(path)) is not None and (_is_warped_by_qgis(file) or not _is_decoded(file)):
        return None
    return f'GPKG:"{path}":{parts["layerName"]}' if parts.get("layerName") else path


def colours_file(layer: QgsRasterLayer) -> str | None:
    """The NetCDF file of which the layer is one colour: QGIS shows each alone, in grey."""
    found = re.fullmatch(r'NETCDF:"?(.+?)"?:[^:]+', layer.source(), re.IGNORECASE)
    if found is None or not os.path.isfile(found[1]) or (file := _open(found[1])) is None:
        return None
    names = map(variable_of, picture_among([name for name, _ in file.GetSubDatasets()]))
    is_colour = layer.bandCount() == 1 and variable_of(layer.source()) in names
    return os.path.abspath(found[1]) if is_colour else None


def local_dataset(layer: QgsRasterLayer) -> Any:
    """The layer as GDAL opens it; None if it is no local file."""
    return _open(layer.source()) if _is_local(_parts(layer)) else None


def held_by(layer: QgsRasterLayer, region: QgsGeometry) -> QgsGeometry:
    """`region` less the gaps between the files of a mosaic."""
    file = local_dataset(layer) if layer.source().lower().endswith(".vrt") else None
    if file is None or file.GetGeoTransform()[2]:
        return region
    place = file.GetGeoTransform()
    boxes = (
        QgsRectangle(
            *gdal.ApplyGeoTransform(place, *box[:2]), *gdal.ApplyGeoTransform(place, *box[2:])
        )
        for box in source_boxes(file.GetRasterBand(1).GetMetadata("vrt_sources").values())
    )
    near = [QgsGeometry.fromRect(box) for box in boxes if region.boundingBoxIntersects(box)]
    held = region.intersection(QgsGeometry.unaryUnion(near))
    return held if held.area() > 0 else region


def _parts(layer: QgsRasterLayer) -> dict[str, Any]:
    if layer.providerType() != "gdal":
        return {}
    return dict(QgsProviderRegistry.instance().decodeUri("gdal", layer.source()))


def _is_local(parts: dict[str, Any]) -> bool:
    is_near = parts.get("vsiPrefix", "") in ("", "/vsizip/", "/vsigzip/", "/vsitar/")
    return is_near and os.path.exists(parts.get("path", ""))


def _open(path: str) -> Any:
    with contextlib.suppress(RuntimeError):  # GDAL raises, or gives None, as QGIS has set it
        return gdal.Open(path)
    return None


def _reaches_further(path: str) -> bool:
    """A VRT of remote files, or of files that only QGIS has a driver for."""
    if path.lower().endswith(".vrt"):
        with contextlib.suppress(OSError):
            text = Path(path).read_bytes().lower()
            return any(sign in text for sign in (b">/vsi", b">http", b".ecw<", b".sid<", b".jxl<"))
    return False


def _is_warped_by_qgis(file: Any) -> bool:
    """Placed by control points or a sensor model alone."""
    placed = file.GetGeoTransform(can_return_null=True) is not None
    return not placed and bool(file.GetGCPCount() or file.GetMetadata("RPC"))


def _is_decoded(file: Any) -> bool:
    driver = file.GetDriver().ShortName
    if driver == "VRT":
        paths = file.GetFileList()[1:]
        members = map(_open, paths[:: len(paths) // FILES_TRIED + 1])
        return all(_is_decoded(member) for member in members if member is not None)
    if driver not in ("GTiff", "JPEG"):
        return True
    codec = file.GetMetadataItem("COMPRESSION", "IMAGE_STRUCTURE") or "NONE"
    is_12_bit = "JPEG" in codec + driver and file.GetRasterBand(1).DataType != gdal.GDT_Byte
    return codec.startswith(CODECS) and not is_12_bit
