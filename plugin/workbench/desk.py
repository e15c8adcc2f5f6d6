"""The editor's parts, as the tools get them."""

from __future__ import annotations

from .bench import Workbench
from .editor import Editor
from .native_edits import NativeEdits
from .places import Places
from .sign_off import SignOff


class Desk:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.editor, self.places = bench, Editor(bench), Places(bench)
        self.sign_off = SignOff(bench, self.editor, self.places)
        self._native_edits = NativeEdits(bench, self.editor)

    def close(self) -> None:
        self._native_edits.close()
