"""The lines that the user sees: their own, and the found ones of the chosen result."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import QgsFeature, QgsFeatureRequest, QgsGeometry, QgsPointXY, QgsRectangle

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.editing import BY_USER, SOURCE, WIDTH
from ..layers.geometry import reprojected
from ..layers.imagery import ground_of
from ..project.corrections import Corrections
from ..project.corrections_file import plain
from ..project.records import CENTRELINES, Result
from .bench import Workbench
from .roads import Nearby, Road, Ruler

#: A street goes on through a junction along the arm that turns least, up to this.
STREET_BEND_DEGREES = 35
MOST_STREET_LINES = 2000


class Network:
    """Shapes and distances are in the imagery's CRS."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def ruler(self, near: QgsGeometry) -> Ruler:
        return Ruler(ground_of(self._bench.needs_imagery(), near))

    def within(self, box: QgsRectangle) -> list[Road]:
        result = self._bench.result
        return self.own(box) + (self.found(box, result) if result else [])

    def own(self, box: QgsRectangle, table: str = layout.ROADS_LAYER) -> list[Road]:
        if (corrections := self._bench.corrections) is None:
            return []
        crs = self._bench.needs_imagery().crs()
        there = reprojected(QgsGeometry.fromRect(box), crs, corrections.crs).boundingBox()
        return [
            self.road_of(feature, corrections)
            for feature in corrections.features(table, QgsFeatureRequest(there))
            if feature.geometry().length() > 0
        ]

    def road_of(self, feature: QgsFeature, corrections: Corrections) -> Road:
        crs = self._bench.needs_imagery().crs()
        shape = reprojected(feature.geometry(), corrections.crs, crs)
        values = {name: plain(value) for name, value in feature.attributeMap().items()}
        return Road(shape, values, feature)

    def found(self, box: QgsRectangle, result: Result) -> list[Road]:
        if CENTRELINES not in result.files:
            return []
        layer, crs = self._bench.store.lines(result), self._bench.needs_imagery().crs()
        there = reprojected(QgsGeometry.fromRect(box), crs, layer.crs()).boundingBox()
        source = layer.fields().indexOf(SOURCE)
        request = QgsFeatureRequest(there)
        if layer.crs() != crs:
            request = QgsFeatureRequest(box).setDestinationCrs(crs, layer.transformContext())
        roads = [
            Road(feature.geometry(), {layout.WIDTH: plain(feature[WIDTH])})
            for feature in layer.dataProvider().getFeatures(request)
            if source < 0 or feature[source] != BY_USER
        ]
        if not roads or self._bench.refresher.has_current_lines(result):
            return roads
        return self._unedited(roads)

    def near(self, point: QgsPointXY, reach: float) -> list[Road]:
        """The nearest first; of equally near ones, the user's, and of those the highest."""
        box = QgsRectangle.fromCenterAndSize(point, 2 * reach, 2 * reach)
        roads = [road for road in self.within(box) if road.distance(point) <= reach]
        return sorted(roads, key=lambda road: (road.distance(point), -road.level))

    def at(self, point: QgsPointXY) -> list[Road]:
        return self.near(point, self.ruler(QgsGeometry.fromPointXY(point)).touching)

    def around(self, roads: Iterable[Road], margin: float = 0) -> list[Road]:
        """The other lines whose box meets that of one of these."""
        roads = list(roads)
        keys, found = {road.key for road in roads}, {}
        for road in roads:
            box = road.shape.boundingBox().buffered(margin)
            found.update({other.key: other for other in self.within(box) if other.key not in keys})
        return list(found.values())

    def street(self, road: Road) -> list[Road]:
        """The road and its continuations, straight on through junctions, under one name or none."""
        ruler, street = self.ruler(road.shape), {road.key: road}
        name = road.values.get(layout.NAME)
        for node in road.ends:
            last = road
            while len(street) < MOST_STREET_LINES:
                arms = [one for one in self.at(node) if one.key != last.key]
                onward = [
                    (ruler.bend(last, arm, node), arm)
                    for arm in arms
                    if ruler.ends_at(arm, node) and arm.values.get(layout.NAME) in (None, name)
                ]
                bend, arm = min(onward, key=lambda one: one[0], default=(180, None))
                if (
                    arm is None
                    or arm.key in street
                    or (len(arms) > 1 and bend > STREET_BEND_DEGREES)
                ):
                    break
                street[arm.key] = last = arm
                node = max(arm.ends, key=node.distance)
        return list(street.values())

    def _unedited(self, found: list[Road]) -> list[Road]:
        """The stored network lags a moment behind the edits."""
        pairs = [[road.at(share * road.shape.length()) for share in (0.31, 0.67)] for road in found]
        places = QgsGeometry.fromMultiPointXY([place for pair in pairs for place in pair])
        ruler = self.ruler(places)
        box = places.boundingBox().buffered(ruler.touching)
        taken = Nearby(self.own(box) + self.own(box, layout.REMOVED_LAYER), ruler)
        return [road for road, pair in zip(found, pairs) if not all(map(taken.passing, pair))]
