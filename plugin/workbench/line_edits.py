"""What each edit does to the lines, as geometry alone. Nothing here reads or writes a file."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from qgis.core import QgsGeometry, QgsPointXY

from ...dpbfn.shared import corrections_format as layout
from ...dpbfn.shared.errors import InputError
from ..common import tr
from .roads import Nearby, Road, Ruler

#: A bridge reaches this far to either side of the road beneath, where there is room.
HALF_BRIDGE_M = 12
#: A bridge is moved aside by this, where it would touch the ends of the roads beneath.
CLEARANCE_M = 0.1


class Change(NamedTuple):
    """Lines that leave the network, and lines that enter it as the user's."""

    drop: Sequence[Road] = ()
    add: Sequence[Road] = ()


def joined_at(road: Road, point: QgsPointXY, there: Sequence[Road], ruler: Ruler) -> list[Road]:
    """Of the lines at a point of `road`: itself, and those that join it there."""
    return [
        other
        for other in there
        if other.level == road.level or ruler.ends_at(other, point) or ruler.ends_at(road, point)
    ]


def move(roads: Sequence[Road], point: QgsPointXY, target: QgsPointXY, ruler: Ruler) -> Change:
    """Move a place of these lines, which becomes a vertex of each."""
    moved = []
    for road in roads:
        before, after = ruler.cut(road, point)
        points = [*before, *after[1:]]
        if road.feature is None:
            # A found line has many vertices, and those close by would make it double back.
            reach = 2 * point.distance(target)
            inner = [
                one for one in points[1:-1] if not ruler.touching < one.distance(point) < reach
            ]
            points = [points[0], *inner, points[-1]]
        # Both ends of a ring move.
        course = [target if one.distance(point) <= ruler.touching else one for one in points]
        moved.append(road.through(course))
    return Change(roads, moved)


def without_vertex(road: Road, vertex: QgsPointXY) -> Change:
    points = [point for point in road.points if point != vertex]
    if road.ends == (vertex, vertex):  # a ring stays closed
        points += points[:1] * (len(points) > 2)
    return Change([road], [road.through(points)] if len(points) > 1 else [])


def straighten(roads: Sequence[Road]) -> Change:
    bent = [road for road in roads if len(road.points) > 2 and road.ends[0] != road.ends[1]]
    return Change(bent, [road.through(road.ends) for road in bent])


def reshape(road: Road, course: Sequence[QgsPointXY], reach: float, ruler: Ruler) -> Change:
    """Replace a stretch by `course`. One that does not come back to the line replaces its end."""
    on_line = [road.distance(point) <= reach for point in (course[0], course[-1])]
    if not any(on_line):
        raise InputError(tr("Start the new course on the line that it is to replace."))
    start, end = road.locate(course[0]), road.locate(course[-1])
    if start > end or (start == end == 0 and on_line[0]) or (start == end > 0 and on_line[1]):
        course, on_line = course[::-1], on_line[::-1]
    if all(on_line) and road.ends[0] == road.ends[1] and abs(end - start) > road.shape.length() / 2:
        # Of a ring the shorter way round is meant, which here leads over its first vertex.
        kept = ruler.cut(road.through(ruler.cut(road, course[0])[1]), course[-1])[0]
        return Change([road], [road.through([*kept, *course[-2:0:-1], kept[0]])])
    before = ruler.cut(road, course[0])[0] if on_line[0] else [course[0]]
    after = ruler.cut(road, course[-1])[1] if on_line[1] else [course[-1]]
    return Change([road], [road.through([*before, *course[1:-1], *after])])


def split(road: Road, point: QgsPointXY, ruler: Ruler) -> Change:
    halves = ruler.cut(road, point)
    if min(map(len, halves)) < 2:
        raise InputError(tr("The line ends here already. Point at the place to split."))
    return Change([road], [Road(QgsGeometry.fromPolylineXY(half), road.values) for half in halves])


def join(roads: Sequence[Road], ruler: Ruler) -> Change:
    """One line of them all, nearest ends first. Gaps are closed with straight pieces."""
    if len(roads) < 2:
        raise InputError(tr("Select two or more lines to join. Shift+click adds one."))
    whole, *rest = roads
    while rest:
        gaps = [
            (a.distance(b), n, a, b)
            for n, one in enumerate(rest)
            for a in whole.ends
            for b in one.ends
        ]
        _, index, own_end, other_end = min(gaps, key=lambda gap: gap[0])
        onward = ruler.leaving(rest.pop(index), other_end)
        if own_end.distance(whole.ends[1]) == 0:
            whole = _chain(whole, onward, first_leads=True)
        else:
            whole = _chain(onward.reversed(), whole, first_leads=False)
    return Change(roads, [whole])


def separate(
    upper: Road | None,
    node: QgsPointXY,
    there: Sequence[Road],
    junctions: Sequence[QgsPointXY],
    ruler: Ruler,
) -> Change:
    """The roads at `node` cross but do not join: `upper`, or else the widest, gets a bridge.

    The bridge stops short of the other `junctions`, where a change of level would cut roads off.
    """
    arms = [road for road in there if ruler.ends_at(road, node)]
    ways = [[road] for road in there if not ruler.ends_at(road, node)]
    while len(arms) > 1:
        pair = min(combinations(arms, 2), key=lambda two: ruler.bend(two[0], two[1], node))
        ways.append(list(pair))
        arms = [arm for arm in arms if all(arm is not one for one in pair)]
    if len(ways) < 2:
        raise InputError(tr("Point at a place where two roads cross."))
    ways.sort(
        key=lambda way: (upper is not None and upper.key in [r.key for r in way], way[0].width_m)
    )
    into, out = _in_a_row(ways[-1], node, ruler)
    top, below, dropped = _through(into, out), [], list(ways[-1])
    for way in ways[:-1]:
        one, other = _in_a_row(way, node, ruler)
        if one.differs_from(other):  # such as in name, so they cannot become one line
            arms += way
        else:
            below.append(_through(one, other))
            dropped += way

    middle, length = top.locate(node), top.shape.length()
    stops = [top.locate(one) for one in junctions if ruler.passes(top, one)] + [0, length]
    room = min(abs(stop - middle) for stop in stops if abs(stop - middle) > ruler.touching)
    half = min(ruler.units(HALF_BRIDGE_M), 0.4 * room)
    before, after = (
        ruler.cut(top, top.at(middle - half))[0],
        ruler.cut(top, top.at(middle + half))[1],
    )
    # With no vertex in common, no router takes the crossing for a junction.
    deck = [before[-1], after[0]]
    if arms and top.through(deck).distance(node) < ruler.units(CLEARANCE_M):
        deck.insert(
            1, node + (deck[1] - deck[0]).normalized().perpVector() * ruler.units(CLEARANCE_M)
        )
    level = max(road.level for road in [*below, *arms]) + 1
    bridge = top.through(deck).having({layout.LEVEL: level})
    return Change(dropped, [*below, into.through(before), bridge, out.through(after)])


def aligned(roads: Sequence[Road], ruler: Ruler) -> list[Road]:
    """The same lines, turned where needed so that those which meet end to end run one way."""
    done: dict[int, Road] = {}
    nearby = Nearby(roads, ruler)
    for position, first in enumerate(roads):
        if position in done:
            continue
        done[position] = first
        for side, node in enumerate(first.ends):
            while rest := [n for n in nearby.ending(node) if n not in done]:
                onward = ruler.leaving(roads[rest[0]], node)
                node = onward.ends[1]
                done[rest[0]] = onward if side else onward.reversed()
    return list(done.values())


def with_followers(change: Change, others: Sequence[Road], ruler: Ruler) -> Change:
    """Lines that ended on one that has moved go on ending on it, whether they moved too or not."""
    if not change.add:
        return change
    old, new, unmoved = (Nearby(roads, ruler) for roads in (change.drop, change.add, others))

    def follow(end: QgsPointXY, itself: int | None) -> QgsPointXY:
        met = [n for n in old.passing(end) if n != itself]
        if not met or any(n != itself for n in new.passing(end)):
            return end
        # A junction that an arm has left stays where it is, for the other arms.
        if ruler.ends_at(change.drop[met[0]], end) and len(unmoved.passing(end)) > 1:
            return end
        return change.add[met[0]].nearest(end)

    def followed(road: Road, itself: int | None = None) -> Road:
        start, end = (follow(one, itself) for one in road.ends)
        return road if (start, end) == road.ends else road.through([start, *road.points[1:-1], end])

    drop, add = list(change.drop), [followed(road, n) for n, road in enumerate(change.add)]
    for other in others:
        if (moved := followed(other)) is not other:
            drop.append(other)
            add.append(moved)
    return Change(drop, add)


def _in_a_row(way: Sequence[Road], node: QgsPointXY, ruler: Ruler) -> tuple[Road, Road]:
    """The line into the node and the line out of it: the same one, where it passes through."""
    if len(way) == 1:
        return way[0], way[0]
    first, second = way
    if first.ends[1].distance(node) <= ruler.touching:
        return first, ruler.leaving(second, node)
    return ruler.leaving(second, node).reversed(), first


def _through(into: Road, out: Road) -> Road:
    return into if into is out else _chain(into, out, first_leads=True)


def _chain(first: Road, second: Road, first_leads: bool) -> Road:
    """The leading line's attributes hold, and the other's fill the blanks."""
    leader, other = (first, second) if first_leads else (second, first)
    known = {name: value for name, value in leader.values.items() if value is not None}
    return other.having(known).through([*first.points, *second.points])
