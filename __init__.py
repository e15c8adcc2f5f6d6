"""The DPBFN Roads plugin, as QGIS loads it."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin.entry import Plugin

    return Plugin(iface)
