"""A grid's plane of ground metres, and the way back from it."""

from __future__ import annotations

from typing import Any

import numpy as np
import shapely

from .grid import Array, Grid


class Plane:
    """A vertex that went in comes back bit for bit, so lines that shared it still do."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._keys, self._places = [np.array([np.inf], complex)], [np.zeros((1, 2))]

    def in_metres(self, lines: Array) -> Array:
        flat = self.grid.to_metres(lines)
        self._keys.append(_keys(shapely.get_coordinates(flat)))
        self._places.append(shapely.get_coordinates(lines))
        return shapely.remove_repeated_points(flat)

    def on_map(self, geometries: Any) -> Any:
        if len(self._keys) > 1:
            known, first = np.unique(np.concatenate(self._keys), return_index=True)
            self._keys, self._places = [known], [np.vstack(self._places)[first]]
        return shapely.transform(geometries, self._on_map)

    def _on_map(self, xy: Array) -> Array:
        keys, (known,), (places,) = _keys(xy), self._keys, self._places
        at = np.searchsorted(known, keys)
        computed = np.column_stack(self.grid.transform * tuple((xy / self.grid.pixel_m).T))
        return np.where((known[at] == keys)[:, None], places[at], computed)


def _keys(xy: Array) -> Array:
    return xy[:, 0] + 1j * xy[:, 1]
