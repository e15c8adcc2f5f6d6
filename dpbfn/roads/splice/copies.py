"""Recognises the user's lines that are unchanged copies of lines that the splice gave them.

A copy just takes its original's place. It must not also draw other found lines towards it, or
naming a street would change the streets around it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from ...geo.grid import Array
from ..noding import TOUCH_M, cut, ends_of, paths_of
from .own import OwnLines
from .parts import Part, shapes_of
from .stretches import SAME_M, SEARCH_M


def possible_copies(own: OwnLines, found: Array, reach_m: float) -> Array:
    """Which lines lie on found lines, apart from ends that were bent to meet other user's lines."""
    index, paths = shapely.STRtree(found), paths_of(own.lines)
    points = shapely.points(paths.points)
    placed = np.zeros(len(points), bool)
    placed[index.query(points, "dwithin", SAME_M)[0]] = True
    ends = np.append(paths.first, paths.last)
    placed[ends] |= (
        np.bincount(own.index.query(points[ends], "dwithin", TOUCH_M)[0], minlength=len(ends)) > 1
    )
    possible = np.bincount(paths.owner, ~placed, len(own.lines)) == 0
    # A line of the network has no junction between its ends.
    possible &= np.bincount(cut(own.lines, own.nodes)[1], minlength=len(possible)) == 1
    middles = shapely.line_interpolate_point(own.lines, 0.5, normalized=True)
    near = index.query(middles, "dwithin", np.where(paths.lengths > 2 * SEARCH_M, SAME_M, reach_m))
    return possible & np.isin(np.arange(len(possible)), near[0])


def originals(lines: Array, parts: Sequence[Part]) -> tuple[Array, Array]:
    """The numbers of the lines that are copies, and of the parts that they are copies of."""
    shapes = shapes_of(parts)
    ends, part_ends = ends_of(lines), ends_of(shapes)
    line, part = shapely.STRtree(shapes).query(shapely.points(ends[:, 0]), "dwithin", TOUCH_M)
    forwards, backwards = (
        (np.linalg.norm(ends[line] - part_ends[part, ::step], axis=-1) <= TOUCH_M).all(1)
        for step in (1, -1)
    )
    line, part = line[forwards | backwards], part[forwards | backwards]
    same = shapely.hausdorff_distance(lines[line], shapes[part]) <= SAME_M
    return line[same], part[same]


def oldest(lines: Array, apart_m: float) -> Array:
    """Which lines have no earlier one nearby, on whose effect their own shape could depend."""
    one, other = shapely.STRtree(lines).query(lines, "dwithin", apart_m)
    return ~np.isin(np.arange(len(lines)), one[other < one])
