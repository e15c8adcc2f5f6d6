"""A mask's pixels as codes: one integer for each value or colour.

A value is its own code, rounded. So is a grey, which makes white 255 however it is stored.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from scipy.cluster.vq import vq
from scipy.ndimage import maximum_filter1d, median_filter

from ..geo.grid import Array, Window
from ..shared.errors import InputError

#: Added to a colour's 0xRRGGBB. It is above every value.
COLOUR = 1 << 33
WHITE = 255
#: JPEG and smoothing move a colour about this far, in RGB, from a mix of the true ones.
BLUR = 96
#: A true colour has at least this share of the pixels that are not of the commonest colour.
LEAST_SHARE = 0.02
MOST_TRUE_COLOURS = 16
GREYS_APART = 49
PIXELS_AT_ONCE = 1 << 18


def read_codes(dataset: Any, window: Window) -> tuple[Array, Array]:
    """The codes, and where the mask is not transparent."""
    bands = dataset.read(colour_bands(dataset), window=window.ranges)
    visible = np.ones(window.shape, bool)
    if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
        visible &= dataset.read_masks(1, window=window.ranges) > 0
    if bands.dtype.kind == "f":
        visible &= np.isfinite(bands).all(0)
    if bands.dtype != np.uint8:
        bands = rounded(bands)
    if len(bands) == 1 or (grey := (bands[1:] == bands[0]).all(0)).all():
        return bands[0], visible
    codes = np.full(window.shape, COLOUR)
    for band, shift in zip(bands, (16, 8, 0), strict=False):
        codes |= band.clip(0, 255).astype(np.int32) << shift
    return np.where(grey, bands[0], codes), visible


def colour_bands(dataset: Any) -> list[int]:
    kinds = enumerate(dataset.colorinterp, 1)
    return [band for band, kind in kinds if kind != ColorInterp.alpha][:3]


def rounded(values: Any) -> Array:
    limited = np.nan_to_num(np.asarray(values, float)).clip(-COLOUR / 2, COLOUR / 2)
    return np.asarray(np.floor(limited + 0.5), np.int64)


def rgb_of(codes: Any) -> Array:
    codes = np.asarray(codes, np.int64)[..., None]
    return np.where(codes >= COLOUR, codes >> (16, 8, 0) & 255, codes.clip(0, 255))


def name_of(code: int, as_colour: bool = False) -> str:
    return hex_of(rgb_of(code)) if code >= COLOUR or as_colour else str(code)


def hex_of(rgb: Sequence[int] | Array) -> str:
    return "#{:02x}{:02x}{:02x}".format(*rgb)


def codes_named(names: Sequence[str], in_colour: bool, palette: dict[int, str]) -> list[int]:
    """`palette` has the colour of each value of a mask with a colour table."""
    texts = [name.strip().lower() for name in names]
    triples = len(texts) % 3 == 0 and all(text.isdecimal() and int(text) < 256 for text in texts)
    if in_colour and triples:  # 255,0,0 is one colour
        texts = [hex_of(rgb) for rgb in np.array(texts, int).reshape(-1, 3)]
    return [code for text in texts for code in _codes(text, in_colour, palette)]


def _codes(text: str, in_colour: bool, palette: dict[int, str]) -> list[int]:
    # A shell takes # for the start of a comment, so it may be left out.
    if re.fullmatch("#?[0-9a-f]{6}", text) and (in_colour or not text.isdecimal()):
        packed = int(text := text.lstrip("#"), 16)
        indexes = [index for index, colour in palette.items() if colour == f"#{text}"]
        return indexes or [packed & 255 if text == text[:2] * 3 else COLOUR + packed]
    with suppress(ValueError, OverflowError):
        return [round(float(text))]
    raise InputError(
        f"{text!r} is no class of a mask. Give a value such as 3, or a colour such as #ff0000."
    )


def nearest(codes: Array, true_codes: Sequence[int]) -> Array:
    """For each code, the index of the true one that is nearest in colour."""
    if codes.dtype == np.uint8:
        return np.asarray(nearest(np.arange(256), true_codes)[codes])
    centres = rgb_of(true_codes)
    parts = np.array_split(codes.ravel(), codes.size // PIXELS_AT_ONCE + 1)
    found = [vq(rgb_of(part).astype(float), centres.astype(float))[0] for part in parts]
    return np.concatenate(found).reshape(codes.shape)


def true_greys(counts: Counter[int], given: Sequence[int]) -> Counter[int]:
    """The greys of a mask before JPEG mixed them, which stand out from the levels near them."""
    levels = np.array([counts[level] for level in range(256)])
    is_peak = levels == maximum_filter1d(levels, GREYS_APART)
    is_peak &= levels > 8 * median_filter(levels, GREYS_APART)
    is_peak &= levels >= LEAST_SHARE * np.sort(levels * is_peak)[:-1].sum()
    peaks = np.flatnonzero(is_peak).tolist()
    others = [peak for peak in peaks if all(abs(peak - code) > GREYS_APART / 2 for code in given)]
    return _gathered(counts, [*given, *others]) if peaks else Counter()


def true_colours(counts: Counter[int], given: Sequence[int]) -> Counter[int]:
    """The colours of a mask before JPEG or smoothing mixed them, with their pixels' counts."""
    ranked = counts.most_common()
    codes, amounts = np.array(ranked, np.int64).T
    rgb, found = rgb_of(codes), list(dict.fromkeys(given))
    if not found or np.linalg.norm(rgb_of(found) - rgb[0], axis=1).min() > BLUR / 2:
        found.append(ranked[0][0])
    least = LEAST_SHARE * amounts[np.linalg.norm(rgb - rgb[0], axis=1) > BLUR].sum()
    while (strange := _distance_to_mixes(rgb, rgb_of(found)) > BLUR).any():
        if amounts[strange].sum() < least or len(found) >= MOST_TRUE_COLOURS:
            break
        found.append(int(codes[strange][0]))
    # A mix may be commoner than a thin line's own colour, but it fills no flat patches.
    totals = _gathered(counts, found)
    patchy = [code for code in found if code not in given and counts[code] < totals[code] / 10]
    for code in patchy:
        others = [other for other in found if other != code]
        if others and _distance_to_mixes(rgb_of([code]), rgb_of(others))[0] <= BLUR:
            found = others
    # The commonest shade of a thin line may be that of its edge, so its mean stands for it.
    owners = nearest(codes, found)
    for index, code in enumerate(found):
        if code in patchy and code >= COLOUR:
            mean = np.average(rgb[owners == index], 0, amounts[owners == index])
            found[index] = COLOUR + int(mean.round() @ (1 << 16, 1 << 8, 1))
    return _gathered(counts, found)


def _gathered(counts: Counter[int], true_codes: list[int]) -> Counter[int]:
    indexes = nearest(np.array(list(counts)), true_codes)
    totals = np.bincount(indexes, list(counts.values()), len(true_codes))
    return Counter(dict(zip(true_codes, map(int, totals), strict=True)))


def _distance_to_mixes(rgb: Array, centres: Array) -> Array:
    distance = np.full(len(rgb), np.inf)
    # JPEG keeps colour at half the resolution of brightness, which makes thin lines paler.
    paler = (centres + (centres @ (0.299, 0.587, 0.114))[:, None]) / 2
    for first, second in combinations_with_replacement([*centres, *paler], 2):
        step = second - first
        along = ((rgb - first) @ step / max(step @ step, 1)).clip(0, 1)
        away = np.linalg.norm(rgb - first - along[:, None] * step, axis=1)
        distance = np.minimum(distance, away)
    return distance
