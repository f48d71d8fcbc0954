"""A scan in the site's frame, without ground or own vehicle, downsampled (scatterer paper, step 2)."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.settings import Settings
from som_ros.core.site import Terminal
from som_ros.core.trajectory import carried_on
from som_ros.core.voxels import count_voxels, downsample, rows_where
from som_ros.frontends.deskew import Course, deskewed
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
    deskew: bool = Field(default=True, description="use per-point times; turn off if the driver has already")


def locate(name: str, terminal: Terminal, motion: Odometry) -> LidarFeatures:
    """Where a terminal's antenna, sensor and body are, without any points."""
    pose, antenna = motion.pose, np.array(terminal.antenna, float)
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
        antenna=Pose(pose.apply(antenna), pose.rotation.as_quat()),
        velocity=pose.matrix @ (motion.linear + np.cross(motion.angular, antenna)),
        body=body,
    )


def _fitting_size(points: Array, size: float) -> float:
    """A voxel size from `size` up that leaves no more than MAX_VOXELS, and not far fewer."""
    count, power = count_voxels(points, size), 1.6  # The count falls as this power of the size.
    while count > MAX_VOXELS:
        growth, before = min(max((count / (0.98 * MAX_VOXELS)) ** (1 / power), 1.02), 2.0), count
        size *= growth
        count = count_voxels(points, size)
        power = max(np.log(before / count) / np.log(growth), 0.7)
    return float(size)


class LidarFrontend:
    def __init__(self, terminal: Terminal, settings: LidarSettings) -> None:
        self._terminal, self._settings = terminal, settings

    def step(
        self, cloud: Cloud, motion: Odometry, mount: Pose | None = None, course: Course | None = None
    ) -> LidarFeatures:
        """`motion` is the vehicle's at the scan's stamp, in the site's frame.

        The scan is in either frame of `motion`, or else in that of `mount`, by default the site file's.
        Without a `course` the vehicle keeps its velocity through the sweep.
        """
        terminal, settings = self._terminal, self._settings
        assert terminal.lidar
        mount = mount or terminal.lidar.pose
        located = replace(
            locate(settings.vehicle, terminal, motion), origin=motion.pose.apply(mount.position)
        )
        times = cloud.times if settings.deskew else None
        is_skewed = times is not None and np.isnan(times[:1]).any()
        cloud = replace(cloud, times=None if is_skewed else times)
        points = self._levelled(cloud, motion, mount, course or partial(carried_on, motion))
        ground, heights = find_ground(points)
        above = rows_where(points, heights > settings.ground_clearance)
        size = _fitting_size(above, settings.voxel_size)
        reason = "" if np.isfinite(ground).all() else "no ground in the scan"
        if is_skewed and not reason:
            reason = "the points' times are in no known unit, so the scan is not deskewed"
        return replace(
            located,
            status=Status.DEGRADED if reason else Status.OK,
            reason=reason if len(points) else "the scan is empty",
            ground=ground + np.array([0, 0, located.origin[2]]),
            voxel_size=size,
            voxels=np.round(downsample(above, size) * 100).astype(np.int16, order="C"),
        )

    def _levelled(self, cloud: Cloud, motion: Odometry, mount: Pose, course: Course) -> Array:
        """The (n, 3) returns in range and off the vehicle, from the sensor, along the site's axes."""
        frame, given = cloud.frame.lstrip("/"), None
        if frame and frame == motion.frame.lstrip("/"):
            given = motion.pose @ mount
        elif frame and frame == motion.child_frame.lstrip("/"):
            given = mount
        with np.errstate(over="ignore", invalid="ignore"):  # Absurd points come out as out of range.
            raw = given.to_local(cloud.points) if given else cloud.points
            x, y, z = from_mount = mount.matrix @ raw.T
            squares = x * x + y * y + z * z
            # Many drivers write a miss as the origin.
            wanted = (squares > 0.1**2) & (squares < self._settings.max_range**2)
            wanted &= ~self._is_own(x, y, z, mount.position)
        offsets = from_mount.compress(wanted, axis=1)
        if cloud.times is None or not offsets.size:
            return np.asarray((motion.pose.matrix @ offsets).T)
        return deskewed(offsets, cloud.times[wanted], cloud.stamp_ns, course, mount.position).T

    def _is_own(self, x: Array, y: Array, z: Array, sensor: Array) -> Array:
        """Points in the vehicle's own outline, at any height: racks and masts stand on it.

        They are measured from the sensor, along the vehicle's axes.
        """
        body = self._terminal.body
        if body is None:
            return np.asarray(x * x + y * y < self._settings.min_range**2)
        centre = body.center - sensor
        reach = np.array(body.size) / 2 + [_BODY_MARGIN, _BODY_MARGIN, 1.0]
        low, high = centre - reach, centre + reach
        return np.asarray(
            (x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]) & (z > low[2]) & (z < high[2])
        )
