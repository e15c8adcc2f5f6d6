"""Probability rasters drawn from known roads, and the lines that come back from them."""

import numpy as np
import rasterio.features
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter
from shapely import LineString

from dpbfn.evaluation.network import NetworkTally
from dpbfn.geo.grid import Grid
from dpbfn.roads.centrelines import network_of
from dpbfn.roads.lines import in_pixels
from dpbfn.roads.source import RoadSource
from dpbfn.shared.events import Feedback


def drawn(lines, width=7, size=300, pixel_m=1):
    shapes = shapely.transform(shapely.buffer(lines, width / 2), lambda xy: xy / pixel_m)
    shape = (round(size / pixel_m),) * 2
    return rasterio.features.rasterize(shapes, shape, default_value=254, dtype="uint8")


def source_of(probability, pixel_m=1):
    return RoadSource.of_array(
        Grid(None, Affine.identity(), *probability.shape[::-1], (pixel_m, pixel_m)), probability
    )


def vectorised(probability, pixel_m=1, **options):
    """The lines in metres, and the pieces."""
    return network(source_of(probability, pixel_m), **options)


def network(source, **options):
    pieces = [piece for batch in network_of(source, Feedback(), **options) for piece in batch]
    return shapely.transform(in_pixels(pieces), lambda xy: xy * source.grid.pixel_m), pieces


def scores(found, truth):
    tally = NetworkTally()
    tally.add(found, shapely.get_parts(shapely.line_merge(shapely.union_all(truth))))
    return tally.scores()


def through_centre(angle):
    step = 400 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    return LineString([150.3 - step, 150.3 + step])


def ragged(seed, size=400, streets=7):
    """Streets at random, under enough noise to break them and to add false ones."""
    random = np.random.default_rng(seed)
    lines = [LineString(random.uniform(-50, size + 50, (3, 2))) for _ in range(streets)]
    noise = 900 * gaussian_filter(random.normal(size=(size, size)), 4)
    return (gaussian_filter(drawn(lines, 8, size), 1.5) + noise).clip(0, 254).astype(np.uint8)
