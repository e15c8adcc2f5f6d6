"""Reading vector files."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..shared.errors import InputError
from ..shared.outputs import CENTRELINES_LAYER
from .grid import Array
from .vector_paths import for_pyogrio


class Features(NamedTuple):
    ids: Array
    geometries: Array
    fields: dict[str, Array]
    crs: str | None


def read_features(
    path: str,
    label: str | None = None,
    layer: str | None = None,
    columns: Sequence[str] | None = None,
    bbox: tuple[float, float, float, float] | None = None,
) -> Features:
    """Flat, straight-edged geometries; features that have none are left out."""
    label = label or path
    if not os.path.exists(path):
        raise InputError(f"{label} does not exist. Check the path.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of measures dropped, and of unclosed rings
            meta, ids, wkb, values = pyogrio.raw.read(
                for_pyogrio(path),
                layer=layer or _only_layer(path, label),
                columns=columns,
                bbox=bbox,
                force_2d=True,
                return_fids=True,
            )
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"Cannot read {label} as a vector file: {error}") from error
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    keep = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
    fields = {name: column[keep] for name, column in zip(meta["fields"], values, strict=True)}
    return Features(ids[keep], geometries[keep], fields, meta["crs"])


def layers_of_geometries(path: str) -> list[str]:
    return [name for name, kind in pyogrio.list_layers(for_pyogrio(path)) if kind]


def _only_layer(path: str, label: str) -> str:
    names = layers_of_geometries(path)
    if CENTRELINES_LAYER in names:
        return CENTRELINES_LAYER
    if len(names) != 1:
        raise InputError(
            f"{label} must hold one layer of geometries, but holds: {', '.join(names) or 'none'}."
        )
    return str(names[0])
