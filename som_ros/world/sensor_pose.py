"""One LiDAR's last scan, what is expected of its stated pose, and that scan with the pose corrected."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.landmarks import Landmarks, find_landmarks, in_metres, view_of
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.pose_check import PoseCheck
from som_ros.world.rigid import moved, quaternion_matrix, turn_matrix, twist_along
from som_ros.world.segments import BOTTOM, COLUMNS, TOP, X0, X1, Y0, Y1

# Deviations in m and rad: of a tape measure and a spirit level, and the most that registration can take up.
_TAPE_MEASURE, _WORST_MOUNT = (0.1, math.radians(2)), (2.0, math.radians(10))
# Variances of twists: of a vehicle that localises itself on a map, and of a pole that sways.
_ODOMETRY = np.array([0.5, 0.5, 0.2, *np.radians([0.3, 0.3, 1.0])]) ** 2
_SWAY = np.array([0.01, 0.01, 0.005, *np.radians([0.02, 0.02, 0.02])]) ** 2
_LOWEST_POLE = 3.0  # m
_KEYFRAME_AGE_NS, _KEYFRAME_SPACING = NANOSECONDS, 10.0  # and m, after which a scan replaces the keyframe
FIRST_SCANS = 3  # of a LiDAR, which are all surveyed, and compared with several peers
# After them one in so many is surveyed, or sooner if the last survey is so old, or so many m behind.
_SURVEY_INTERVAL, _SURVEY_AGE_NS, _SURVEY_SPACING = 5, 450_000_000, 6.0


class Keyframe(NamedTuple):
    landmarks: Landmarks
    origin: Array  # (3,) as stated
    stamp_ns: int


class SensorPose:
    """Corrections are twists about the LiDAR's stated position, along the site's axes."""

    landmarks: Landmarks  # of its last survey
    _check: PoseCheck

    def __init__(self, scan: LidarFeatures, number: int) -> None:
        """`number` counts the LiDARs that there were before it."""
        self._number = number
        self.scan, self.name, self.origin = scan, scan.vehicle_id, np.array(scan.origin, float)
        self.is_fixed = True  # until it shows a body, is low or moves
        self.slot = 0  # in the filter
        self.keyframe: Keyframe | None = None
        self.correction, self.mount_correction = np.zeros(6), np.zeros(6)  # as last placed
        self.lag = np.zeros(6)  # of the scene's frame behind the estimate, about the site's origin
        self.jitter = np.zeros(6)  # The mean square step of its odometry's correction.
        self.agrees_with: dict[str, bool] = {}
        self.position_std = self.angle_std = 0.0
        self.scans = self.turns = 0  # How many it has sent, and how many of them were compared with peers.
        self.scans_alone = 0  # since the last of those
        self._surveyed, self.unsurveyed = scan, 0  # The last scan with landmarks, and how many came since.

    def take(self, scan: LidarFeatures) -> None:
        self.has_body = math.isfinite(scan.body[0])
        self.is_fixed = self.is_fixed and not (
            self.has_body
            or scan.origin[2] - scan.ground[2] < _LOWEST_POLE
            or scan.velocity.any()
            or (scan.origin != self.origin).any()
        )
        self.scan, self.origin, self.scans = scan, np.array(scan.origin, float), self.scans + 1
        self.scans_alone, self.unsurveyed = self.scans_alone + 1, self.unsurveyed + 1
        self.attitude = quaternion_matrix(*map(float, scan.antenna.quaternion))
        self.to_site = twist_along(self.attitude)

    def survey(self, turn: Array) -> Landmarks:
        """Find the last scan's landmarks, at a turn that levels it."""
        self.landmarks, self._surveyed, self.unsurveyed = find_landmarks(self.scan, turn), self.scan, 0
        return self.landmarks

    def needs_survey(self, stretch: float) -> bool:
        """With the usual intervals so many times as long.

        The first wait differs from LiDAR to LiDAR, so that every sweep's scans cost about the same.
        """
        interval = round(stretch * _SURVEY_INTERVAL)
        head_start = self._number % interval if self.scans - self.unsurveyed == FIRST_SCANS else 0
        return (
            self.scans <= FIRST_SCANS
            or self.disagrees
            or self.unsurveyed + head_start >= interval
            or abs(self.scan.stamp_ns - self._surveyed.stamp_ns) > stretch * _SURVEY_AGE_NS
            or math.dist(self.scan.origin, self._surveyed.origin) > stretch * _SURVEY_SPACING
        )

    def is_in_place(self, placed: PlacedScan) -> bool:
        """Whether a scan lies on what the last survey found."""
        return self._check.passes(placed, is_fixed=self.is_fixed)

    @property
    def mount_variances(self) -> Array:
        stated = self.scan.mount_accuracy
        return np.where(np.isnan(stated), _TAPE_MEASURE, np.minimum(stated, _WORST_MOUNT)).repeat(3) ** 2

    @property
    def odometry_variances(self) -> Array:
        """An exact LiDAR without a body is a ray tracer's, whose route is exact until it proves not."""
        is_traced = not (self.has_body or self.scan.mount_accuracy.any())
        return np.asarray(_SWAY if self.is_fixed or is_traced else _ODOMETRY)

    @property
    def needs_keyframe(self) -> bool:
        if self.keyframe is None:
            return True
        is_old = abs(self.scan.stamp_ns - self.keyframe.stamp_ns) > _KEYFRAME_AGE_NS
        return is_old or math.dist(self.origin, self.keyframe.origin) > _KEYFRAME_SPACING

    @property
    def disagrees(self) -> bool:
        return 2 * sum(self.agrees_with.values()) < len(self.agrees_with)

    def credibility(self, against: SensorPose) -> tuple[bool, bool]:
        """Of two that differ by more than they should, the one with less has a gross error."""
        is_backed = any(agrees and name != against.name for name, agrees in self.agrees_with.items())
        return is_backed, self.is_fixed

    def placed(self) -> PlacedScan:
        """A mount's error moves what the LiDAR saw. The odometry's moves the vehicle too."""
        scan, axes, origin = self.scan, turn_matrix(self.correction[3:]), self.origin + self.correction[:3]
        drift = self.correction - self.mount_correction
        turned, shifted = turn_matrix(drift[3:]), self.origin + drift[:3]
        body = np.array(scan.body, float)
        body[:3], body[6] = turned @ (body[:3] - self.origin) + shifted, body[6] + drift[5]
        placed = PlacedScan(
            scan.vehicle_id,
            scan.stamp_ns,
            turned @ (scan.antenna.position - self.origin) + shifted,
            turned @ self.attitude,
            turned @ scan.velocity,
            body,
            view_of(scan, axes, origin),
            float(scan.voxel_size),
            in_metres(scan.voxels, axes, origin),
            in_metres(scan.ground_points, axes, origin),
            in_metres(scan.body_points, axes, origin),
            np.zeros((0, COLUMNS)),
            np.full(len(scan.voxels), -1),
            self.position_std,
            self.angle_std,
            self.disagrees,
            float(scan.mount_accuracy[0]),
            is_surveyed=not self.unsurveyed,
        )
        if self.unsurveyed:
            return placed
        seen = self.landmarks
        axes = axes @ seen.axes.T
        self._check = PoseCheck(placed, seen, axes)
        return placed._replace(segments=_segments_moved(seen.segments, axes, origin), labels=seen.labels)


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
