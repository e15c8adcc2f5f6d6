"""The engine's private environments on disk, and which of them can be trusted.

All of a user's QGIS profiles and windows share them. A new environment is built beside the one in
use, and takes over when its stamp is written. One that a worker holds is never changed or deleted.
"""

from __future__ import annotations

import hashlib
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qgis.PyQt.QtCore import QLockFile

from ...dpbfn.shared.errors import EngineError
from ..common import ROOT, tr

REQUIREMENTS = ROOT / "requirements.txt"
#: The versions that the tests ran with.
CONSTRAINTS = ROOT / "constraints.txt"
#: As in .python-version.
PYTHON_VERSION = "3.14"


def python_in(environment: Path, windows: bool) -> Path:
    return environment / ("Scripts/python.exe" if windows else "bin/python")


class Environment:
    """A Python with the libraries. It is ready while its stamp matches today's requirements."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.venv = folder / "env"
        self.python = python_in(self.venv, sys.platform == "win32")
        self._stamp = folder / "verified"

    @property
    def is_ready(self) -> bool:
        return self._stamped == [PYTHON_VERSION, _requirements_digest()]

    @property
    def can_be_updated(self) -> bool:
        """It was verified for another release of the plugin, with the same Python."""
        return self._stamped[:1] == [PYTHON_VERSION] and not self.is_ready

    @property
    def in_use(self) -> bool:
        # A lock that a crashed QGIS left can be taken, and goes when it is let go.
        return any(not _lock(path).tryLock(0) for path in self.folder.glob("*.lock"))

    def hold(self) -> QLockFile:
        """It counts as in use until this is unlocked."""
        lock = _lock(self.folder / f"{uuid.uuid4().hex}.lock")
        lock.tryLock(0)
        return lock

    def mark_outdated(self) -> None:
        self._stamp.write_text(PYTHON_VERSION)

    def mark_verified(self) -> None:
        self._stamp.write_text(f"{PYTHON_VERSION} {_requirements_digest()}")

    def discard(self) -> None:
        """What cannot be deleted now is found by the next tidying."""
        self._stamp.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def _stamped(self) -> list[str]:
        try:
            return self._stamp.read_text(errors="replace").split() if self.python.exists() else []
        except FileNotFoundError:
            return []


class Installation:
    """`former` are the folders in the QGIS profile where release 0.2.0 kept all this."""

    def __init__(self, folder: Path, former: tuple[Path, ...] = ()) -> None:
        self.folder = folder
        #: A stopped install keeps its downloads here for the next try.
        self.downloads = folder / "downloads"
        self._former = former

    @property
    def environments(self) -> list[Environment]:
        """The newest first. Their folders are numbered."""
        numbered = (path for path in self.folder.glob("*") if path.name.isdecimal())
        return [Environment(one) for one in sorted(numbered, key=lambda path: -int(path.name))]

    @property
    def current(self) -> Environment | None:
        return next((one for one in self.environments if one.is_ready), None)

    @property
    def updatable(self) -> Environment | None:
        return next((e for e in self.environments if e.can_be_updated and not e.in_use), None)

    @property
    def exists(self) -> bool:
        return any(folder.exists() for folder in (self.folder, *self._former))

    @property
    def leftovers(self) -> list[Environment]:
        """All but the current environment, and those that are in use."""
        current = self.current
        found = self.environments + [Environment(one) for one in self._former if one.exists()]
        return [e for e in found if not e.in_use and not (current and e.folder == current.folder)]

    def new_environment(self) -> Environment:
        number = max((int(one.folder.name) for one in self.environments), default=0) + 1
        folder = self.folder / str(number)
        folder.mkdir(parents=True)
        return Environment(folder)

    def hold(self, python: str) -> QLockFile | None:
        """None for a Python that is not one of these."""
        return next((one.hold() for one in self.environments if one.python == Path(python)), None)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around anything that builds or deletes: one QGIS window at a time."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = _lock(self.folder.with_suffix(".lock"))
        if not lock.tryLock(0):
            raise EngineError(
                tr("Another QGIS window is changing the engine. Wait for it, and try again.")
                if lock.error() == QLockFile.LockError.LockFailedError
                else tr("Cannot write in {0}. Check its permissions and the free space.").format(
                    self.folder.parent
                )
            )
        try:
            yield
        finally:
            lock.unlock()

    def discard_leftovers(self) -> None:
        for environment in self.leftovers:
            environment.discard()

    def remove(self) -> None:
        with self.changing():
            if any(one.in_use for one in self.environments):
                raise EngineError(
                    tr(
                        "The engine is in use. Wait for its jobs or cancel them, close other QGIS "
                        "windows, and try again."
                    )
                )
            for environment in self.environments:
                environment.discard()
            for folder in (self.folder, *self._former):
                if folder.exists():
                    shutil.rmtree(folder)


def _lock(path: Path) -> QLockFile:
    lock = QLockFile(str(path))
    lock.setStaleLockTime(0)  # however old, it holds while its process lives
    return lock


def _requirements_digest() -> str:
    return hashlib.sha256(REQUIREMENTS.read_bytes() + CONSTRAINTS.read_bytes()).hexdigest()
