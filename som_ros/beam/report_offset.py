"""By how many dB a radio's absolute reports are off, as by its cables or by the vehicles' antennas.

It is learned from moving vehicles in line of sight, at 10 dB in 400 m. `gains_db` then includes it, and the
diagnostics show it as `report offset`.
"""

from __future__ import annotations

import math

# dB for each m driven, so that 10 dB are learned in 400 m. What stands may stay in one fade.
_STEP = 0.025
_LONGEST = 3.0  # m for which one report counts
_USUAL_DB = 1.0  # The median direct level in line of sight, at validation junctions: a roof's echo adds.


class ReportOffset:
    """A running median of the direct level, over all links that are clear by other evidence."""

    def __init__(self) -> None:
        self.offset_db = 0.0

    def update(self, level_db: float, driven: float) -> None:
        """`level_db` is over that of free space, with the offset taken off."""
        self.offset_db += math.copysign(_STEP * min(abs(driven), _LONGEST), level_db - _USUAL_DB)
