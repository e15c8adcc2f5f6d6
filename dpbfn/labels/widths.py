"""Road widths, as people type them into a field."""

from __future__ import annotations

import re

NARROWEST_M, WIDEST_M = 0.5, 200
FOOT_M = 0.3048
#: A comma before three digits may part thousands, so it is not taken for a decimal comma.
NUMBER = r"\d*\.\d+|\d*,(?!\d{3}(?!\d))\d+|\d+\.?"
METRES = re.compile(rf"({NUMBER})\s*(?:m|metres?|meters?)?\.?", re.IGNORECASE)
FEET = re.compile(
    rf"({NUMBER})\s*(?:ft\.?|feet|foot|['\u2019\u2032])"
    rf"(?:[\s-]*({NUMBER})\s*(?:in\.?|''|[\"\u201d\u2033])?)?",
    re.IGNORECASE,
)


def width_m(text: str) -> float | None:
    """Of text such as 7,5 or 7 m or 23'6". None if it is no plausible width."""
    if match := METRES.fullmatch(text):
        width = _number(match[1])
    elif match := FEET.fullmatch(text):
        width = (_number(match[1]) + _number(match[2] or "0") / 12) * FOOT_M
    else:
        return None
    return width if NARROWEST_M <= width <= WIDEST_M else None


def _number(text: str) -> float:
    return float(text.replace(",", "."))
