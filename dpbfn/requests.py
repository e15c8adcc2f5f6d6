"""The requests for the engine's main operations. `model` is a path, or "bundled".

The requests that only the plugin makes are in `shared`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .inputs import Area, Dataset, Imagery, Lines, Pair
from .shared.description import BUNDLED
from .shared.operation import Lane, Request, folders_of
from .shared.results import Cost, Evaluation, Extraction, Files, LabelSummary, Training

IMAGENET = "imagenet"
#: Above this an extraction is announced with its time and disk space, and can be resumed.
LONG_JOB_KM2 = 100


def is_long_job(area_km2: float, best_quality: bool) -> bool:
    return area_km2 * (2 if best_quality else 1) >= LONG_JOB_KM2


@dataclass(frozen=True)
class Extract(Request[Extraction]):
    pipeline = "extract.extract"
    lane = Lane.MODEL

    imagery: Imagery
    output_dir: str
    model: str = BUNDLED
    device: str = "auto"
    area: Optional[Area] = None
    threshold: Optional[float] = None
    centrelines: bool = True
    polygons: bool = False
    best_quality: bool = False
    corrections: Optional[str] = None
    #: The probability raster of an earlier result, whose ground the new result takes in.
    extends: Optional[str] = None
    #: Run no model, so that the corrections alone are the roads.
    blank: bool = False
    overwrite: bool = False
    #: Where a long job keeps its finished blocks; by default, in `output_dir`.
    resume_dir: Optional[str] = None
    #: The user's own lines. They are in the network as they are, and found lines give way to them.
    roads: Optional[Lines] = None

    @property
    def output_folders(self) -> list[Path]:
        return [Path(self.output_dir)]


@dataclass(frozen=True)
class Estimate(Request[Cost]):
    pipeline = "extract.estimate"
    lane = Lane.MODEL

    extract: Extract


@dataclass(frozen=True)
class ExportDataset(Request[Files]):
    pipeline = "dataset.export_dataset"

    pair: Pair
    output_dir: str
    resolution_m: float = 1.0
    chip_px: int = 512

    @property
    def output_folders(self) -> list[Path]:
        return [Path(self.output_dir)]


@dataclass(frozen=True)
class PreviewLabels(Request[LabelSummary]):
    pipeline = "dataset.preview_labels"

    datasets: tuple[Dataset, ...]
    picture: str
    resolution_m: float = 1.0

    @property
    def output_folders(self) -> list[Path]:
        return folders_of(self.picture)


@dataclass(frozen=True)
class Train(Request[Training]):
    """`start` is "bundled", "imagenet" or a model file. `steps`, if given, replaces `minutes`."""

    pipeline = "train.train"
    low_priority = True

    datasets: tuple[Dataset, ...]
    output: str
    start: str = BUNDLED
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

    @property
    def output_folders(self) -> list[Path]:
        return folders_of(self.output)


@dataclass(frozen=True)
class Evaluate(Request[Evaluation]):
    """Score `model` or, with `masks`, the finished masks that stand in place of the imagery."""

    pipeline = "evaluate.evaluate"

    dataset: Dataset
    model: str = BUNDLED
    masks: bool = False
    #: Where the report and the error maps go, if they are wanted.
    output_dir: Optional[str] = None
    device: str = "auto"
    best_quality: bool = False
    overwrite: bool = False

    @property
    def output_folders(self) -> list[Path]:
        return [Path(self.output_dir)] if self.output_dir else []


@dataclass(frozen=True)
class Explain(Request[Files]):
    pipeline = "explain.explain"

    imagery: Imagery
    output_dir: str
    model: str = BUNDLED
    area: Optional[Area] = None
    device: str = "auto"
    overwrite: bool = False

    @property
    def output_folders(self) -> list[Path]:
        return [Path(self.output_dir)]


@dataclass(frozen=True)
class ExportOnnx(Request[Files]):
    pipeline = "export_onnx.export_onnx"

    output: str
    model: str = BUNDLED
    tile_px: Optional[int] = None
    overwrite: bool = False
    #: The model's fine scale, in place of its coarse one.
    fine: bool = False

    @property
    def output_folders(self) -> list[Path]:
        return folders_of(self.output)
