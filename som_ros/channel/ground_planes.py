"""The ground between a link's ends, from the plane that each of them saw."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain
from som_ros.core.messages import LidarFeatures

_USUAL_ANTENNA_HEIGHT = 2.0  # m, on a car's roof
_Plane = tuple[float, ...]  # a sensor's x and y, the slopes along them, and the z under the sensor


def sees_ground(scan: LidarFeatures) -> bool:
    return all(map(math.isfinite, scan.ground.tolist()))


def ground_under(tx: LidarFeatures, rx: LidarFeatures, places: Array) -> Array:
    """The ground's z under (n, 2 or more) places, trusting the nearer sensor's plane more.

    It is a guess if neither saw any.
    """
    planes = [_plane(scan, *scan.ground.tolist()) for scan in (tx, rx) if sees_ground(scan)] or [
        _plane(scan, 0, 0, scan.antenna.position[2] - _USUAL_ANTENNA_HEIGHT) for scan in (tx, rx)
    ]
    return _blend(planes[0], planes[-1], plain(places))


def _plane(scan: LidarFeatures, along_x: float, along_y: float, level: float) -> _Plane:
    return float(scan.origin[0]), float(scan.origin[1]), float(along_x), float(along_y), float(level)


@kernel
def _level(plane: _Plane, x: float, y: float) -> tuple[float, float]:
    """A plane's z at a place, and a variance that grows with the distance from its sensor."""
    east, north = x - plane[0], y - plane[1]
    return east * plane[2] + north * plane[3] + plane[4], 1 + east * east + north * north


@kernel
def _blend(first: _Plane, second: _Plane, places: Array) -> Array:
    levels = np.empty(len(places))
    for index in range(len(places)):
        one, near = _level(first, places[index, 0], places[index, 1])
        other, far = _level(second, places[index, 0], places[index, 1])
        levels[index] = one + (other - one) * near / (near + far)
    return levels
