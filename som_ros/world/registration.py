"""Scans placed in the scene."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Pose
from som_ros.core.messages import LidarFeatures
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.segments import fit_segments
from som_ros.world.views import View


class Registration:
    def clear(self) -> None:
        pass

    def forget(self, name: str) -> None:
        pass

    def place(self, scan: LidarFeatures) -> PlacedScan:
        origin, points = np.array(scan.origin, float), np.ascontiguousarray(scan.points)
        view = View(origin, np.eye(3), np.zeros(0), np.zeros((0, 1), np.uint8))
        if len(scan.elevations):
            axes = Pose(quaternion=scan.orientation).matrix.copy()
            ranges = scan.ranges.reshape(len(scan.elevations), -1).copy()
            view = View(origin, axes, scan.elevations.astype(float), ranges)
        heights = (points - origin) @ [-scan.ground[0], -scan.ground[1], 1] + origin[2] - scan.ground[2]
        return PlacedScan(
            scan.vehicle_id,
            scan.stamp_ns,
            np.array(scan.antenna.position, float),
            scan.antenna.matrix.copy(),
            np.array(scan.velocity, float),
            np.array(scan.body, float),
            view,
            float(scan.voxel_size),
            points,
            origin + scan.ground_points / 100,
            origin + scan.body_points / 100,
            *fit_segments(points, heights, view),
        )
