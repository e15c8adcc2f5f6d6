"""Widths and polygons from the probability of road surface."""

import numpy as np
import pytest
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter
from shapely import LineString, Point

from dpbfn.geo.grid import Grid
from dpbfn.labels.edits import Edits
from dpbfn.roads import polygons
from dpbfn.roads.source import RoadSource
from dpbfn.shared.events import Feedback
from tests.dpbfn.drawn_roads import drawn, network, through_centre
from tests.dpbfn.support import CRS, TRANSFORM, on_map, read_lines, write_corrections

MAIN, LANE = through_centre(10), LineString([(150.3, 150.3), (120, 320)])


class Paved(RoadSource):
    def __init__(self, probability, surface, pixel_m=1, corrections=None):
        transform = TRANSFORM * Affine.scale(pixel_m)
        grid = Grid(CRS, transform, *probability.shape, (pixel_m, pixel_m))
        reads = (lambda window: window.of(probability), lambda window: window.of(surface))
        super().__init__(Edits(grid, corrections), 0.5, *reads)


def widths_m(source):
    return sorted(piece.width_px * source.grid.pixel_m[0] for piece in network(source)[1])


def polygons_of(source, folder):
    polygons.write_polygons(folder / "polygons.gpkg", source, Feedback())
    return shapely.union_all(read_lines(folder / "polygons.gpkg")[0])


@pytest.mark.parametrize("pixel_m", [1, 0.65])
def test_width_is_the_surfaces_despite_a_car_park_and_a_tree(pixel_m):
    surface = drawn([MAIN], 13, pixel_m=pixel_m) | drawn([LANE], 3.5, pixel_m=pixel_m)
    surface |= drawn([Point(60, 115)], 40, pixel_m=pixel_m)
    surface[drawn([Point(135, 235)], 30, pixel_m=pixel_m) > 0] = 0
    source = Paved(drawn([MAIN, LANE], pixel_m=pixel_m), gaussian_filter(surface, 0.7), pixel_m)
    assert widths_m(source) == pytest.approx([3.5, 13, 13], abs=0.4)


@pytest.mark.parametrize("everywhere", [0, 254, 255])
def test_width_is_the_masks_where_no_kerb_is_seen(everywhere):
    source = Paved(drawn([MAIN]), np.full((300, 300), everywhere, np.uint8))
    assert widths_m(source) == pytest.approx([7], abs=0.4)


def test_two_carriageways_share_one_surface():
    ways = [MAIN.offset_curve(side) for side in (-6, 6)]
    assert widths_m(Paved(drawn(ways), drawn([MAIN], 24))) == pytest.approx([12, 12], abs=0.6)


def test_polygons_follow_the_surface_along_roads_and_lose_none(tmp_path, monkeypatch):
    monkeypatch.setattr(polygons, "POLYGON_PX", 128)
    surface = drawn([MAIN], 13) | drawn([LANE], 4) | drawn([Point(50, 30), Point(220, 150)], 6)
    surface[240:] = 0
    found = polygons_of(Paved(drawn([MAIN, LANE]), surface), tmp_path)
    hidden = LANE.buffer(3.5) & shapely.box(0, 240, 300, 300)
    true = on_map((MAIN.buffer(6.5) | LANE.buffer(2) | hidden) & shapely.box(0, 0, 300, 300))
    assert found.geom_type == "Polygon" and found.hausdorff_distance(true) < 2.5
    assert found.area == pytest.approx(true.area, rel=0.02)


def test_the_users_paint_decides_width_and_polygons(tmp_path):
    strokes = ("road", shapely.box(0, 40, 300, 50)), ("not_road", shapely.box(0, 204, 300, 220))
    road = LineString([(-9, 200), (309, 200)])
    corrections = str(write_corrections(tmp_path / "c.gpkg", *strokes))
    source = Paved(drawn([road], 6), drawn([road], 16), corrections=corrections)
    assert widths_m(source) == pytest.approx([10, 12], abs=0.1)
    true = on_map(shapely.box(0, 40, 300, 50) | shapely.box(0, 192, 300, 204))
    assert polygons_of(source, tmp_path).equals(true)
