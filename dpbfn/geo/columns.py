"""The fields of a vector layer as plain values, with None for null."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .grid import Array

#: A date is held as ISO text, and written as a date. `type_of` makes a date with a time text.
DATE = "datetime64[D]"
#: For a copy of a layer, in which a date with a time must stay one. It is held as ISO text too.
DATE_TIME = "datetime64[ms]"


def type_of(dtype: str) -> Any:
    """`int`, `float`, `bool`, `DATE` or `object` (text), for one of pyogrio's `dtypes`."""
    kinds = {"int": int, "float": float, "bool": bool, DATE: DATE}
    return next((kind for start, kind in kinds.items() if dtype.startswith(start)), object)


def plain(column: Array, kind: Any) -> list[Any]:
    """pyogrio gives a field of integers or booleans as floats, if it has a null."""
    convert = kind if kind in (int, float, bool) else _text
    if column.dtype == np.float32:  # or 0.1 would become 0.10000000149
        column = column.astype(str).astype(float)
    return [None if _is_null(value) else convert(value) for value in column.tolist()]


def unused_name(name: str, taken: Iterable[str], most_bytes: int | None = None) -> str:
    """`name`, shortened and numbered as needed. Most formats ignore the case of letters."""
    used = {one.casefold() for one in taken}
    for suffix in ("", *(f"_{number}" for number in range(2, len(used) + 3))):
        stem = name.encode()[: most_bytes and most_bytes - len(suffix)].decode(errors="ignore")
        if (candidate := stem + suffix).casefold() not in used:
            break
    return candidate


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist(), ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)
