"""What the edits do to awkward lines, in metres and in degrees."""

import pytest
from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsPointXY

from dpbfn_roads.plugin.layers.geometry import Ground
from dpbfn_roads.plugin.workbench import line_edits
from dpbfn_roads.plugin.workbench.roads import Road, Ruler

RING = [(0, 0), (40, 0), (40, 40), (0, 40), (0, 0)]


class Sheet:
    """Places are given in steps of about a metre."""

    def __init__(self, crs, x, y, step):
        self.x, self.y, self.step = x, y, step
        self.ruler = Ruler(Ground(QgsCoordinateReferenceSystem(crs), self.at(0, 0)))

    def at(self, x, y):
        return QgsPointXY(self.x + x * self.step, self.y + y * self.step)

    def road(self, *points, **values):
        return Road(QgsGeometry.fromPolylineXY([self.at(*point) for point in points]), values)

    def course(self, road):
        steps = (((p.x() - self.x) / self.step, (p.y() - self.y) / self.step) for p in road.points)
        return [(round(x), round(y)) for x, y in steps]

    def courses(self, change):
        return sorted(map(self.course, change.add))


@pytest.fixture(
    params=[("EPSG:32619", 320_000, 4_700_000, 1), ("EPSG:4326", 7, 1, 1e-5)],
    ids=["metres", "degrees"],
)
def sheet(request):
    return Sheet(*request.param)


def test_a_line_is_split_on_itself_and_not_at_the_pointer(sheet):
    road, pointer = sheet.road((0, 0), (100, 0)), sheet.at(50, 4)
    assert not sheet.ruler.passes(road, pointer)
    halves = sheet.courses(line_edits.split(road, pointer, sheet.ruler))
    assert halves == [[(0, 0), (50, 0)], [(50, 0), (100, 0)]]


def test_a_ring_stays_closed_without_its_first_vertex(sheet):
    change = line_edits.without_vertex(sheet.road(*RING), sheet.at(0, 0))
    assert sheet.courses(change) == [[(40, 0), (40, 40), (0, 40), (40, 0)]]


def test_a_ring_is_reshaped_across_its_first_vertex(sheet):
    course = [sheet.at(0, 10), sheet.at(4, 4), sheet.at(10, 0)]
    change = line_edits.reshape(sheet.road(*RING), course, sheet.step, sheet.ruler)
    assert sheet.courses(change) == [[(10, 0), *RING[1:4], (0, 10), (4, 4), (10, 0)]]


def test_shortening_one_arm_leaves_the_street_that_it_met(sheet):
    arm = sheet.road((0, 0), (0, 30), (0, 60))
    street = [sheet.road((-50, 0), (0, 0)), sheet.road((0, 0), (50, 0))]
    change = line_edits.without_vertex(arm, sheet.at(0, 0))
    assert line_edits.with_followers(change, street, sheet.ruler) == ([arm], change.add)


def test_lines_straightened_together_stay_joined(sheet):
    main, side = sheet.road((0, 0), (50, 20), (100, 0)), sheet.road((50, 20), (60, 50), (50, 90))
    change = line_edits.with_followers(line_edits.straighten([main, side]), [], sheet.ruler)
    assert sheet.courses(change) == [[(0, 0), (100, 0)], [(50, 0), (50, 90)]]


def test_a_bridge_leaves_each_arm_its_own_attributes(sheet):
    ends = {"west": (-80, 0), "east": (80, 0), "north": (0, 80), "south": (0, -80)}
    arms = [sheet.road(end, (0, 0), name=name, oneway="yes") for name, end in ends.items()]
    change = line_edits.separate(arms[0], sheet.at(0, 0), arms, [], sheet.ruler)
    lines = [*change.add, *(arm for arm in arms if arm not in change.drop)]
    for name, end in ends.items():
        (line,) = (one for one in lines if end in sheet.course(one))
        way = "yes" if sheet.course(line)[0] == end else "reverse"
        assert (line.values["name"], line.values["oneway"]) == (name, way)
    (bridge,) = (one for one in lines if one.level == 1)
    below = [one for one in lines if one.values["name"] in ("north", "south")]
    assert not any(sheet.ruler.passes(bridge, end) for one in below for end in one.ends)


def test_the_work_on_a_selection_grows_with_its_size_alone(sheet, monkeypatch):
    def reads(count):
        order = sorted(range(count), key=lambda n: n * 37 % count)
        roads = [sheet.road((20 * n, 0), (20 * n + 10, 3), (20 * n + 20, 0)) for n in order]
        sides = [sheet.road((20 * n + 10, 3), (20 * n + 10, 50)) for n in order]
        calls.clear()
        mixed = [road.reversed() if n % 3 == 1 else road for n, road in enumerate(roads)]
        assert all(a.x() < b.x() for a, b in (r.ends for r in line_edits.aligned(mixed, ruler)))
        change = line_edits.with_followers(line_edits.straighten(roads), sides, ruler)
        assert len(change.add) == 2 * count
        return len(calls)

    calls, ruler = [], sheet.ruler
    for name in ("passes", "ends_at"):
        real = getattr(ruler, name)
        monkeypatch.setattr(ruler, name, lambda *two, real=real: calls.append(1) or real(*two))
    assert reads(100) < 2.5 * reads(50)
