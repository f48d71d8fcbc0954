"""A scan as objects (scatterer paper, step 2), ground, own vehicle and empty space, in the site's frame."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import LidarFeatures, Status
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.settings import Settings
from som_ros.core.site import Mount, SensorMount, Terminal
from som_ros.core.trajectory import carried_on
from som_ros.core.voxels import VoxelGrid, spread_sample
from som_ros.frontends.deskew import Course, deskewed
from som_ros.frontends.ground import find_ground
from som_ros.frontends.range_image import RangeImage, range_image, rays_to
from som_ros.frontends.returns import Returns, split_returns

# At 6 bytes each, these and the range image leave 2 kB of a message's 50 kB for its other fields.
MAX_VOXELS, MAX_GROUND_POINTS, MAX_BODY_POINTS = 4900, 500, 100


class LidarSettings(Settings):
    vehicle: str = Field(default="", description="this vehicle's name among the site file's terminals")
    voxel_size: float = Field(default=0.3, ge=0.05, le=5, description="in m; grows to keep within 50 kB")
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


def mount_accuracy(terminal: Terminal, *, is_simulated: bool) -> Array:
    """(2,) deviations of the LiDAR's stated place and attitude, in m and rad, a fixed terminal's pose included.

    What the site file does not state is NaN, unless it is of a simulation, whose mounts are exact.
    """

    def stated(mount: Mount) -> Array:
        values = np.array([mount.position_accuracy, mount.rpy_accuracy], float)
        return np.nan_to_num(values) if is_simulated else values

    if terminal.lidar is None:
        return np.full(2, np.nan)
    if terminal.pose is None:
        return stated(terminal.lidar)
    position, angle = stated(terminal.pose)
    swing = angle * lever if (lever := np.linalg.norm(terminal.lidar.position)) else 0.0
    return np.asarray(np.hypot(stated(terminal.lidar), [np.hypot(position, swing), angle]))


class LidarFrontend:
    def __init__(self, terminal: Terminal, settings: LidarSettings, *, is_simulated: bool = False) -> None:
        self._terminal, self._settings = terminal, settings
        self._mount_accuracy = mount_accuracy(terminal, is_simulated=is_simulated)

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
        sensor, times = motion.pose @ mount, cloud.times if settings.deskew else None
        given = _sensor_in(cloud.frame, motion, mount)
        returns = split_returns(cloud.points, given, mount, terminal.body, settings.min_range)

        is_skewed = times is not None and not np.isfinite(times).all()
        if times is None or is_skewed or not len(returns.world):
            points, moved = returns.world @ motion.pose.matrix.T, None
        else:
            course, times = course or partial(carried_on, motion), times.take(returns.indices)
            points = moved = deskewed(returns.world.T, times, cloud.stamp_ns, course, mount.position).T
        ground = find_ground(points, settings.ground_clearance, settings.max_range)
        voxels = VoxelGrid(ground.above, settings.voxel_size, MAX_VOXELS)
        image = self._image(returns, moved, mount, sensor, ground.plane)

        reason = "" if np.isfinite(ground.plane).all() else "no ground in the scan"
        if is_skewed and not reason:
            reason = "the points' times are in no known unit, so the scan is not deskewed"
        features = replace(
            locate(settings.vehicle, terminal, motion),
            status=Status.DEGRADED if reason else Status.OK,
            reason=reason if len(points) else "the scan is empty",
            origin=sensor.position,
            ground=ground.plane + np.array([0, 0, sensor.position[2]]),
            voxel_size=voxels.size,
            voxels=_centimetres(voxels.centroids()),
            ground_points=_centimetres(spread_sample(ground.samples, MAX_GROUND_POINTS)),
            body_points=_centimetres(self._body_points(returns.own, motion.pose, ground.plane)),
            mount_accuracy=self._mount_accuracy.copy(),
        )
        if image is None:
            return features
        return replace(
            features, orientation=sensor.quaternion, elevations=image.elevations, ranges=image.ranges.ravel()
        )

    def _image(
        self, returns: Returns, moved: Array | None, mount: Pose, sensor: Pose, plane: Array
    ) -> RangeImage | None:
        """`moved` are the returns along the site's axes, if they have been deskewed."""
        max_range = self._settings.max_range
        measured, own = rays_to(returns.world, mount.matrix, max_range), rays_to(returns.own, mount.matrix, 0)
        seen = measured if moved is None else rays_to(moved, sensor.matrix, max_range)
        slope_x, slope_y, level = np.nan_to_num(plane)  # Unseen ground may be just under the sensor.
        return range_image(measured, seen, own, [-slope_x, -slope_y, 1] @ sensor.matrix, max(-level, 0.0))

    def _body_points(self, own: Array, pose: Pose, plane: Array) -> Array:
        """They move with the vehicle, so they need no deskewing. The road beside it is left out."""
        points = own @ pose.matrix.T
        is_road = points @ [-plane[0], -plane[1], 1] - plane[2] < self._settings.ground_clearance
        is_in_range = np.einsum("ij,ij->i", points, points) < self._settings.max_range**2
        return spread_sample(points.compress(is_in_range & ~is_road, axis=0), MAX_BODY_POINTS)


def _sensor_in(frame: str, motion: Odometry, mount: Pose) -> Pose:
    """The LiDAR's pose in a scan's frame."""
    frame = frame.lstrip("/")
    if frame and frame == motion.frame.lstrip("/"):
        return motion.pose @ mount
    return mount if frame and frame == motion.child_frame.lstrip("/") else Pose()


def _centimetres(points: Array) -> Array:
    return np.round(points * 100).astype(np.int16, order="C")


def compile_kernels() -> None:
    """Run every kernel once, on a made-up scan of a floor and a ceiling, so that no real scan waits."""
    x, y, z = np.meshgrid(np.linspace(-9, 9, 10), np.linspace(-9, 9, 10), [-2.0, 3.0])
    points = np.column_stack([x.ravel(), y.ravel(), z.ravel()])
    terminal = Terminal(antenna=(0, 0, 0), lidar=SensorMount(position=(0, 0, 0), rpy=(0, 0, 0)))
    cloud = Cloud(stamp_ns=0, points=points, times=np.zeros(len(points)))
    LidarFrontend(terminal, LidarSettings()).step(cloud, Odometry(stamp_ns=0, pose=Pose()))
