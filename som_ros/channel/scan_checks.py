"""Whether a scan's features can be used. They may come from anyone's vehicle."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.limits import (
    MAX_BODY_POINTS,
    MAX_GROUND_POINTS,
    MAX_SCAN_RANGES,
    MAX_SCAN_ROWS,
    MAX_TEXT,
    MAX_VOXELS,
)
from som_ros.core.messages import LidarFeatures
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.world.self_check import sees_through_itself

_FARTHEST = 2e7  # m from the map's origin, which leaves room for UTM
_FASTEST = 200.0  # m/s
_REACH = 200.0  # m from the LiDAR to its antenna, its vehicle and the ground
_LARGEST_BODY = 60.0  # m
_STEEPEST = 1.0
_LARGEST_VOXEL = 100.0  # m
_QUATERNION_SCALE = 1e6  # by which its largest part may differ from 1


def fault_in(scan: LidarFeatures, frame: str) -> Reason:
    """Why a scan cannot be used at a site with that frame, or nothing if it can."""
    if scan.frame != frame:
        text = f"its frame is {scan.frame[:MAX_TEXT]!r}, but the site's is {frame!r}"
        return Reason(ReasonCode.INVALID_INPUT, text)
    if text := _oversize(scan):
        return Reason(ReasonCode.OVER_LIMIT, text)
    if text := _absurdity(scan) or _fault_in_image(scan):
        return Reason(ReasonCode.INVALID_INPUT, text)
    return NO_REASON


def _oversize(scan: LidarFeatures) -> str:
    for name, values, limit in (
        ("voxels", scan.voxels, MAX_VOXELS),
        ("ground points", scan.ground_points, MAX_GROUND_POINTS),
        ("body points", scan.body_points, MAX_BODY_POINTS),
        ("elevations", scan.elevations, MAX_SCAN_ROWS),
        ("ranges", scan.ranges, MAX_SCAN_RANGES),
    ):
        if len(values) > limit:
            return f"it has {len(values)} {name}, over the limit of {limit}"
    return ""


def _absurdity(scan: LidarFeatures) -> str:
    origin, body, ground = scan.origin.tolist(), scan.body.tolist(), scan.ground.tolist()
    antenna, velocity = scan.antenna.position.tolist(), scan.velocity.tolist()
    if not all(
        abs(origin[axis]) < _FARTHEST
        and abs(antenna[axis] - origin[axis]) < _REACH
        and abs(velocity[axis]) < _FASTEST
        for axis in range(3)
    ):
        return "its origin or velocity is absurd"
    # NaN says that a body, the ground or an accuracy is unknown, and passes these comparisons.
    centre, sizes, yaw = body[:3], body[3:6], body[6]
    if (
        any(abs(centre[axis] - origin[axis]) > _REACH for axis in range(3))
        or any(size < 0 or size > _LARGEST_BODY for size in sizes)
        or math.isinf(yaw)
    ):
        return "its body is absurd"
    slope_x, slope_y, level = ground
    if abs(slope_x) > _STEEPEST or abs(slope_y) > _STEEPEST or abs(level - origin[2]) > _REACH:
        return "its ground is absurd"
    if not 0 <= scan.voxel_size <= _LARGEST_VOXEL:
        return "its voxel size is absurd"
    position_std, angle_std = scan.mount_accuracy.tolist()
    if position_std < 0 or position_std > _REACH or angle_std < 0 or angle_std > math.pi:
        return "its mount's accuracy is absurd"
    return ""


def _fault_in_image(scan: LidarFeatures) -> str:
    elevations, rows, count = scan.elevations, len(scan.elevations), len(scan.ranges)
    if not rows and not count and np.isnan(scan.orientation).all():
        return ""
    if not 1 / _QUATERNION_SCALE < np.abs(scan.orientation).max() < _QUATERNION_SCALE:
        return "its orientation is no rotation"
    if (rows or count) and not (0 < rows <= count and count % rows == 0):
        return f"its {count} ranges do not fill {rows} rows"
    if not ((np.abs(elevations) <= np.float32(np.pi / 2)).all() and (np.diff(elevations) > 0).all()):
        return "its elevations do not rise within -pi/2 to pi/2"
    if sees_through_itself(scan):
        return "its ranges pass through its own points"
    return ""
