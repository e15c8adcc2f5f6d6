"""Weak evidence, roundabouts, carriageways and near misses: the network, and not just the mask."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from shapely import LineString, Point
from shapely.affinity import rotate

from dpbfn.geo.grid import Grid
from dpbfn.labels.edits import Edits
from dpbfn.roads.centrelines import INFLUENCE_M
from dpbfn.roads.cleaning import prune_faint
from dpbfn.roads.graph import Edge, Graph
from dpbfn.roads.rasters import Raster
from dpbfn.roads.source import RoadSource
from tests.dpbfn.drawn_roads import drawn, network, ragged, through_centre, vectorised
from tests.dpbfn.support import CRS, TRANSFORM, degrees, write_corrections

CENTRE = Point(150.3, 150.3)
BEND = LineString([(x, 150 - 25 * np.tanh((x - 150) / 30)) for x in range(-10, 311, 2)])


def fading(road, level, start=115, stop=185, pixel_m=1):
    probability = drawn([road], pixel_m=pixel_m)
    faded = probability[:, round(start / pixel_m) : round(stop / pixel_m)]
    faded[:] = np.minimum(faded, level)
    return gaussian_filter(probability, 1 / pixel_m)


def junctions(lines):
    return sorted(degree for degree in degrees(lines).values() if degree > 2)


@pytest.mark.parametrize("pixel_m", [1, 0.65])
def test_weak_evidence_is_followed_round_a_bend_between_sure_roads(pixel_m):
    lines, pieces = vectorised(fading(BEND, 65, pixel_m=pixel_m), pixel_m)
    assert sorted(piece.bridged for piece in pieces) == [False, False, True]
    assert sorted(degrees(lines).values()) == [1, 1, 2, 2]
    assert shapely.distance(shapely.points(shapely.get_coordinates(lines)), BEND).max() < 3.5


def test_a_long_trail_is_the_same_from_each_block_that_it_crosses():
    probability = np.pad(fading(BEND, 65), ((0, 0), (0, 280)))
    whole, blocks = (vectorised(probability, block_px=side)[0] for side in (600, 97))
    assert len(blocks) == len(whole) == 3
    assert shapely.hausdorff_distance(*map(shapely.multilinestrings, (whole, blocks))) < 0.5


def test_weak_evidence_is_not_followed_between_faint_roads_or_to_nowhere():
    for probability in (np.minimum(fading(BEND, 65), 150), fading(BEND, 65, stop=300)):
        assert not any(piece.bridged for piece in vectorised(probability)[1])


def test_weak_evidence_is_not_followed_across_the_users_paint(tmp_path):
    probability = fading(BEND, 110)
    grid = Grid(CRS, TRANSFORM, 300, 300, (1, 1))
    paint = write_corrections(tmp_path / "c.gpkg", ("not_road", shapely.box(150, 0, 151, 300)))
    for corrections, bridges in ((None, 1), (str(paint), 0)):
        source = RoadSource(Edits(grid, corrections), 0.5, lambda window: window.of(probability))
        assert sum(piece.bridged for piece in network(source)[1]) == bridges


def test_a_road_that_narrows_and_turns_keeps_its_end():
    wide, narrow = LineString([(-9, 100), (150, 100)]), LineString([(150, 100), (150, 128)])
    (line,), _ = vectorised(drawn([wide], 12) | drawn([narrow], 6))
    assert line.boundary.distance(Point(150, 128)) < 3


def test_two_bridges_to_a_pruned_fragment_leave_no_hairpin():
    graph, level = Graph(), 127
    for points, bridged in (
        ([(0, 10), (100, 10)], False),
        ([(0, 20), (100, 20)], False),
        ([(100, 10), (120, 15)], True),
        ([(100, 20), (120, 15)], True),
        ([(120, 15), (130, 15)], False),
    ):
        graph.add(Edge(np.array(points, float), bridged))
    prune_faint(graph, Raster(np.full((30, 140), level, np.uint8), 1), level)
    assert [edge.length for edge in graph] == [100, 100]


@pytest.mark.parametrize("pixel_m", [1, 0.65])
@pytest.mark.parametrize(
    "arms", [(0, 90, 180, 270), (20, 140, 260), (35, 125, 215, 305), (10, 190)]
)
def test_a_small_roundabout_stays_a_ring(arms, pixel_m):
    ring = CENTRE.buffer(7).exterior
    roads = [rotate(LineString([(157.3, 150.3), (400, 150.3)]), angle, CENTRE) for angle in arms]
    lines, _ = vectorised(drawn([ring, *roads], pixel_m=pixel_m), pixel_m)
    assert junctions(lines) == [3] * len(arms)
    (inside,) = shapely.polygonize(lines).geoms
    assert inside.exterior.hausdorff_distance(ring) < 2.5


def test_the_round_shadow_of_a_tree_is_no_roundabout():
    probability = drawn([through_centre(20)], 16)
    probability[drawn([CENTRE], 6) > 0] = 0
    assert len(vectorised(probability)[0]) == 1


@pytest.mark.parametrize(("angle", "pixel_m"), [(0, 1), (25, 1), (50, 0.65)])
@pytest.mark.parametrize(
    ("touching_m", "street", "expected"),
    [(12, None, []), (35, None, []), (0, (-200, 200), [4, 4]), (20, (0, 200), [3, 4])],
)
def test_carriageways_that_touch_stay_two(angle, pixel_m, touching_m, street, expected):
    def line(*points):
        return rotate(LineString(np.add(points, 150.3)), angle, CENTRE)

    ways = [line((-300, y), (300, y)) for y in (-5.5, 5.5)]
    others = [line((-touching_m / 2, 0), (touching_m / 2, 0))] if touching_m else []
    others += [line((0, street[0]), (0, street[1]))] if street else []
    lines, _ = vectorised(drawn([*ways, *others], pixel_m=pixel_m), pixel_m)
    assert junctions(lines) == expected
    for way in ways:
        middle = shapely.points(shapely.segmentize(way & CENTRE.buffer(60), 2).coords)
        assert shapely.distance(middle, shapely.multilinestrings(lines)).max() < 1.5


@pytest.mark.parametrize("apart_m", [35, 45, 70])
def test_carriageways_that_touch_again_and_again_stay_two(apart_m):
    main = through_centre(15)
    ways = [main.offset_curve(side) for side in (-5.5, 5.5)]
    touches = shapely.buffer(main.interpolate(400 + apart_m * np.arange(-1, 2)), 3)
    lines, _ = vectorised(drawn([*ways, *touches]))
    assert len(lines) == 2 and lines[0].distance(lines[1]) > 7


@settings(max_examples=15)
@given(st.integers(0, 9999), st.sampled_from([1, 0.65, 0.4]), st.integers(150, 400))
def test_no_end_lies_within_a_metre_of_a_line_without_joining_it(seed, pixel_m, block_px):
    lines, _ = vectorised(ragged(seed, 300, 12), pixel_m, block_px=block_px)
    ends = list(degrees(lines))
    for end, line in shapely.STRtree(lines).query(shapely.points(ends), "dwithin", 1).T:
        assert ends[end] in (lines[line].coords[0], lines[line].coords[-1])


@pytest.mark.parametrize("seed", range(3))
def test_an_edit_changes_no_line_beyond_the_stated_distance(seed):
    probability = ragged(seed, 700, 12)
    before = shapely.multilinestrings(vectorised(probability)[0])
    probability[:, :100] = 0
    after = shapely.multilinestrings(vectorised(probability)[0])
    far = shapely.box(100 + INFLUENCE_M, 0, 700, 700)
    assert (before & far).length > 1000
    assert (before & far).hausdorff_distance(after & far) < 0.5
