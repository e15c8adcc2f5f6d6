"""The questions about a network."""

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, box

from tests.dpbfn.drawn_roads import ragged
from tests.dpbfn.editing import Result, drawn, parts, shapes

MAIN = [(-9, 200), (409, 200)]


def kinds(result):
    return sorted(kind for kind, _ in result.questions())


@pytest.mark.parametrize(
    "roads",
    [
        [[(-9, 200), (140, 200)], [(250, 200), (409, 200)]],
        [[(-9, 100), (100, 140)], [(270, 208), (409, 264)]],
        [MAIN, [(200, -9), (200, 145)]],
    ],
)
def test_a_gap_is_closed_by_its_own_line(roads, tmp_path):
    result = Result(tmp_path, drawn(roads))
    ((kind, line),) = result.questions()
    assert kind == "gap" and parts(result.network()[0]) == 2
    result.add("roads", line)
    assert parts(result.network()[0]) == 1 and kinds(result) == []


@pytest.mark.parametrize("answer", ["checked", "removed", "not_road", "signed_off"])
def test_what_is_decided_is_not_asked_again(answer, tmp_path):
    result = Result(tmp_path, drawn([[(-9, 200), (140, 200)], [(250, 200), (409, 200)]]))
    ((kind, line),) = result.questions()
    if answer in result.layers:
        result.add(answer, line, kind=kind)
    else:
        result.paint(answer, box(170, 150, 220, 250))
    assert kinds(result) == []


def test_a_users_end_that_stops_short_is_a_near_miss(tmp_path):
    result = Result(tmp_path, drawn([MAIN]))
    result.draw((100, 50), (100, 195))
    result.draw((300, 192), (390, 192))
    ((kind, line),) = result.questions()
    assert kind == "near_miss" and line.length == pytest.approx(5, abs=0.6)
    result.add("roads", line)
    assert parts(result.network()[0]) == 2


def test_a_broken_railway_through_junctions_is_one_question(tmp_path):
    railway = drawn([MAIN], value=150)
    railway[:, 170:215] = 0
    railway[:, 300:320] = drawn([MAIN])[:, 300:320]
    streets = drawn([[(x, -9), (x, 409)] for x in (60, 120, 290, 330)])
    result = Result(tmp_path, np.maximum(railway, streets))
    ((kind, lines),) = result.questions()
    assert kind == "faint" and lines.length > 290 and box(-1, 195, 401, 205).covers(lines)
    result.add("checked", lines, kind=kind)
    assert "faint" not in kinds(result)


def test_islands_stubs_and_bridges_are_asked_about_but_not_the_users(tmp_path):
    probability = drawn(
        [MAIN, [(100, 40), (160, 40)], [(300, 200), (300, 217)], [(9, -9), (9, 40)]]
    )
    probability[:, 50:56] = probability[:, 200:206] = 0
    result = Result(tmp_path, probability)
    assert kinds(result) == ["bridge", "island", "stub"]
    for _, lines in result.questions():
        result.add("roads", lines)
    assert kinds(result) == []


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([[(200, -9), (200, 409)]], []),
        ([[(-9, 80), (409, 320)]], ["flyover"]),
        ([[(200, -9), (200, 409)], [(-9, 220), (409, 220)]], ["flyover"] * 2),
        ([[(80, -9), (320, 409)], [(320, -9), (80, 409)]], ["star"]),
    ],
)
def test_stars_and_likely_flyovers_are_asked_about(others, expected, tmp_path):
    result = Result(tmp_path, drawn([MAIN, *others]))
    questions = result.questions()
    assert [kind for kind, _ in questions] == expected
    for kind, node in questions:
        assert node.distance(Point(200, 210)) < 12
        result.add("checked", node, kind=kind)
    assert kinds(result) == []


@pytest.mark.parametrize("seed", range(3))
def test_questions_hold_whole_found_lines_once_and_gaps_end_on_the_network(seed, tmp_path):
    result = Result(tmp_path, ragged(seed, 600))
    result.threshold = 0.7
    result.add("roads", LineString([(0, 0), (500, 600)]))
    (lines, fields), questions = result.network(), result.questions()
    asked = shapes([line for _, shape in questions for line in getattr(shape, "geoms", ())])
    assert asked and len(set(asked)) == len(asked)
    assert set(asked) <= set(shapes(lines[fields["source"] == "model"]))
    for kind, shape in questions:
        if kind in ("gap", "near_miss"):
            assert shapely.distance(shape.boundary.geoms, shapely.union_all(lines)).max() < 1e-6
