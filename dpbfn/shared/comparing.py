"""The request that compares found roads with a road layer, and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from ..inputs import Lines
from .operation import Request, folders_of

#: The field that says what became of a compared line, and its values.
STATUS = "status"
MATCHED, NEW, NOT_SEEN = "matched", "new", "not seen"


@dataclass(frozen=True)
class Comparison:
    output: str
    matched_km: float
    new_km: float
    not_seen_km: float


@dataclass(frozen=True)
class Compare(Request[Comparison]):
    """`coverage`, a mask or probability raster, limits "not seen" to ground that was looked at."""

    pipeline = "compare.compare"

    found: Lines
    existing: Lines
    output: str
    tolerance_m: float = 5.0
    coverage: Optional[str] = None
    overwrite: bool = False

    @property
    def output_folders(self) -> list[Path]:
        return folders_of(self.output)
