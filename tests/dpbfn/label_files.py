"""Reads labels as training does, and writes OpenStreetMap files byte by byte."""

import numpy as np
import shapely
from shapely import LineString

from dpbfn.geo import ground
from dpbfn.inputs import Imagery, Labels, Pair
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.shared.events import Feedback
from tests.dpbfn.support import CRS, on_map

LON_LAT = "EPSG:4326"


def read(image, path, area=None, **options):
    """The labels on the whole image, and what the user is told."""
    told, pair = [], Pair(Imagery(str(image)), Labels(str(path), **options), area)
    scenes = labelled_scenes([pair], 1.0, Feedback(lambda event: told.append(event.text)))
    return next(iter([one.labels(one.window) for one in scenes])), " ".join(told)


def across(count, crs=CRS):
    """Lines along rows 50, 100 and so on."""
    lines = [LineString([(-10, 50 * n), (700, 50 * n)]) for n in range(1, count + 1)]
    return ground.reproject(on_map(np.array(lines)), CRS, crs)


def on_lines(labels, count):
    return labels[50 : 50 * count + 1 : 50, 320].tolist()


WAYS = [
    {"highway": "residential", "width": "12"},
    {"highway": "motorway_link", "tunnel": "no"},
    {"highway": "service"},
    {"highway": "footway"},
    {"waterway": "stream"},
    {"power": "line"},
    {"highway": "primary", "tunnel": "yes"},
    {"highway": "footway", "tunnel": "yes"},
]


def osm_file(folder, ids=range(1, 17)):
    ids, points = list(ids), shapely.get_coordinates(across(len(WAYS), LON_LAT))
    parts = [f'<node id="{n}" lon="{x}" lat="{y}"/>' for n, (x, y) in zip(ids, points, strict=True)]
    for n, way in enumerate(WAYS):
        tags = "".join(f'<tag k="{key}" v="{value}"/>' for key, value in way.items())
        ends = f'<nd ref="{ids[2 * n]}"/><nd ref="{ids[2 * n + 1]}"/>'
        parts.append(f'<way id="{ids[n]}">{ends}{tags}</way>')
    (folder / "map.osm").write_text(f'<osm version="0.6">{"".join(parts)}</osm>')
    return folder / "map.osm"


def varints(numbers):
    encoded = bytearray()
    for number in numbers:
        while number > 127:
            encoded.append(number & 127 | 128)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def message(*fields):
    """Protocol Buffers, from (field number, integer or bytes)."""
    return b"".join(
        varints([key << 3, value])
        if isinstance(value, int)
        else varints([key << 3 | 2, len(value)]) + value
        for key, value in fields
    )


def pbf_file(folder):
    def deltas(numbers):
        return varints(int(step << 1 ^ step >> 63) for step in np.diff(numbers, prepend=0))

    def block(kind, content):
        blob = message((1, content))
        header = message((1, kind), (3, len(blob)))
        return len(header).to_bytes(4, "big") + header + blob

    lon, lat = (shapely.get_coordinates(across(len(WAYS), LON_LAT)).T * 1e7).round().astype(int)
    words = ["", *{word for way in WAYS for tag in way.items() for word in tag}]
    nodes = message((1, deltas(range(1, 17))), (8, deltas(lat)), (9, deltas(lon)))
    ways = []
    for n, way in enumerate(WAYS, 1):
        keys, values = (varints(map(words.index, texts)) for texts in (way, way.values()))
        ways.append((3, message((1, n), (2, keys), (3, values), (8, deltas([2 * n - 1, 2 * n])))))
    table = message(*((1, word.encode()) for word in words))
    data = message((1, table), (2, message((2, nodes))), (2, message(*ways)))
    (path := folder / "map.osm.pbf").write_bytes(
        block(b"OSMHeader", message((4, b"OsmSchema-V0.6"))) + block(b"OSMData", data)
    )
    return path
