"""One LiDAR's last scan, what is expected of its stated pose, and that scan with the pose corrected."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.landmarks import Landmarks
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.rigid import moved, quaternion_matrix, turn_matrix, twist_along
from som_ros.world.segments import BOTTOM, TOP, X0, X1, Y0, Y1
from som_ros.world.views import View

# Deviations in m and rad: of a tape measure and a spirit level, and the most that registration can take up.
_TAPE_MEASURE, _WORST_MOUNT = (0.1, math.radians(2)), (2.0, math.radians(10))
# Variances of twists: of a vehicle that localises itself on a map, and of a pole that sways.
_ODOMETRY = np.array([0.3, 0.3, 0.1, *np.radians([0.2, 0.2, 0.5])]) ** 2
_SWAY = np.array([0.01, 0.01, 0.005, *np.radians([0.02, 0.02, 0.02])]) ** 2
_LOWEST_POLE = 3.0  # m
_KEYFRAME_AGE_NS, _KEYFRAME_SPACING = NANOSECONDS, 10.0  # and m, after which a scan replaces the keyframe


class Keyframe(NamedTuple):
    landmarks: Landmarks
    origin: Array  # (3,) as stated
    stamp_ns: int


class SensorPose:
    """Corrections are twists about the LiDAR's stated position, along the site's axes."""

    landmarks: Landmarks

    def __init__(self, scan: LidarFeatures) -> None:
        self.scan, self.name, self.origin = scan, scan.vehicle_id, np.array(scan.origin, float)
        self.is_fixed = True  # until it shows a body, is low or moves
        self.slot = 0  # in the filter
        self.keyframe: Keyframe | None = None
        self.correction, self.mount_correction = np.zeros(6), np.zeros(6)  # as last placed
        self.lag = np.zeros(6)  # of the scene's frame behind the estimate, about the site's origin
        self.jitter = np.zeros(6)  # The mean square step of its odometry's correction.
        self.agrees_with: dict[str, bool] = {}
        self.position_std = self.angle_std = 0.0
        self.scans = 0

    def take(self, scan: LidarFeatures) -> None:
        self.has_body = math.isfinite(scan.body[0])
        self.is_fixed = self.is_fixed and not (
            self.has_body
            or scan.origin[2] - scan.ground[2] < _LOWEST_POLE
            or scan.velocity.any()
            or (scan.origin != self.origin).any()
        )
        self.scan, self.origin, self.scans = scan, np.array(scan.origin, float), self.scans + 1
        self.attitude = quaternion_matrix(*map(float, scan.antenna.quaternion))
        self.to_site = twist_along(self.attitude)

    @property
    def mount_variances(self) -> Array:
        stated = self.scan.mount_accuracy
        return np.where(np.isnan(stated), _TAPE_MEASURE, np.minimum(stated, _WORST_MOUNT)).repeat(3) ** 2

    @property
    def odometry_variances(self) -> Array:
        """An exact LiDAR without a body is a ray tracer's, whose route is exact until it proves not."""
        is_traced = not (self.has_body or self.scan.mount_accuracy.any())
        return _SWAY if self.is_fixed or is_traced else _ODOMETRY

    @property
    def needs_keyframe(self) -> bool:
        if self.keyframe is None:
            return True
        is_old = abs(self.scan.stamp_ns - self.keyframe.stamp_ns) > _KEYFRAME_AGE_NS
        return is_old or math.dist(self.origin, self.keyframe.origin) > _KEYFRAME_SPACING

    @property
    def disagrees(self) -> bool:
        return 2 * sum(self.agrees_with.values()) < len(self.agrees_with)

    def standing(self, against: SensorPose) -> tuple[bool, bool]:
        """Of two that differ by more than they should, the one with less has blundered."""
        is_backed = any(agrees and name != against.name for name, agrees in self.agrees_with.items())
        return is_backed, self.is_fixed

    def placed(self) -> PlacedScan:
        """A mount's error moves what the LiDAR saw. The odometry's moves the vehicle too."""
        scan, seen = self.scan, self.landmarks
        axes, origin = corrected_frame(seen, self.origin, self.correction)
        drift = self.correction - self.mount_correction
        turned, shifted = turn_matrix(drift[3:]), self.origin + drift[:3]
        body = np.array(scan.body, float)
        body[:3], body[6] = turned @ (body[:3] - self.origin) + shifted, body[6] + drift[5]
        return PlacedScan(
            scan.vehicle_id,
            scan.stamp_ns,
            turned @ (scan.antenna.position - self.origin) + shifted,
            turned @ self.attitude,
            turned @ scan.velocity,
            body,
            View(origin, axes @ seen.view.axes, seen.view.elevations, seen.view.ranges),
            float(scan.voxel_size),
            moved(seen.points, axes, origin),
            moved(seen.ground_points, axes, origin),
            moved(scan.body_points.astype(float, order="C"), axes @ seen.axes / 100, origin),
            _segments_moved(seen.segments, axes, origin),
            seen.labels,
            self.position_std,
            self.angle_std,
            self.disagrees,
            float(scan.mount_accuracy[0]),
        )


def corrected_frame(landmarks: Landmarks, origin: Array, correction: Array) -> tuple[Array, Array]:
    """The axes and the position, in the site, of the frame that landmarks are in."""
    return turn_matrix(correction[3:]) @ landmarks.axes.T, origin + correction[:3]


def _segments_moved(segments: Array, axes: Array, position: Array) -> Array:
    """They stay upright."""
    z = (segments[:, BOTTOM] + segments[:, TOP]) / 2
    ends = np.empty((len(segments), 2, 3))
    ends[:, :, :2], ends[:, :, 2] = segments[:, X0 : Y1 + 1].reshape(-1, 2, 2), z[:, None]
    ends = moved(ends.reshape(-1, 3), axes, position).reshape(-1, 2, 3)
    result = segments.copy()
    result[:, X0 : Y0 + 1], result[:, X1 : Y1 + 1] = ends[:, 0, :2], ends[:, 1, :2]
    result[:, BOTTOM : TOP + 1] += ((ends[:, 0, 2] + ends[:, 1, 2]) / 2 - z)[:, None]
    return result
