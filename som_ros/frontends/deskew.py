"""Undoing a vehicle's motion during a LiDAR's sweep.

A scan whose points carry times is deskewed to its stamp, by the vehicle's poses at the sweep's start, middle
and end. Other vehicles' motion within the sweep stays.

- The field is `t`, `time`, `timestamp`, `time_stamp` or `offset_time`. Its unit is the one of s, ms, us and
  ns that makes the sweep last between 1.5 ms and 1.5 s. If none does, the scan is used as it is, and
  degraded.
- Times may count from the stamp, at either end of the sweep, or from the stamp's epoch. On any other clock,
  the first point is taken to be at the stamp.
- A cloud in a fixed frame, such as `odom`, is taken as deskewed already. For one that was deskewed in the
  LiDAR's or the vehicle's frame and kept its times, set `lidar_frontend`'s `deskew` to false.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array, Pose
from som_ros.core.kernel_calls import plain

Course = Callable[[int], Pose]  # The vehicle's pose at a stamp.


def deskewed(offsets: Array, times: Array, stamp_ns: int, course: Course, sensor: Array) -> Array:
    """(3, n) points along the site's axes, from where the sensor is at the stamp.

    `offsets` are (3, n), along the vehicle's axes, from where the sensor was at each of the (n,) `times`,
    in s after the stamp. `sensor` is its place on the vehicle. Each point is interpolated on a parabola
    between its places under the sweep's first, middle and last pose, which follows braking and pitching.
    """
    if times.shape != offsets.shape[1:]:
        raise ValueError(f"{len(times)} times for {offsets.shape[1]} points")
    first, last = float(times.min()), float(times.max())
    knots = first, (first + last) / 2, last
    poses = [course(stamp_ns + round(time * NANOSECONDS)) for time in knots]
    origin = course(stamp_ns).apply(sensor)
    start, middle, end = (np.column_stack([pose.matrix, pose.apply(sensor) - origin]) for pose in poses)
    terms = np.array([middle, (end - start) / 2, (start + end) / 2 - middle], float, order="C")
    offsets, times = plain(offsets, np.float32), plain(times, np.float64)
    return _on_parabolas(offsets, times, knots[1], (last - first) / 2 or 1.0, terms)


def turned(offsets: Array, rotation: Array) -> Array:
    """The (3, n) points of a sweep that takes no time, after a (3, 3) rotation."""
    return _turned(plain(offsets, np.float32), np.array(rotation, np.float32, order="C"))


@kernel
def _on_parabolas(offsets: Array, times: Array, middle: float, half: float, terms: Array) -> Array:
    """`terms` are three (3, 4) transforms: the constant, the linear and the square one."""
    points = np.empty_like(offsets)
    for axis in range(3):
        (ax, ay, az, a), (bx, by, bz, b), (cx, cy, cz, c) = terms[0, axis], terms[1, axis], terms[2, axis]
        for index in range(offsets.shape[1]):
            x, y, z = offsets[0, index], offsets[1, index], offsets[2, index]
            phase = (times[index] - middle) / half  # from -1 to 1
            rate = bx * x + by * y + bz * z + b + phase * (cx * x + cy * y + cz * z + c)
            points[axis, index] = ax * x + ay * y + az * z + a + phase * rate
    return points


@kernel
def _turned(offsets: Array, rotation: Array) -> Array:
    points = np.empty_like(offsets)
    for axis in range(3):
        x, y, z = rotation[axis]
        for index in range(offsets.shape[1]):
            points[axis, index] = x * offsets[0, index] + y * offsets[1, index] + z * offsets[2, index]
    return points
