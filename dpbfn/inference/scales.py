"""Chooses a model's scale from the imagery, so that the user need not."""

from __future__ import annotations

from collections.abc import Iterable
from statistics import median_high

from ..imagery import placement
from ..imagery.opening import grid_of, open_raster, reading
from ..inputs import Area, Imagery, Pair
from ..model.file import Model


def model_for(model: Model, imagery: Imagery, area: Area | None = None) -> Model:
    """The ordinary model of one scale that sees this imagery."""
    return model_for_pairs(model, [Pair(imagery, area=area)])


def model_for_pairs(model: Model, pairs: Iterable[Pair]) -> Model:
    """One scale for a whole dataset: that of most of its images."""
    if model.description.fine is None:
        return model
    sizes = [pixel_size_m(pair.imagery, pair.area) for pair in pairs]
    return model.for_pixels(median_high(sizes or [model.description.resolution_m]))


def pixel_size_m(imagery: Imagery, area: Area | None = None) -> float:
    """On the ground, as `Scene` finds it: the same for all views that share a grid."""
    with reading(imagery.label), open_raster(imagery.path, imagery.label) as dataset:
        source = grid_of(dataset, imagery.label, imagery.crs, imagery.pixel_size_m)
    source = placement.localised(source, placement.region_of(source, area, imagery.label))
    return float(1000 * source.pixel_km2**0.5)
