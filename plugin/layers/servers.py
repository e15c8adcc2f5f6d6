"""Asking a server through a QGIS provider, politely: pause when told to, and stop when refused."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Callable

from qgis.core import QgsNetworkAccessManager, QgsRasterBlockFeedback, QgsRasterLayer
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtNetwork import QNetworkRequest

from ...dpbfn.shared.errors import InputError
from ...dpbfn.shared.events import Feedback, Progress
from ...dpbfn.shared.results import duration
from ..common import tr
from .answers import Answers, FailedRequest, failure_of, status_of

#: Given a QgsRasterBlockFeedback, it reads bands whose last is 0 where nothing came; or None.
Read = Callable[[Any], Any]
#: Before each new attempt, where a busy server does not say how long to wait.
PAUSES_S = (1, 2, 4)
#: Before the one new attempt after any other failure.
SHORT_PAUSE_S = 0.5
LONGEST_PAUSE_S = 120
#: What servers say of a tile that does not exist. Cloud storage says 403.
MISSING = {204, 400, 403, 404, 410}
#: Where the server cannot be asked whether it still serves, it is left after this many blanks.
MOST_BLANKS = 3


class Server:
    """Made on the main thread, and used on one. `failures` are those of the last read."""

    def __init__(self, layer: QgsRasterLayer) -> None:
        self._label = layer.name()
        self._answers = None if layer.providerType() == "gdal" else Answers(layer)
        self.failures: dict[str, FailedRequest] = {}
        self.last_failure: FailedRequest | None = None
        #: A request that it has answered, and how many it has.
        self._proven: QNetworkRequest | None = None
        self._served = self._blanks = 0
        self._failed: Counter[str] = Counter()
        #: The answers that did not change when it was asked again.
        self._meant: set[int] = set()

    @property
    def lacks_tiles(self) -> bool:
        return any(failure.status in MISSING for failure in self.failures.values())

    @property
    def answer(self) -> str:
        """A sentence on the last failure, if there was one."""
        failure = self.last_failure
        return "" if failure is None else tr("The answer was: {0}.").format(failure.text)

    def ask(self, read: Read, feedback: Feedback) -> Any:
        """QGIS keeps good tiles, so a new attempt asks only for the rest."""
        result = self._patiently(read, feedback)
        tried_once = (one for key, one in self.failures.items() if self._failed[key] < 2)
        if statuses := {failure.status for failure in tried_once} - self._meant:
            served = self._served
            _pause(SHORT_PAUSE_S, feedback)
            result = self._patiently(read, feedback)
            if self.failures and self._served == served:
                self._meant |= statuses
        unanswered = any(key and not one.status for key, one in self.failures.items())
        if unanswered and not self._served:  # each further attempt could take a minute
            raise self.refusal()
        return result

    def note(self, is_blank: bool, feedback: Feedback) -> None:
        """After each part of a job. A blank is a gap in the imagery, or the start of a ban."""
        self._blanks = self._blanks + 1 if is_blank and self.failures else 0
        if not self._blanks:
            return
        if self._proven is not None:
            if not self._still_serves(feedback):
                raise self.refusal()
        elif self._blanks >= MOST_BLANKS * (4 if self.lacks_tiles else 1):
            raise self.refusal()

    def refusal(self) -> InputError:
        failure = self.last_failure
        if failure is None or not failure.is_busy:
            remedy = tr(
                "Check that it shows here at a scale of 1:4000, and check the connection and the "
                "password."
            )
        elif failure.pause_s:
            remedy = tr("Try again in {0}.").format(duration(failure.pause_s))
        else:
            remedy = tr("Try again later, or choose a smaller area.")
        if self._served:
            fact = tr("{0} gave no imagery for the rest of this area.")
        else:
            fact = tr("{0} gave no imagery for this area.")
        return InputError(" ".join(filter(None, (fact.format(self._label), self.answer, remedy))))

    def _patiently(self, read: Read, feedback: Feedback) -> Any:
        """Waits for a busy server for as long as each attempt brings something."""
        fruitless, left = 0, 0
        while True:
            result = self._once(read, feedback)
            if not (busy := [one for one in self.failures.values() if one.is_busy]):
                return result
            self.last_failure = longest = max(busy, key=lambda one: one.pause_s or 0)
            fruitless, left = 0 if len(busy) < left else fruitless, len(busy)
            if (longest.pause_s or 0) > LONGEST_PAUSE_S:
                raise self.refusal()
            if fruitless == len(PAUSES_S):
                # A 503 may be about a few broken tiles, which are then no-data.
                if longest.status != 503 or longest.pause_s or not self._still_serves(feedback):
                    raise self.refusal()
                return result
            _pause(max(longest.pause_s or 0, PAUSES_S[fruitless]), feedback)
            fruitless += 1

    def _once(self, read: Read, feedback: Feedback) -> Any:
        report, self.failures = QgsRasterBlockFeedback(), {}
        # QGIS repeats each failed request three times at once, except for a preview. The timer
        # fires when the requests are made and the provider starts to wait.
        timer = QTimer(singleShot=True, timeout=lambda: report.setPreviewOnly(True))
        if self._answers is not None:
            self._answers.listen()
            QEventLoop()  # gives a thread that Qt did not start what its timers need
            timer.start(0)
        with feedback.calling_on_cancel(report.cancel):
            result = read(report)
        timer.stop()
        has_gaps = result is None or not result[-1].all()
        for reply in self._answers.heard(feedback) if self._answers else ():
            if (failure := failure_of(reply)) is not None and has_gaps:
                address = reply.request().url().toString()
                self.failures[address] = self.last_failure = failure
                self._failed[address] += 1
            elif failure is None and status_of(reply) == 200:
                self._proven, self._served = reply.request(), self._served + 1
                self._meant &= MISSING
        feedback.check()
        if result is None:
            # GDAL makes its own requests, and tells of them only in words.
            found = re.search(r"HTTP\D{0,20}([45]\d\d)", " ".join(report.errors()))
            failure = (
                FailedRequest(int(found[1]), found[1])
                if found
                else FailedRequest(0, tr("a read error"))
            )
            self.failures[""] = self.last_failure = failure
        return result

    def _still_serves(self, feedback: Feedback) -> bool:
        if self._proven is None:
            return False
        report = QgsRasterBlockFeedback()
        with feedback.calling_on_cancel(report.cancel):
            reply = QgsNetworkAccessManager.blockingGet(self._proven, "", True, report)
        feedback.check()
        return failure_of(reply) is None


def _pause(seconds: float, feedback: Feedback) -> None:
    if seconds > PAUSES_S[-1]:
        feedback.emit(Progress(tr("Waiting, as the server asks"), 0.0, seconds))
    feedback.cancelled.wait(seconds)
    feedback.check()
