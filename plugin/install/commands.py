"""Runs an installer command so that it can be followed and cancelled."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from subprocess import DEVNULL, PIPE, STDOUT, TimeoutExpired  # nosec B404
from typing import Callable

from ...dpbfn.shared.errors import EngineError
from ...dpbfn.shared.events import Feedback
from ..common import log
from ..runtime import processes


class CommandError(EngineError):
    """The message is the command's last complaint, and `details` the end of what it printed."""


def run_command(
    command: Sequence[object],
    environment: Mapping[str, str],
    feedback: Feedback,
    on_line: Callable[[str], None] = log,
) -> None:
    try:
        process = processes.start(
            list(map(str, command)), environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        )
    except OSError as error:
        raise CommandError(f"{command[0]}: {error.strerror}") from error
    last: deque[str] = deque(maxlen=100)

    def follow() -> None:
        for text in processes.lines_of(process.stdout):
            last.append(text)
            on_line(text)

    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        while process.returncode is None:
            feedback.check()
            try:
                process.wait(0.1)
            except TimeoutExpired:
                continue
    finally:
        process.kill()
        process.wait()
    follower.join(2)
    if process.returncode:
        lines = list(last)
        start = max((n for n, line in enumerate(lines) if line.startswith("error:")), default=-4)
        failure = CommandError(" ".join(lines[start:][:6]))
        failure.details = "\n".join(lines)
        raise failure
