"""Many paths in one array, so that numpy works on all of them at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
import shapely

from ..geo.grid import Array

#: Rasters are read this often along a line.
STATION_M = 2


class Paths:
    """`points` (N, 2) holds the paths end to end; `sizes` says how many points each has."""

    def __init__(self, points: Array, sizes: Array) -> None:
        self.points, self.sizes = points, sizes
        self.last = sizes.cumsum() - 1
        self.first = self.last - sizes + 1
        self.owner = np.repeat(np.arange(len(sizes)), sizes)

    @classmethod
    def of(cls, paths: Sequence[Array]) -> Paths:
        return cls(np.concatenate(paths), np.array([len(path) for path in paths]))

    def apart(self) -> list[Array]:
        return [
            self.points[a : b + 1]
            for a, b in zip(self.first.tolist(), self.last.tolist(), strict=True)
        ]

    def lines(self) -> Array:
        return shapely.linestrings(self.points, indices=self.owner)

    @cached_property
    def _odometer(self) -> Array:
        """Distance from the very first point, counting 1 for each jump to the next path."""
        steps = np.hypot(*np.diff(self.points, axis=0, prepend=0).T)
        steps[self.first] = 1
        return steps.cumsum()

    @property
    def lengths(self) -> Array:
        return self._odometer[self.last] - self._odometer[self.first]

    @property
    def along(self) -> Array:
        """Each point's distance from the start of its path."""
        return self._odometer - self._odometer[self.first][self.owner]

    def at(self, path: Array, distance: Array | float, from_end: Array | bool = False) -> Array:
        """The places at these distances along these paths."""
        length = self.lengths[path]
        distance = np.minimum(distance, length)
        reading = self._odometer[self.first][path] + np.where(from_end, length - distance, distance)
        return np.column_stack([np.interp(reading, self._odometer, axis) for axis in self.points.T])

    def heading(
        self, path: Array, near: Array | float, far: Array | float, from_end: Array | bool = False
    ) -> Array:
        """Unit vectors along the paths, between two distances from one of their ends."""
        near = np.minimum(near, self.lengths[path] / 2)
        return _unit(self.at(path, far, from_end) - self.at(path, near, from_end))

    def resampled(self, spacing: float) -> Paths:
        sizes = (self.lengths / spacing).astype(int) + 3
        even = Paths(self.points, sizes)
        share = (np.arange(sizes.sum()) - even.first[even.owner]) / (sizes - 1)[even.owner]
        return Paths(self.at(even.owner, share * self.lengths[even.owner]), sizes)

    def normals(self) -> Array:
        ahead, behind = np.arange(len(self.points)) + np.array([[1], [-1]])
        ahead[self.last], behind[self.first] = self.last, self.first
        return _unit(self.points[ahead] - self.points[behind])[:, ::-1] * (1, -1)

    def blurred(self, sigma_points: float = 2.5) -> Paths:
        """A Gaussian along each path. Reflecting through the ends keeps them and their headings."""
        reach = math.ceil(3 * sigma_points)
        padded = Paths(self.points, self.sizes + 2 * reach)
        first, last = self.first[padded.owner], self.last[padded.owner]
        wanted = np.arange(len(first)) - padded.first[padded.owner] - reach + first
        pivot = wanted.clip(first, last)
        values = 2 * self.points[pivot] - self.points[(2 * pivot - wanted).clip(first, last)]
        result = cv2.GaussianBlur(values, (1, 2 * reach + 1), sigma_points)[wanted == pivot]
        result[self.first], result[self.last] = self.points[self.first], self.points[self.last]
        return Paths(result, self.sizes)

    def boxes(self) -> tuple[Array, Array]:
        """The lowest and the highest corner of the box around each path."""
        return (
            np.minimum.reduceat(self.points, self.first),
            np.maximum.reduceat(self.points, self.first),
        )

    def means(self, values: Array) -> Array:
        """Of one value a point, for each path."""
        return np.bincount(self.owner, values) / self.sizes

    def medians(self, values: Array) -> Array:
        return values[np.lexsort((values, self.owner))[(self.first + self.last) // 2]]


def distances_along(points: Array) -> Array:
    steps = points[1:] - points[:-1]
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.hypot(*vectors.T), 1e-9)[:, None]
