"""Writing files so that a fault never leaves half of one."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import OutputError

STAGING_PREFIX = ".dpbfn-partial-"
FULL_BELOW_BYTES = 1 << 20


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Give a scratch folder inside `folder`. On success, its files move into `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder)
        prefix = f"{STAGING_PREFIX}{os.getpid()}-"
        with tempfile.TemporaryDirectory(prefix=prefix, dir=folder) as name:
            try:
                yield Path(name)
            except Exception as error:
                # GDAL and SQLite report a full disk in many words, few of them plain.
                if shutil.disk_usage(folder).free < FULL_BELOW_BYTES:
                    raise OSError("the disk is full") from error
                raise
            for file in Path(name).iterdir():
                file.replace(folder / file.name)
    except OSError as error:
        raise OutputError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Free some space or choose another folder."
        ) from error


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    with staged(path.parent) as folder:
        yield folder / path.name


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise OutputError(f"{path} already exists. Choose another name, or allow overwriting.")


def fingerprint(*parts: object) -> str:
    """A short name for a job, by which its saved progress is found again."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def version_of(path: str) -> tuple[int, int] | None:
    """Changes when a local file does."""
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _remove_abandoned(folder: Path) -> None:
    """Clear away what a killed process left."""
    for scratch in folder.glob(f"{STAGING_PREFIX}*"):
        import psutil

        if not psutil.pid_exists(int(scratch.name.removeprefix(STAGING_PREFIX).split("-")[0])):
            shutil.rmtree(scratch, ignore_errors=True)
