"""A scan as objects (scatterer paper, step 2), ground, own vehicle and empty space, in the site's frame.

A message is under 50 kB. It has at most 4,900 voxels, which grow until they fit, 500 ground samples, 100
returns from the vehicle, and a range image of 14,400 cells in at most 32 rows. The ground may rise by 40% and
have kerbs.

A ray without a return counts as empty as far as the scan's farthest returns, or to the ground. Directions
outside the field of view or behind the vehicle's own body are unseen, and so is a ring that met only sky.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import LidarFeatures, degraded_by
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.settings import Settings
from som_ros.core.site import Mount, SensorMount, Terminal
from som_ros.core.trajectory import carried_on
from som_ros.core.voxels import VoxelGrid, spread_sample
from som_ros.frontends.deskew import Course, deskewed, turned
from som_ros.frontends.ground import find_ground
from som_ros.frontends.range_image import RangeImage, range_image, rays_to
from som_ros.frontends.returns import Returns, split_returns

# At 6 bytes each, these and the range image leave 2 kB of a message's 50 kB for its other fields.
SENT_VOXELS, SENT_GROUND_POINTS, SENT_BODY_POINTS = 4900, 500, 100
_BODY_CANDIDATES = 2000  # of a vehicle's own returns, which are enough to choose those from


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
    (p, q, r), (x, y, z) = motion.angular.tolist(), terminal.antenna
    swing, body = (q * z - r * y, r * x - p * z, p * y - q * x), np.full(7, np.nan)  # np.cross is slow.
    if terminal.body:
        body = np.array([*pose.apply(np.array(terminal.body.center)), *terminal.body.size, pose.yaw])
    return LidarFeatures(
        stamp_ns=motion.stamp_ns,
        frame=motion.frame,
        **degraded_by(NO_REASON if terminal.lidar else Reason(ReasonCode.NOT_SEEN, "no LiDAR")),
        vehicle_id=name,
        origin=pose.apply(np.array(terminal.lidar.position) if terminal.lidar else antenna),
        antenna=Pose(pose.apply(antenna), pose.quaternion / np.linalg.norm(pose.quaternion)),
        velocity=pose.matrix @ (motion.linear + swing),
        body=body,
    )


def mount_accuracy(terminal: Terminal, *, is_simulated: bool) -> Array:
    """(2,) deviations of the LiDAR's stated mount, in m and rad, a fixed terminal's pose included.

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
        self._mount = terminal.lidar.pose if terminal.lidar else None
        self._mount_accuracy = mount_accuracy(terminal, is_simulated=is_simulated)

    def step(
        self, cloud: Cloud, motion: Odometry, mount: Pose | None = None, course: Course | None = None
    ) -> LidarFeatures:
        """`motion` is the vehicle's at the scan's stamp, in the site's frame.

        The scan is in either frame of `motion`, or else in that of `mount`, by default the site file's.
        Without a `course` the vehicle keeps its velocity through the sweep.
        """
        terminal, settings = self._terminal, self._settings
        mount = mount or self._mount
        assert mount
        sensor, times = motion.pose @ mount, cloud.times if settings.deskew else None
        is_skewed = times is not None and not np.isfinite(times).all()
        given = _sensor_in(cloud.frame, motion, mount)
        returns = split_returns(cloud.points, given, mount, terminal.body, settings.min_range)
        if times is None or is_skewed or not returns.world_count:
            points, moved = turned(returns.world, motion.pose.matrix), None
        else:
            course = course or partial(carried_on, motion)
            points = moved = deskewed(returns.world, times, cloud.stamp_ns, course, mount.position)
        ground = find_ground(points, settings.ground_clearance, settings.max_range)
        image = self._image(returns, moved, mount, motion.pose, ground.plane)
        body_points = self._body_points(returns.own, motion.pose, ground.plane)
        voxels = VoxelGrid(ground.above, settings.voxel_size, SENT_VOXELS)

        reason = NO_REASON
        if not np.isfinite(ground.plane).all():
            text = "no ground in the scan" if returns.world_count else "the scan is empty"
            reason = Reason(ReasonCode.NOT_SEEN, text)
        elif is_skewed:
            text = "the points' times are in no known unit, so the scan is not deskewed"
            reason = Reason(ReasonCode.INVALID_INPUT, text)
        return replace(
            locate(settings.vehicle, terminal, motion),
            **degraded_by(reason),
            origin=sensor.position,
            ground=ground.plane + np.array([0, 0, sensor.position[2]]),
            voxel_size=voxels.size,
            voxels=_centimetres(voxels.centroids()),
            ground_points=_centimetres(spread_sample(ground.samples, SENT_GROUND_POINTS)),
            body_points=_centimetres(body_points),
            mount_accuracy=self._mount_accuracy.copy(),
            orientation=sensor.quaternion if image.ranges.size else np.full(4, np.nan),
            elevations=image.elevations,
            ranges=image.ranges.ravel(),
        )

    def _image(
        self, returns: Returns, moved: Array | None, mount: Pose, pose: Pose, plane: Array
    ) -> RangeImage:
        """`moved` are the returns along the site's axes, if they have been deskewed."""
        max_range, axes = self._settings.max_range, pose.matrix @ mount.matrix
        measured, own = rays_to(returns.world, mount.matrix, max_range), rays_to(returns.own, mount.matrix, 0)
        seen = measured if moved is None else rays_to(moved, axes, max_range)
        # Unseen ground may be just under the sensor.
        slope_x, slope_y, level = np.zeros(3) if np.isnan(plane[2]) else plane
        return range_image(measured, seen, own, [-slope_x, -slope_y, 1] @ axes, max(float(-level), 0.0))

    def _body_points(self, own: Array, pose: Pose, plane: Array) -> Array:
        """They move with the vehicle, so they need no deskewing. The road beside it is left out."""
        x, y, z = points = pose.matrix @ own[:, :: own.shape[1] // _BODY_CANDIDATES + 1]
        is_road = z - plane[0] * x - plane[1] * y - plane[2] < self._settings.ground_clearance
        is_in_range = x * x + y * y + z * z < self._settings.max_range**2
        return spread_sample(points.compress(is_in_range & ~is_road, axis=1).T, SENT_BODY_POINTS)


def _sensor_in(frame: str, motion: Odometry, mount: Pose) -> Pose | None:
    """The LiDAR's pose in a scan's frame, or None if that is its own."""
    frame = frame.lstrip("/")
    if frame and frame == motion.frame.lstrip("/"):
        return motion.pose @ mount
    return mount if frame and frame == motion.child_frame.lstrip("/") else None


def _centimetres(points: Array) -> Array:
    return np.array(np.rint(points * 100), np.int16, order="C")


def compile_kernels() -> None:
    """Run every kernel once, on a made-up scan of a floor and a ceiling, so that no real scan waits."""
    x, y, z = np.meshgrid(np.linspace(-9, 9, 10), np.linspace(-9, 9, 10), [-2.0, 3.0])
    points = np.column_stack([x.ravel(), y.ravel(), z.ravel()])
    terminal = Terminal(antenna=(0, 0, 0), lidar=SensorMount(position=(0, 0, 0), rpy=(0, 0, 0)))
    frontend, still = LidarFrontend(terminal, LidarSettings()), Odometry(stamp_ns=0, pose=Pose())
    for times in None, np.zeros(len(points)):
        frontend.step(Cloud(stamp_ns=0, points=points, times=times), still)
    spread_sample(points, 10)  # The scan is too small for its voxels to grow.
