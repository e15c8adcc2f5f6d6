"""Reading vector files."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from ..shared.errors import InputError, LayerNeededError
from ..shared.outputs import CENTRELINES_LAYER
from .grid import Array
from .vector_paths import for_pyogrio

OSM_SUFFIXES = (".osm", ".pbf")
#: The layers into which GDAL sorts OpenStreetMap data. Ways are in `lines`.
OSM_LAYERS = {"lines", "multilinestrings", "multipolygons"}
ROAD_WORD = re.compile(
    r"(?<![a-z])(road|street|highway|centreline|centerline)s?(?![a-z])", re.IGNORECASE
)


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
    return read_layer(path, label, layer or road_layer(path, label), columns=columns, bbox=bbox)[0]


def read_layer(path: str, label: str, layer: str, **options: Any) -> tuple[Features, int]:
    """The features with a usable geometry, and the number of others. `options` are pyogrio's."""
    ids, geometries, fields, crs = read_as_stored(path, label, layer, force_2d=True, **options)
    keep = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    keep[owner[~np.isfinite(xy).all(1)]] = False
    fields = {name: column[keep] for name, column in fields.items()}
    return Features(ids[keep], geometries[keep], fields, crs), int((~keep).sum())


def read_as_stored(path: str, label: str, layer: str, **options: Any) -> Features:
    """With their heights, and with the features that have no geometry."""
    with _reading(path, label) as source:
        meta, ids, wkb, values = pyogrio.raw.read(
            source, layer=layer, return_fids=True, **options, **_open_options(path)
        )
        geometries = shapely.from_wkb(wkb, on_invalid="fix")
    return Features(ids, geometries, dict(zip(meta["fields"], values, strict=True)), meta["crs"])


def layer_info(path: str, label: str, layer: str, **options: Any) -> dict[str, Any]:
    with _reading(path, label) as source:
        return dict(pyogrio.read_info(source, layer=layer, **options, **_open_options(path)))


def layers_of_geometries(path: str) -> dict[str, str]:
    """Each layer's name, with its type of geometry."""
    return {str(name): kind for name, kind in pyogrio.list_layers(for_pyogrio(path)) if kind}


def road_layer(path: str, label: str, chosen: str | None = None) -> str:
    """The chosen layer, or else the one that is plainly the roads."""
    with _reading(path, label):
        layers = layers_of_geometries(path)
    listed = ", ".join(layers) or "none"
    if chosen is not None:
        for name in (chosen, *layers):
            if name in layers and name.casefold() == chosen.casefold():
                return name
        raise InputError(f"{label} has no layer named {chosen!r}. Its layers are: {listed}.")
    shaped = [name for name, kind in layers.items() if "Point" not in kind]
    named = [name for name in shaped if ROAD_WORD.search(name)]
    for candidates in (
        list(layers),
        shaped,
        ["lines"] if layers.keys() >= OSM_LAYERS else [],
        [name for name in shaped if name == CENTRELINES_LAYER],
        named,
        [name for name in named if name.lower() == "roads"],
    ):
        if len(candidates) == 1:
            return candidates[0]
    if not layers:
        raise InputError(f"{label} holds no layer of lines or polygons. Choose another file.")
    raise LayerNeededError(
        f"It is unclear which layer of {label} holds the roads: {listed}. Name the layer."
    )


@contextmanager
def _reading(path: str, label: str) -> Iterator[str]:
    if not os.path.exists(path):
        raise InputError(f"{label} does not exist. Check the path.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of measures dropped, and of unclosed rings
            yield for_pyogrio(path)
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        cause = str(error).partition("; It might help")[0]  # pyogrio's advice is for programmers
        raise InputError(f"Cannot read {label} as a vector file: {cause}") from error


def _open_options(path: str) -> dict[str, str]:
    """GDAL's own index needs nodes in rising order, which editors such as JOSM do not keep."""
    return {"USE_CUSTOM_INDEXING": "NO"} if path.lower().endswith(".osm") else {}
