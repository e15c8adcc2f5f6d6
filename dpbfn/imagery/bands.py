"""Which bands are the colours, and which pixels are no-data."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from rasterio import windows
from rasterio.enums import ColorInterp, MaskFlags

from ..geo.grid import Array, Window
from ..inputs import Imagery
from ..shared.errors import InputError
from ..shared.imagery_rules import is_true_alpha, untagged_bands

COLOURS = ("red", "green", "blue")
#: Values this low are a fill value, not imagery.
UNDECLARED_NO_DATA = (-np.inf, -9999.0)


class Bands:
    """Reads a dataset, or any of its overviews, as colours (H, W, 3) and validity (H, W)."""

    def __init__(self, dataset: Any, imagery: Imagery) -> None:
        self.indexes = _colour_bands(dataset, imagery)
        first = self.indexes[0]
        if dataset.dtypes[first - 1].startswith("complex"):
            raise InputError(f"{imagery.label} holds complex numbers, not optical imagery.")
        self._palette = _palette(dataset, first) if len(self.indexes) == 1 else None
        self.is_8bit = self._palette is not None or dataset.dtypes[first - 1] == "uint8"
        value = dataset.nodatavals[first - 1]
        declared = () if value is None else ((value, value),)
        self._nodata = declared if imagery.nodata is None else imagery.nodata
        if np.dtype(dataset.dtypes[first - 1]).kind != "u":
            self._nodata += (UNDECLARED_NO_DATA,)
        self._masked = dataset if _has_mask(dataset, first) else None
        self._alpha = _true_alpha(dataset, self.indexes)

    def read(self, dataset: Any, window: Window) -> tuple[Array, Array]:
        bands = dataset.read(self.indexes, window=window.ranges)
        valid = np.ones(window.shape, bool)
        if self._nodata or not self.is_8bit:
            blank = np.zeros(bands.shape, bool) if self.is_8bit else ~np.isfinite(bands)
            for low, high in self._nodata:
                blank |= (bands >= low) & (bands <= high)
            # One band at the no-data value is a shadow or a bright roof, not a hole.
            valid &= ~blank.all(0)
            bands = bands if self.is_8bit else _without(bands, blank)
        if self._masked is not None:
            # Overviews in a file of their own have no mask, so it comes from the full raster.
            full = dataset if _has_mask(dataset, self.indexes[0]) else self._masked
            ranges = np.multiply(window.ranges, np.divide(full.shape, dataset.shape)[:, None])
            place = windows.Window.from_slices(*ranges.round().astype(int).tolist())
            valid &= full.read_masks(self.indexes[0], out_shape=window.shape, window=place) > 0
        if self._alpha:
            valid &= dataset.read(self._alpha, window=window.ranges) > 0
        if self._palette is not None:
            rgba = self._palette.take(bands[0], axis=0, mode="clip")
            return np.ascontiguousarray(rgba[..., :3]), valid & (rgba[..., 3] > 0)
        return cv2.merge([bands[index % len(bands)] for index in range(3)]), valid


def _has_mask(dataset: Any, band: int) -> bool:
    flags = dataset.mask_flag_enums[band - 1]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags


def _without(bands: Array, blank: Array) -> Array:
    """As float32, a blank band taking the mean of the others: -9999 would ruin the stretch."""
    if not blank.any():
        return bands.astype(np.float32)
    kept = np.where(blank, 0, bands).astype(np.float32)
    mean = kept.sum(0) / np.maximum((~blank).sum(0), 1).astype(np.float32)
    return np.where(blank & (bands != 0), mean, kept)


def _colour_bands(dataset: Any, imagery: Imagery) -> tuple[int, ...]:
    if imagery.bands is not None:
        if len(imagery.bands) not in (1, 3) or not set(imagery.bands) <= set(dataset.indexes):
            raise InputError(
                f"Cannot use bands {', '.join(map(str, imagery.bands))} of {imagery.label}, which "
                f"has {dataset.count}. Name three (red, green, blue) or one (grey), from 1."
            )
        return imagery.bands
    described = [(text or "").strip().lower() for text in dataset.descriptions]
    for names in (described, [meaning.name for meaning in dataset.colorinterp]):
        if all(colour in names for colour in COLOURS):
            return tuple(names.index(colour) + 1 for colour in COLOURS)
    return untagged_bands(dataset.count)


def _palette(dataset: Any, band: int) -> Array | None:
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        return None
    colours = dataset.colormap(band)
    return np.array([colours[index] for index in range(len(colours))], np.uint8)


def _true_alpha(dataset: Any, colours: tuple[int, ...]) -> int | None:
    """The alpha band, unless it is near-infrared that was only tagged as alpha."""
    if ColorInterp.alpha not in dataset.colorinterp:
        return None
    band = dataset.colorinterp.index(ColorInterp.alpha) + 1
    if band in colours:
        return None
    whole = Window(0, 0, dataset.width, dataset.height)
    spots = (
        Window(dataset.width * x // 6, dataset.height * y // 6, 0, 0).grown(32).clipped(whole)
        for y in (1, 3, 5)
        for x in (1, 3, 5)
    )
    values = np.concatenate([dataset.read(band, window=spot.ranges).ravel() for spot in spots])
    return band if is_true_alpha(values) else None
