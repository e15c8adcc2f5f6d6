"""How far a road layer lies from the roads in the imagery, as the user is told it."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

#: The largest offset that is looked for, along each axis.
REACH_M = 30
COMPASS = ("east", "north-east", "north", "north-west", "west", "south-west", "south", "south-east")


@dataclass(frozen=True)
class Offset:
    """Of `length_km` of lines. The distances are 0 where no offset is evident."""

    length_km: float = 0.0
    #: Where the lines lie on average, seen from the roads in the imagery.
    east_m: float = 0.0
    north_m: float = 0.0
    median_m: float = 0.0
    #: A twentieth of the lines lie further off than this.
    largest_m: float = 0.0
    #: The model finds roads there, but no shift within reach puts the lines on them.
    too_far: bool = False

    @classmethod
    def pooled(cls, parts: Sequence["Offset"]) -> "Offset":
        """Of several images, each counting by its length of line."""
        matched = [part for part in parts if not part.too_far]
        length_km, matched_km = (sum(one.length_km for one in some) for some in (parts, matched))
        if not matched_km or matched_km < length_km / 2:
            return cls(length_km, too_far=length_km > 0)
        east_m, north_m, median_m = (
            sum(getattr(part, name) * part.length_km for part in matched) / matched_km
            for name in ("east_m", "north_m", "median_m")
        )
        matched.sort(key=lambda part: part.largest_m)
        so_far_km = list(accumulate(part.length_km for part in matched))
        largest_m = matched[bisect_left(so_far_km, 0.95 * matched_km)].largest_m
        return cls(length_km, east_m, north_m, median_m, largest_m)

    @property
    def is_evident(self) -> bool:
        return self.too_far or self.largest_m >= 2

    def describe(self, subject: str = "The labels") -> str:
        """One sentence. `subject` is a plural, such as "The lines of Roads"."""
        if self.too_far:
            return (
                f"{subject} do not match the roads in the imagery at any offset up to {REACH_M} m. "
                "Check the CRS of both, and that they show the same place."
            )
        if not self.is_evident:
            return f"{subject} show no offset from the roads in the imagery."
        mean_m = math.hypot(self.east_m, self.north_m)
        if mean_m < max(1, 0.7 * self.median_m):
            distance = f"up to {self.largest_m:.0f} m"
            return f"{subject} lie {distance} from the roads in the imagery, varying by place."
        side = COMPASS[round(math.atan2(self.north_m, self.east_m) / (math.pi / 4)) % 8]
        more = f", and in places {self.largest_m:.0f} m" if self.largest_m > mean_m + 2 else ""
        return f"{subject} lie about {mean_m:.0f} m {side} of the roads in the imagery{more}."
