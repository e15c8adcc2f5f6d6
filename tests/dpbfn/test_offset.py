import numpy as np
import pytest
import shapely
from affine import Affine

from dpbfn.geo.grid import Grid
from dpbfn.geo.shapes import covered
from dpbfn.roads.offset import find_offset
from dpbfn.shared.events import Feedback
from tests.dpbfn.support import CRS

SIDE_M = 2000
PLACES = np.random.default_rng(0).uniform(-40, 40, (2, 12)) + np.linspace(100, SIDE_M - 100, 12)
STREETS = shapely.segmentize(
    shapely.linestrings(
        [[(x, 0), (x, SIDE_M)] for x in PLACES[0]] + [[(0, y), (SIDE_M, y)] for y in PLACES[1]]
    ),
    20,
)


def align(shift, lines=STREETS, pixel_m=1.0, certainty=200):
    """`shift` takes points on the imagery to the layer's. Gives the moved lines too."""
    side = round(SIDE_M / pixel_m)
    grid = Grid(CRS, Affine.scale(pixel_m, -pixel_m), side, side, (pixel_m, pixel_m))
    roads = grid.metres_to_pixels(shapely.multipolygons(shapely.buffer(STREETS, 3.5)))
    probability = covered(shapely.make_valid(roads, method="structure"), grid.window) * np.uint8(
        certainty
    )
    layer = shapely.transform(lines, lambda points: points + shift(points))
    return layer, *find_offset(layer, grid, lambda window: window.of(probability), Feedback())


def apart(first, second):
    return np.hypot(*(shapely.get_coordinates(first) - shapely.get_coordinates(second)).T)


@pytest.mark.parametrize("pixel_m", [0.65, 2.0])
def test_an_offset_is_found_to_a_fraction_of_a_metre_and_told(pixel_m):
    layer, shifts, offset = align(lambda _: (4.3, -4.1), pixel_m=pixel_m)
    assert np.median(apart(shifts.onto_imagery(layer), STREETS)) < 0.5
    assert "lie about 6 m north-east of the roads" in offset.describe()


def test_a_varying_offset_is_followed_and_can_be_undone():
    layer, shifts, offset = align(lambda points: (points[:, ::-1] - SIDE_M / 2) / 120)
    on_imagery = shifts.onto_imagery(layer)
    assert np.percentile(apart(on_imagery, STREETS), 90) < 2 and "varying" in offset.describe()
    assert apart(shifts.onto_layer(on_imagery), layer).max() < 0.001


@pytest.mark.parametrize("shift", [(45, 0), (400, 310)])
def test_lines_that_are_too_far_off_are_recognised_even_along_their_streets(shift):
    layer, shifts, offset = align(lambda _: shift)
    assert offset.too_far and not apart(shifts.onto_imagery(layer), layer).any()


@pytest.mark.parametrize(
    ("shift", "options"), [(0, {}), (50, {"certainty": 0}), (6, {"lines": STREETS[:0]})]
)
def test_nothing_is_moved_or_refused_without_evidence(shift, options):
    layer, shifts, offset = align(lambda _: shift, **options)
    assert not offset.is_evident and not apart(shifts.onto_imagery(layer), layer).any()
