"""What a model file may say about itself. It may come from anyone, so every value has limits.

The checks raise TypeError or ValueError, with a message that names the value and its limits.
"""

from __future__ import annotations

import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import InputError, ModelError
from .serial import from_plain

if TYPE_CHECKING:
    from .description import Description

FINEST_M, COARSEST_M = 0.01, 30
#: Training also uses half tiles, and the network needs sides that are multiples of 16.
TILES_PX = range(128, 513, 32)
#: timm would fetch or open whatever a name such as "hf-hub:..." or "local-dir:..." points at.
#: Beside each name is what tells its weights apart: its blocks in layer 3, or its channels.
CNNS = {"resnet18.a1_in1k": 2, "resnet34.a1_in1k": 6}
TRANSFORMERS = {"deit_tiny_patch16_224.fb_in1k": 192, "deit_small_patch16_224.fb_in1k": 384}
WIDTHS = range(8, 513)
#: For each key of the architecture: its type, and the values that it or its items may have.
ARCHITECTURE: dict[str, tuple[Any, Collection[Any]]] = {
    "cnn": (str, CNNS),
    "transformer": (str, TRANSFORMERS),
    "transformer_blocks": (int, range(1, 13)),
    "dcpa_width": (int, WIDTHS),
    "widths": (tuple[int, int, int], WIDTHS),
    "upsampling_convs": (int, range(1, 5)),
    "product_kernel": (int, (1, 3, 5)),
    "dcpa": (bool, (True, False)),
}


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Around checks: what they find is reported as a fault of the model file."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{path} cannot be used as a model: {error}. Copy it again, or choose another model."
        ) from error


def check_description(description: Description) -> None:
    if description.format_version < 1:
        raise ValueError("format_version must be 1 or more")
    _check_among("tile_px", description.tile_px, TILES_PX)
    _check_scale(description.resolution_m, description.threshold)
    if (fine := description.fine) is not None:
        _check_scale(fine.resolution_m, fine.threshold)
        # So that imagery which was fetched at either resolution is seen at that one.
        if not fine.resolution_m <= fine.coarsest_pixel_m < description.resolution_m:
            raise ValueError("coarsest_pixel_m must lie between the two resolutions")
    _check_architecture(description.architecture)


def refuse_resolution(resolution_m: float | None) -> None:
    """Before training, so that no run ends in a model that cannot be opened."""
    try:
        if resolution_m is not None:
            _check_resolution(resolution_m)
    except ValueError as error:
        raise InputError(f"Cannot train: {error}.") from error


def _check_scale(resolution_m: float, threshold: float) -> None:
    _check_resolution(resolution_m)
    if not 0 < threshold < 1:
        raise ValueError(f"the threshold must be above 0 and below 1, not {threshold:g}")


def _check_resolution(resolution_m: float) -> None:
    if not FINEST_M <= resolution_m <= COARSEST_M:
        raise ValueError(
            f"the resolution must be from {FINEST_M} to {COARSEST_M} m, not {resolution_m:g}"
        )


def _check_architecture(architecture: dict[str, Any]) -> None:
    for key in architecture:
        if key not in ARCHITECTURE:
            raise ValueError(f"{reprlib.repr(key)} is not a known key of the architecture")
    for key, (kind, allowed) in ARCHITECTURE.items():
        if key not in architecture:
            raise ValueError(f"{key} is missing from the architecture")
        value = from_plain(kind, architecture[key], key)
        for item in value if isinstance(value, tuple) else (value,):
            _check_among(key, item, allowed)


def _check_among(name: str, value: Any, allowed: Collection[Any]) -> None:
    if value in allowed:
        return
    if isinstance(allowed, range):
        multiple = f"a multiple of {allowed.step} " if allowed.step > 1 else ""
        wanted = f"{multiple}from {allowed[0]} to {allowed[-1]}"
    else:
        wanted = " or ".join(map(str, allowed))
    raise ValueError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
