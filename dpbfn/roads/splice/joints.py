"""Decides where each end of what is left of the found lines must go.

A place that the user's lines already mark as a node is always preferred to a computed one. So
when one arm of a junction becomes the user's, the other arms find the same place as before.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

import numpy as np
import shapely
from scipy.spatial import KDTree

from ...geo.grid import Array
from ..graph import Node
from ..noding import TOUCH_M, ends_of, groups_of, lines_of
from .cover import Run
from .own import OwnLines
from .stretches import SAME_M, Arm, End, Stretch

#: A found line is bent this far to share a node with the user's lines.
SNAP_M = 2.0
#: Two arms that leave a flyover in directions this opposite are one road beneath it.
OPPOSITE_COSINE = -0.7
#: They may leave it this far apart.
SKEW_M = 20


class Joints:
    """Sets the targets of `stretches`. `underpasses` are where found roads pass beneath others."""

    def __init__(
        self,
        found: Array,
        reach_m: Array,
        runs: dict[int, list[Run]],
        stretches: list[Stretch],
        own: OwnLines,
        one_for_one: bool,
    ) -> None:
        self.stretches, self.underpasses = stretches, set[Node]()
        self._own, self._found, self._one_for_one = own, shapely.STRtree(found), one_for_one
        self._reach_m: dict[Node, float] = defaultdict(float)
        #: The user's lines that cover each node's arms, and how far from the node they begin to.
        self._owners: dict[Node, list[tuple[int, float]]] = defaultdict(list)
        self._degree: Counter[Node] = Counter()
        self._arms: dict[Node, list[Arm]] = defaultdict(list)
        self._lone: list[tuple[Node, Arm, list[int]]] = []
        self._note_owners(found, reach_m, runs)
        for stretch in stretches:
            for side, end in enumerate(stretch.ends):
                if end.node:
                    self._arms[end.node].append(Arm(stretch, side))
        self._aim_nodes()
        self._aim_lone_arms()
        self._gather_targets()
        self._join_user_ends()

    def _note_owners(self, found: Array, reach_m: Array, runs: dict[int, list[Run]]) -> None:
        lengths = shapely.length(found)
        for line, (start, end) in enumerate(ends_of(found).tolist()):
            for side, node in enumerate((tuple(start), tuple(end))):
                self._degree[node] += 1
                self._reach_m[node] = max(self._reach_m[node], reach_m[line])
                if line in runs:
                    foot = runs[line][-side][side]
                    gap_m = lengths[line] - foot.along_m if side else foot.along_m
                    if gap_m <= 4 * reach_m[line]:
                        self._owners[node].append((foot.guide, gap_m))

    def _aim_nodes(self) -> None:
        nodes = list(self._arms)
        places = np.array(nodes).reshape(-1, 2)
        reach_m = np.array([self._reach_m[node] for node in nodes])
        near = np.unique(self._own.index.query(shapely.points(places), "dwithin", 2 * reach_m)[0])
        for number, apart_m in zip(near, self._own.node_distances_m(places[near]), strict=True):
            node, place = nodes[number], places[number]
            if apart_m <= SAME_M:
                target = self._own.nodes_near(place, 2 * SAME_M)[0]
            elif node in self._owners:
                target = self._counterpart(node, place)
            elif self._degree[node] == 1:
                target = self._ahead(node, reach_m[number])
            else:
                target = None
            self._aim(node, self._beside(node) if target is None else target)

    def _aim(self, node: Node, target: Array | None) -> None:
        for arm in self._arms[node]:
            arm.end.target = target

    def _counterpart(self, node: Node, place: Array) -> Array | None:
        """The place on the user's lines that stands for a node of which they cover some arms."""
        own, reach_m = self._own, self._reach_m[node]
        owners = sorted({line for line, _ in self._owners[node]})
        ends = own.ends[owners].reshape(-1, 2)
        if (apart := np.hypot(*(ends - place).T)).min() <= SNAP_M:
            return ends[apart.argmin()]
        for junction in own.nodes_near(place, 2 * reach_m) if len(owners) > 1 else ():
            if np.isin(own.through(junction), owners).sum() > 1:
                return junction
        passing = [line for line, gap_m in self._owners[node] if self._passes(line, gap_m, node)]
        # A short rest between the node and a line that covers the rest of the arm is no arm.
        arms = [
            arm
            for arm in self._arms[node]
            if arm.stretch.ends[1 - arm.side].node or np.ptp(arm.stretch.span_m) > 2 * reach_m
        ]
        if grounded := [line for line in passing if own.levels[line] == 0]:
            return self._meeting(node, arms, grounded)
        return self._beneath(node, arms, passing) if passing else None

    def _passes(self, line: int, gap_m: float, node: Node) -> bool:
        """Whether a line goes by the node, rather than stopping short of it."""
        reach_m = self._reach_m[node]
        apart_m = shapely.distance(self._own.lines[line], shapely.Point(node))
        beside = apart_m < np.hypot(*(self._own.ends[line] - node).T).min() - 1e-6
        return bool(gap_m <= 0 or (gap_m <= 2 * reach_m and apart_m <= reach_m and beside))

    def _meeting(self, node: Node, arms: list[Arm], lines: list[int]) -> Array:
        """Where an arm, extended or trimmed, meets these lines; or else their nearest point."""
        reach_m, shapes, place = 2 * self._reach_m[node], self._own.lines[lines], np.array(node)
        probes = [
            np.vstack([place - reach_m * arm.heading, arm.stretch.leaving(arm.side, reach_m)])
            for arm in arms
        ]
        hits = shapely.get_coordinates(shapely.intersection(lines_of(probes)[:, None], shapes))
        if not len(hits):
            hits = ends_of(shapely.shortest_line(shapes, shapely.Point(node)))[:, 0]
        return hits[np.hypot(*(hits - place).T).argmin()]

    def _beneath(self, node: Node, arms: list[Arm], raised: list[int]) -> Array | None:
        """A road that goes on beyond a line of another level does not join it."""
        if len(arms) == 1:
            self._lone.append((node, arms[0], raised))
            return None
        meeting = self._meeting(node, arms, raised)
        if np.hypot(*(self._own.ends[raised] - meeting).T).min() <= SNAP_M:
            return meeting
        if len(arms) > 2 and len(self._own.through(np.array(node))):
            # Ends that touch a line join it, so a junction must stand just clear.
            steps = [node + 10 * TOUCH_M * arm.heading for arm in arms]
            return max(steps, key=lambda step: self._clearance_m(step, raised))
        self.underpasses.add(node)
        for arm in set(self._arms[node]) - set(arms):
            self.stretches.remove(arm.stretch)
            self._arms[node].remove(arm)
        return None

    def _clearance_m(self, place: Array, lines: list[int]) -> float:
        return shapely.distance(self._own.lines[lines], shapely.points(place)).min()

    def _aim_lone_arms(self) -> None:
        """A skewed crossing is found as two side streets. A side street alone is a ramp."""
        for node, arm, raised in self._lone:
            self._aim(node, self._meeting(node, [arm], raised))
        free = {node for node, _, _ in self._lone}
        places = np.array([node for node, _, _ in self._lone]).reshape(-1, 2)
        for pair in sorted(
            KDTree(places).query_pairs(SKEW_M), key=lambda two: math.dist(*places[list(two)])
        ):
            (one, arm, _), (other, facing, _) = (self._lone[number] for number in pair)
            if {one, other} <= free and arm.heading @ facing.heading < OPPOSITE_COSINE:
                free -= {one, other}
                middle = np.add(one, other) / 2
                self._aim(one, middle)
                self._aim(other, middle)
                self.underpasses.add(tuple(middle.tolist()))

    def _ahead(self, node: Node, reach_m: float) -> Array | None:
        """Where a dead end would strike a user's line."""
        ray = shapely.linestrings([node, node - reach_m * self._arms[node][0].heading])
        struck = self._own.on_ground.geometries[self._own.on_ground.query(ray, "intersects")]
        return self._nearest_new(node, shapely.get_coordinates(shapely.intersection(ray, struck)))

    def _beside(self, node: Node) -> Array | None:
        """Where a user's line passes so close that it is meant to go through the node."""
        point, ground = shapely.Point(node), self._own.on_ground
        near = ground.geometries[ground.query(point, "dwithin", SNAP_M)]
        return self._nearest_new(node, ends_of(shapely.shortest_line(near, point))[:, 0])

    def _nearest_new(self, node: Node, places: Array) -> Array | None:
        """None on a found line, since the model has decided that the two do not join."""
        if not len(places):
            return None
        place = places[np.hypot(*(places - node).T).argmin()]
        if not self._one_for_one:
            return place
        known = self._found.geometries[self._found.query(shapely.points(place), "dwithin", SAME_M)]
        return place if (ends_of(known) == node).all(2).any(1).all() else None

    def _gather_targets(self) -> None:
        """Targets that are close to a user's node, or to each other, become one."""
        ends = [end for one in self.stretches for end in one.ends if end.target is not None]
        places = np.array([end.target for end in ends]).reshape(-1, 2)
        beneath = np.array([tuple(place) in self.underpasses for place in places.tolist()], bool)
        on_line, apart_m = self._own.touch(places) & ~beneath, self._own.node_distances_m(places)
        for number in np.flatnonzero(on_line & (apart_m <= SNAP_M)):
            ends[number].target = self._own.nodes_near(places[number], 2 * SNAP_M)[0]
        loose = np.flatnonzero(on_line & (apart_m > SNAP_M))
        loose = loose[np.lexsort(places[loose].T)]
        close = KDTree(places[loose]).query_pairs(SNAP_M, output_type="ndarray")
        groups = groups_of(len(loose), close)
        for number, first in zip(
            loose, np.unique(groups, return_index=True)[1][groups], strict=True
        ):
            ends[number].target = places[loose[first]]

    def _join_user_ends(self) -> None:
        """A found line that passes close to a user's dead end is bent to meet it."""
        own = self._own
        ends = [end for one in self.stretches for end in one.ends if end.target is not None]
        taken = {tuple(end.target.tolist()) for end in ends}  # type: ignore[union-attr]
        dead = own.dead_ends
        found_dead = np.array([node for node, arms in self._degree.items() if arms == 1])
        if self._one_for_one and len(found_dead):
            # A copy of a found dead end is no nearer to anything than that was.
            dead = dead[KDTree(found_dead).query(dead)[0] > SAME_M]
        dead = np.array([place for place in dead.tolist() if tuple(place) not in taken])
        if not len(dead):
            return
        near = set(self._found.query(shapely.points(dead), "dwithin", SNAP_M)[1].tolist())
        stretches = [stretch for stretch in self.stretches if stretch.line in near]
        paths = lines_of([stretch.between(*stretch.span_m) for stretch in stretches])
        chosen, nearest = shapely.STRtree(paths).query_nearest(
            shapely.points(dead), SNAP_M, all_matches=False
        )
        cuts: dict[int, list[tuple[float, Array]]] = defaultdict(list)
        for place, number in zip(dead[chosen], nearest.tolist(), strict=True):
            stretch = stretches[number]
            if not self._moves_node(stretch, place):
                along_m = stretch.span_m[0] + paths[number].project(shapely.points(place))
                cuts[number].append((along_m, place))
        for number, places in cuts.items():
            stretch = stretches[number]
            start, last = stretch.ends
            for along_m, place in sorted(places, key=lambda cut: cut[0]):
                piece = (start, End(along_m, target=place))
                self.stretches.append(Stretch(stretch.line, stretch.points, piece))
                start = End(along_m, target=place)
            stretch.ends = (start, last)

    def _moves_node(self, stretch: Stretch, place: Array) -> bool:
        for end in stretch.ends:
            if end.node and end.target is None and math.dist(end.node, place) <= SNAP_M:
                self._aim(end.node, place)
                return True
        return False
