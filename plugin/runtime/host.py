"""What a child process needs to know of this QGIS: its folders to avoid, and its proxy."""

from __future__ import annotations

import os
import sys
from urllib.parse import quote

from qgis.core import QgsApplication, QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..common import profile_folder
from .processes import child_environment


def environment() -> dict[str, str]:
    folders = [sys.prefix, QgsApplication.prefixPath(), os.environ.get("OSGEO4W_ROOT", "")]
    return {
        "DPBFN_CACHE": str(profile_folder() / "cache"),
        **child_environment(os.environ, folders, sys.platform == "win32"),
        **proxy_variables(QgsNetworkAccessManager.instance().fallbackProxy()),
    }


def proxy_variables(proxy: QNetworkProxy) -> dict[str, str]:
    """Empty where QGIS has no proxy of its own, which leaves the system's in force."""
    kinds = QNetworkProxy.ProxyType
    if proxy.type() in (kinds.NoProxy, kinds.DefaultProxy) or not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == kinds.Socks5Proxy else "http"
    login = ":".join(quote(part, safe="") for part in (proxy.user(), proxy.password()))
    address = f"{scheme}://{login + '@' if proxy.user() else ''}{proxy.hostName()}:{proxy.port()}"
    return dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), address)
