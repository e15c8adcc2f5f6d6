"""The request that brings a road layer up to date, and its result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from ..inputs import Area, Imagery, Lines
from .description import BUNDLED
from .offset import Offset
from .operation import Lane, Request
from .results import duration

UPDATE_FILE, LEARNT_FILE = "update.gpkg", "learnt.dpbfn"
NEW_LAYER, NOT_SEEN_LAYER, MERGED_LAYER = "new", "not_seen", "merged"
#: The lines of `new`, in the same order, where the imagery shows them: without the layer's offset.
ON_IMAGERY_LAYER = "on_imagery"


@dataclass(frozen=True)
class Updated:
    output: str
    new_count: int
    new_km: float
    not_seen_count: int
    not_seen_km: float
    offset: Offset
    #: The layer's lines end at each junction, rather than go on through a shared vertex.
    splits_at_junctions: bool
    #: The model that was learnt from the layer, if one was.
    learnt: Optional[str]
    area_km2: float
    seconds: float

    def __str__(self) -> str:
        totals = (
            f"New streets: {self.new_count} ({self.new_km:.2f} km). Stretches not seen: "
            f"{self.not_seen_count} ({self.not_seen_km:.2f} km). It took {duration(self.seconds)} "
            f"for {self.area_km2:.2f} km²."
        )
        if not self.offset.is_evident:
            return totals
        return f"{totals} {self.offset.describe('Your lines')} The new streets are moved to fit."


@dataclass(frozen=True)
class Update(Request[Updated]):
    pipeline = "update.update"

    imagery: Imagery
    roads: Lines
    output_dir: str
    model: str = BUNDLED
    device: str = "auto"
    area: Optional[Area] = None
    learn: bool = True
    #: Lines that were removed there are not offered, and teach the model.
    corrections: Optional[str] = None
    #: Only this layer needs all of `roads` to be read.
    merged: bool = True
    on_imagery: bool = False
    overwrite: bool = False

    @property
    def lane(self) -> Optional[Lane]:  # type: ignore[override]
        """Learning gets a process of its own, which gives its memory back when it ends."""
        return None if self.learn else Lane.MODEL

    @property
    def output_folders(self) -> list[Path]:
        return [Path(self.output_dir)]
