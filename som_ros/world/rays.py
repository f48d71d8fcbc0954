"""Single rays of a range image, for things that are smaller than the space between its rings."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.messages import RANGE_UNIT
from som_ros.world.solids import LENGTH, WIDTH, local
from som_ros.world.views import View, nearest_row, polar

AZIMUTH_STEP = 0.007  # rad between the returns of a coarse LiDAR
_SPARSE_RINGS = 0.035  # rad between the rings of a 16-ring LiDAR


def ring_step(view: View) -> float:
    """The mean angle between rings, in rad."""
    rows = len(view.elevations)
    step = float(view.elevations[-1] - view.elevations[0]) / (rows - 1) if rows > 1 else _SPARSE_RINGS
    return step if 1e-3 < step < 0.2 else _SPARSE_RINGS


@kernel
def seen_beside(view: View, x: float, y: float, z: float, offset: float) -> float:
    """How much further than a return its ring went one column and `offset` m to its left, in m.

    A negative offset is to its right. Ranges are rounded down, so the result is taken half a step further.
    """
    rows, columns = view.ranges.shape
    east, north = x - view.origin[0], y - view.origin[1]
    angle = offset / max(math.hypot(east, north), 1.0) + math.copysign(2 * np.pi / columns, offset)
    distance, elevation, turn = polar(view.origin, view.axes, x - angle * north, y + angle * east, z)
    if rows < 2:
        return -np.inf
    row = nearest_row(view.elevations, elevation)
    return float(RANGE_UNIT * (view.ranges[row, int(turn * columns) % columns] + 0.5) ** 2 - distance)


@bare_kernel
def first_clear(view: View, x: float, y: float, start: float, end: float, beyond: float) -> float:
    """The z of the first ray that went `beyond` m past an upright line, from z `start` up or down to `end`.

    It is infinite, with the sign of that direction, if there is none. A cell holds its farthest return, so
    the columns on both sides must agree.
    """
    rows, columns = view.ranges.shape
    distance, elevation, turn = polar(view.origin, view.axes, x, y, start)
    across = max(math.hypot(x - view.origin[0], y - view.origin[1]), 0.1)
    way = 1 if end >= start else -1
    middle = int(turn * columns) % columns
    left, right = (middle + columns - 1) % columns, (middle + 1) % columns
    scale = distance * distance / across  # m of height for each rad
    for step in range(rows):
        row = step if way > 0 else rows - 1 - step
        rise = (view.elevations[row] - elevation) * scale
        if way * rise > way * (end - start):
            break
        if way * rise > 0:
            code = min(view.ranges[row, left], view.ranges[row, middle], view.ranges[row, right])
            reach = RANGE_UNIT * float(code) ** 2
            if reach > math.sqrt(across**2 + (start + rise - view.origin[2]) ** 2) + beyond:
                return float(start + rise)
    return way * np.inf


@kernel
def resolves(view: View, solid: Array) -> bool:
    """Whether a solid would fill a column. A narrower one looks empty, as rays pass beside it."""
    ahead, left = local(solid, view.origin[0], view.origin[1])
    breadth = solid[LENGTH] * abs(left) + solid[WIDTH] * abs(ahead)  # times its distance
    return bool(breadth * view.ranges.shape[1] > 4 * np.pi * (ahead**2 + left**2))
