"""Reads a dataset's colours, and the no-data that it declares."""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np
from rasterio import windows
from rasterio.enums import ColorInterp, MaskFlags

from ..geo.grid import Array, Window
from ..inputs import Imagery
from ..shared.band_choice import Band, choose_bands
from ..shared.errors import InputError
from ..shared.pixel_rules import PixelRules, alpha_spots, is_true_alpha


class Bands:
    """Reads a dataset, or any of its overviews, as colours (H, W, 3) and validity (H, W)."""

    def __init__(self, dataset: Any, imagery: Imagery) -> None:
        described = [
            Band(name or "", meaning.name, dataset.tags(n) | dataset.tags(n, ns="IMAGERY"))
            for n, name, meaning in zip(
                dataset.indexes, dataset.descriptions, dataset.colorinterp, strict=True
            )
        ]
        self.choice = choose_bands(described, imagery.bands, imagery.label)
        self.indexes = self.choice.numbers
        first = self.indexes[0]
        dtype = dataset.dtypes[first - 1]
        if dtype.startswith("complex"):
            raise InputError(f"{imagery.label} holds complex numbers, not optical imagery.")
        structure = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(first, ns="IMAGE_STRUCTURE")
        self._rules = PixelRules(
            imagery,
            self.indexes,
            dataset.nodatavals[first - 1],
            _true_alpha(dataset, self.indexes, imagery.alpha_band),
            _palette(dataset, first) if len(self.indexes) == 1 else None,
            structure,
        )
        self.is_8bit = self._rules.palette is not None or dtype == "uint8"
        self._masked = dataset if _has_mask(dataset, first) else None

    def read(self, dataset: Any, window: Window, step: int = 1) -> tuple[Array, Array]:
        """With a `step`, only every so many pixels."""
        shape = (math.ceil(window.height / step), math.ceil(window.width / step))
        needed = self._rules.needed
        bands, valid = self._rules.apply(
            dataset.read(needed, window=window.ranges, out_shape=(len(needed), *shape))
        )
        if self._masked is not None:
            # Overviews in a file of their own have no mask, so it comes from the full raster.
            full = dataset if _has_mask(dataset, self.indexes[0]) else self._masked
            ranges = np.multiply(window.ranges, np.divide(full.shape, dataset.shape)[:, None])
            place = windows.Window.from_slices(*ranges.round().astype(int).tolist())
            valid &= full.read_masks(self.indexes[0], out_shape=shape, window=place) > 0
        return cv2.merge([bands[index % len(bands)] for index in range(3)]), valid


def _has_mask(dataset: Any, band: int) -> bool:
    flags = dataset.mask_flag_enums[band - 1]
    return MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags


def _palette(dataset: Any, band: int) -> Array | None:
    if dataset.colorinterp[band - 1] != ColorInterp.palette:
        return None
    colours = dataset.colormap(band)
    return np.array([colours[index] for index in range(len(colours))], np.uint8).T


def _true_alpha(dataset: Any, colours: tuple[int, ...], band: int | None) -> int | None:
    """The alpha band, unless it is near-infrared that was only tagged as alpha."""
    if band is None and ColorInterp.alpha in dataset.colorinterp:
        band = dataset.colorinterp.index(ColorInterp.alpha) + 1
    if band not in dataset.indexes or band in colours:
        return None
    spots = (Window(*spot).ranges for spot in alpha_spots(dataset.width, dataset.height))
    values = np.concatenate([dataset.read(band, window=spot).ravel() for spot in spots])
    return band if is_true_alpha(values) else None
