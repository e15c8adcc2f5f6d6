"""Which bands are the colours, by what a file says of them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .errors import InputError

COLOURS = ("red", "green", "blue")
#: The shortest, the best and the longest wavelength for each colour.
WAVELENGTHS_NM = ((615, 660, 695), (510, 555, 590), (425, 475, 505))
#: Beside a colour's name, these words mean another band: "red edge", "coastal blue".
OTHER_BANDS = {"edge", "infra", "infrared", "near", "far", "nir", "coastal", "deep", "ultra"}
WAVELENGTH_TAG = re.compile(r"(cent(ral|er|re)_?)?wavelength(_?[nu]m)?", re.IGNORECASE)
NUMBER = r"\d+(?:\.\d+)?(?:e[+-]?\d+)?"
WAVELENGTH_IN_NAME = re.compile(rf"({NUMBER})[ _]*(?:[nuµ]m\b|nanomet|micro)", re.IGNORECASE)


class Band(NamedTuple):
    """`meaning` is GDAL's colour interpretation, in lower case."""

    name: str
    meaning: str
    tags: Mapping[str, str]


class BandChoice(NamedTuple):
    """Red, green and blue, or one grey band, counted from 1."""

    numbers: tuple[int, ...]
    reason: str

    def __str__(self) -> str:
        if len(self.numbers) == 1:
            return f"Band {self.numbers[0]} ({self.reason})"
        return f"Bands {', '.join(map(str, self.numbers))} as red, green, blue ({self.reason})"


def choose_bands(bands: Sequence[Band], chosen: tuple[int, ...] | None, label: str) -> BandChoice:
    """Names and wavelengths come before tags, since GDAL tags any three bytes as RGB."""
    if chosen is not None:
        if len(chosen) not in (1, 3) or not all(1 <= number <= len(bands) for number in chosen):
            raise InputError(
                f"Cannot use bands {', '.join(map(str, chosen))} of {label}, which "
                f"has {len(bands)}. Name three (red, green, blue) or one (grey), from 1."
            )
        return BandChoice(chosen, "as chosen")
    if len(bands) == 1:
        return BandChoice((1,), "the only one")
    clues = {
        "by name": named_colours([band.name for band in bands]),
        "by wavelength": _by_wavelength(bands),
        "by colour tag": named_colours([band.meaning for band in bands]),
    }
    for reason, (red, green, blue) in clues.items():
        missing = [name for name, band in zip(COLOURS, (red, green, blue)) if not band]
        if len(missing) < 2:
            reason += "".join(f"; there is no {name}" for name in missing)
            return BandChoice((red or green, green or blue, blue or green), reason)
    for reason, found in clues.items():
        if any(found) and all(band.name or _wavelength_nm(band) for band in bands):
            return BandChoice((max(found),), f"{reason}; there is no other colour")
    # Eight bands are nearly always WorldView's.
    numbers = (5, 3, 2) if len(bands) == 8 else (1, 2, 3) if len(bands) >= 3 else (1,)
    return BandChoice(numbers, "assumed: the file does not say")


def named_colours(names: Sequence[str]) -> list[int]:
    """The number of the red, the green and the blue band; 0 where there is none."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in names)
    words = [set(re.findall(r"[a-z]+|\d+", name)) - {"band"} for name in spaced]

    def find(colour: str) -> int:
        # The plainest name wins: "green" before "green i".
        fitting = [
            (sum(word.isalpha() for word in found), number)
            for number, found in enumerate(words, 1)
            if found == {colour[0]} or (colour in found and not found & OTHER_BANDS)
        ]
        return min(fitting, default=(0, 0))[1]

    return [find(colour) for colour in COLOURS]


def picture_among(subdatasets: Sequence[str]) -> list[str]:
    """Those variables of a NetCDF or HDF file that are the bands of one picture, if any."""
    names = [variable_of(one) for one in subdatasets]
    if named_colours(names).count(0) < 2:
        return list(subdatasets)
    found = (re.fullmatch(r"b(?:and)?[ _]?(\d+)", name, re.IGNORECASE) for name in names)
    numbered = sorted((int(number[1]), one) for number, one in zip(found, subdatasets) if number)
    return [one for _, one in numbered] if len(numbered) >= 3 else []


def variable_of(subdataset: str) -> str:
    return re.split(r"[:/]", subdataset)[-1]


def _by_wavelength(bands: Sequence[Band]) -> list[int]:
    known = list(enumerate(map(_wavelength_nm, bands), 1))
    return [
        min(((abs(nm - best), n) for n, nm in known if low <= nm <= high), default=(0, 0))[1]
        for low, best, high in WAVELENGTHS_NM
    ]


def _wavelength_nm(band: Band) -> float:
    """0 where it is unknown. Its size tells micrometres from nanometres."""
    texts = [text for key, text in band.tags.items() if WAVELENGTH_TAG.fullmatch(key)]
    found = re.search(NUMBER, " ".join(texts + WAVELENGTH_IN_NAME.findall(band.name)))
    value = float(found[0]) if found else 0.0
    return value * 1000 if value < 20 else value
