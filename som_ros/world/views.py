"""Which space a scan saw to be empty."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import RANGE_UNIT


class View(NamedTuple):
    """A scan's range image, placed in the site's frame."""

    origin: Array  # (3,)
    axes: Array  # (3, 3): the columns are the LiDAR's axes
    elevations: Array  # (rows,) float64 in rad, rising
    ranges: Array  # (rows, columns) uint8, coded as in LidarFeatures


@kernel
def polar(origin: Array, axes: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """A point's range and elevation from a LiDAR, and its azimuth from -pi as a share of a turn."""
    x, y, z = x - origin[0], y - origin[1], z - origin[2]
    ahead = x * axes[0, 0] + y * axes[1, 0] + z * axes[2, 0]
    left = x * axes[0, 1] + y * axes[1, 1] + z * axes[2, 1]
    up = x * axes[0, 2] + y * axes[1, 2] + z * axes[2, 2]
    distance = math.sqrt(x * x + y * y + z * z)
    elevation = math.asin(min(max(up / max(distance, 1e-9), -1.0), 1.0))
    turn = math.atan2(left, ahead) / (2 * np.pi) + 0.5
    return distance, elevation, turn if turn >= 0 else 0.0


@kernel
def nearest_row(elevations: Array, elevation: float) -> int:
    """Of two or more."""
    row = min(max(int(np.searchsorted(elevations, elevation)), 1), len(elevations) - 1)
    return row - int(2 * elevation < elevations[row - 1] + elevations[row])


@kernel
def seen_beyond(view: View, x: float, y: float, z: float) -> tuple[float, float]:
    """How far past a point the four rays round it went, in m: the least and the most.

    If the least is positive the point is in empty space, and if the most is negative it is hidden. Between
    the two it is at the rim of something. Both are minus infinity outside the field of view, which
    ends half a row beyond the outermost rows.
    """
    rows, columns = view.ranges.shape
    distance, elevation, turn = polar(view.origin, view.axes, x, y, z)
    angles = view.elevations
    if rows < 2 or not 3 * angles[0] - angles[1] <= 2 * elevation <= 3 * angles[-1] - angles[-2]:
        return -np.inf, -np.inf
    row = int(np.searchsorted(angles, elevation))
    column = int(turn * columns + 0.5)
    least, most = 255, 0
    for ring in range(max(row - 1, 0), min(row + 1, rows)):
        for step in range(column - 1, column + 1):
            code = int(view.ranges[ring, step % columns])
            least, most = min(least, code), max(most, code)
    return RANGE_UNIT * least * least - distance, RANGE_UNIT * most * most - distance


@kernel
def share_clear(view: View, x: float, y: float, z: float, margin: float) -> float:
    """How much of the four cells round a point saw to within a margin of it, or NaN if none had a return.

    The rows must be evenly spaced.
    """
    rows, columns = view.ranges.shape
    distance, elevation, turn = polar(view.origin, view.axes, x, y, z)
    row = (elevation - view.elevations[0]) / (view.elevations[-1] - view.elevations[0]) * (rows - 1)
    column, clear, known = turn * columns - 0.5, 0.0, 0.0
    for corner in range(4 if -1 < row < rows else 0):
        i, j = math.floor(row) + corner // 2, math.floor(column) + corner % 2
        code, weight = (
            int(view.ranges[i, j % columns]) if 0 <= i < rows else 0,
            (1 - abs(row - i)) * (1 - abs(column - j)),
        )
        clear, known = (
            clear + weight * (code == 0 or RANGE_UNIT * code * code > distance - margin),
            known + (code > 0),
        )
    return clear if known else np.nan
