"""Writing files so that a fault never leaves half of one."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import ExistsError, OutputError

#: Process ids mean something only on one computer, and a folder may be shared by several.
STAGING_PREFIX = f".dpbfn-partial-{zlib.crc32(platform.node().encode()):x}-"
FULL_BELOW_BYTES = 1 << 20


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Unlike tempfile's, its files have the folder's permissions, which they keep when moved."""
    folder.mkdir(parents=True, exist_ok=True)
    remove_partial(folder)
    scratch = folder / f"{STAGING_PREFIX}{os.getpid()}-{uuid.uuid4().hex[:8]}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Give a scratch folder inside `folder`. On success, its files move into `folder`."""
    try:
        with scratch_in(folder) as scratch:
            try:
                yield scratch
            except Exception as error:
                # GDAL and SQLite report a full disk in many words, few of them plain.
                if shutil.disk_usage(folder).free < FULL_BELOW_BYTES:
                    raise OSError("the disk is full") from error
                raise
            for file in sorted(scratch.iterdir()):
                remove_sidecars(folder / file.name)
                file.replace(folder / file.name)
    except OSError as error:
        raise OutputError(
            f"Cannot write to {error.filename2 or folder}: {error.strerror or error}. Free some "
            "space, close any program that has the file open, or choose another folder."
        ) from error


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    with staged(path.parent) as folder:
        yield folder / path.name


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ExistsError(f"{path} already exists. Choose another name, or allow overwriting.")


def remove_sidecars(path: Path) -> None:
    """What would spoil a file's replacement: an old journal, index, statistics or overviews."""
    stem, name = path.stem, path.name
    for sidecar in {
        ".gpkg": (f"{name}-wal", f"{name}-shm", f"{name}-journal"),
        ".shp": (f"{stem}.qix", f"{stem}.sbn", f"{stem}.sbx"),
        ".tif": (f"{name}.aux.xml", f"{name}.ovr"),
        ".tiff": (f"{name}.aux.xml", f"{name}.ovr"),
    }.get(path.suffix.lower(), ()):
        path.with_name(sidecar).unlink(missing_ok=True)


def remove_partial(folder: Path) -> None:
    """Clear away the scratch folders of processes that were killed."""
    for scratch in folder.glob(f"{STAGING_PREFIX}*"):
        if not _is_running(int(scratch.name.removeprefix(STAGING_PREFIX).split("-")[0])):
            shutil.rmtree(scratch, ignore_errors=True)


def _is_running(pid: int) -> bool:
    if sys.platform == "win32":  # where os.kill would end the process
        synchronise, still_running = 0x00100000, 0x102
        kernel = ctypes.windll.kernel32
        handle = kernel.OpenProcess(synchronise, False, pid)
        running = bool(handle) and kernel.WaitForSingleObject(handle, 0) == still_running
        kernel.CloseHandle(handle)
        return running
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
