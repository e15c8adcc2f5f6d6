"""Run by QGIS at the start of `make run`."""

from qgis.utils import iface, plugins

iface.mainWindow().showMaximized()
plugins["dpbfn_roads"].open_dock()
