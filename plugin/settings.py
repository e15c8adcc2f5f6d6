"""The choices that are remembered from one start of QGIS to the next."""

from __future__ import annotations

from typing import Generic, TypeVar

from qgis.core import QgsSettings

from ..dpbfn.inputs import DEFAULT_WIDTH_M
from ..dpbfn.shared.description import BUNDLED

T = TypeVar("T")


class Setting(Generic[T]):
    def __init__(self, name: str, default: T) -> None:
        self._key, self._default = f"dpbfn_roads/{name}", default

    def get(self) -> T:
        return QgsSettings().value(self._key, self._default, type=type(self._default))

    def set(self, value: T) -> None:
        QgsSettings().setValue(self._key, value)


INTERPRETER = Setting("interpreter", "")
DEVICE = Setting("device", "auto")
MODEL = Setting("model", BUNDLED)
AREA = Setting("area", "view")
CENTRELINES = Setting("centrelines", True)
POLYGONS = Setting("polygons", False)
BEST_QUALITY = Setting("best_quality", False)
LEARNING = Setting("learning", "always")
DOCK_IS_OPEN = Setting("dock_is_open", False)
MINUTES = Setting("minutes", 3.0)


def tool_width(tool: str) -> Setting[float]:
    return Setting(f"width_m_of_{tool}", DEFAULT_WIDTH_M)
