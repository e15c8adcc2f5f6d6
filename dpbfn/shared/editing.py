"""The requests behind the editor, with their results. Geometries come back as hexadecimal WKB."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from ..inputs import Area, Lines
from .operation import Lane, Request, folders_of
from .results import Files

#: Fields of the network, beside those of the user's lines.
LENGTH, WIDTH, CONFIDENCE, BRIDGED = "length_m", "width_m", "confidence", "bridged"
SOURCE, FROM_NODE, TO_NODE = "source", "from_node", "to_node"
#: The values of `source`.
BY_MODEL, BY_USER = "model", "user"

#: The most ground that can be signed off at a time.
MOST_FROZEN_KM2 = 500

#: Kinds of question about the line that would close a gap. It ends exactly on the network.
GAP, NEAR_MISS = "gap", "near_miss"
#: Kinds of question about a multiline of whole found lines, vertex for vertex.
BRIDGE, FAINT, ISLAND, STUB = "bridge", "faint", "island", "stub"
#: Kinds of question about a node.
STAR, FLYOVER = "star", "flyover"


@dataclass(frozen=True)
class Shape:
    """A point, line or polygon as WKT. With no CRS, it is in that of the imagery."""

    wkt: str
    crs: Optional[str] = None


@dataclass(frozen=True)
class Line:
    """A line of the network. `values` are JSON values by field name; dates are ISO text."""

    wkb: str
    values: dict[str, Any]


@dataclass(frozen=True)
class LineChanges:
    remove_ids: tuple[int, ...]
    add: tuple[Line, ...]


@dataclass(frozen=True)
class Shapes:
    wkbs: tuple[str, ...]


@dataclass(frozen=True)
class Frozen:
    """`ground` is where the result has data, and may be empty. `roads` are polygons on it."""

    ground: str
    roads: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """`kind` is one of the kinds above, and says what `wkb` is. `doubt` runs from 0 to 1."""

    kind: str
    wkb: str
    width_m: float
    doubt: float


@dataclass(frozen=True)
class Questions:
    items: tuple[Question, ...]


@dataclass(frozen=True)
class WarmUpEditing(Request[None]):
    """Load the libraries of the correction tools, so that the first edit is quick too."""

    pipeline = "editing.warm_up"
    lane = Lane.EDITING


@dataclass(frozen=True)
class Roads:
    """All that a mask and a network are derived from."""

    probability: str
    #: By default, the one that the extraction used.
    threshold: Optional[float] = None
    corrections: Optional[str] = None
    #: A file of the user's lines, which count as those in the corrections do.
    user_lines: Optional[Lines] = None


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
class Freeze(Request[Frozen]):
    """The model's road pixels inside `area`, less the ground that is reviewed or signed off.

    Strokes are ignored, so that it does not matter whether one is made before or after.
    """

    pipeline = "editing.freeze"
    lane = Lane.DERIVING

    roads: Roads
    area: Area


@dataclass(frozen=True)
class Trace(Request[Shapes]):
    """The likeliest road through every vertex of `waypoints`, a line."""

    pipeline = "editing.trace"
    lane = Lane.EDITING

    roads: Roads
    waypoints: Shape


@dataclass(frozen=True)
class CheckNetwork(Request[Questions]):
    """What to ask the user about the centrelines in `lines`, most doubtful first."""

    pipeline = "editing.check_network"
    lane = Lane.EDITING

    roads: Roads
    lines: str
