"""The road network as OpenStreetMap XML, for JOSM and for routers. Nothing is uploaded."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..geo import ground
from ..geo.grid import Array
from ..labels.classes import OSM_CLASSES, text_of
from ..labels.user_lines import NETWORK_FIELDS, NO, Values
from ..shared import corrections_format as layout
from ..shared.editing import BY_MODEL, FROM_NODE, SOURCE, TO_NODE
from ..shared.errors import OutputError
from .noding import paths_of

SUFFIX = ".osm"
#: Routers drive on this, which they do not on `road`.
DEFAULT_HIGHWAY = "unclassified"
#: Classes of other road layers, and OpenStreetMap's own that are no kind of road.
HIGHWAYS = {name: name for name in OSM_CLASSES} | {
    **dict.fromkeys(("freeway", "interstate", "expressway"), "motorway"),
    "highway": "trunk",
    "arterial": "primary",
    "collector": "tertiary",
    **dict.fromkeys(("local", "street"), "residential"),
    **dict.fromkeys(("alley", "driveway"), "service"),
    **dict.fromkeys(("footpath", "sidewalk"), "footway"),
    **{f"track_grade{grade}": "track" for grade in range(1, 6)},
    "road": DEFAULT_HIGHWAY,
}
ONEWAYS = dict.fromkeys((layout.FORWARD, "true", "1", "y"), "yes") | {
    layout.REVERSE: "-1",
    "-1": "-1",
}
#: OpenStreetMap's limits.
MOST_NODES, MOST_CHARACTERS = 2000, 255
CONTROL_CHARACTERS = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
HEADER = (
    b'<?xml version="1.0" encoding="UTF-8"?>\n'
    b'<osm version="0.6" upload="never" generator="DPBFN Roads">\n'
)


class OsmWriter:
    """Used as a `FeatureWriter` is. Nodes must come first, so ways wait in a second file."""

    def __init__(self, path: Path, fields: Mapping[str, Any], crs: str | None) -> None:
        if not ground.on_earth(crs):
            raise OutputError(
                f"Cannot write {path.name}: the result has no place on Earth. Give the imagery a "
                "CRS, or choose another format."
            )
        self._path, self._waiting = path, path.with_name(f"{path.name}.ways")
        self._fields, self._crs = list(fields), crs
        self._junctions: dict[int, int] = {}
        self._nodes = self._ways = 0
        path.write_bytes(HEADER)
        self._waiting.write_bytes(b"")

    def add(self, geometries: Array, *columns: Iterable[Any]) -> None:
        paths = paths_of(ground.reproject(geometries, self._crs, ground.LON_LAT)).apart()
        with self._path.open("ab") as nodes, self._waiting.open("ab") as ways:
            for points, *row in zip(paths, *columns, strict=True):
                values, ids = dict(zip(self._fields, row, strict=True)), []
                shared = {0: values[FROM_NODE], len(points) - 1: values[TO_NODE]}
                for index, (lon, lat) in enumerate(points.tolist()):
                    fresh = -self._nodes - 1
                    ids.append(
                        self._junctions.setdefault(shared[index], fresh)
                        if index in shared
                        else fresh
                    )
                    if ids[-1] == fresh:
                        self._nodes += 1
                        place = f'lat="{lat:.9f}" lon="{(lon + 180) % 360 - 180:.9f}"'
                        nodes.write(f'<node id="{fresh}" {place}/>\n'.encode())
                ways.writelines(self._way_elements(ids, tags_of(values)))

    def close(self) -> None:
        with self._path.open("ab") as file, self._waiting.open("rb") as ways:
            file.writelines(ways)
            file.write(b"</osm>\n")
        self._waiting.unlink()

    def _way_elements(self, ids: list[int], tags: dict[str, str]) -> Iterator[bytes]:
        written = "".join(
            f'<tag k="{_escaped(key)}" v="{_escaped(value)}"/>' for key, value in tags.items()
        )
        for first in range(0, len(ids) - 1, MOST_NODES - 1):
            self._ways += 1
            refs = "".join(f'<nd ref="{node}"/>' for node in ids[first : first + MOST_NODES])
            yield f'<way id="{-self._ways}">{refs}{written}</way>\n'.encode()


def tags_of(values: Values) -> dict[str, str]:
    """The user's own fields become tags too, but give way to those of the network."""
    tags = {name: text_of(value) for name, value in values.items() if name not in NETWORK_FIELDS}
    given = text_of(values[layout.CLASS])
    known = HIGHWAYS.get(re.sub(r"[\s-]+", "_", given.lower()))
    own = tags.get("highway", "")
    tags["highway"] = known or (own if re.fullmatch("[a-z_]+", own) else DEFAULT_HIGHWAY)
    tags[layout.CLASS] = "" if given == tags["highway"] else given
    tags |= {name: text_of(values[name]) for name in (layout.NAME, layout.SURFACE)}
    oneway = text_of(values[layout.ONEWAY]).lower()
    tags["oneway"] = ONEWAYS.get(oneway, "no" if oneway and oneway in NO else oneway)
    if level := values[layout.LEVEL]:
        tags["layer"] = str(level)
        if not (tags.get("bridge") or tags.get("tunnel")):
            tags["bridge" if level > 0 else "tunnel"] = "yes"
    tags[SOURCE] = "DPBFN Roads" if values[SOURCE] == BY_MODEL else ""
    return {key: value for key, value in tags.items() if value}


def _escaped(text: str) -> str:
    return html.escape(CONTROL_CHARACTERS.sub(" ", text)[:MOST_CHARACTERS])
