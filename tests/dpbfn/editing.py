"""A result with corrections, edited as the plugin edits it. Shapes are in the raster's pixels."""

import itertools

import numpy as np
import pyogrio
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely import LineString
from shapely.ops import substring

from dpbfn import jobs
from dpbfn.geo.grid import Grid
from dpbfn.geo.ground import parse_crs
from dpbfn.imagery.writing import band_writer
from dpbfn.inputs import Area
from dpbfn.shared.editing import CheckNetwork, Derive, Freeze, RefreshLines, Roads
from tests.dpbfn import drawn_roads
from tests.dpbfn.support import CRS, TRANSFORM, on_map, read, read_lines

ROAD_FIELDS = {"name": object, "class": object, "surface": object, "level": int}
ROAD_FIELDS |= {"oneway": object, "width_m": float, "in_mask": bool}


def drawn(paths, size=400, value=254):
    return np.minimum(drawn_roads.drawn([LineString(path) for path in paths], 7, size), value)


def sketch(random, found):
    """A line as a user might draw it: along a found line, up to one, or anywhere."""
    line, way = found[random.integers(len(found))], random.integers(4)
    if way < 2:
        span = (0, 1) if way else np.sort(random.uniform(0, 1, 2))
        points = shapely.get_coordinates(substring(line, *span, normalized=True).simplify(1))
        points += random.uniform(-2, 2, 2) + random.uniform(-0.5, 0.5, points.shape)
        return LineString(points)
    start = shapely.get_coordinates(line.interpolate(random.uniform(), normalized=True))[0]
    steps = random.uniform(-90, 90, (random.integers(1, 3), 2))
    start += random.uniform(-1, 1, 2) if way == 2 else -steps[0] / 2
    return LineString(start + np.vstack([(0, 0), steps.cumsum(0)]))


def in_pixels(geometry):
    return shapely.transform(geometry, lambda xy: (xy - (TRANSFORM.c, TRANSFORM.f)) * (1, -1))


def shapes(lines):
    """Exact, and the same whatever the order and directions of the lines."""
    return sorted(shapely.to_wkb(shapely.normalize(lines)))


def parts(lines):
    """How many separate networks the lines form, where only equal ends join."""
    ends = np.array([(line.coords[0], line.coords[-1]) for line in lines]).reshape(-1, 2)
    nodes, number = np.unique(ends, axis=0, return_inverse=True)
    links = coo_array((np.ones(len(lines)), number.reshape(-1, 2).T), (len(nodes),) * 2)
    return connected_components(links, directed=False)[0]


def write_table(path, layer, geometries, fields, rows, crs=CRS):
    columns = [[row.get(name) for row in rows] for name in fields]
    nulls = [np.array([value is None for value in column], bool) for column in columns]
    columns = [
        np.array([value or 0 for value in column] if kind in (int, bool) else column, kind)
        for column, kind in zip(columns, fields.values(), strict=True)
    ]
    options = {"layer": layer, "geometry_type": "Unknown", "crs": crs, "field_mask": nulls}
    wkbs = shapely.to_wkb(np.array(geometries, object))
    pyogrio.raw.write(path, wkbs, columns, list(fields), **options)
    return path


class Result:
    def __init__(self, folder, probability):
        self.folder, self._names = folder, itertools.count()
        self.probability, self.threshold = str(folder / "probability.tif"), 0.5
        grid = Grid(parse_crs(CRS).to_wkt(), TRANSFORM, *probability.shape[::-1], (1, 1))
        with band_writer(folder / "probability.tif", grid, fraction=True) as write:
            write(grid.window, probability)
        self.fields = dict(ROAD_FIELDS)
        #: Pairs of a geometry on the map and its values.
        self.layers = {"corrections": [], "roads": [], "removed": [], "checked": []}

    def add(self, layer, shape, **values):
        self.layers[layer].append((on_map(shape), values))

    def draw(self, *points, **values):
        self.add("roads", LineString(points), **values)

    def paint(self, kind, polygon):
        self.add("corrections", polygon, kind=kind, sequence=len(self.layers["corrections"]))

    def sign_off(self, area):
        lines, fields = self.network()
        for line, source, width_m in zip(lines, fields["source"], fields["width_m"], strict=True):
            if source == "model" and line.intersects(area):
                self.add("roads", line, width_m=width_m, in_mask=False)
        frozen = jobs.run(Freeze(self.roads(), Area(on_map(area).wkt)))
        for polygon in shapely.from_wkb(frozen.roads):
            self.paint("frozen", in_pixels(polygon))
        self.paint("signed_off", in_pixels(shapely.from_wkb(frozen.ground)))

    def roads(self):
        path = self.new_path(".gpkg")
        fields = {"roads": self.fields, "removed": {"width_m": float}, "checked": {"kind": object}}
        fields["corrections"] = {"kind": object, "sequence": int}
        for layer, features in self.layers.items():
            geometries, rows = [one[0] for one in features], [one[1] for one in features]
            write_table(path, layer, geometries, fields[layer], rows)
        pyogrio.raw.write(path, None, [np.array([2])], ["version"], layer="dpbfn_format")
        return Roads(self.probability, self.threshold, path)

    def new_path(self, suffix):
        return str(self.folder / f"{next(self._names)}{suffix}")

    def export(self, suffix=".gpkg"):
        return jobs.run(Derive(self.roads(), centrelines=self.new_path(suffix))).paths[0]

    def network(self):
        lines, fields = read_lines(self.export())
        return in_pixels(lines), fields

    def mask(self):
        return read(jobs.run(Derive(self.roads(), mask=self.new_path(".tif"))).paths[0])

    def patched(self, stored, area):
        """A copy of a stored network with the changes after an edit, and those changes."""
        changes = jobs.run(RefreshLines(self.roads(), stored, Area(on_map(area).wkt)))
        meta, ids, wkbs, columns = pyogrio.raw.read(stored, return_fids=True)
        keep = ~np.isin(ids, changes.remove_ids)
        rows = [dict(zip(meta["fields"], row, strict=True)) for row in zip(*columns, strict=True)]
        rows = [*itertools.compress(rows, keep), *(line.values for line in changes.add)]
        lines = shapely.from_wkb([*wkbs[keep], *(line.wkb for line in changes.add)])
        fields = dict(zip(meta["fields"], map(np.dtype, meta["dtypes"]), strict=True))
        return write_table(self.new_path(".gpkg"), "centrelines", lines, fields, rows), changes

    def questions(self):
        items = jobs.run(CheckNetwork(self.roads(), self.export())).items
        return [(item.kind, in_pixels(shapely.from_wkb(item.wkb))) for item in items]
