"""Masks of several classes, OpenStreetMap, layers, widths, and labels that lie elsewhere."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import LineString
from typer.testing import CliRunner

from dpbfn import jobs
from dpbfn.cli import app
from dpbfn.geo import ground
from dpbfn.geo.grid import Grid
from dpbfn.inputs import Area, Classes, Dataset, Imagery, Labels, Lines, Pair
from dpbfn.labels import road_files
from dpbfn.labels.folders import pairs_of
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.shared.classes import ListClasses
from dpbfn.shared.errors import ClassesNeededError, InputError
from dpbfn.shared.events import Feedback
from tests.dpbfn.support import CRS, TRANSFORM, iou, on_map, write_raster, write_vector

LON_LAT = "EPSG:4326"
RED, BLUE, GREEN = (255, 0, 0), (0, 0, 255), (60, 160, 40)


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


@pytest.fixture
def blocks(town):
    row, col = np.indices(town.road.shape) // 40
    return ((row + col) % 5 == 0) & ~town.road


def coloured(ground_colour, *parts):
    rgb = np.full((640, 640, 3), ground_colour, np.uint8)
    for where, colour in parts:
        rgb[where] = colour
    return rgb


@pytest.mark.parametrize(
    ("road", "ignored", "kind"),
    [(1, -100, "int16"), (255, -1, "float32"), (1, 65535, "uint16"), (1, -128, "int8")],
)
def test_an_ignore_value_is_unlabelled(road, ignored, kind, image, town, blocks, tmp_path):
    mask = write_raster(tmp_path / "m.tif", (town.road * road + blocks * ignored).astype(kind))
    assert (read(image, mask)[0] == town.road + 255 * blocks).all()


@pytest.mark.parametrize(
    ("values", "kind"), [((1, 3, 2), "uint8"), ((0, 1000, 2000), "int32"), ((7, 0, -5), "float32")]
)
def test_numbered_classes_are_asked_about_and_chosen(values, kind, image, town, blocks, tmp_path):
    rest, road, other = values
    pixels = np.select([town.road, blocks], [road, other], rest).astype(kind)
    mask = write_raster(tmp_path / "m.tif", pixels)
    with pytest.raises(ClassesNeededError, match=r"m\.tif"):
        read(image, mask)
    choice = Classes(road=(str(road),), ignored=(str(other),))
    assert (read(image, mask, classes=choice)[0] == town.road + 255 * blocks).all()
    choice = Classes(road=[road, other])
    assert (read(image, mask, classes=choice)[0] == town.road | blocks).all()
    with pytest.raises(ClassesNeededError, match="no pixel of 9"):
        read(image, mask, classes=Classes(road=("9",)))


@pytest.mark.parametrize(("driver", "least"), [("PNG", 1), ("JPEG", 0.95)])
@pytest.mark.parametrize("back", [(0, 0, 0), GREEN])
def test_colours_are_asked_about_and_chosen(driver, least, back, image, town, blocks, tmp_path):
    pixels = coloured(back, (town.road, RED), (blocks, BLUE))
    mask = write_raster(tmp_path / "m.img", pixels, None, None, driver)
    with pytest.raises(ClassesNeededError, match="several classes"):
        read(image, mask)
    listed = jobs.run(ListClasses(Labels(str(mask)))).classes
    assert len(listed) == 3 and {one.meaning for one in listed} == {None}
    reddest = max(listed, key=lambda one: int(one.colour[1:3], 16))
    for names in (("#FF0000",), ("ff0000",), ("255", "0", "0"), (reddest.name,)):
        found = read(image, mask, classes=Classes(names, ignored=("#0000ff",)))[0]
        assert iou(found == 1, town.road) >= least and iou(found == 255, blocks) >= least


@pytest.mark.parametrize("colour", [RED, BLUE, (255, 255, 0), (128, 64, 128)])
def test_one_colour_on_black_needs_no_choice_even_in_a_jpeg(colour, image, town, tmp_path):
    mask = write_raster(tmp_path / "m.jpg", coloured(0, (town.road, colour)), None, None, "JPEG")
    assert iou(read(image, mask)[0] == 1, town.road) > 0.95


@pytest.mark.parametrize("quality", [98, 75])
@pytest.mark.parametrize("colour", [RED, (255, 255, 255)])
def test_thin_roads_in_a_jpeg_are_one_class(colour, quality, image, tmp_path):
    thin = np.add(*np.indices((640, 640))) % 90 < 4
    mask = write_raster(
        tmp_path / "m.jpg", coloured(0, (thin, colour)), None, None, "JPEG", quality=quality
    )
    assert iou(read(image, mask)[0] == 1, thin) > 0.9


def test_greys_in_a_jpeg_are_classes(image, town, blocks, tmp_path):
    pixels = np.select([town.road, blocks], [100, 255]).astype("uint8")
    mask = write_raster(tmp_path / "m.jpg", pixels, None, None, "JPEG")
    with pytest.raises(ClassesNeededError, match="several classes"):
        read(image, mask)
    assert iou(read(image, mask, classes=Classes(road=100))[0] == 1, town.road) > 0.93


def test_many_classes_with_an_ignore_value_are_not_taken_for_a_blurred_mask(image, town, tmp_path):
    pixels = np.where(town.road, 0, np.arange(640) // 32 + 1).astype("uint8")
    pixels[:50] = 255
    mask = write_raster(tmp_path / "m.tif", pixels)
    with pytest.raises(ClassesNeededError):
        read(image, mask)
    found, _ = read(image, mask, classes=Classes(road="0", ignored="255"))
    assert (found[:50] == 255).all() and (found[50:] == town.road[50:]).all()


def test_a_colour_with_smoothed_edges_is_one_class(image, town, tmp_path):
    pixels = coloured(0, (town.road, RED))
    pixels[0, :30] = np.arange(30)[:, None] * (8, 0, 0)
    assert (read(image, write_raster(tmp_path / "m.tif", pixels))[0][1:] == town.road[1:]).all()


def test_a_colour_table_is_chosen_from_by_value_or_by_colour(image, town, blocks, tmp_path):
    mask = write_raster(
        tmp_path / "m.tif",
        (2 * town.road + blocks).astype("uint8"),
        edit=lambda file: file.write_colormap(1, {0: GREEN, 1: BLUE, 2: RED}),
    )
    for name in ("2", "#ff0000"):
        assert (read(image, mask, classes=Classes((name,)))[0] == town.road).all()


def test_a_named_value_is_road_even_if_it_is_dark_or_no_data(image, town, tmp_path):
    dark = write_raster(tmp_path / "d.tif", np.uint8(255) * ~town.road)
    assert (read(image, dark, classes=Classes(("0",)))[0] == town.road).all()
    wide = np.zeros((640, 640), bool)
    wide[:60] = True
    mask = write_raster(tmp_path / "w.tif", np.uint8(255) * wide, nodata=255)
    assert (read(image, mask, classes=Classes(("255",)))[0] == wide).all()
    assert (read(image, mask, classes=Classes(ignored=("255",)))[0] == 255 * wide).all()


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


def test_the_command_line_names_classes_and_layers(town, blocks, tmp_path):
    def evaluate(labels, *options):
        words = ["evaluate", str(truth), "--mask", "--json", "--labels", str(labels), *options]
        result = CliRunner().invoke(app, words)
        return result.stderr if result.exit_code else json.loads(result.stdout)["iou"]

    truth = write_raster(tmp_path / "truth.tif", town.road.astype("uint8"))
    mask = write_raster(tmp_path / "m.tif", coloured(0, (town.road, RED), (blocks, BLUE)))
    assert "#0000ff, #ff0000" in (refusal := evaluate(mask)) and "--road" in refusal
    assert evaluate(mask, "--road", "255,0,0") == 1
    rows = np.zeros((640, 640), np.uint8)
    rows[45:55] = rows[95:105] = 1
    write_raster(truth, rows)
    for layer in ("a", "b"):
        write_vector(tmp_path / "l.gpkg", across(3), layer=layer, t=["x", "y", "z"], w=[10] * 3)
    assert "--layer" in evaluate(tmp_path / "l.gpkg")
    options = "--layer b --class-field t --road x,y --width-field w"
    assert evaluate(tmp_path / "l.gpkg", *options.split()) == 1


def test_a_folders_labels_take_its_classes(town, tmp_path):
    write_raster(tmp_path / "images/map.tif", town.rgb)
    (tmp_path / "labels").mkdir()
    pbf_file(tmp_path / "labels")
    pairs = pairs_of(Dataset(str(tmp_path), classes=Classes(("footway",))))
    (found,) = (one.labels(one.window) for one in labelled_scenes(pairs, 1.0))
    assert on_lines(found, 4) == [1, 1, 255, 1]
