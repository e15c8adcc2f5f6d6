"""What imagery can be used and how its bands are read, by the engine and by QGIS alike."""

from typing import Any

from .errors import InputError

#: Imagery is refused if its pixels are larger than this many of the model's, give or take a tenth.
COARSEST_FACTOR = 3
#: For the box around an area: several times the largest US state.
MOST_KM2 = 10_000_000


def refuse_coarse(pixel_m: float, resolution_m: float, label: str, crs_name: str = "") -> None:
    coarsest_m = COARSEST_FACTOR * resolution_m
    if pixel_m > 1.1 * coarsest_m:
        crs = f" in its CRS, {crs_name}" if crs_name else ""
        raise InputError(
            f"{label} is too coarse: its pixels are {pixel_m:.3g} m wide{crs}. This model works at "
            f"{resolution_m:g} m and needs pixels of {coarsest_m:g} m or less."
        )


def untagged_bands(count: int) -> tuple[int, ...]:
    """Red, green and blue, or one grey band. Eight bands are nearly always WorldView's."""
    if count == 8:
        return (5, 3, 2)
    return (1, 2, 3) if count >= 3 else (1,)


def is_true_alpha(values: Any) -> bool:
    """Real alpha is nearly all clear or at one opaque value. Near-infrared has many values."""
    values = values[values > 0]
    return bool(values.size == 0 or (values == values.max()).mean() > 0.5)
