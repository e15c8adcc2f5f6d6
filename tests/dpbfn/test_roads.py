import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import LineString, Point

from dpbfn import jobs, sample
from dpbfn.geo import ground
from dpbfn.geo.grid import Window
from dpbfn.geo.vectors import read_features
from dpbfn.imagery.writing import band_writer
from dpbfn.inputs import Lines
from dpbfn.roads import source as source_module
from dpbfn.roads.source import open_roads
from dpbfn.shared.comparing import Compare
from dpbfn.shared.editing import Derive, Roads
from tests.dpbfn.drawn_roads import drawn, ragged, scores, through_centre, vectorised
from tests.dpbfn.support import degrees, on_map, read_lines, write_vector


@pytest.mark.parametrize("width", [4, 7, 8, 20])
@pytest.mark.parametrize("angle", [0, 17, 45, 90])
def test_a_line_lies_in_the_middle_of_its_road_and_knows_its_width(width, angle):
    true = (
        through_centre(angle)
        if angle % 90
        else shapely.transform(through_centre(angle), lambda xy: xy - 0.3 + width % 2 / 2)
    )
    (line,), (piece,) = vectorised(probability := drawn([true], width))
    inner = line.interpolate(np.linspace(0.1, 0.9, 50), normalized=True)
    assert shapely.distance(inner, true).mean() < 0.25
    assert piece.width_px == pytest.approx(np.count_nonzero(probability) / line.length, abs=0.6)
    assert piece.confidence > 0.99
    assert line.length == pytest.approx((true & shapely.box(0, 0, 300, 300)).length, rel=0.02)


@pytest.mark.parametrize(("first", "second"), [(0, 90), (20, 110), (10, 70), (5, 45), (30, 60)])
@pytest.mark.parametrize("width", [6, 14])
def test_a_crossroads_is_one_node(first, second, width):
    lines, _ = vectorised(drawn([through_centre(first), through_centre(second)], width))
    assert sorted(degrees(lines).values()) == [1, 1, 1, 1, 4]
    assert Point(degrees(lines).most_common(1)[0][0]).distance(Point(150.3, 150.3)) < 2


def test_a_side_road_does_not_bend_the_road_that_it_joins():
    main = LineString([(-9, 100.5), (309, 100.5)])
    lines, _ = vectorised(drawn([main, LineString([(150.5, 100), (150.5, 309)])], 11))
    assert Point(degrees(lines).most_common(1)[0][0]).distance(Point(150.5, 100.5)) < 0.5


def test_roundabouts_and_dual_carriageways_keep_their_shape():
    ring = Point(150, 100).buffer(16).exterior
    arms = [LineString([(-9, 100), (134, 100)]), LineString([(166, 100), (309, 100)])]
    carriageways = [LineString([(-9, y), (309, y)]) for y in (200, 211)]
    lines, _ = vectorised(drawn([ring, *arms, *carriageways]))
    assert len(lines) == 6 and sorted(degrees(lines).values()) == [1] * 6 + [3, 3]


def test_spurs_specks_and_the_holes_of_cars_leave_no_lines():
    probability = drawn([through_centre(0)], 24)
    probability[150:153, 30:270:20] = 0
    probability[162:166, 100:106] = probability[20:28, 20:35] = probability[240:270, 200:230] = 254
    assert len(vectorised(probability)[0]) == 1


@pytest.mark.parametrize(
    ("gap_px", "under_it", "bridged"),
    [(18, 0, True), (40, 80, True), (40, 0, False), (150, 120, False), (6, 255, False)],
)
def test_gaps_are_bridged_only_when_short_or_supported(gap_px, under_it, bridged):
    probability = drawn([through_centre(0)])
    probability[140:160, 100 : 100 + gap_px] = under_it
    lines, pieces = vectorised(probability)
    assert sorted(piece.bridged for piece in pieces) == [False, False] + [True] * bridged
    assert list(degrees(lines).values()).count(1) == (2 if bridged else 4)


@pytest.mark.parametrize("pixel_m", [1, 0.65, 0.3])
def test_the_same_ground_gives_the_same_network_in_any_pixels(pixel_m):
    def road(*points, width=7):
        return drawn([LineString(points)], width, pixel_m=pixel_m)

    main, side = [(-9, 100), (309, 130)], [(100, 111), (80, 309)]
    probability = road(*main, width=12) | road(*side)
    probability[:, round(200 / pixel_m) : round(230 / pixel_m)] //= 4  # a shadow, which is bridged
    probability[road((50, 106), (52, 106), width=3) > 0] = 0  # a car
    probability |= road((150, 116), (150, 124), width=4)  # a spur
    probability |= road((200, 30), (212, 30), width=5)  # a speck
    lines, pieces = vectorised(probability, pixel_m)
    assert sorted(degrees(lines).values()) == [1, 1, 1, 2, 2, 3]
    true = shapely.multilinestrings([main, side]) & shapely.box(0, 0, 300, 300)
    assert shapely.multilinestrings(lines).hausdorff_distance(true) < 2
    widths = sorted(piece.width_px * pixel_m for piece in pieces if not piece.bridged)
    assert widths == pytest.approx([7, 12, 12, 12], abs=0.6)


@pytest.mark.parametrize("width", [6, 16])
@pytest.mark.parametrize("slant", [90, 60, 45, 25])
def test_a_line_runs_straight_up_to_no_data_at_any_slant(width, slant):
    road, edge = through_centre(10), through_centre(10 + slant)
    probability = drawn([road], width)
    probability[drawn([edge.offset_curve(-200)], 400) > 0] = 255
    (line,), _ = vectorised(probability)
    assert line.boundary.distance(edge) < 1.5
    assert shapely.distance(shapely.points(line.coords[1:-1]), road).max() < 1.5


def test_a_road_that_stops_short_is_joined_but_parallel_ends_are_not():
    stub = LineString([(150, 164), (150, 309)])
    lines, pieces = vectorised(drawn([through_centre(0), stub]))
    assert sum(piece.bridged for piece in pieces) == 1 and 3 in degrees(lines).values()
    ends = [LineString([(x, -9), (x, 100)]) for x in (100, 114)]
    assert len(vectorised(drawn(ends))[0]) == 2


@pytest.mark.parametrize("seed", range(3))
def test_generated_networks_come_back(seed):
    town = sample.generate(700, seed)
    found = scores(vectorised(town.road * np.uint8(254), block_px=256)[0], town.lines)
    assert found["length_f1"] > 0.99 and found["apls"] > 0.95


def test_the_real_road_lines_come_back(data):
    for path in (data / "formats").glob("*.geojson"):
        lines = ground.reproject(read_lines(path)[0], "EPSG:4326", "EPSG:32611")
        corner = shapely.total_bounds(lines)[:2] - 20
        lines = shapely.transform(lines, lambda xy, corner=corner: xy - corner)
        found = scores(
            vectorised(drawn(lines, 4, 480), bridges=False)[0], shapely.set_precision(lines, 0.01)
        )
        assert found["length_f1"] > 0.99 and found["apls"] > 0.95, (path.name, found)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(90, 300))
def test_block_borders_leave_no_trace_even_in_a_ragged_mask(seed, block_px):
    probability = ragged(seed)
    whole, blocks = vectorised(probability)[0], vectorised(probability, block_px=block_px)[0]
    assert sorted(degrees(blocks).values()) == sorted(degrees(whole).values())
    assert shapely.length(blocks).sum() == pytest.approx(shapely.length(whole).sum(), rel=0.002)


@pytest.mark.parametrize("value", [0, 254, 255])
def test_a_mask_of_one_value_has_no_network(value):
    assert len(vectorised(np.full((200, 200), value, np.uint8))[0]) == 0


def test_comparing_sorts_lines_into_matched_new_and_not_seen(result, tmp_path):
    found = [LineString([(0, 100), (600, 100)]), LineString([(300, 0), (300, 400)])]
    existing = [LineString([(-500, 103), (400, 103)]), LineString([(100, 500), (350, 500)])]
    request = Compare(
        Lines(str(write_vector(tmp_path / "found.gpkg", on_map(np.array(found))))),
        Lines(
            str(
                write_vector(
                    tmp_path / "old.gpkg",
                    ground.reproject(on_map(np.array(existing)), "EPSG:32619", "EPSG:2249"),
                    "EPSG:2249",
                )
            )
        ),
        str(tmp_path / "out.gpkg"),
        coverage=result.mask,
    )
    totals = jobs.run(request)
    # The match runs on for 4 m past the old road's end; the crossing road is new all along.
    assert (totals.matched_km, totals.new_km, totals.not_seen_km) == pytest.approx(
        (0.404, 0.596, 0.25), abs=0.001
    )
    assert sorted(read_lines(totals.output)[1]["status"]) == ["matched", "new", "new", "not seen"]


def test_the_gaps_of_a_vast_result_are_not_read(result, tmp_path, monkeypatch):
    with open_roads(Roads(result.probability)) as small:
        grid, probability = small.grid, small.read_probability(small.grid.window)
    vast, places = grid.cut(Window(0, 0, 33_000, 33_000)), (0, 20_300)
    with band_writer(path := tmp_path / "probability.tif", vast, fraction=True) as write:
        for place in places:
            write(grid.window.shifted(place, place), probability)
    read, windows = source_module._read, []
    monkeypatch.setattr(source_module, "_read", lambda *a: windows.append(a[-1]) or read(*a))
    jobs.run(Derive(Roads(str(path)), centrelines=str(tmp_path / "lines.gpkg")))
    length_m = read_features(str(tmp_path / "lines.gpkg")).fields["length_m"].sum()
    assert length_m == pytest.approx(2000 * result.length_km, rel=0.03) and len(windows) < 12
