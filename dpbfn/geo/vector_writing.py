"""Writing vector files."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataSourceError

from ..shared.errors import OutputError
from . import ground
from .columns import DATE_TIME, unused_name
from .grid import Array
from .vector_paths import for_pyogrio

SHAPEFILE = "ESRI Shapefile"
DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": SHAPEFILE}
SHAPEFILE_NAME_BYTES, SHAPEFILE_TEXT_BYTES = 10, 254


def driver_for(path: Path, *also: str) -> str:
    """`also` are the other suffixes that the caller can write, for the message."""
    if path.suffix.lower() not in DRIVERS:
        suffixes = " or ".join([*DRIVERS, *also])
        raise OutputError(f"Cannot write {path.name}. End its name with {suffixes}.")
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
        self,
        path: Path,
        layer: str,
        kind: str,
        fields: Mapping[str, Any],
        crs: str | None,
        key: str | None = None,
    ) -> None:
        """`fields` maps names to numpy types. A value of None is null.

        `key` is the field, if any, that is to be a GeoPackage's primary key.
        """
        self._key = key or unused_name("fid", fields)
        self._path, self._layer, self._kind, self._fields = path, layer, kind, fields
        self._driver, self._source_crs = driver_for(path), crs
        # GeoJSON is longitude and latitude by definition.
        self._crs = ground.LON_LAT if self._driver == "GeoJSON" and ground.on_earth(crs) else crs
        self._rows: list[Sequence[Any]] = []
        self._started = False

    def add(self, geometries: Array, *columns: Iterable[Any]) -> None:
        self._rows.extend(zip(geometries, *columns, strict=True))
        # Appending to GeoJSON rereads the whole file, and pyogrio cannot append with given keys.
        at_once = self._driver == "GeoJSON" or self._key in self._fields
        if len(self._rows) >= self.BATCH and not at_once:
            self._flush()

    def close(self) -> None:
        if self._rows or not self._started:
            self._flush()

    def _flush(self) -> None:
        geometries = np.array([row[0] for row in self._rows], object)
        columns, nulls, zones = [], [], {}
        for index, (name, kind) in enumerate(self._fields.items(), 1):
            values = [row[index] for row in self._rows]
            nulls.append(np.array([value is None for value in values], bool))
            if kind in (int, bool):
                values = [value or 0 for value in values]
            elif kind == DATE_TIME:
                values, zones[name] = _times_and_zones(values)
            elif kind is object and self._driver == SHAPEFILE:
                self._refuse_long_text(name, values)
            columns.append(np.array(values, kind))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                for_pyogrio(self._path),
                shapely.to_wkb(ground.reproject(geometries, self._source_crs, self._crs)),
                columns,
                self._names(),
                field_mask=nulls,
                gdal_tz_offsets=zones,
                layer=self._layer,
                driver=self._driver,
                geometry_type=self._kind,
                crs=self._crs,
                append=self._started,
                **self._options(),
            )
        self._rows, self._started = [], True

    def _names(self) -> list[str]:
        if self._driver != SHAPEFILE:
            return list(self._fields)
        short: dict[str, str] = {}
        # Names that fit keep their place, and the others are shortened around them.
        for name in sorted(self._fields, key=lambda one: len(one.encode()) > SHAPEFILE_NAME_BYTES):
            short[name] = unused_name(name.replace(":", "_"), short.values(), SHAPEFILE_NAME_BYTES)
        return [short[name] for name in self._fields]

    def _options(self) -> dict[str, Any]:
        if self._driver == "GPKG":
            own = {"FID": self._key, "GEOMETRY_NAME": unused_name("geom", self._fields)}
            # QGIS 3.40's GDAL may predate GeoPackage 1.4, and warns of it.
            return {"dataset_options": {"VERSION": "1.3"}, "layer_options": own}
        if self._driver == SHAPEFILE:
            return {"encoding": "UTF-8"}
        # GDAL would write text that looks like JSON as JSON.
        options = {"AUTODETECT_JSON_STRINGS": "NO"}
        if self._crs == ground.LON_LAT:
            # The standard cuts what crosses 180 degrees, which would else go round the world.
            options |= {"RFC7946": "YES", "COORDINATE_PRECISION": "14"}
        return {"layer_options": options}

    def _refuse_long_text(self, name: str, values: Sequence[Any]) -> None:
        if any(len(str(value).encode()) > SHAPEFILE_TEXT_BYTES for value in values):
            raise OutputError(
                f"The field {name} holds more text than a Shapefile can ({SHAPEFILE_TEXT_BYTES} "
                "bytes). Shorten the text, or export to a GeoPackage."
            )


def _times_and_zones(texts: Sequence[str | None]) -> tuple[list[datetime | None], Array]:
    """GDAL's code for a time zone is 0 if it is unknown, and else 100 plus its quarter hours."""
    times = [datetime.fromisoformat(text) if text else None for text in texts]
    offsets = [time.utcoffset() if time else None for time in times]
    zones = [0 if one is None else 100 + one // timedelta(minutes=15) for one in offsets]
    return [time and time.replace(tzinfo=None) for time in times], np.array(zones)
