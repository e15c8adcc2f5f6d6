"""The engine as a long-lived process, driven over its standard streams. It ends when they close."""

from __future__ import annotations

import os
import queue
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

from . import (
    jobs,
    requests,  # noqa: F401 (a request is known once it is imported)
)
from .shared import classes, comparing, editing, health, protocol, updating  # noqa: F401
from .shared.errors import DpbfnError, EngineError
from .shared.events import Feedback
from .shared.operation import Request

#: How long a job gets to tidy up after its caller has gone.
GRACE_S = 1.0


def main() -> None:
    incoming, outgoing = _private_streams()
    lock = threading.Lock()

    def send(message: Any) -> None:
        with lock:
            outgoing.write(protocol.encode(message))
            outgoing.flush()

    waiting: queue.Queue[tuple[Any, Feedback]] = queue.Queue()
    threading.Thread(target=_listen, args=(incoming, waiting, send), daemon=True).start()
    while (job := waiting.get())[0] is not None:
        send(_outcome(*job))
    os._exit(0)


def _private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Take the streams for the protocol alone: what a library prints goes to the log instead."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # On Windows, loading a library that touches standard input hangs while a thread reads it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _listen(
    incoming: BinaryIO, waiting: queue.Queue[tuple[Any, Feedback]], send: Callable[[Any], None]
) -> None:
    feedback = Feedback()
    try:
        for line in incoming:
            try:
                message = protocol.decode_order(line)
            except (TypeError, ValueError) as error:  # a request with a field of the wrong type
                send(_internal_error(error))
                continue
            if isinstance(message, protocol.Stop):
                (feedback.finish_early if message.keep else feedback.cancelled).set()
            else:
                feedback = Feedback(send)
                waiting.put((message, feedback))
    finally:
        feedback.cancelled.set()
        waiting.put((None, feedback))
        time.sleep(GRACE_S)
        os._exit(1)


def _outcome(request: Request[object], feedback: Feedback) -> object:
    try:
        return jobs.run(request, feedback)
    except DpbfnError as error:
        return protocol.Failure(type(error).__name__, str(error), traceback.format_exc())
    except Exception as error:  # the one catch-all: a fault costs one job, not the worker
        return _internal_error(error)


def _internal_error(error: Exception) -> protocol.Failure:
    message = f"The engine had an internal error ({error!r}). Please report it, with the log."
    return protocol.Failure(EngineError.__name__, message, traceback.format_exc())
