"""What one vehicle knows of the place around it: its last scan, and the walls that it remembers."""

from __future__ import annotations

import numpy as np

from som_ros.channel.clusters import tree_of
from som_ros.channel.scheme import ground_level
from som_ros.channel.walls import NO_WALLS, TIME, TOP, WEIGHT, fit_walls, join_walls, off_walls
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.core.voxels import downsample, rows_where
from som_ros.world.tracking import VEHICLE_HEIGHT

CLEARANCE = 3.15  # m; crowns, signs and roofs above this are out of a V2V ray's way
MAX_WALLS = 96
_REMEMBERED = 10.0  # s


class Surroundings:
    def __init__(self) -> None:
        self.walls = NO_WALLS
        self.loose = np.zeros((0, 3))  # Points under CLEARANCE on no wall; z is over the ground.
        self._outline = tree_of(np.zeros((0, 2)))

    def observe(self, scan: LidarFeatures, *, remember: bool) -> None:
        points, time = np.asfortranarray(scan.points), scan.stamp_ns / NANOSECONDS
        points[:, 2] -= ground_level(scan, points)
        age = time - self.walls[:, TIME]
        # Only what is too tall to drive away is remembered. It yields to what is seen now.
        old = self.walls[remember & (age > 0) & (age < _REMEMBERED) & (self.walls[:, TOP] > VEHICLE_HEIGHT)]
        old[:, WEIGHT] = np.maximum(old[:, WEIGHT] / 2, 1e-100)
        walls = join_walls(np.vstack([fit_walls(points, time), old]), offset=0.4, gap=3.0)
        self.walls = walls[np.argsort(-walls[:, WEIGHT], kind="stable")[:MAX_WALLS]]
        low = downsample(rows_where(points, points[:, 2] < CLEARANCE), 0.35)
        self.loose = rows_where(low, off_walls(low, self.walls, 0.4))
        self._outline = tree_of(downsample(rows_where(points[:, :2], points[:, 2] < 3 * CLEARANCE), 0.3))

    def distance_to_seen(self, places: Array) -> Array:
        """How far (n, 2) places are from the nearest return of the last scan, up to 5 m."""
        return np.asarray(np.minimum(self._outline.query(places, distance_upper_bound=5.0)[0], 5.0))
