"""Which found lines become offers. Coordinates are metres."""

import numpy as np
import pytest
from shapely import LineString

from dpbfn.inputs import Lines
from dpbfn.roads.lines import Rows, found_values
from dpbfn.roads.updating.layer import RoadLayer, Schema, read_lines
from dpbfn.roads.updating.offers import offers
from dpbfn.shared.events import Feedback
from tests.dpbfn.support import write_vector

ROAD = [(0, 0), (600, 0)]


@pytest.fixture
def layer_of(tmp_path):
    def make(*lines, **fields):
        source = Lines(str(write_vector(tmp_path / "r.gpkg", shapes(lines), **fields)))
        return RoadLayer(Schema(source), read_lines(source), lambda lines: lines)

    return make


def shapes(lines):
    return np.array([LineString(line) for line in lines], object)


def offered(layer, *lines, removed=(), faint=()):
    """Each offer's two ends. `faint` lines are found too, with less probability."""
    values = [found_values(6, 0.97, False)] * len(lines) + [found_values(6, 0.6, False)] * len(
        faint
    )
    rows = offers(Rows(shapes([*lines, *faint]), values), layer, shapes(removed), Feedback())
    return [sorted(map(tuple, np.round(line.coords)[[0, -1]].tolist())) for line in rows.lines]


def test_a_street_goes_straight_on_through_junctions_and_loses_its_driveways(layer_of):
    found = [[(0, 3), (300, 3)], [(300, 3), (600, 3)], [(300, 3), (300, 100)]]
    found += [[(300, 100), (300, 200)], [(300, 200), (300, 300)]]
    found += [[(300, 100), (320, 100)], [(300, 200), (450, 200)]]
    assert offered(layer_of(ROAD), *found) == [[(300, 0), (300, 300)], [(300, 200), (450, 200)]]


@pytest.mark.parametrize(("oneway", "count"), [("no", 0), ("yes", 1)])
def test_a_second_carriageway_is_offered_only_beside_a_one_way_line(layer_of, oneway, count):
    other = [(0, 1), (30, 16), (570, 16), (600, 1)]
    assert len(offered(layer_of(ROAD, oneway=[oneway]), [(0, 1), (600, 1)], other)) == count


def test_a_side_street_of_the_second_carriageway_reaches_the_layers_line(layer_of):
    found = [ROAD, [(0, 16), (300, 16)], [(300, 16), (600, 16)], [(300, 16), (300, 200)]]
    assert offered(layer_of(ROAD), *found) == [[(300, 0), (300, 200)]]


def test_a_street_is_bent_to_a_dead_end_beside_it_and_no_sliver_is_offered(layer_of):
    found = [[(300, 0), (300, 100)], [(300, 100), (300, 200)], [(300, 100), (400, 100)]]
    layer = layer_of(ROAD, [(311, 100), (400, 100)])
    network = Rows(shapes([ROAD, *found]), [found_values(3, 0.97, False)] * 4)
    (street,) = offers(network, layer, shapes([]), Feedback()).lines
    assert (311, 100) in street.coords and street.length > 200


def test_a_cycleway_is_not_offered_but_a_street_between_pavements_is(layer_of):
    ways = [[(x, 0), (x, 200)] for x in (101, 295, 305)]
    layer = layer_of(ROAD, *ways, highway=["primary", "cycleway", "footway", "footway"])
    found = [[(x, 0), (x, 250)] for x in (100, 300)]
    assert offered(layer, ROAD, *found) == [[(300, 0), (300, 250)]]


def test_a_street_that_was_added_with_no_class_counts_as_a_road(layer_of):
    layer = layer_of(ROAD, [(300, 0), (300, 200)], highway=["primary", ""])
    assert offered(layer, ROAD, [(305, 100), (500, 100)]) == [[(300, 100), (500, 100)]]


def test_a_rejected_street_and_a_faint_island_are_not_offered(layer_of):
    streets, island = [[(x, 0), (x, 200)] for x in (100, 300)], [(400, 100), (550, 100)]
    left = offered(layer_of(ROAD), ROAD, *streets, removed=[[(102, 0), (102, 200)]], faint=[island])
    assert left == [[(300, 0), (300, 200)]]


def test_nothing_is_offered_where_nothing_is_found(layer_of):
    assert offered(layer_of(ROAD)) == [] == offered(layer_of(ROAD), ROAD)


def test_a_layer_tells_whether_it_is_split_at_its_junctions(layer_of):
    side = [(300, 0), (300, 200)]
    assert layer_of([(0, 0), (300, 0)], [(300, 0), (600, 0)], side).splits_at_junctions
    assert not layer_of([(0, 0), (300, 0), (600, 0)], side).splits_at_junctions
    assert not layer_of(ROAD).splits_at_junctions
