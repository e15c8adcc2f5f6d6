"""Probability is carried and stored as uint8: 0 to 254, with 255 for no-data."""

import math

CERTAIN = 254
NO_DATA = 255


def level_of(threshold: float) -> int:
    """The lowest stored value that counts as road."""
    return max(1, math.ceil(threshold * CERTAIN - 1e-9))
