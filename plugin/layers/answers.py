"""What servers answer to a QGIS provider, which itself shows a failure only as a blank picture."""

from __future__ import annotations

import re
import threading
import time
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple
from urllib.parse import unquote

from qgis.core import (
    QgsNetworkAccessManager,
    QgsNetworkReplyContent,
    QgsNetworkRequestParameters,
    QgsProject,
    QgsRasterLayer,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal, pyqtSlot
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ...dpbfn.shared.events import Feedback
from ..common import tr

INITIATOR = QNetworkRequest.Attribute(
    int(QgsNetworkRequestParameters.RequestAttributes.AttributeInitiatorClass)
)
#: The classes in QGIS that fetch the pictures of XYZ, WMS, WMTS and ArcGIS layers.
FETCHERS = re.compile(r"Qgs[WA]ms\w*ImageDownloadHandler|QgsAmsProvider")
#: How long the main thread is given to hand over the answers.
PATIENCE_S = 10


class FailedRequest(NamedTuple):
    """`status` is 0 where no answer came. `text` holds no address, which may have a key in it."""

    status: int
    text: str
    pause_s: float | None = None

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503) or self.pause_s is not None


class Answers(QObject):
    """Made on the main thread, whose network manager hears of the replies in every thread."""

    _catch_up = pyqtSignal()

    def __init__(self, layer: QgsRasterLayer) -> None:
        super().__init__()
        self._own = _address(layer.source())
        sources = (one.source() for one in QgsProject.instance().mapLayers().values())
        self._others = tuple(one for one in map(_address, sources) if one and one != self._own)
        self._replies: list[QgsNetworkReplyContent] | None = None
        self._caught_up = threading.Event()
        self._catch_up.connect(self._on_catch_up)
        QgsNetworkAccessManager.instance().finished[QgsNetworkReplyContent].connect(self._on_reply)

    def listen(self) -> None:
        self._replies = []

    def heard(self, feedback: Feedback) -> list[QgsNetworkReplyContent]:
        """The replies since `listen`. Some may be to the map, which draws the same layer."""
        self._caught_up.clear()
        self._catch_up.emit()
        with feedback.calling_on_cancel(self._caught_up.set):
            self._caught_up.wait(PATIENCE_S)
        replies, self._replies = self._replies, None
        return replies or []

    @pyqtSlot()
    def _on_catch_up(self) -> None:
        self._caught_up.set()

    @pyqtSlot(QgsNetworkReplyContent)
    def _on_reply(self, reply: QgsNetworkReplyContent) -> None:
        request = reply.request()
        if (replies := self._replies) is None or not FETCHERS.match(
            str(request.attribute(INITIATOR))
        ):
            return
        address = unquote(request.url().toString())
        others = [one for one in self._others if address.startswith(one)]
        if not others or (address.startswith(self._own) and len(self._own) > max(map(len, others))):
            replies.append(QgsNetworkReplyContent(reply))


def status_of(reply: QgsNetworkReplyContent) -> int:
    return int(reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute) or 0)


def failure_of(reply: QgsNetworkReplyContent) -> FailedRequest | None:
    status = status_of(reply)
    if status >= 400 or status == 204:
        phrase = reply.attribute(QNetworkRequest.Attribute.HttpReasonPhraseAttribute) or ""
        pause_s = _seconds_until(_header(reply, b"retry-after"))
        return FailedRequest(status, f"{status} {phrase[:60]}".strip(), pause_s)
    if reply.error() != QNetworkReply.NetworkError.NoError:
        return FailedRequest(0, re.sub(r"\w+://\S+", "…", reply.errorString()).rstrip("."))
    if status == 200 and re.search("text/html|xml", _header(reply, b"content-type")):
        return FailedRequest(status, tr("a page of text, not a picture"))
    return None


def _address(source: str) -> str:
    """What the addresses of a web layer's pictures start with; empty for other layers."""
    found = re.search(r"url='?(https?://[^{?&' ]+)", unquote(source))
    return found[1] if found else ""


def _header(reply: QgsNetworkReplyContent, name: bytes) -> str:
    spelt = (one for one in reply.rawHeaderList() if bytes(one).lower() == name)
    return bytes(reply.rawHeader(next(spelt, name))).decode("latin-1").strip()


def _seconds_until(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return None if date is None else max(0.0, mktime_tz(date) - time.time())
