"""Which of a cloud's points are returns from the world, and which from the vehicle itself."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, Pose
from som_ros.core.site import Body

_NEAREST = 0.1  # m. Many drivers write a miss as the origin.
_FARTHEST = 2000.0  # m, which no road LiDAR reaches
_BODY_MARGIN = 0.3  # m round a vehicle's outline, for its mirrors
_RACK = 1.0  # m over its roof, for racks and masts


class Returns(NamedTuple):
    """Points from the sensor, along the vehicle's axes."""

    world: Array  # (n, 3)
    indices: Array  # (n,) of those in the cloud
    own: Array  # (b, 3)


@kernel
def _split(
    points: Array, sensor: Array, turn: Array, outline: Array, radius: float
) -> tuple[Array, Array, Array]:
    # The world's returns fill the buffer from its start, and the vehicle's from its end.
    offsets, indices = np.empty((len(points), 3)), np.empty(len(points), np.int32)
    count, first_own = 0, len(points)
    for index in range(len(points)):
        a, b, c = points[index, 0] - sensor[0], points[index, 1] - sensor[1], points[index, 2] - sensor[2]
        x = turn[0, 0] * a + turn[0, 1] * b + turn[0, 2] * c
        y = turn[1, 0] * a + turn[1, 1] * b + turn[1, 2] * c
        z = turn[2, 0] * a + turn[2, 1] * b + turn[2, 2] * c
        if not _NEAREST**2 < x * x + y * y + z * z < _FARTHEST**2:
            continue
        is_inside = (
            (abs(x - outline[0, 0]) < outline[1, 0])
            & (abs(y - outline[0, 1]) < outline[1, 1])
            & (abs(z - outline[0, 2]) < outline[1, 2])
        )
        if is_inside | (x * x + y * y < radius * radius):
            first_own -= 1
            row = first_own
        else:
            row, indices[count] = count, index
            count += 1
        offsets[row, 0], offsets[row, 1], offsets[row, 2] = x, y, z
    return offsets[:count], indices[:count], offsets[first_own:]


def split_returns(points: Array, sensor: Pose, mount: Pose, body: Body | None, min_range: float) -> Returns:
    """`sensor` is the LiDAR's pose in the frame of the (n, 3) points, and `mount` its pose on the vehicle.

    The vehicle is its `body` or, without one, all within `min_range` of the sensor's upright axis.
    """
    outline = np.zeros((2, 3))  # A box's centre and half its size.
    if body:
        outline[0] = body.center - mount.position
        outline[1] = np.array(body.size) / 2 + [_BODY_MARGIN, _BODY_MARGIN, _RACK]
    points, position = np.require(points, np.float64, "CAW"), np.array(sensor.position, float)
    turn, radius = mount.matrix @ sensor.matrix.T, 0.0 if body else float(min_range)
    return Returns(*_split(points, position, np.ascontiguousarray(turn), outline, radius))


@kernel
def turn_of(x: float, y: float) -> float:
    """A direction's azimuth from -pi, as a share of a turn: at least 0, under 1, and right to 1e-5 rad."""
    # Abramowitz and Stegun's 4.4.47, which is several times quicker than atan2.
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-30)
    square = ratio * ratio
    series = 0.999866 + square * (-0.3302995 + square * (0.180141 + square * (0.0208351 * square - 0.085133)))
    angle = math.pi / 2 - ratio * series if abs(y) > abs(x) else ratio * series
    turn = 0.5 + math.copysign(math.pi - angle if x < 0 else angle, y) / (2 * math.pi)
    return turn if 0 < turn < 1 - 1e-6 else 0.0
