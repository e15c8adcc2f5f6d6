"""Writing vector files."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataSourceError

from ..shared.errors import OutputError
from . import ground
from .grid import Array
from .vector_paths import for_pyogrio

DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}


def driver_for(path: Path) -> str:
    if path.suffix.lower() not in DRIVERS:
        raise OutputError(f"Cannot write {path}. End its name with {' or '.join(DRIVERS)}.")
    return DRIVERS[path.suffix.lower()]


def refuse_other_layers(path: Path, *replaced: str) -> None:
    """We replace a GeoPackage as a whole, where a QGIS user expects one layer to be replaced."""
    if path.suffix.lower() == ".gpkg" and path.exists():
        with suppress(DataSourceError):
            names = {name for name, _ in pyogrio.list_layers(for_pyogrio(path))}
            if others := names - set(replaced):
                raise OutputError(
                    f"{path} holds other layers ({', '.join(sorted(others))}), which would be "
                    "lost. Choose another name."
                )


class FeatureWriter:
    """Writes one layer in batches. `close` must be called, even if nothing was added."""

    BATCH = 20_000

    def __init__(
        self, path: Path, layer: str, kind: str, fields: Mapping[str, Any], crs: str | None
    ) -> None:
        """`fields` maps names to numpy types."""
        self._path, self._layer, self._kind, self._fields = path, layer, kind, fields
        self._driver, self._source_crs = driver_for(path), crs
        # GeoJSON is longitude and latitude by definition.
        self._crs = ground.LON_LAT if self._driver == "GeoJSON" and ground.on_earth(crs) else crs
        self._rows: list[Sequence[Any]] = []
        self._started = False

    def add(self, geometries: Array, *columns: Iterable[Any]) -> None:
        self._rows.extend(zip(geometries, *columns, strict=True))
        # Appending to GeoJSON rereads the whole file, so that is written at once.
        if len(self._rows) >= self.BATCH and self._driver != "GeoJSON":
            self._flush()

    def close(self) -> None:
        if self._rows or not self._started:
            self._flush()

    def _flush(self) -> None:
        geometries, *columns = (
            np.array([row[index] for row in self._rows], kind)
            for index, kind in enumerate((object, *self._fields.values()))
        )
        # QGIS 3.40's GDAL may predate GeoPackage 1.4, and warns of it.
        options = {"VERSION": "1.3"} if self._driver == "GPKG" else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                for_pyogrio(self._path),
                shapely.to_wkb(ground.reproject(geometries, self._source_crs, self._crs)),
                columns,
                list(self._fields),
                layer=self._layer,
                driver=self._driver,
                geometry_type=self._kind,
                crs=self._crs,
                append=self._started,
                dataset_options=options,
            )
        self._rows, self._started = [], True
