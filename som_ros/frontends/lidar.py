"""A scan in the site's frame, without ground or own vehicle, downsampled (scatterer paper, step 2)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from pydantic import Field

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.settings import Settings
from som_ros.core.site import Terminal
from som_ros.core.voxels import downsample
from som_ros.frontends.ground import find_ground

MAX_VOXELS = 4900  # 6 bytes each, which with the other fields stays under 30 kB.
_BODY_MARGIN = 0.3


class LidarSettings(Settings):
    vehicle: str = Field(default="", description="this vehicle's name among the site file's terminals")
    voxel_size: float = Field(default=0.3, ge=0.05, le=5, description="in m; grows to keep within 30 kB")
    ground_clearance: float = Field(default=0.3, ge=0, le=2, description="lower points are ground, in m")
    min_range: float = Field(default=2.5, ge=0, le=20, description="used if the site gives no body, in m")
    max_range: float = Field(default=120.0, gt=0, le=320, description="farther points are dropped, in m")
    max_wait: float = Field(default=0.05, ge=0, le=1, description="how long a scan waits for odometry, in s")


def locate(name: str, terminal: Terminal, motion: Odometry) -> LidarFeatures:
    """Where a terminal's antenna, sensor and body are, without any points."""
    pose, antenna = motion.pose, np.array(terminal.antenna)
    body = np.full(7, np.nan)
    if terminal.body:
        body = np.array([*pose.apply(np.array(terminal.body.center)), *terminal.body.size, pose.yaw])
    return LidarFeatures(
        stamp_ns=motion.stamp_ns,
        frame=motion.frame,
        status=Status.OK if terminal.lidar else Status.DEGRADED,
        reason="" if terminal.lidar else "no LiDAR",
        vehicle_id=name,
        origin=pose.apply(np.array(terminal.lidar.position) if terminal.lidar else antenna),
        antenna=pose @ Pose(antenna),
        velocity=pose.matrix @ (motion.linear + np.cross(motion.angular, antenna)),
        body=body,
    )


class LidarFrontend:
    def __init__(self, terminal: Terminal, settings: LidarSettings) -> None:
        self._terminal, self._settings = terminal, settings

    def step(self, cloud: Cloud, motion: Odometry) -> LidarFeatures:
        """`motion` is the vehicle's at the scan's stamp, in the site's frame."""
        terminal, settings = self._terminal, self._settings
        assert terminal.lidar
        located = locate(settings.vehicle, terminal, motion)
        # Some stacks publish their scans already moved into the vehicle's frame, or the map's.
        moved = {motion.child_frame: terminal.lidar.pose, motion.frame: motion.pose @ terminal.lidar.pose}
        mount = {frame.lstrip("/"): pose for frame, pose in moved.items() if frame}.get(
            cloud.frame.lstrip("/")
        )
        raw = mount.to_local(cloud.points) if mount else cloud.points
        in_range = raw[np.abs(raw).max(axis=1, initial=0) < settings.max_range]
        ranges = np.linalg.norm(in_range, axis=1)
        # Many drivers write a miss as the origin.
        points = terminal.lidar.pose.apply(in_range[(ranges > 0.1) & (ranges < settings.max_range)])
        points = motion.pose.apply(points[~self._is_own(points)]) - located.origin
        ground, heights = find_ground(points)
        above, size = points[heights > settings.ground_clearance], settings.voxel_size
        while len(voxels := downsample(above, size)) > MAX_VOXELS:
            size *= np.clip((len(voxels) / MAX_VOXELS) ** 0.4, 1.05, 1.5)
        reason = "" if np.isfinite(ground).all() else "no ground in the scan"
        return replace(
            located,
            status=Status.DEGRADED if reason else Status.OK,
            reason=reason if len(points) else "the scan is empty",
            ground=ground + np.array([0, 0, located.origin[2]]),
            voxel_size=size,
            voxels=np.round(voxels * 100).astype(np.int16),
        )

    def _is_own(self, points: Array) -> Array:
        """Points in the vehicle's own outline, at any height: racks and masts stand on it."""
        body, lidar = self._terminal.body, self._terminal.lidar
        assert lidar
        if body is None:
            return np.asarray(np.hypot(*(points - lidar.position)[:, :2].T) < self._settings.min_range)
        outside = np.abs(points - body.center) - np.array(body.size) / 2
        return np.asarray((outside[:, :2] < _BODY_MARGIN).all(axis=1) & (outside[:, 2] < 1.0))
