"""The requests behind the editor, with their results. Geometries come back as hexadecimal WKB."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Optional

from ..inputs import Area
from .operation import Lane, Request, folders_of
from .results import Files


@dataclass(frozen=True)
class Shape:
    """A point, line or polygon as WKT. With no CRS, it is in that of the imagery."""

    wkt: str
    crs: Optional[str] = None


@dataclass(frozen=True)
class Line:
    wkb: str
    length_m: float
    width_m: float
    confidence: float
    bridged: bool


#: The attributes of a stored centreline, with their types.
LINE_FIELDS = {field.name: field.type for field in fields(Line)[1:]}


@dataclass(frozen=True)
class LineChanges:
    remove_ids: tuple[int, ...]
    add: tuple[Line, ...]


@dataclass(frozen=True)
class Shapes:
    wkbs: tuple[str, ...]


@dataclass(frozen=True)
class Doubt:
    """`kind` is "bridge", "gap" or "faint". `doubt` runs from 0 to 1."""

    kind: str
    wkb: str
    width_m: float
    doubt: float


@dataclass(frozen=True)
class Doubts:
    places: tuple[Doubt, ...]


@dataclass(frozen=True)
class WarmUpEditing(Request[None]):
    """Load the libraries of the correction tools, so that the first edit is quick too."""

    pipeline = "editing.warm_up"
    lane = Lane.EDITING


@dataclass(frozen=True)
class Roads:
    """All that a mask is derived from."""

    probability: str
    #: By default, the one that the extraction used.
    threshold: Optional[float] = None
    corrections: Optional[str] = None


@dataclass(frozen=True)
class Derive(Request[Files]):
    """Write any of the mask, the lines and the polygons, without running the model."""

    pipeline = "derive.derive"
    lane = Lane.DERIVING

    roads: Roads
    mask: Optional[str] = None
    centrelines: Optional[str] = None
    polygons: Optional[str] = None
    overwrite: bool = False

    @property
    def output_folders(self) -> list[Path]:
        return folders_of(self.mask, self.centrelines, self.polygons)


@dataclass(frozen=True)
class RefreshLines(Request[LineChanges]):
    """How the centrelines in `lines` change after an edit inside `area`."""

    pipeline = "editing.refresh_lines"
    lane = Lane.EDITING

    roads: Roads
    lines: str
    area: Area


@dataclass(frozen=True)
class Freeze(Request[Shapes]):
    """The model's road pixels inside `area`, as polygons, where no correction decides them."""

    pipeline = "editing.freeze"
    lane = Lane.EDITING

    roads: Roads
    area: Area


@dataclass(frozen=True)
class Trace(Request[Shapes]):
    """The likeliest road between the two ends of `ends`, a line."""

    pipeline = "editing.trace"
    lane = Lane.EDITING

    roads: Roads
    ends: Shape


@dataclass(frozen=True)
class FindDoubts(Request[Doubts]):
    pipeline = "editing.find_doubts"
    lane = Lane.EDITING

    roads: Roads
    lines: str
