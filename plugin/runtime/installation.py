"""The engine's private environment on disk, and whether it can be trusted."""

from __future__ import annotations

import hashlib
import shutil
import sys
from pathlib import Path

from ..common import ROOT

REQUIREMENTS = ROOT / "requirements.txt"


def python_in(environment: Path, windows: bool) -> Path:
    return environment / ("Scripts/python.exe" if windows else "bin/python")


class Installation:
    """It counts as ready only while a stamp, written last of all, matches today's requirements."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = folder / "env"
        self.python = python_in(self.environment, sys.platform == "win32")
        self._stamp = folder / "proven"

    @property
    def is_ready(self) -> bool:
        return self.was_verified and self._stamp.read_text() == _requirements_digest()

    @property
    def was_verified(self) -> bool:
        """True also where a plugin update has since changed the requirements."""
        return self._stamp.exists() and self.python.exists()

    def mark_outdated(self) -> None:
        """Keeps jobs away from the environment until it has been proven again."""
        if self._stamp.exists():
            self._stamp.write_text("")

    def mark_unverified(self) -> None:
        self._stamp.unlink(missing_ok=True)

    def mark_verified(self) -> None:
        self._stamp.write_text(_requirements_digest())

    def remove(self) -> None:
        self.mark_unverified()
        if self.folder.exists():
            shutil.rmtree(self.folder)


def _requirements_digest() -> str:
    return hashlib.sha256(REQUIREMENTS.read_bytes()).hexdigest()
