"""The editor's requests on a stored result: the network, the mask and the labels."""

import numpy as np
import pytest
import shapely
from shapely import LineString, box

import dpbfn
from dpbfn import jobs
from dpbfn.geo import ground
from dpbfn.inputs import Area, Imagery, Pair
from dpbfn.labels.pairs import labelled_scenes
from dpbfn.roads import centrelines
from dpbfn.shared.editing import Freeze, Shape, Trace
from dpbfn.shared.errors import InputError, OutputError
from tests.dpbfn.drawn_roads import ragged
from tests.dpbfn.editing import (
    Result,
    drawn,
    in_pixels,
    parts,
    shapes,
    sketch,
    write_table,
)
from tests.dpbfn.support import CRS, degrees, on_map, read, read_lines, write_raster, write_vector

CROSS = [[(-9, 200.5), (409, 200.5)], [(200.5, -9), (200.5, 409)]]


def edit_at_random(result, random, lines, sources):
    """Gives the area of the edit."""
    found, way = lines[sources == "model"], random.integers(8)
    line = found[random.integers(len(found))]
    if way < 3:
        line = sketch(random, lines)
        result.add("roads", line, level=int(random.random() < 0.2), name=f"Road {way}")
    elif way < 5:
        result.add(("roads", "removed")[way - 3], line)
    elif way == 5:
        line = sketch(random, lines).buffer(4)
        result.paint(("road", "not_road")[random.integers(2)], line)
    elif way == 6 and (layer := result.layers["roads"] or result.layers["removed"]):
        line = in_pixels(layer.pop(random.integers(len(layer)))[0])
    else:
        area = line.centroid.buffer(30).envelope
        result.sign_off(area)
        return shapely.union_all([area, *lines[shapely.intersects(lines, area)]])
    return line if random.random() < 0.5 else line.envelope


def assert_same_network(patched, fresh):
    (lines, fields), (expected, wanted) = read_lines(patched), read_lines(fresh)
    assert sorted(degrees(lines).values()) == sorted(degrees(expected).values())
    for number, line in enumerate(expected):
        twin = (apart := shapely.hausdorff_distance(lines, line)).argmin()
        assert apart[twin] < 1.6
        assert all(
            fields[name][twin] == wanted[name][number] for name in ("source", "level", "name")
        )
    ends = [line.coords[end] for end in (0, -1) for line in lines]
    ids = [*fields["from_node"], *fields["to_node"]]
    assert len(set(ends)) == len(set(ids)) == len(set(zip(ends, ids, strict=True)))


@pytest.mark.parametrize("seed", range(2))
def test_patches_give_the_network_that_deriving_gives(seed, tmp_path):
    random, result = np.random.default_rng(seed), Result(tmp_path, ragged(seed, 700))
    stored = result.export()
    for _ in range(6):
        lines, fields = read_lines(stored)
        area = edit_at_random(result, random, in_pixels(lines), fields["source"])
        stored, _ = result.patched(stored, area)
        assert_same_network(stored, result.export())


def test_a_change_that_reaches_further_than_was_said_is_still_patched_whole(tmp_path):
    result = Result(tmp_path, drawn([[(-9, 100), (1209, 100)]], 1200))
    stored = result.export()
    result.add("removed", LineString([(0, 100), (1000, 100)]))
    assert_same_network(result.patched(stored, box(90, 90, 110, 110))[0], result.export())


def test_naming_a_line_replaces_that_line_alone(tmp_path):
    result = Result(tmp_path, ragged(5, 700))
    stored = result.export()
    lines = read_lines(stored)[0]
    line = in_pixels(lines[np.argsort(shapely.length(lines))[len(lines) // 2]])
    result.add("roads", line, name="High Street")
    patched, changes = result.patched(stored, line.envelope)
    assert len(changes.remove_ids) == 1 and shapes(read_lines(patched)[0]) == shapes(lines)
    assert [one.values["name"] for one in changes.add] == ["High Street"]


def test_a_long_slanting_edit_looks_only_at_the_ground_along_it(tmp_path, monkeypatch):
    result, seen = Result(tmp_path, drawn([[(0, 2000), (4000, 2000)]], 4000)), []
    stored, pieces_in = result.export(), centrelines.pieces_in
    monkeypatch.setattr(
        centrelines, "pieces_in", lambda *given: seen.append(given[1]) or pieces_in(*given)
    )
    result.draw((0, 0), (4000, 4000))
    patched, _ = result.patched(stored, LineString([(0, 0), (4000, 4000)]))
    assert sorted(degrees(read_lines(patched)[0]).values()) == [1, 1, 1, 1, 4]
    assert sum(window.width * window.height for window in seen) < 4000**2 / 3


def test_a_line_outside_the_result_is_in_the_network(tmp_path):
    result = Result(tmp_path, drawn(CROSS))
    stored = result.export()
    result.draw((2000, 0), (2100, 0), (2100, 50), name="Far Lane")
    patched, changes = result.patched(stored, box(2000, 0, 2100, 50))
    (added,) = changes.add
    assert added.values["length_m"] == pytest.approx(150, abs=0.1)
    assert_same_network(patched, result.export())


@pytest.mark.parametrize("area", [box(100.5, 80.5, 300.5, 250.5), box(-50, -50, 500, 500)])
def test_signing_off_changes_nothing_and_outlives_another_threshold(area, tmp_path):
    probability = ragged(1)
    probability[90:130, 150:300] = 255
    result = Result(tmp_path, probability)
    result.draw((10, 10), (390, 300), width_m=5)
    result.paint("not_road", box(150, 150, 170, 400))
    lines, mask = result.network()[0], result.mask()
    result.sign_off(area)
    assert shapes(result.network()[0]) == shapes(lines) and (result.mask() == mask).all()
    result.threshold = 0.1
    after, inside = result.network()[0], area.buffer(-1) - box(149, 89, 301, 131)
    assert (result.mask() == mask)[81:250, 101:300].all()
    assert shapely.length(after & inside).sum() == pytest.approx(
        shapely.length(lines & inside).sum()
    )


def test_freezing_covers_only_ground_with_data_that_is_not_settled(tmp_path):
    probability = drawn(CROSS)
    probability[:, 300:] = 255
    result = Result(tmp_path, probability)
    result.paint("reviewed", box(0, 0, 100, 400))
    result.paint("not_road", box(0, 0, 400, 400))
    frozen = jobs.run(Freeze(result.roads(), Area(on_map(box(-99, 150, 999, 250)).wkt)))
    assert in_pixels(shapely.from_wkb(frozen.ground)).equals(box(0, 150, 300, 250))
    roads = in_pixels(shapely.union_all(shapely.from_wkb(frozen.roads)))
    assert roads.equals(box(100, 197, 300, 204) | box(197, 150, 204, 250))
    beyond = jobs.run(Freeze(result.roads(), Area(on_map(box(900, 0, 999, 99)).wkt)))
    assert shapely.from_wkb(beyond.ground).is_empty and not beyond.roads


def test_road_painted_after_a_sign_off_is_found_and_joined(tmp_path):
    result = Result(tmp_path, drawn(CROSS[:1]))
    result.sign_off(box(0, 0, 400, 400))
    result.paint("road", box(100, 204, 107, 300))
    lines, fields = result.network()
    assert sorted(fields["source"]) == ["model", "user", "user"] and parts(lines) == 1


def test_the_mask_is_painted_in_order_and_the_new_kinds_move_no_line(tmp_path):
    result = Result(tmp_path, drawn(CROSS))
    lines = result.network()[0]
    result.paint("cleared", box(0, 190, 50, 210))
    result.paint("frozen", box(0, 180, 20, 220))
    expected = (drawn(CROSS) > 0).astype(int)
    expected[180:220, :20], expected[190:210, :50] = 1, 0
    assert shapes(result.network()[0]) == shapes(lines)
    result.paint("signing", box(150, 150, 250, 250))
    result.draw((30, -9), (30, 409), width_m=4)
    result.draw((-9, 50.5), (409, 50.5), width_m=-3)
    result.draw((-9, 90), (409, 90), in_mask=False)
    expected[:, 28:32] = expected[47:54] = 1
    assert (result.mask() == expected).all()


def test_lines_alone_are_training_labels(tmp_path):
    result = Result(tmp_path, drawn(CROSS))
    result.draw((50, 90), (350, 90), width_m=6, in_mask=False)
    image = write_raster(tmp_path / "image.tif", np.full((400, 400, 3), 90, np.uint8))
    pair = Pair(Imagery(str(image)), corrections=result.roads().corrections)
    for scene in labelled_scenes([pair], 1):
        (block,) = scene.blocks(1000)
        labels = scene.labels(block)
    assert set(np.unique(labels)) == {1, 255}
    assert (labels == 1).sum() == pytest.approx(300 * 6 + 28, abs=6)


def test_odd_lines_are_ordinary_input(image, tmp_path):
    wkts = [
        "MULTILINESTRING Z ((0 0 5, 100 0 5, 100 0 5), (50 -50 1, 50 50 1))",
        *["LINESTRING (100 0, 100 80)"] * 2,
        "LINESTRING (7 7, 7 7)",
        "GEOMETRYCOLLECTION (POINT (1 1), LINESTRING (100 80, 200 80))",
        "POINT (5 5)",
    ]
    lines = ground.reproject(on_map(shapely.force_2d(shapely.from_wkt(wkts))), CRS, "EPSG:4326")
    lines[0] = shapely.force_3d(lines[0], 5)
    roads = write_vector(tmp_path / "mine.gpkg", lines, "EPSG:4326")
    made = dpbfn.extract(image, tmp_path / "out", roads=roads, blank=True)
    found = read_lines(made.roads)[0]
    assert len(found) == 6 and parts(found) == 1
    assert made.length_km == pytest.approx(0.38, abs=0.001)
    assert read(made.mask)[77:83, 100:200].all() and not read(made.mask)[90:].any()


def test_a_curve_is_ordinary_input(image, tmp_path):
    arc = "CIRCULARSTRING (320000 4699900, 320050 4699950, 320100 4699900)"
    (tmp_path / "arc.csv").write_text(f'WKT,name\n"{arc}",Crescent\n')
    made = dpbfn.extract(image, tmp_path / "out", roads=tmp_path / "arc.csv", blank=True)
    assert made.length_km == pytest.approx(0.05 * np.pi, rel=0.002)


def test_openstreetmaps_fields_give_the_level(image, tmp_path):
    rows = [{}, {"bridge": "viaduct"}, {"tunnel": "yes"}, {"layer": "2", "bridge": "yes"}]
    lines = [LineString([(0, 50), (200, 50)])]
    lines += [LineString([(x, 0), (x, 99)]) for x in (30, 60, 90)]
    fields = dict.fromkeys(("layer", "bridge", "tunnel"), object)
    roads = write_table(tmp_path / "osm.gpkg", "ways", on_map(np.array(lines)), fields, rows)
    made = dpbfn.extract(image, tmp_path / "out", roads=roads, blank=True)
    assert read_lines(made.roads)[1]["level"].tolist() == [0, 1, -1, 2]


def test_in_the_corrections_only_level_gives_the_level(tmp_path):
    result = Result(tmp_path, drawn(CROSS[:1]))
    result.fields["bridge"] = object
    result.draw((100, 0), (100, 400), bridge="yes")
    assert parts(result.network()[0]) == 1


def test_a_network_that_is_fed_back_in_comes_out_unchanged(image, town, tmp_path):
    lines = on_map(np.array([LineString([(-50, 10), (600, 500)]), town.lines[0].offset_curve(2)]))
    rows = [{"level": 1, "lanes": 2, "name": "Bypass"}, {}]
    fields = {"level": int, "lanes": int, "name": object}
    roads = write_table(tmp_path / "mine.gpkg", "mine", lines, fields, rows)
    first = dpbfn.extract(image, tmp_path / "first", roads=roads).roads
    (lines, fields), (again, fields_again) = map(
        read_lines, (first, dpbfn.extract(image, tmp_path / "second", roads=first).roads)
    )
    assert set(fields.pop("source")) == {"model", "user"}
    assert set(fields_again.pop("source")) == {"user"} and (lines == again).all()
    np.testing.assert_equal(fields_again, fields)
    with pytest.raises(OutputError, match="would replace"):
        dpbfn.extract(image, tmp_path / "first", roads=first, overwrite=True)


def test_a_file_of_other_things_than_lines_is_refused(image, tmp_path):
    roads = write_vector(tmp_path / "parcels.gpkg", [on_map(box(0, 0, 9, 9))])
    with pytest.raises(InputError, match="holds no lines"):
        dpbfn.extract(image, tmp_path / "out", roads=roads, blank=True)


def traced(result, *waypoints):
    found = jobs.run(Trace(result.roads(), Shape(on_map(LineString(waypoints)).wkt)))
    return in_pixels(shapely.from_wkb(found.wkbs[0]))


def test_a_trace_follows_the_road_through_each_waypoint_with_few_vertices(tmp_path):
    arc = LineString([(200 + 150 * np.cos(a), 50 + 150 * np.sin(a)) for a in np.linspace(0, 3, 60)])
    result = Result(tmp_path, drawn([arc, [(200, 200), (200, 400)]], value=90))
    waypoints = [(350.25, 50.5), (201.5, 201), (51.5, 71.25)]
    line = traced(result, *waypoints)
    assert set(waypoints) <= set(line.coords) and len(line.coords) < 30
    assert line.hausdorff_distance(arc) < 1.5


def test_a_trace_goes_straight_where_there_is_nothing_to_follow(tmp_path):
    result = Result(tmp_path, drawn([[(0, 390), (400, 390)]]))
    assert traced(result, (20, 30), (250, 110), (600, 0)).coords[:] == [
        (20, 30),
        (250, 110),
        (600, 0),
    ]
    with pytest.raises(InputError, match="shorter steps"):
        traced(result, (0, 0), (4000, 0))
    with pytest.raises(InputError, match="two points"):
        traced(result, (5, 5), (5, 5))
