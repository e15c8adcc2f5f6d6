"""Run by QGIS at the start of `make run`."""

from qgis.utils import plugins

plugins["dpbfn_roads"].open_dock()
