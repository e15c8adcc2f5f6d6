"""OpenStreetMap, layers, widths, and labels that lie elsewhere."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import LineString

from dpbfn.geo import ground
from dpbfn.geo.grid import Grid
from dpbfn.inputs import Area, Classes, Dataset, Lines
from dpbfn.labels import road_files
from dpbfn.labels.folders import pairs_of
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.shared.errors import InputError
from tests.dpbfn.label_files import LON_LAT, WAYS, across, on_lines, osm_file, pbf_file, read
from tests.dpbfn.support import CRS, TRANSFORM, on_map, write_raster, write_vector


def layer_of_ways(path, field, tunnel, yes, no):
    fields = {
        field: [way.get("highway", "") for way in WAYS],
        tunnel: [yes if way.get("tunnel") == "yes" else no for way in WAYS],
    }
    return write_vector(path, across(len(WAYS)), **fields)


OSM = {
    ".osm": osm_file,
    ".pbf": pbf_file,
    "JOSM's ids": lambda to: osm_file(to, range(-1, -17, -1)),
    "highway": lambda to: layer_of_ways(to / "l.gpkg", "highway", "tunnel", "yes", ""),
    "Geofabrik": lambda to: layer_of_ways(to / "l.gpkg", "fclass", "tunnel", "T", "F"),
    "capitals": lambda to: layer_of_ways(to / "l.gpkg", "HIGHWAY", "TUNNEL", True, False),
}


@pytest.mark.parametrize("name", OSM)
def test_openstreetmap_is_read_by_class(name, any_size, image, tmp_path):
    path = OSM[name](tmp_path)
    found, told = read(image, path)
    assert on_lines(found, 8) == [1, 1, 255, 0, 0, 0, 0, 0]
    assert "Ignored: service (1)." in told and "footway (2)" in told and "tunnel (1)" in told
    choice = Classes(("service", "tunnel"), ("footway",), ("Residential",))
    assert on_lines(read(image, path, classes=choice)[0], 8) == [0, 1, 1, 255, 0, 0, 1, 255]


def test_a_width_may_be_an_openstreetmap_tag(image, tmp_path):
    found, _ = read(image, osm_file(tmp_path), width_m=4, width_field="width")
    assert (found[:75, 320] == 1).sum() == 12 and (found[75:, 320] == 1).sum() == 4


def test_other_classes_count_only_when_they_are_named(image, tmp_path):
    fields = {"highway": ["I-95", "", "US 1"], "kind": [1.0, np.nan, 2.0]}
    path = write_vector(tmp_path / "l.gpkg", across(3), **fields)
    for choice, expected in (
        (Classes(), [1, 1, 1]),
        (Classes(road=("1",), ignored=("(empty)",), field="kind"), [1, 255, 0]),
        (Classes(not_road=("2",), field="kind"), [1, 1, 0]),
    ):
        assert on_lines(read(image, path, classes=choice)[0], 3) == expected
    with pytest.raises(InputError, match="no field named 'type'"):
        read(image, path, classes=Classes(field="type"))


def test_road_is_drawn_over_what_is_ignored(image, tmp_path):
    lines = [across(1)[0], on_map(LineString([(320, 0), (320, 200)]))]
    found, _ = read(image, write_vector(tmp_path / "l.gpkg", lines, highway=["trunk", "track"]))
    assert on_lines(found, 2) == [1, 255]


def test_the_layer_of_roads_is_found_or_named(image, tmp_path):
    for path, names in (("a.gpkg", ("railroads", "Main_Roads")), ("b.gpkg", ("rivers", "ways"))):
        for name, line in zip(names, across(2), strict=True):
            write_vector(tmp_path / path, [line], layer=name)
    assert on_lines(read(image, tmp_path / "a.gpkg")[0], 2) == [0, 1]
    assert on_lines(read(image, tmp_path / "b.gpkg", layer="ways")[0], 2) == [0, 1]
    for layer in (None, "roads"):
        with pytest.raises(InputError, match=r"b\.gpkg.*rivers, ways"):
            read(image, tmp_path / "b.gpkg", layer=layer)


def test_widths_as_people_type_them(image, tmp_path):
    widths = {"7,6": 8, " 12 m": 12, "20 ft": 6, "32'10\"": 10, "": 4, "16.000": 16}
    path = write_vector(tmp_path / "l.gpkg", across(len(widths)), w=list(widths))
    found, told = read(image, path, width_m=4, width_field="w")
    assert found[25:325, 320].reshape(-1, 50).sum(1).tolist() == [*widths.values()] and not told


@pytest.mark.parametrize(
    "widths",
    [["4", "0", "6;7", "n/a", "narrow", "1,000", "-3", "5-7", "2 lanes"], [4, 0, -1, 9999, np.inf]],
)
def test_implausible_widths_take_the_default_and_are_counted(widths, image, tmp_path):
    path = write_vector(tmp_path / "l.gpkg", across(len(widths)), w=widths)
    found, told = read(image, path, width_m=4, width_field="w")
    assert found[:, 320].sum() == 4 * len(widths)
    assert f"{len(widths) - 1} lines have no plausible width" in told and "feature 2 of" in told


def geojson(path, geometries):
    features = [{"type": "Feature", "properties": {}, "geometry": one} for one in geometries]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_malformed_features_are_counted(image, tmp_path):
    good = shapely.geometry.mapping(across(1, LON_LAT)[0])
    broken = [{"type": "LineString", "coordinates": xy} for xy in ([[1, 2]], "none")]
    found, told = read(image, geojson(tmp_path / "l.geojson", [good, *broken, None]))
    assert on_lines(found, 1) == [1] and "3 features were left out" in told and "l.geojson" in told
    with pytest.raises(InputError, match=r"No feature of .*all\.geojson has a usable geometry"):
        read(image, geojson(tmp_path / "all.geojson", broken))


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Of a large file, GDAL reads only a part."""
    if request.param == "large":
        monkeypatch.setattr(road_files, "SMALL_BYTES", 0)


def test_labels_that_miss_their_image_are_named(any_size, image, town, tmp_path):
    next_door = shapely.transform(across(2), lambda xy: xy + (720, 0))
    for path in (
        geojson(tmp_path / "lines.geojson", map(shapely.geometry.mapping, across(2))),
        geojson(tmp_path / "areas.geojson", [shapely.geometry.mapping(across(1)[0].buffer(4))]),
        write_vector(tmp_path / "next.gpkg", next_door),
        write_raster(
            tmp_path / "far.tif", town.road.astype("uint8"), Affine.translation(900, 0) * TRANSFORM
        ),
    ):
        with pytest.raises(InputError, match=f"{path.name} do not overlap"):
            read(image, path)


def test_ground_may_have_no_road(any_size, image, tmp_path):
    around = on_map(np.array([LineString([(-900, y), (1500, y)]) for y in (-900, 1500)]))
    for path in (write_vector(tmp_path / "l.gpkg", around), geojson(tmp_path / "l.geojson", [])):
        assert not read(image, path, width_field="w")[0].any()
    lake = Area(on_map(shapely.box(0, 500, 100, 600)).wkt)
    assert not read(image, write_vector(tmp_path / "north.gpkg", across(1)), lake)[0].any()


@pytest.mark.parametrize(
    ("west", "crs", "shift"),
    [(289, LON_LAT, -360), (-71, LON_LAT, 360), (289, "EPSG:3857", 0), (179.999, LON_LAT, -360)],
)
def test_longitudes_may_run_to_360(west, crs, shift, any_size, town, tmp_path):
    placed = Affine(9e-6, 0, west, 0, -9e-6, 0.01)
    image = write_raster(tmp_path / "a.tif", town.rgb, placed, LON_LAT)
    line = LineString([placed * (x, 100) for x in (0, 640)])
    line = ground.reproject(shapely.transform(line, lambda xy: xy + (shift, 0)), LON_LAT, crs)
    path = write_vector(tmp_path / "l.gpkg", [line], crs)
    assert read(image, path, width_m=6)[0].sum(0).tolist() == [6] * 640
    reach = 1e-4 if crs == LON_LAT else 11
    assert read(image, path, Area(line.buffer(reach).wkt, crs), width_m=6)[0].shape[1] == 640
    moved = Affine.translation(shift, 0) * placed
    mask = write_raster(tmp_path / "m.tif", town.road.astype("uint8"), moved, LON_LAT)
    assert (read(image, mask)[0] == town.road).all()


def test_only_roads_near_a_grid_are_read_with_their_ids_and_fields(any_size, tmp_path):
    lines = [on_map(LineString([(0, y), (9000, y)])) for y in (5000, 100, -150, -5000)]
    path = write_vector(
        tmp_path / "l.gpkg", ground.reproject(lines, CRS, LON_LAT), LON_LAT, n=list("abcd")
    )
    grid = Grid(CRS, TRANSFORM, 640, 640, (1, 1))
    roads = road_files.read_roads(Lines(str(path)), grid, all_fields=True)
    assert dict(zip(roads.ids, roads.fields["n"], strict=True)) == {2: "b", 3: "c"}
    assert shapely.length(roads.on(grid)) == pytest.approx(9000)


def test_a_folders_labels_take_its_classes(town, tmp_path):
    write_raster(tmp_path / "images/map.tif", town.rgb)
    (tmp_path / "labels").mkdir()
    pbf_file(tmp_path / "labels")
    pairs = pairs_of(Dataset(str(tmp_path), classes=Classes(("footway",))))
    (found,) = (one.labels(one.window) for one in labelled_scenes(pairs, 1.0))
    assert on_lines(found, 4) == [1, 1, 255, 1]
