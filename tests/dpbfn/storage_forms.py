"""One RGB scene, stored in the many ways that users' imagery is. Each gives its file's path."""

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.warp import Resampling, calculate_default_transform, reproject

from tests.dpbfn.support import CRS, TRANSFORM, write_raster

COLLAR = np.s_[:40]


def warped(crs, finer=2):
    def store(path, rgb):
        height, width = rgb.shape[:2]
        bounds = rasterio.transform.array_bounds(height, width, TRANSFORM)
        transform, *size = calculate_default_transform(CRS, crs, width, height, *bounds)
        transform *= Affine.scale(1 / finer)
        target = np.zeros((3, finer * size[1], finer * size[0]), np.uint8)
        source = np.maximum(rgb, 1).transpose(2, 0, 1)
        grids = {"src_transform": TRANSFORM, "src_crs": CRS, "dst_transform": transform}
        reproject(source, target, dst_crs=crs, resampling=Resampling.lanczos, **grids)
        return write_raster(path, target.transpose(1, 2, 0), transform, crs, nodata=0)

    return store


def converted(suffix, driver, **options):
    def store(path, rgb):
        rasterio.shutil.copy(write_raster(path, rgb), path.with_suffix(suffix), driver, **options)
        return path.with_suffix(suffix)

    return store


def tagged(*meanings):
    return lambda file: setattr(file, "colorinterp", [ColorInterp[name] for name in meanings])


def with_collar(pixels, value):
    pixels = pixels.copy()
    pixels[COLLAR] = value
    return pixels


def valid(rgb):
    return with_collar(np.full(rgb.shape[:2], 255, np.uint8), 0)


def near_infrared(rgb):
    return (2 * rgb[..., 1].astype(int) - rgb[..., 0] - 60).clip(0, 255).astype(np.uint8)


def rotated(path, rgb):
    side = int(1.42 * max(rgb.shape))
    centre = Affine.translation(rgb.shape[1] / 2, rgb.shape[0] / 2)
    turn = centre * Affine.rotation(35) * Affine.translation(-side / 2, -side / 2)
    matrix = np.reshape(
        Affine.translation(-0.5, -0.5) * turn * Affine.translation(0.5, 0.5), (3, 3)
    )[:2]
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpAffine(rgb, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return write_raster(path, pixels, TRANSFORM * turn)


def drone(path, rgb, finer=8):
    fine = cv2.resize(rgb, None, fx=finer, fy=finer, interpolation=cv2.INTER_CUBIC)

    def overviews(file):
        file.build_overviews([2, 4, 8, 16], Resampling.average)

    return write_raster(path, fine, TRANSFORM * Affine.scale(1 / finer), tiled=True, edit=overviews)


def palette(path, rgb):
    index = (rgb // 43).astype(int) @ (36, 6, 1)
    colours = {n: (*rgb[index == n].mean(0).astype(int), 255) for n in np.unique(index).tolist()}
    return write_raster(path, index.astype(np.uint8), edit=lambda f: f.write_colormap(1, colours))


def sixteen(rgb, gain, offset):
    return (rgb * np.array(gain) + offset).astype(np.uint16)


COLOUR_FORMS = {
    "COG": converted(".cog.tif", "COG"),
    "VRT": converted(".vrt", "VRT"),
    "JPEG 2000": converted(".jp2", "JP2OpenJPEG", quality=50),
    "GeoPackage": converted(".gpkg", "GPKG", quality=95),
    "MBTiles": converted(".mbtiles", "MBTiles", zoom_level_strategy="UPPER", resampling="CUBIC"),
    "PNG and world file": converted(".png", "PNG", worldfile=True),
    "JPEG and world file": converted(".jpg", "JPEG", worldfile=True, quality=92),
    "degrees": warped("EPSG:4326"),
    "feet": warped("EPSG:2249"),
    "Web Mercator": warped("EPSG:3857"),
    "polar": warped("EPSG:3413"),
    "sinusoidal": warped("ESRI:54008"),
    "rotated": rotated,
    "south up": lambda p, rgb: write_raster(
        p, rgb[::-1], TRANSFORM * Affine(1, 0, 0, 0, -1, len(rgb))
    ),
    "12 cm with overviews": drone,
    "11-bit": lambda p, rgb: write_raster(p, sixteen(rgb, (5, 6, 4), 180), nbits=11),
    "16-bit": lambda p, rgb: write_raster(p, sixteen(rgb, 90, 7000)),
    "float with NaN": lambda p, rgb: write_raster(p, with_collar(rgb / np.float32(900), np.nan)),
    "signed, no-data": lambda p, rgb: write_raster(
        p, with_collar(rgb * np.int16(9), -9999), nodata=-9999
    ),
    "RGBA": lambda p, rgb: write_raster(
        p, np.dstack([with_collar(rgb, 0), valid(rgb)]), alpha="yes"
    ),
    "mask band": lambda p, rgb: write_raster(
        p, with_collar(rgb, 9), edit=lambda f: f.write_mask(valid(rgb))
    ),
    "no-data 255": lambda p, rgb: write_raster(p, with_collar(rgb, 255), nodata=255),
    "BGR": lambda p, rgb: write_raster(p, rgb[..., ::-1], edit=tagged("blue", "green", "red")),
    "BGR and infrared, untagged": lambda p, rgb: write_raster(
        p, sixteen(np.dstack([rgb[..., ::-1], near_infrared(rgb)]), 6, 90)
    ),
    "infrared tagged as alpha": lambda p, rgb: write_raster(
        p, np.dstack([rgb, near_infrared(rgb)]), alpha="yes"
    ),
    "eight bands": lambda p, rgb: write_raster(
        p, sixteen(np.dstack([0 * rgb, rgb])[..., [0, 5, 4, 0, 3, 0, 0, 0]], 6, 90)
    ),
}
WITH_COLLAR = ("float with NaN", "signed, no-data", "RGBA", "mask band", "no-data 255")
POORER_FORMS = {
    "grey": lambda p, rgb: write_raster(p, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)),
    "palette": palette,
}
