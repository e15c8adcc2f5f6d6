"""The splice alone, on lines in metres."""

from functools import cache

import numpy as np
import pytest
import shapely
from shapely import LineString, Point

from dpbfn.roads.splice import Found, OwnLines, cut_at_nodes, shapes_of, splice
from tests.dpbfn.drawn_roads import ragged, vectorised
from tests.dpbfn.editing import parts, shapes, sketch
from tests.dpbfn.support import degrees

MAIN = [[(0, 0), (100, 0)], [(100, 0), (200, 0)]]
TEE = [*MAIN, [(100, 0), (100, 80)]]
CROSS = [*TEE, [(100, -80), (100, 0)]]


def lines_of(paths):
    return np.array([LineString(path) for path in paths], object)


def spliced(found, own, levels=None, removed=(), closed=(), **options):
    """What remains of the found lines, the user's lines in pieces, and each piece's line."""
    found = Found(lines_of(found), np.full(len(found), 7.0), np.zeros(len(found), bool))
    own = OwnLines(lines_of(own), np.array(levels or [0] * len(own)))
    left = shapes_of(splice(found, own, lines_of(removed), np.array(closed, object), **options))
    return left, *cut_at_nodes(own, left)


def same(lines, paths):
    return shapes(shapely.set_precision(lines, 1e-6)) == shapes(lines_of(paths))


@pytest.mark.parametrize("y", [-3, 0.2, 3])
def test_a_covered_line_goes_and_its_side_streets_end_on_the_users_line(y):
    left, own, _ = spliced(CROSS, [[(-20, y), (220, y)]])
    assert same(left, [[(100, y), (100, 80)], [(100, -80), (100, y)]])
    assert same(own, [[(-20, y), (100, y)], [(100, y), (220, y)]])


def test_a_line_that_is_covered_in_part_goes_on_from_the_users_end():
    left, _, _ = spliced([[(0, 0), (200, 0)]], [[(50, 2), (120, 2)]])
    assert same(left, [[(0, 0), (44, 0), (50, 2)], [(120, 2), (126, 0), (200, 0)]])


def test_a_right_angle_stays_and_the_rounded_corner_goes():
    rounded = [(0, 0), (88, 0), (96, 4), (100, 12), (100, 100)]
    left, own, _ = spliced([rounded], [[(0, 0), (100, 0), (100, 100)]])
    assert len(left) == 0 and same(own, [[(0, 0), (100, 0), (100, 100)]])


@pytest.mark.parametrize("rise", [20, 30, 100])
def test_a_shallow_crossing_is_one_node_and_a_slip_road_does_not_bend_the_road(rise):
    left, own, _ = spliced([[(0, 0), (200, 0)]], [[(0, -rise), (200, rise)]])
    assert same(left, MAIN) and len(own) == 2
    assert same(spliced([[(0, 0), (200, 0)]], [[(0, -rise), (100, 0)]])[0], MAIN)


def test_two_carriageways_replace_one_line_and_a_copy_of_one_spares_the_other():
    assert len(spliced(MAIN, [[(0, 4), (200, 4)], [(200, -4), (0, -4)]])[0]) == 0
    pair = [[(0, 0), (200, 0)], [(0, 4), (200, 4)]]
    assert same(spliced(pair, [[(0, -0.6), (200, -0.6)]])[0], pair[1:])
    assert len(spliced(pair, pair[:1], one_for_one=False)[0]) == 0


def test_a_line_that_wavers_between_carriageways_is_no_link_but_a_gap_is_filled():
    pair = [[(-9, 0), (209, 0)], [(-9, 9), (209, 9)]]
    assert len(spliced([[(0, 0), (95, 0), (102, 9), (200, 9)]], pair)[0]) == 0
    halves = [[(0, 0), (96, 0)], [(104, 0), (200, 0)]]
    assert same(spliced([[(0, 0), (200, 0)]], halves)[0], [[(96, 0), (104, 0)]])


def test_the_tolerance_says_how_far_off_a_line_may_run():
    own = [[(0, 9), (200, 9)]]
    assert len(spliced(MAIN, own)[0]) == 2 and len(spliced(MAIN, own, tolerance_m=10)[0]) == 0


@pytest.mark.parametrize("y", [0, 2])
@pytest.mark.parametrize("skew", [0, 9])
def test_a_road_under_a_flyover_is_one_line_even_where_a_junction_was_found(y, skew):
    found = [[(0, 0), (100, 0)], [(100 + skew, 0), (200, 0)], [(100, -80), (100, 0)]]
    found += [[(100 + skew, 0), (100 + skew, 80)]] + [[(100, 0), (109, 0)]] * bool(skew)
    (under,), own, _ = spliced(found, [[(0, y), (200, y)]], [1])
    assert len(own) == 1 and {under.coords[0], under.coords[-1]} == {(100, -80), (100 + skew, 80)}


def test_a_side_street_alone_joins_a_line_of_another_level():
    left, own, _ = spliced(TEE, [[(0, 2), (200, 2)]], [1])
    assert same(left, [[(100, 2), (100, 80)]]) and len(own) == 2


@pytest.mark.parametrize(("level", "pieces"), [(0, 4), (1, 2), (-1, 2)])
def test_the_users_lines_that_cross_join_only_on_one_level(level, pieces):
    across = [(100, -50), (100, 0), (100, 50)]
    assert len(spliced([], [[(0, 0), (100, 0), (200, 0)], across], [0, level])[1]) == pieces


@pytest.mark.parametrize(("y", "networks"), [(0, 1), (0.004, 1), (-0.004, 1), (0.3, 2)])
def test_an_end_that_touches_a_line_joins_it_whatever_the_levels(y, networks):
    assert parts(spliced([], [[(0, 0), (200, 0)], [(70, 50), (70, y)]], [0, 1])[1]) == networks
    assert parts(spliced([], [[(0, 0), (70, 0)], [(70, 50), (70, y)]], [0, 1])[1]) == networks


def test_a_line_joins_itself_where_it_crosses_or_ends_on_itself():
    crossing = [(0, 0), (100, 0), (100, 50), (50, 50), (50, -50)]
    assert sorted(degrees(spliced([], [crossing])[1]).values()) == [1, 1, 4]
    assert sorted(degrees(spliced([], [[*crossing[:-1], (50, 0.003)]])[1]).values()) == [1, 3]


@pytest.mark.parametrize(("y", "networks"), [(1.5, 1), (-1.5, 1), (3, 2)])
def test_a_found_line_is_bent_to_a_dead_end_that_is_close(y, networks):
    left, own, _ = spliced([[(0, 0), (200, 0)]], [[(70, 50), (70, y)]])
    assert parts([*left, *own]) == networks and same(own, [[(70, 50), (70, y)]])


@pytest.mark.parametrize("end", [46, 49, 54])
def test_a_found_dead_end_is_extended_or_trimmed_to_a_new_road(end):
    left, _, _ = spliced([[(70, 0), (70, end)]], [[(0, 50), (200, 50)]])
    assert same(left, [[(70, 0), (70, 50)]])


def test_a_removed_line_stays_away_even_if_found_a_little_aside_and_leaves_no_node():
    (left,), _, _ = spliced(TEE, [], removed=[[(101.5, 0), (101, 77)]])
    assert left.equals(LineString([(0, 0), (200, 0)]))


def test_a_short_link_between_the_users_lines_can_be_removed():
    halves, link = [[(0, 0), (99, 1)], [(101, -1), (200, 0)]], [(99, 1), (101, -1)]
    assert same(spliced([[(0, 0), (200, 0)]], halves)[0], [link])
    assert len(spliced([[(0, 0), (200, 0)]], halves, removed=[link])[0]) == 0


def test_nothing_is_found_on_closed_ground():
    left, _, _ = spliced(TEE, [], closed=[shapely.box(50, -10, 300, 75)])
    assert same(left, [[(0, 0), (50, 0)]])


@cache
def town(number):
    return vectorised(ragged(number))[0]


@pytest.mark.parametrize("seed", range(32))
def test_the_rules_hold_for_any_drawing(seed):
    random, found = np.random.default_rng(seed), town(seed % 4)
    drawn = [sketch(random, found) for _ in range(random.integers(1, 7))]
    levels = [int(random.random() < 0.2) for _ in drawn]
    left, own, owner = spliced(found, drawn, levels)
    every = np.append(left, own)
    level = np.append(np.zeros(len(left)), np.array(levels)[owner])
    nodes = degrees(every)
    for number, line in enumerate(drawn):
        vertices = [xy for piece in own[owner == number] for xy in piece.coords]
        assert [xy for xy in dict.fromkeys(vertices) if xy in line.coords[:]] == line.coords[:]
        assert all(nodes[xy] > 2 for xy in set(vertices) - set(line.coords))
        assert shapely.length(own[owner == number]).sum() == pytest.approx(line.length, abs=0.01)
        beside = shapely.intersection(left, line.buffer(0.5, cap_style="flat"))
        assert shapely.length(beside).max() < 10
    for one, other in shapely.STRtree(every).query(every, "crosses").T:
        place = every[one] & every[other]
        assert level[one] != level[other] or place.distance(every[one].boundary) < 2
    for place in nodes:
        for line in every[shapely.dwithin(every, Point(place), 0.005)]:
            assert place in (line.coords[0], line.coords[-1])

    adopted = list(left[random.random(len(left)) < random.choice([0.1, 0.5, 1])])
    again = spliced(found, drawn + adopted, levels + [0] * len(adopted))
    assert shapes(np.append(*again[:2])) == shapes(every)
    fed_back = spliced(found, list(every), level.tolist(), settled=every)
    assert len(fed_back[0]) == 0 and shapes(fed_back[1]) == shapes(every)

    gone = left[shapely.length(left).argmax()]
    rest = spliced(found, drawn, levels, [gone])[0]
    assert shapely.length(shapely.intersection(rest, gone.buffer(0.5))).max() < 10
