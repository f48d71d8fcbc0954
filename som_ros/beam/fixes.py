"""The positions that one vehicle has broadcast lately, carried on to any time near them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.errors import NoEstimate
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.reasons import ReasonCode

USUAL_HEIGHT = 1.7  # m from the road up to an antenna
_USUAL_ACCURACY = 2.0
_SPEED_OVER_NS = 950_000_000
_OLDEST_NS = 1_200_000_000  # A standing car sends a CAM each second.
_KEPT_NS = 3 * NANOSECONDS
_MAX_FIXES = 128
_FASTEST = 100.0  # m/s


class Fix(NamedTuple):
    stamp_ns: int
    place: Array  # x and y in the site's frame
    accuracy: float  # m; 0 if unknown


class Whereabouts(NamedTuple):
    place: Array
    velocity: Array | None  # None until there are two fixes.
    deviation: float


class Fixes:
    def __init__(self) -> None:
        self._fixes: list[Fix] = []

    def add(self, fix: Fix) -> None:
        kept = [other for other in self._fixes if 0 < abs(other.stamp_ns - fix.stamp_ns) < _KEPT_NS]
        self._fixes = sorted([*kept, fix], key=lambda other: other.stamp_ns)[-_MAX_FIXES:]

    def at(self, stamp_ns: int, target_ns: int) -> Whereabouts:
        """Where the vehicle is at the target time, from the fixes up to the stamp."""
        known = [fix for fix in self._fixes if fix.stamp_ns <= stamp_ns]
        if not known or stamp_ns - known[-1].stamp_ns > _OLDEST_NS:
            raise NoEstimate("the vehicle has broadcast no position lately")
        last, ahead = known[-1], (target_ns - known[-1].stamp_ns) / NANOSECONDS
        accuracy = last.accuracy or _USUAL_ACCURACY
        recent = [fix for fix in known[:-2] if last.stamp_ns - fix.stamp_ns < _SPEED_OVER_NS] + known[-2:]
        if len(recent) < 2:
            return Whereabouts(last.place, None, float(np.hypot(accuracy, 10 * ahead)))
        times = np.array([fix.stamp_ns - last.stamp_ns for fix in recent]) / NANOSECONDS
        steps = np.diff([fix.place for fix in recent], axis=0)
        # The median passes over a repeated or a skipped fix.
        velocity = np.median(steps / np.diff(times)[:, None], axis=0)
        if np.linalg.norm(steps[-1]) > _FASTEST * -times[-2] + 5 * accuracy:
            raise NoEstimate("the vehicle's position has jumped", ReasonCode.POSE)
        return Whereabouts(last.place + ahead * velocity, velocity, float(np.hypot(accuracy, ahead)))
