"""Hands pyogrio a file's path in a way that it leaves alone.

pyogrio parses every path as a URI, and so cuts it at "!" or ";" and drops its tabs and newlines.
It has no switch for that. So its parser is wrapped, to pass over our paths and no one else's.
"""

from __future__ import annotations

import os
from typing import Any

import pyogrio.raw
import pyogrio.util

_parse_as_uri = pyogrio.util.vsi_path


class _Verbatim(str):
    def __str__(self) -> str:
        return self


def _parse(path: Any) -> str:
    return str.__str__(path) if isinstance(path, _Verbatim) else _parse_as_uri(path)


pyogrio.util.vsi_path = pyogrio.raw.vsi_path = _parse


def for_pyogrio(path: str | os.PathLike[str]) -> str:
    """Every path that pyogrio gets goes through here. A zip is opened as an archive."""
    whole = os.path.abspath(path)
    return f"/vsizip/{{{whole}}}" if whole.lower().endswith(".zip") else _Verbatim(whole)
