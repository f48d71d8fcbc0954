"""The spinning LiDARs that are cast in a project's geometry.

The transmitter's has 24 rings from -35 to 5 degrees, and the car's 16 rings from -25 to 15 degrees.

Both have 900 columns, 2 cm of noise and 120 m of range. Each is level, sits at its antenna, and takes a turn
at one moment. The car has no body, so it neither blocks nor reflects anything, as in InSite.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.lidars import SpinningLidar
from som_ros.importers.insite.meshes import Mesh

_COLUMNS = 900
_NOISE = 0.02  # m, the deviation of a range
_NEAREST, _FARTHEST = 0.01, 120.0  # m. An antenna may lie on a face, which would stop every ray.


@dataclass(frozen=True, eq=False)
class Echoes:
    """A scan without its noise, so that a pole's rays need be cast only once."""

    directions: Array  # (n, 3) in the sensor's frame
    ranges: Array  # (n,)

    def points(self, random: np.random.Generator) -> Array:
        return np.asarray(self.directions * random.normal(self.ranges, _NOISE)[:, None])


class Lidar:
    """`lowest` and `highest` are its rings' elevations in degrees. It takes a whole turn at one moment."""

    def __init__(self, rings: int, lowest: float, highest: float) -> None:
        rays = SpinningLidar(rings, lowest, highest, _COLUMNS, _FARTHEST).rays(-_COLUMNS / 2)
        self._directions = rays.swapaxes(0, 1)[::-1].reshape(-1, 3)  # Ring by ring, from the lowest.

    def cast(self, mesh: Mesh, pose: Pose) -> Echoes:
        aims = self._directions @ pose.matrix.T
        ranges = _NEAREST + mesh.ranges(pose.position + _NEAREST * aims, aims)
        return Echoes(self._directions[ranges <= _FARTHEST], ranges[ranges <= _FARTHEST])


POLE, CAR = Lidar(24, -35, 5), Lidar(16, -25, 15)
