"""One engine process, and the conversation with it."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
import typing
from collections import deque
from collections.abc import Mapping
from subprocess import PIPE, TimeoutExpired  # nosec B404
from typing import IO, Any, Callable

from ...dpbfn.shared import protocol
from ...dpbfn.shared.errors import CancelledError, EngineError
from ...dpbfn.shared.events import Event, Feedback
from ...dpbfn.shared.operation import R, Request
from ..common import ROOT, tr
from . import processes

#: The plugin's own copy of the engine comes first, so that the two sides are one version.
BOOTSTRAP = (
    "import os, sys; sys.path.insert(0, sys.argv[1]); "
    "hasattr(os, 'nice') and os.nice(int(sys.argv[2])); "
    "from dpbfn.worker import main; main()"
)
KILL_AFTER_S = 0.9
POLL_S = 0.05


class Worker:
    def __init__(
        self,
        python: str,
        environment: Mapping[str, str],
        log: Callable[[str], None],
        low_priority: bool = False,
    ) -> None:
        self.python = python
        command = [python, "-I", "-X", "utf8", "-c", BOOTSTRAP, str(ROOT), str(10 * low_priority)]
        try:
            self._process = processes.start(
                command, environment, low_priority, stdin=PIPE, stdout=PIPE, stderr=PIPE
            )
        except OSError as error:
            raise EngineError(
                tr(
                    "Cannot start the engine's Python, {0}: {1}. Repair the engine, or correct the "
                    "interpreter in the options."
                ).format(python, error.strerror)
            ) from error
        self.pid = self._process.pid
        self._replies: queue.Queue[bytes | None] = queue.Queue()
        self._last_words: deque[str] = deque(maxlen=30)
        self._drainer = threading.Thread(target=self._drain, args=(log,), daemon=True)
        self._drainer.start()
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, request: Request[R], feedback: Feedback) -> R:
        """Block until the job ends. A cancelled job is asked to stop, and then killed."""
        self._send(request)
        kill_at, asked_to_finish = None, False
        while True:
            if feedback.finish_early.is_set() and not asked_to_finish:
                self._send(protocol.Stop(keep=True))
                asked_to_finish = True
            if feedback.cancelled.is_set() and kill_at is None:
                self._send(protocol.Stop())
                kill_at = time.monotonic() + KILL_AFTER_S
            if kill_at is not None and time.monotonic() > kill_at:
                self.kill()
                raise CancelledError(tr("Cancelled."))
            try:
                line = self._replies.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if line is None:
                feedback.check()
                raise self._death()
            reply = protocol.decode_reply(line, request)
            if isinstance(reply, protocol.Failure):
                raise reply.as_error()
            if not isinstance(reply, typing.get_args(Event)):
                return reply
            feedback.emit(reply)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._stream("stdin").close()
        with contextlib.suppress(TimeoutExpired):
            self._process.wait(0.3)
        self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _stream(self, name: str) -> IO[bytes]:
        return getattr(self._process, name)

    def _send(self, message: Any) -> None:
        # A dead worker is noticed, with its reason, when its output ends.
        with contextlib.suppress(OSError, ValueError):
            self._stream("stdin").write(protocol.encode(message))
            self._stream("stdin").flush()

    def _listen(self) -> None:
        with self._stream("stdout") as lines:
            for line in lines:
                # A wrapper script may print before the worker starts, and a kill may cut a line.
                if line.startswith(b'{"kind"') and line.endswith(b"\n"):
                    self._replies.put(line)
        self._replies.put(None)

    def _drain(self, log: Callable[[str], None]) -> None:
        for text in processes.lines_of(self._process.stderr):
            self._last_words.append(text)
            log(text)

    def _death(self) -> EngineError:
        self.close()
        self._drainer.join(1)
        error = EngineError(
            tr(
                "The engine ({0}) stopped unexpectedly, with exit code {1}; it may have run out of "
                "memory. Try again. If it keeps stopping, repair the engine in the options."
            ).format(self.python, self._process.returncode)
        )
        error.details = "\n".join(self._last_words)
        return error
