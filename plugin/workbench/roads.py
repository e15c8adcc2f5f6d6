"""A line as the editor handles it, and measures along it. Shapes are in the imagery's CRS."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from qgis.core import QgsFeature, QgsGeometry, QgsPointXY, QgsRectangle, QgsSpatialIndex

from ...dpbfn.inputs import DEFAULT_WIDTH_M
from ...dpbfn.shared import corrections_format as layout
from ..layers.geometry import Ground
from ..project.corrections_file import ID_FIELD

#: Places this near are one place. Snapping and reprojecting err by far less.
TOUCHING_M = 0.002
#: A road's direction at a junction is taken over this length.
HEADING_M = 20


class Road(NamedTuple):
    """`feature` is the stored one, where the line is the user's and has not been changed."""

    shape: QgsGeometry
    values: dict[str, Any]
    feature: QgsFeature | None = None

    @property
    def points(self) -> list[QgsPointXY]:
        return self.shape.asPolyline()

    @property
    def ends(self) -> tuple[QgsPointXY, QgsPointXY]:
        points = self.points
        return points[0], points[-1]

    @property
    def width_m(self) -> float:
        return self.values.get(layout.WIDTH) or DEFAULT_WIDTH_M

    @property
    def level(self) -> int:
        return self.values.get(layout.LEVEL) or 0

    @property
    def key(self) -> bytes:
        """Tells the same line when it is read again."""
        return bytes(self.shape.asWkb())

    def through(self, points: Sequence[QgsPointXY]) -> Road:
        """The same road on another course, where the mask must then show it."""
        kept = [now for before, now in zip([None, *points], points) if not _same(before, now)]
        values = {**self.values, layout.IN_MASK: None}
        return Road(QgsGeometry.fromPolylineXY(kept), values)

    def having(self, values: dict[str, Any]) -> Road:
        shown = {layout.IN_MASK: None} if layout.WIDTH in values else {}
        return Road(self.shape, {**self.values, **shown, **values})

    def reversed(self) -> Road:
        other_way = {layout.FORWARD: layout.REVERSE, layout.REVERSE: layout.FORWARD}
        way = self.values.get(layout.ONEWAY)
        values = {**self.values, layout.ONEWAY: other_way.get(str(way), way)}
        return Road(QgsGeometry.fromPolylineXY(self.points[::-1]), values)

    def locate(self, point: QgsPointXY) -> float:
        """How far along the line its nearest place is, in map units."""
        return self.shape.lineLocatePoint(QgsGeometry.fromPointXY(point))

    def at(self, distance: float) -> QgsPointXY:
        return self.shape.interpolate(min(max(distance, 0), self.shape.length())).asPoint()

    def nearest(self, point: QgsPointXY) -> QgsPointXY:
        return self.foot(point)[0]

    def foot(self, point: QgsPointXY) -> tuple[QgsPointXY, int]:
        """The line's nearest place, and the index of the vertex after it."""
        # With QGIS's own tolerance, a point 0.0001 degrees (11 m) away would count as on the line.
        return self.shape.closestSegmentWithContext(point, 0)[1:3]

    def differs_from(self, other: Road) -> bool:
        """In what the user says of the two. Found lines all differ a little in width."""
        names = {*self.values, *other.values} - {ID_FIELD, layout.WIDTH, layout.IN_MASK}
        return any(self.values.get(name) != other.values.get(name) for name in names)

    def crossings(self, other: Road) -> list[QgsPointXY]:
        shared = self.shape.intersection(other.shape)  # it must outlive the iterator over it
        return [QgsPointXY(vertex) for vertex in shared.vertices()]

    def distance(self, point: QgsPointXY) -> float:
        return point.distance(self.nearest(point))


class Ruler:
    """Map units against metres, around one place."""

    def __init__(self, ground: Ground) -> None:
        self._across_m, self._up_m = ground.across_m, ground.up_m
        self.touching = self.units(TOUCHING_M)

    def units(self, metres: float) -> float:
        return metres / math.sqrt(self._across_m * self._up_m)

    def ends_at(self, road: Road, point: QgsPointXY) -> bool:
        return min(map(point.distance, road.ends)) <= self.touching

    def passes(self, road: Road, point: QgsPointXY) -> bool:
        return road.distance(point) <= self.touching

    def leaving(self, road: Road, node: QgsPointXY) -> Road:
        """The road, turned if need be so that it starts at its end nearest to `node`."""
        first, last = road.ends
        return road if node.distance(first) <= node.distance(last) else road.reversed()

    def bend(self, one: Road, other: Road, node: QgsPointXY) -> float:
        """The turn, in degrees, from one road into the other, where both end at `node`."""
        headings = []
        for road in (one, other):
            ahead = self.leaving(road, node).at(self.units(HEADING_M))
            across, up = ahead.x() - node.x(), ahead.y() - node.y()
            headings.append(math.atan2(up * self._up_m, across * self._across_m))
        return 180 - math.degrees(math.acos(math.cos(headings[0] - headings[1])))

    def cut(self, road: Road, point: QgsPointXY) -> tuple[list[QgsPointXY], list[QgsPointXY]]:
        """The vertices up to the line's nearest place to `point`, and those from there on."""
        points = road.points
        place, after = road.foot(point)
        for index in (after - 1, after):
            if place.distance(points[index]) <= self.touching:
                return points[: index + 1], points[index:]
        return [*points[:after], place], [place, *points[after:]]


class Nearby:
    """Finds lines among many by their place, and gives their positions in `roads`."""

    def __init__(self, roads: Sequence[Road], ruler: Ruler) -> None:
        self._roads, self._ruler, self._index = roads, ruler, QgsSpatialIndex()
        for position, road in enumerate(roads):
            self._index.addFeature(position, road.shape.boundingBox().buffered(ruler.touching))

    def around(self, road: Road, margin_m: float) -> list[int]:
        """Those whose box comes this near to the box of `road`."""
        box = road.shape.boundingBox().buffered(self._ruler.units(margin_m))
        return sorted(self._index.intersects(box))

    def passing(self, point: QgsPointXY) -> list[int]:
        near = sorted(self._index.intersects(QgsRectangle(point, point)))
        return [n for n in near if self._ruler.passes(self._roads[n], point)]

    def ending(self, point: QgsPointXY) -> list[int]:
        return [n for n in self.passing(point) if self._ruler.ends_at(self._roads[n], point)]


def _same(one: QgsPointXY | None, other: QgsPointXY) -> bool:
    return one is not None and (one.x(), one.y()) == (other.x(), other.y())
