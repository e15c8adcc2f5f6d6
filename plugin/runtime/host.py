"""What a child process needs to know of this QGIS: its folders, and its proxy."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtCore import QStandardPaths, QUrl
from qgis.PyQt.QtNetwork import QNetworkProxy

from .processes import child_environment

PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
NO_PROXY_NAMES = ("NO_PROXY", "no_proxy")


def local_folder() -> Path:
    """For what suits only this computer. Windows roams a QGIS profile, and QGIS 4 copies it."""
    if chosen := os.environ.get("DPBFN_LOCAL_DIR"):
        return Path(chosen).absolute()
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data) / "dpbfn_roads"


def environment() -> dict[str, str]:
    folders = [sys.prefix, QgsApplication.prefixPath(), os.environ.get("OSGEO4W_ROOT", "")]
    return {
        "DPBFN_CACHE": str(local_folder() / "cache"),
        **child_environment(os.environ, folders, sys.platform == "win32"),
        **qgis_proxy(),
    }


def qgis_proxy() -> dict[str, str]:
    manager = QgsNetworkAccessManager.instance()
    proxy = proxy_variables(manager.fallbackProxy())
    excluded = [*manager.noProxyList(), *manager.excludeList()]
    return {**proxy, **exclusion_variables(excluded, {**os.environ, **proxy})}


def proxy_variables(proxy: QNetworkProxy) -> dict[str, str]:
    """Empty where QGIS has no proxy of its own, which leaves the system's in force."""
    kinds = QNetworkProxy.ProxyType
    if proxy.type() in (kinds.NoProxy, kinds.DefaultProxy) or not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == kinds.Socks5Proxy else "http"
    login = ":".join(quote(part, safe="") for part in (proxy.user(), proxy.password()))
    address = f"{scheme}://{login + '@' if proxy.user() else ''}{proxy.hostName()}:{proxy.port()}"
    return dict.fromkeys(PROXY_NAMES, address)


def exclusion_variables(urls: Iterable[str], variables: Mapping[str, str]) -> dict[str, str]:
    """QGIS lists the starts of URLs. Other programs want hosts, which join those already set."""
    hosts = [host for url in urls if (host := QUrl(url.strip()).host())]
    # On its own, NO_PROXY would make Python pass over the proxy in the system's settings.
    if not hosts or not any(map(variables.get, (*PROXY_NAMES, "ALL_PROXY", "all_proxy"))):
        return {}
    inherited = (
        one.strip() for name in NO_PROXY_NAMES for one in variables.get(name, "").split(",")
    )
    return dict.fromkeys(
        NO_PROXY_NAMES, ",".join(dict.fromkeys(filter(None, (*inherited, *hosts))))
    )
