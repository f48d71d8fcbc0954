"""How each terminal's vehicle speeds up and turns. A scan states only its velocity and attitude."""

from __future__ import annotations

import math
from typing import NamedTuple

from som_ros.core.geometry import NANOSECONDS
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.solids import SLOWEST

_SMOOTHING = 0.1  # s over which odometry's noise is averaged; chosen on validation sites
_LONGEST_GAP = 0.35  # s between scans, beyond which their difference is no longer the present's
_HARDEST, _SHARPEST = 10.0, 1.5  # m/s^2 and rad/s. No tyre allows more, so more is a jump of the odometry.


class Course(NamedTuple):
    acceleration: float = 0.0  # m/s^2 ahead
    yaw_rate: float = 0.0  # rad/s


class _Last(NamedTuple):
    stamp_ns: int
    speed: float
    yaw: float
    course: Course | None  # None until there are two scans


def yaw_of(scan: PlacedScan) -> float:
    return math.atan2(scan.attitude[1, 0], scan.attitude[0, 0])


class Courses:
    def __init__(self) -> None:
        self._last: dict[str, _Last] = {}

    def observe(self, scan: PlacedScan) -> None:
        yaw, (vx, vy, _) = yaw_of(scan), scan.velocity.tolist()
        speed, last, course = vx * math.cos(yaw) + vy * math.sin(yaw), self._last.get(scan.name), None
        step = (scan.stamp_ns - last.stamp_ns) / NANOSECONDS if last else 0.0
        if last and 0 < step < _LONGEST_GAP and abs(speed) > SLOWEST:
            new = Course((speed - last.speed) / step, math.remainder(yaw - last.yaw, math.tau) / step)
            if abs(new.acceleration) < _HARDEST and abs(new.yaw_rate) < _SHARPEST:
                kept = math.exp(-step / _SMOOTHING)
                course = Course(*(n + kept * (o - n) for n, o in zip(new, last.course or new, strict=True)))
        self._last[scan.name] = _Last(scan.stamp_ns, speed, yaw, course)

    def forget(self, name: str) -> None:
        self._last.pop(name, None)

    def of(self, name: str) -> Course:
        last = self._last.get(name)
        return last.course if last and last.course else Course()
