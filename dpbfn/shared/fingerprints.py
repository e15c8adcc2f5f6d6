"""Names by which saved work is found again."""

from __future__ import annotations

import hashlib
import os


def fingerprint(*parts: object) -> str:
    """A short name that changes when any part does."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def version_of(path: str) -> tuple[int, int] | None:
    """Changes when a local file does."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns
