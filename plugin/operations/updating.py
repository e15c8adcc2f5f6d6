"""The request for an update of a project's layer, for the dock and for Processing."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsGeometry, QgsRasterLayer, QgsVectorLayer

from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback
from ...dpbfn.shared.updating import Update
from ..common import tr
from ..layers import areas
from ..layers.imagery import ImagerySource
from ..layers.labels import LabelSource


class UpdateSource:
    """Made on the main thread, as a snapshot. `request` may be called on any."""

    def __init__(
        self,
        source: ImagerySource,
        imagery: QgsRasterLayer,
        area: QgsGeometry | None,
        roads: QgsVectorLayer,
    ) -> None:
        self._imagery, self._near, self._whole = source, LabelSource(roads), LabelSource(roads)
        if roads.geometryType() != Qgis.GeometryType.Line:
            text = tr("{0} holds no lines. Choose a layer of road centrelines.")
            raise InputError(text.format(roads.name()))
        self._near.place(areas.whole(imagery) if area is None else area, imagery)

    def request(self, folder: Path, feedback: Feedback, **options: Any) -> Update:
        """Writes the engine's inputs into `folder`. `options` are those of `Update`."""
        self._near.extent(feedback)  # which refuses a layer that is empty, or somewhere else
        roads = self._whole if options["merged"] else self._near
        lines = roads.lines(folder / "roads.gpkg", feedback, all_fields=True)
        imagery = self._imagery.imagery(folder, feedback)
        return Update(imagery, lines, str(folder), area=self._imagery.area, **options)
