"""How the process keeps freed memory while it trains. Only glibc needs telling."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
#: Anything larger goes back at once. With glibc's own limit of 32 MB, each thread of each stage
#: keeps what it has freed, and an update takes 130 MB more.
SPARING_BYTES = 2 << 20


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc returns each large tensor's memory to the system, then faults it in again next step."""
    _keep_up_to(1 << 30)
    try:
        yield
    finally:
        give_back_memory()


def give_back_memory() -> None:
    """Now, and from now on."""
    _keep_up_to(SPARING_BYTES)


def _keep_up_to(size_bytes: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for setting in (TRIM_THRESHOLD, MMAP_THRESHOLD):
            libc.mallopt(setting, size_bytes)
        libc.malloc_trim(0)
