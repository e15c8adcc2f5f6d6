"""The raster inside a file that holds other things too: a zip, or NetCDF's variables."""

from __future__ import annotations

import zipfile
from collections import Counter
from html import escape
from pathlib import PurePosixPath
from typing import Any

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd

from ..shared.band_choice import picture_among, variable_of
from ..shared.errors import InputError

#: What a zip's raster may end in. The last kind is often just a preview of another.
RASTER_SUFFIXES = (
    {".vrt"},
    {".tif", ".tiff", ".jp2", ".img", ".bil", ".bsq", ".bip", ".gpkg"},
    {".png", ".jpg", ".jpeg"},
)


def unzipped(path: str, label: str) -> str:
    """GDAL's name for the one raster in a zip. Any other path is left as it is."""
    if not (path.lower().endswith(".zip") and zipfile.is_zipfile(path)):
        return path
    with zipfile.ZipFile(path) as archive:
        files = [one for one in map(PurePosixPath, archive.namelist()) if one.name[:1] != "."]
    for suffixes in RASTER_SUFFIXES:
        found = [f"/vsizip/{path}/{one}" for one in files if one.suffix.lower() in suffixes]
        if len(found) > 1:
            raise _several(label, found)
        if found:
            return found[0]
    return f"/vsizip/{path}"


def stacked(container: Any, label: str) -> str:
    """A VRT with a band for each variable, if they are the colours of one picture."""
    parts = {}
    for key, name in container.tags(ns="SUBDATASETS").items():
        if key.endswith("_NAME"):
            with rasterio.open(name) as part:
                if part.count == 1:
                    parts[name] = (part.meta, part.tags(1))
    shapes = Counter((meta["width"], meta["height"]) for meta, _ in parts.values())
    size = max(shapes, key=lambda size: (shapes[size], size), default=None)
    names = [name for name, (meta, _) in parts.items() if (meta["width"], meta["height"]) == size]
    if not (names := picture_among(names)):
        raise _several(label, container.subdatasets)
    first = parts[names[0]][0]
    placing = f"<SRS>{escape(first['crs'].to_wkt())}</SRS>" if first["crs"] else ""
    if not first["transform"].is_identity:
        placing += f"<GeoTransform>{str(first['transform'].to_gdal())[1:-1]}</GeoTransform>"
    bands = "".join(_band(name, *parts[name]) for name in names)
    extent = f'rasterXSize="{first["width"]}" rasterYSize="{first["height"]}"'
    return f"<VRTDataset {extent}>{placing}{bands}</VRTDataset>"


def _band(name: str, meta: dict[str, Any], tags: dict[str, str]) -> str:
    items = "".join(f'<MDI key="{escape(key)}">{escape(text)}</MDI>' for key, text in tags.items())
    nodata = "" if meta["nodata"] is None else f"<NoDataValue>{meta['nodata']!r}</NoDataValue>"
    return (
        f'<VRTRasterBand dataType="{typename_fwd[dtype_rev[meta["dtype"]]]}">{nodata}'
        f"<Description>{escape(variable_of(name))}</Description><Metadata>{items}</Metadata>"
        f"<SimpleSource><SourceFilename>{escape(name)}</SourceFilename></SimpleSource>"
        "</VRTRasterBand>"
    )


def _several(label: str, names: list[str]) -> InputError:
    return InputError(f"{label} holds several rasters. Name one of them: {', '.join(names[:8])}")
