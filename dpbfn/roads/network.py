"""The road network of a result: its found lines, spliced with what the user has decided."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..geo.grid import Array
from ..geo.plane import Plane
from ..geo.vector_writing import FeatureWriter, driver_for
from ..labels.edits import Edits
from ..labels.user_lines import NETWORK_FIELDS
from ..shared import corrections_format as layout
from ..shared.editing import BRIDGED, BY_USER, LENGTH, SOURCE, WIDTH
from ..shared.events import Feedback
from ..shared.outputs import CENTRELINES_LAYER
from . import osm
from .lines import Rows, blended, found_rows, measured
from .noding import TOUCH_M
from .pieces import Piece
from .splice import INFLUENCE_M, TOLERANCE_M, Found, OwnLines, cut_at_nodes, shapes_of, splice


class Splicer:
    """Takes and gives lines in the metres of `plane`."""

    def __init__(self, edits: Edits) -> None:
        self.plane = plane = Plane(edits.grid)
        self.fields: dict[str, Any] = NETWORK_FIELDS | edits.lines.fields
        users = self._long_enough(Rows(edits.lines.lines, edits.lines.values))
        self._values, self.own = users.values, OwnLines(users.lines, users.column(layout.LEVEL))
        self._removed = plane.in_metres(edits.removed)
        self._removed = self._removed[shapely.length(self._removed) > 0]
        self._settled = edits.grid.to_metres(edits.lines.lines[edits.lines.fed_back])
        self._closed = closed_ground(edits)
        self._edits = shapely.STRtree(np.concatenate([users.lines, self._removed, self._closed]))

    def may_change(self, lines: Array) -> Array:
        near = np.zeros(len(lines), bool)
        near[self._edits.query(lines, "dwithin", INFLUENCE_M)[0]] = True
        return near

    def found(self, rows: Rows, feedback: Feedback) -> Rows:
        """What remains of found lines, which are on the map."""
        rows = self._long_enough(rows)
        near = self.may_change(rows.lines)
        changing = rows.where(near)
        found = Found(changing.lines, changing.column(WIDTH), changing.column(BRIDGED, bool))
        parts = splice(
            found, self.own, self._removed, self._closed, settled=self._settled, feedback=feedback
        )
        values = [blended(changing.values, part.origins) for part in parts]
        return Rows.of(rows.where(~near), Rows(shapes_of(parts), values))

    def users(self, pieces: Array, owner: Array) -> Rows:
        """Pieces of the user's lines with their values. Pieces that are equal count once."""
        values = [self._values[line] | {SOURCE: BY_USER} for line in owner]
        keys = zip(shapely.to_wkb(pieces), (tuple(one.values()) for one in values), strict=True)
        once = {key: number for number, key in enumerate(keys)}
        return Rows(pieces, values).where(np.array(sorted(once.values()), int))

    def finished(self, rows: Rows) -> Rows:
        return measured(Rows(self.plane.on_map(rows.lines), rows.values), self.plane.grid)

    def _long_enough(self, rows: Rows) -> Rows:
        lines = self.plane.in_metres(rows.lines)
        return Rows(lines, rows.values).where(shapely.length(lines) > TOUCH_M)


def closed_ground(edits: Edits) -> Array:
    """Signed-off polygons in metres, less the ground around road that was painted on them later."""
    signed, painted = (
        edits.areas.of(layout.SIGNED_OFF, layout.SIGNING),
        edits.areas.of(layout.PAINTED),
    )
    if not len(signed.shapes):
        return signed.shapes
    areas, strokes = (
        shapely.make_valid(edits.grid.to_metres(edits.grid.to_map(one.shapes)), method="structure")
        for one in (signed, painted)
    )
    area, stroke = shapely.STRtree(strokes).query(areas, "dwithin", TOLERANCE_M)
    later = painted.sequence[stroke] > signed.sequence[area]
    for number in np.unique(area[later]):
        # Grown, so that a line on the paint can reach the middle of the road that it joins.
        grown = shapely.buffer(strokes[stroke[later & (area == number)]], 2 * TOLERANCE_M)
        areas[number] -= shapely.union_all(grown)
    return areas[shapely.area(areas) > 0]


def write_network(
    path: Path, batches: Iterable[Sequence[Piece]], edits: Edits, feedback: Feedback
) -> float:
    """Gives the total length in km."""
    splicer, crs, total_m = Splicer(edits), edits.grid.crs, 0.0
    writer: osm.OsmWriter | FeatureWriter
    if path.suffix.lower() == osm.SUFFIX:
        writer = osm.OsmWriter(path, splicer.fields, crs)
    else:
        driver_for(path, osm.SUFFIX)
        writer = FeatureWriter(path, CENTRELINES_LAYER, "LineString", splicer.fields, crs)
    for rows in _network(batches, splicer, feedback):
        writer.add(rows.lines, *([one.get(name) for one in rows.values] for name in splicer.fields))
        total_m += sum(values[LENGTH] for values in rows.values)
    writer.close()
    return total_m / 1000


def _network(
    batches: Iterable[Sequence[Piece]], splicer: Splicer, feedback: Feedback
) -> Iterator[Rows]:
    """Only found lines near the user's work are held back, so memory follows that work alone."""
    grid, held = splicer.plane.grid, []
    for pieces in filter(None, batches):
        rows = found_rows(pieces, grid)
        near = splicer.may_change(grid.to_metres(rows.lines))
        held.append(rows.where(near))
        yield measured(rows.where(~near), grid)
    found = splicer.found(Rows.of(*held), feedback)
    yield splicer.finished(found)
    yield splicer.finished(splicer.users(*cut_at_nodes(splicer.own, found.lines)))
