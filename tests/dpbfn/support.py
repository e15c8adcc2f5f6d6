"""Makes and reads files with the libraries directly, apart from the code under test."""

import warnings
from collections import Counter

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.warp import Resampling, reproject

CRS = "EPSG:32619"
TRANSFORM = Affine(1, 0, 320_000, 0, -1, 4_700_000)


def write_raster(path, pixels, transform=TRANSFORM, crs=CRS, driver="GTiff", edit=None, **options):
    """`pixels` is (H, W) or (H, W, bands). `edit` is called with the open dataset."""
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    size = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(
            path, "w", driver, dtype=bands.dtype, crs=crs, transform=transform, **size, **options
        ) as file:
            file.write(bands)
            if edit:
                edit(file)
    return path


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def write_vector(path, geometries, crs=CRS, layer=None, **fields):
    columns = [
        np.array(values, object if isinstance(values[0], str) else None)
        for values in fields.values()
    ]
    options = {"layer": layer, "geometry_type": "Unknown", "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(geometries), columns, list(fields), **options)
    return path


def write_corrections(path, *strokes, version=1):
    """Strokes are (kind, polygon in pixels), oldest first."""
    kinds, shapes = zip(*strokes, strict=True)
    write_vector(
        path, on_map(np.array(shapes)), layer="corrections", kind=kinds, sequence=range(len(kinds))
    )
    pyogrio.raw.write(path, None, [np.array([version])], ["version"], layer="dpbfn_format")
    return path


def read_lines(path, layer=None):
    meta, _, wkb, columns = pyogrio.raw.read(path, layer=layer)
    return shapely.from_wkb(wkb), dict(zip(meta["fields"], columns, strict=True))


def on_map(geometry):
    return shapely.transform(geometry, lambda xy: xy * (1, -1) + (TRANSFORM.c, TRANSFORM.f))


def degrees(lines):
    return Counter(line.coords[end] for line in lines for end in (0, -1))


def iou(found, road):
    return (found & road).sum() / (found | road).sum()


def iou_of(extraction, road, transform=TRANSFORM, crs=CRS):
    """The probability is warped by GDAL onto the labels' grid, and scored where it has data."""
    warped = np.full(road.shape, 255, np.float32)
    with rasterio.open(extraction.probability) as file:
        target = {"dst_transform": transform, "dst_crs": crs, "dst_nodata": 255}
        reproject(rasterio.band(file, 1), warped, resampling=Resampling.bilinear, **target)
    seen = warped != 255
    assert seen.mean() > 0.8
    return iou(warped[seen] >= 254 * extraction.threshold, road[seen])


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*"))
