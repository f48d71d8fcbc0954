"""Which of a cloud's points are returns from the world, and which from the vehicle itself."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array, Pose
from som_ros.core.kernel_calls import plain
from som_ros.core.site import Body

_NEAREST = 0.1  # m. Many drivers write a miss as the origin.
_FARTHEST = 2000.0  # m, which no road LiDAR reaches
_MARGINS = 0.3, 0.3, 1.0  # m round a vehicle's body, for its mirrors, racks and masts


class Returns(NamedTuple):
    """Points from the sensor, along the vehicle's axes.

    As everywhere in the front-end they are float32 with a row for each coordinate, which kernels can work
    through several at a time.
    """

    world: Array  # (3, n): one for each of the cloud's, which is NaN unless it is a return from the world
    own: Array  # (3, b)
    world_count: int  # of the world's


@kernel
def _place(values: Array, sensor: Array, turn: Array) -> Array:
    """(3, n) offsets from the sensor, or NaN, for x, y, z, x, y, z and so on."""
    offsets = np.empty((3, len(values) // 3), np.float32)
    sx, sy, sz = sensor
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = turn[0], turn[1], turn[2]
    for index in range(offsets.shape[1]):
        x, y, z = values[3 * index] - sx, values[3 * index + 1] - sy, values[3 * index + 2] - sz
        square = x * x + y * y + z * z
        x = x if (square > _NEAREST**2) & (square < _FARTHEST**2) else np.nan
        offsets[0, index] = xx * x + xy * y + xz * z
        offsets[1, index] = yx * x + yy * y + yz * z
        offsets[2, index] = zx * x + zy * y + zz * z
    return offsets


@kernel
def _take_own(offsets: Array, centre: Array, reach: Array, radius: float) -> tuple[Array, int]:
    """Move out the points in a box or near the upright axis. Also counts the returns that are left."""
    is_own, count, returns = np.empty(offsets.shape[1], np.bool_), 0, 0
    (cx, cy, cz), (rx, ry, rz) = centre, reach
    for index in range(len(is_own)):
        x, y, z = offsets[0, index], offsets[1, index], offsets[2, index]
        is_inside = (abs(x - cx) < rx) & (abs(y - cy) < ry) & (abs(z - cz) < rz)
        is_own[index] = is_inside = is_inside | (x * x + y * y < radius * radius)
        count, returns = count + is_inside, returns + (not math.isnan(x))
    own, taken = np.empty((3, count), np.float32), 0
    for index in range(len(is_own)):
        if is_own[index]:
            for axis in range(3):
                own[axis, taken], offsets[axis, index] = offsets[axis, index], np.nan
            taken += 1
    return own, returns - count


def split_returns(
    points: Array, sensor: Pose | None, mount: Pose, body: Body | None, min_range: float
) -> Returns:
    """`sensor` is the LiDAR's pose in the frame of the (n, 3) points, unless that is its own. `mount` is its
    pose on the vehicle.

    The vehicle is its `body` or, without one, all within `min_range` of the sensor's upright axis.
    """
    position = np.array(sensor.position, float) if sensor else np.zeros(3)
    turn = np.array(mount.matrix @ sensor.matrix.T if sensor else mount.matrix, order="C")
    offsets = _place(plain(points, np.float64).ravel(), position, turn)
    if body is None:
        return Returns(offsets, *_take_own(offsets, np.zeros(3), np.zeros(3), float(min_range)))
    centre, reach = np.subtract(body.center, mount.position, dtype=float), np.array(body.size) / 2 + _MARGINS
    return Returns(offsets, *_take_own(offsets, centre, reach, 0.0))


@kernel
def turn_of(x: float, y: float) -> float:
    """A direction's azimuth from -pi, as a share of a turn: at least 0, under 1, and right to 1e-5 rad."""
    # Abramowitz and Stegun's 4.4.47, which is several times quicker than atan2.
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-30)
    square = ratio * ratio
    series = 0.999866 + square * (-0.3302995 + square * (0.180141 + square * (0.0208351 * square - 0.085133)))
    angle = math.pi / 2 - ratio * series if abs(y) > abs(x) else ratio * series
    turn = 0.5 + math.copysign(math.pi - angle if x < 0 else angle, y) / (2 * math.pi)
    return turn if (turn > 0) & (turn < 1 - 1e-6) else 0.0
