"""Descriptions of what a job reads: plain data and file paths."""

from dataclasses import dataclass
from typing import Optional

DEFAULT_WIDTH_M = 7.0
#: In a copy of a user's layer: the id that each feature has in the original.
FEATURE_ID_FIELD = "dpbfn_source_id"


@dataclass(frozen=True)
class BandRange:
    """A closed range of one band's values."""

    band: int
    low: float
    high: float


@dataclass(frozen=True)
class Imagery:
    """A raster that GDAL reads. The optional fields override what the file says."""

    path: str
    crs: Optional[str] = None
    #: Red, green and blue, or one grey band, counted from 1.
    bands: Optional[tuple[int, ...]] = None
    #: Closed ranges of values that mean no-data, in place of the file's no-data value.
    nodata: Optional[tuple[tuple[float, float], ...]] = None
    pixel_size_m: Optional[float] = None
    #: Where the file's corner lies (column, row) in the layer that it was cut from.
    origin_px: tuple[int, int] = (0, 0)
    #: What messages call it, where that is not the path.
    name: Optional[str] = None
    #: Colours that are no-data too. A pixel has a colour if it lies in all of its ranges.
    transparent: tuple[tuple[BandRange, ...], ...] = ()
    #: A band that is 0 where there is no data, though it is not tagged as alpha.
    alpha_band: Optional[int] = None
    zero_is_white: bool = False
    #: Where the file holds only a part of its extent: a coarse copy that holds more of it.
    survey: Optional[str] = None

    @property
    def label(self) -> str:
        return self.name or self.path


@dataclass(frozen=True)
class Area:
    """A polygon as WKT. With no CRS, it is in that of the imagery."""

    wkt: str
    crs: Optional[str] = None

    @classmethod
    def box(cls, left: float, bottom: float, right: float, top: float) -> "Area":
        corners = ((left, bottom), (right, bottom), (right, top), (left, top), (left, bottom))
        return cls(f"POLYGON (({', '.join(f'{x} {y}' for x, y in corners)}))")


@dataclass(frozen=True)
class Classes:
    """Which classes are road, which teach nothing, and which are not road.

    A class is a value of a vector layer's `field`, or a mask's value or colour (#rrggbb).
    OpenStreetMap classes that are not named keep their usual meaning. Other classes that are not
    named are not road, once `road` names any.
    """

    road: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    not_road: tuple[str, ...] = ()
    #: By default `highway` or `fclass`, if it holds OpenStreetMap's classes.
    field: Optional[str] = None

    def __post_init__(self) -> None:
        """A single class, a number or a list will do too."""
        for meaning in ("road", "ignored", "not_road"):
            names = getattr(self, meaning)
            names = names if isinstance(names, (tuple, list, set)) else [names]
            object.__setattr__(self, meaning, tuple(map(str, names)))


@dataclass(frozen=True)
class Labels:
    """A raster mask, or a vector file of lines and polygons."""

    path: str
    crs: Optional[str] = None
    width_m: float = DEFAULT_WIDTH_M
    width_field: Optional[str] = None
    name: Optional[str] = None
    #: By default, the file's only layer, or the one that is plainly the roads.
    layer: Optional[str] = None
    classes: Classes = Classes()

    @property
    def label(self) -> str:
        return self.name or self.path


@dataclass(frozen=True)
class Lines:
    """A vector file of road lines."""

    path: str
    crs: Optional[str] = None
    #: By default, the file's only layer, or the one that is plainly the roads.
    layer: Optional[str] = None
    name: Optional[str] = None
    classes: Classes = Classes()

    @property
    def label(self) -> str:
        return self.name or self.path


@dataclass(frozen=True)
class Pair:
    """Imagery with its labels, which are complete inside `area` (by default, everywhere).

    Corrections lie over the labels, and count outside the area too. With corrections alone,
    their signed-off areas say where the labels are complete.
    """

    imagery: Imagery
    labels: Optional[Labels] = None
    area: Optional[Area] = None
    corrections: Optional[str] = None


@dataclass(frozen=True)
class Dataset:
    """A dataset folder, or explicit pairs. `weight` is its share of the training crops."""

    folder: Optional[str] = None
    pairs: tuple[Pair, ...] = ()
    weight: Optional[float] = None
    pixel_size_m: Optional[float] = None
    #: These are given to each of a folder's `Labels`.
    width_m: float = DEFAULT_WIDTH_M
    width_field: Optional[str] = None
    layer: Optional[str] = None
    classes: Classes = Classes()

    def labels_in(self, path: str) -> Labels:
        return Labels(path, None, self.width_m, self.width_field, None, self.layer, self.classes)
