"""Work whose imagery is no longer in the project, as when the file was moved and added again."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from qgis.core import QgsGeometry, QgsProject, QgsRasterLayer

from ...dpbfn.shared.errors import DpbfnError
from ..layers.files import open_raster
from ..layers.geometry import reprojected
from ..layers.imagery import is_imagery
from . import names
from .store import ProjectStore


class Orphan(NamedTuple):
    key: str
    name: str


def orphans_on(imagery: QgsRasterLayer, store: ProjectStore, project: QgsProject) -> list[Orphan]:
    """Those whose results or corrections lie on this imagery's ground."""
    library, found = store.library, []
    live = {library.key_of(layer) for layer in project.mapLayers().values() if is_imagery(layer)}
    used = set(map(library.corrections_id, live))
    files = (names.CORRECTIONS_FILE.fullmatch(p.name) for p in store.storage.folder.glob("*.gpkg"))
    keys = {result.imagery for result in library.results}
    keys |= {file[1] for file in files if file and file[1] not in used}
    for key in sorted(keys - live):
        with suppress(DpbfnError):
            results, corrections = library.results_of(key), store.shelf.of(key)
            rasters = (open_raster(store.storage.probability(result)) for result in results)
            places = [(raster.extent(), raster.crs()) for raster in rasters]
            if corrections is not None and corrections.stamp:
                places.append((corrections.extent(), corrections.crs))
            shapes = (
                reprojected(QgsGeometry.fromRect(box), crs, imagery.crs()) for box, crs in places
            )
            if any(shape.intersects(imagery.extent()) for shape in shapes):
                named = corrections.header.imagery if corrections else None
                found.append(Orphan(key, named or (results[-1].name if results else key)))
    return found
