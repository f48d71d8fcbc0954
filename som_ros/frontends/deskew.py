"""Undoing a vehicle's motion during a LiDAR's sweep."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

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
    terms = np.vstack([middle, (end - start) / 2, (start + end) / 2 - middle])
    constant, linear, square = (terms[:, :3] @ offsets + terms[:, 3:]).reshape(3, 3, -1)
    phase = (times - knots[1]) / ((last - first) / 2 or 1.0)  # from -1 to 1
    return np.asarray(constant + phase * (linear + phase * square))
