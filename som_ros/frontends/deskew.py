"""Undoing a vehicle's motion during a LiDAR's sweep."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array, Pose

Course = Callable[[int], Pose]  # The vehicle's pose at a stamp.


def deskewed(offsets: Array, times: Array, stamp_ns: int, course: Course, sensor: Array) -> Array:
    """(3, n) points along the site's axes, from where the sensor is at the stamp.

    `offsets` are (3, n), along the vehicle's axes, from where the sensor was at each of the (n,) `times`,
    in s after the stamp. `sensor` is its place on the vehicle. Each point is interpolated on a parabola
    between its places under the sweep's first, middle and last pose, which follows braking and pitching.
    """
    first, last = float(times.min()), float(times.max())
    knots = first, (first + last) / 2, last
    poses = [course(stamp_ns + round(time * NANOSECONDS)) for time in knots]
    origin = course(stamp_ns).apply(sensor)
    start, middle, end = (np.column_stack([pose.matrix, pose.apply(sensor) - origin]) for pose in poses)
    terms = np.array([middle, (end - start) / 2, (start + end) / 2 - middle], float, order="C")
    phases = (times.astype(float, copy=False) - knots[1]) / ((last - first) / 2 or 1.0)  # from -1 to 1
    return _on_parabolas(np.require(offsets.T, np.float64, "CAW"), phases, terms).T


@kernel
def _on_parabolas(offsets: Array, phases: Array, terms: Array) -> Array:
    """`terms` are three (3, 4) transforms: the constant, the linear and the square one."""
    points = np.empty((len(offsets), 3))
    for index in range(len(offsets)):
        x, y, z = offsets[index, 0], offsets[index, 1], offsets[index, 2]
        for axis in range(3):
            value = 0.0
            for power in range(2, -1, -1):
                term = terms[power, axis, 0] * x + terms[power, axis, 1] * y + terms[power, axis, 2] * z
                value = value * phases[index] + term + terms[power, axis, 3]
            points[index, axis] = value
    return points
