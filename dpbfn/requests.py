"""One request for each operation of the engine. `model` is a path, or None for the bundled one.

Standard library only, Python 3.9: the QGIS plugin imports this module too.
"""

from dataclasses import dataclass
from typing import Optional

from .inputs import Area, Dataset, Imagery, Labels, Pair

MASK_FILE = "mask.tif"
PROBABILITY_FILE = "probability.tif"
ROADS_FILE = "roads.gpkg"
CENTRELINES_LAYER = "centrelines"
POLYGONS_LAYER = "polygons"
COMPARISON_LAYER = "comparison"
IMAGENET = "imagenet"
#: Above this an extraction is announced with its time and disk space, and can be resumed.
LONG_JOB_KM2 = 100


def is_long_job(area_km2: float, best_quality: bool) -> bool:
    return area_km2 * (8 if best_quality else 1) >= LONG_JOB_KM2


@dataclass(frozen=True)
class WarmUp:
    """Load a model, so that the next extraction starts at once."""

    model: Optional[str] = None
    device: str = "auto"


@dataclass(frozen=True)
class WarmUpEditing:
    """Load the libraries of the correction tools, so that the first edit is quick too."""


@dataclass(frozen=True)
class SelfTest:
    """Prove an installation: real predictions through torch and through the usual back end."""


@dataclass(frozen=True)
class Diagnose:
    """Versions and devices, for a bug report."""


@dataclass(frozen=True)
class Extract:
    imagery: Imagery
    output_dir: str
    model: Optional[str] = None
    device: str = "auto"
    area: Optional[Area] = None
    threshold: Optional[float] = None
    centrelines: bool = True
    polygons: bool = False
    best_quality: bool = False
    corrections: Optional[str] = None
    #: The probability raster of an earlier run, whose ground the new result takes in.
    extends: Optional[str] = None
    #: Run no model, so that the corrections alone are the roads.
    blank: bool = False
    overwrite: bool = False
    #: Where a long job keeps its finished blocks; by default, in `output_dir`.
    resume_dir: Optional[str] = None


@dataclass(frozen=True)
class Estimate:
    extract: Extract


@dataclass(frozen=True)
class Roads:
    """All that a mask is derived from."""

    probability: str
    #: By default, the one that the extraction used.
    threshold: Optional[float] = None
    corrections: Optional[str] = None


@dataclass(frozen=True)
class Derive:
    """Write any of the mask, the lines and the polygons, without running the network."""

    roads: Roads
    mask: Optional[str] = None
    centrelines: Optional[str] = None
    polygons: Optional[str] = None
    overwrite: bool = False


@dataclass(frozen=True)
class RefreshLines:
    """How the centrelines in `lines` change after an edit inside `area`."""

    roads: Roads
    lines: str
    area: Area


@dataclass(frozen=True)
class Freeze:
    """The model's road pixels inside `area`, as polygons, where no correction decides them."""

    roads: Roads
    area: Area


@dataclass(frozen=True)
class Trace:
    """The likeliest road between the two ends of `ends`, a line."""

    roads: Roads
    ends: Area


@dataclass(frozen=True)
class FindDoubts:
    roads: Roads
    lines: str


@dataclass(frozen=True)
class Compare:
    """`coverage`, a mask or probability raster, limits "not seen" to ground that was looked at."""

    found: Labels
    existing: Labels
    output: str
    tolerance_m: float = 5.0
    coverage: Optional[str] = None
    overwrite: bool = False


@dataclass(frozen=True)
class ExportDataset:
    pair: Pair
    output_dir: str
    resolution_m: float = 1.0
    chip_px: int = 512


@dataclass(frozen=True)
class PreviewLabels:
    pairs: tuple[Pair, ...]
    picture: str
    resolution_m: float = 1.0


@dataclass(frozen=True)
class Train:
    """`start` is "bundled", "imagenet" or a model file. `steps`, if given, replaces `minutes`."""

    datasets: tuple[Dataset, ...]
    output: str
    start: str = "bundled"
    minutes: float = 10.0
    steps: Optional[int] = None
    validation: tuple[Dataset, ...] = ()
    preset: Optional[str] = None
    dcpa: bool = True
    resolution_m: Optional[float] = None
    device: str = "auto"
    seed: int = 0
    paper_recipe: bool = False
    overwrite: bool = False
    #: Where checkpoints are kept until the end; by default, beside `output`.
    work_dir: Optional[str] = None


@dataclass(frozen=True)
class Evaluate:
    """Score `model` or, with `masks`, the finished masks that stand in place of the imagery."""

    dataset: Dataset
    model: Optional[str] = None
    masks: bool = False
    #: Where the report and the error maps go, if they are wanted.
    output_dir: Optional[str] = None
    device: str = "auto"
    best_quality: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class Explain:
    imagery: Imagery
    output_dir: str
    model: Optional[str] = None
    area: Optional[Area] = None
    device: str = "auto"
    overwrite: bool = False


@dataclass(frozen=True)
class ExportOnnx:
    output: str
    model: Optional[str] = None
    tile_px: Optional[int] = None
    overwrite: bool = False
