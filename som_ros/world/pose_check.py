"""Whether a scan lies on the facades and the ground of an earlier one, at a tenth of the cost of aligning."""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg.lapack import dposv

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.landmarks import DX, DY, HALF, Landmarks, X, Y, facades_moved
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.rigid import HERE, LEVER
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, TARGET, constrain

_ON_SURFACE = 0.04  # m: two deviations of a range. A scan that is off by as much loses half of its hold.
_POINTING = 0.001  # m more for each m of range: half of what the road users' filter allows for
_KEPT = 0.55  # The share of the earlier scan's hold that must be left, on every twist.
_STRIDE = 4  # One point in so many is looked at.
_ONE_POINT = np.eye(6)


class PoseCheck:
    """A scan's hold is the normal matrix of its points on the surfaces: how well they fix a twist."""

    def __init__(self, scan: PlacedScan, landmarks: Landmarks, axes: Array) -> None:
        """`axes` are those of the scan's landmarks, in the site."""
        facades, normal = facades_moved(landmarks.static_facades, axes, HERE), axes @ landmarks.ground_normal
        self._surfaces = scan.view.origin, facades, normal, landmarks.height
        self._needed = _KEPT * self._hold_of(scan)

    def passes(self, scan: PlacedScan, *, is_fixed: bool) -> bool:
        """A vehicle fails wherever the surfaces leave it free to slip, as along a smooth street."""
        spare = self._hold_of(scan) - self._needed + (_ONE_POINT if is_fixed else -_ONE_POINT)
        return bool(dposv(spare, _ONE_POINT[0])[2] == 0)  # It is positive definite.

    def _hold_of(self, scan: PlacedScan) -> Array:
        rows = _contacts(scan.points, scan.ground_points, *self._surfaces)[:, :TARGET]
        return np.asarray(rows.T @ rows)


@kernel
def _contacts(
    points: Array, ground_points: Array, origin: Array, facades: Array, normal: Array, height: float
) -> Array:
    """A constraint for each point that is on a facade or the ground's plane, both given from `origin`."""
    rows, count = np.empty((len(points) // _STRIDE + 1 + len(ground_points), CONSTRAINT_COLUMNS)), 0
    for point in range(0, len(points), _STRIDE):
        x, y, z = points[point, 0] - origin[0], points[point, 1] - origin[1], points[point, 2] - origin[2]
        tolerance = _ON_SURFACE + _POINTING * math.sqrt(x * x + y * y)
        for facade in range(len(facades)):
            u, v = x - facades[facade, X], y - facades[facade, Y]
            dx, dy = facades[facade, DX], facades[facade, DY]
            if abs(v * dx - u * dy) < tolerance and abs(u * dx + v * dy) < facades[facade, HALF]:
                constrain(rows[count], (x / LEVER, y / LEVER, z / LEVER), (-dy, dx, 0.0), 0.0)
                count += 1
                break
    for point in range(len(ground_points)):
        x, y = ground_points[point, 0] - origin[0], ground_points[point, 1] - origin[1]
        z, tolerance = ground_points[point, 2] - origin[2], _ON_SURFACE + _POINTING * math.sqrt(x * x + y * y)
        if abs(x * normal[0] + y * normal[1] + z * normal[2] + height) < tolerance:
            constrain(rows[count], (x / LEVER, y / LEVER, z / LEVER), (0.0, 0.0, 1.0), 0.0)
            count += 1
    return rows[:count]
