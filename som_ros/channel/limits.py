"""What a scan may hold. It may come from anyone's vehicle, so every limit is well above real use."""

from __future__ import annotations

import numpy as np

from som_ros.core.messages import LidarFeatures

MAX_VOXELS = 10_000  # in one message; the front-end sends at most 4,900
MAX_VEHICLES = 64  # heard at one time, before any that the site or the settings do not name is refused
MAX_CLUSTERS = 1500  # around one link; a crossroad has about 200
MAX_TEXT = 256  # characters of a name or a reason

_FARTHEST = 2e7  # m from the map's origin, which leaves room for UTM
_FASTEST = 200.0  # m/s
_REACH = 200.0  # m from the LiDAR to its antenna, its vehicle and the ground
_LARGEST_BODY = 60.0  # m
_STEEPEST = 1.0


def fault_in(scan: LidarFeatures, frame: str) -> str:
    """Why a scan cannot be used at a site with that frame, or nothing if it can."""
    if scan.frame != frame:
        return f"its frame is {scan.frame[:MAX_TEXT]!r}, but the site's is {frame!r}"
    if len(scan.voxels) > MAX_VOXELS:
        return f"it has {len(scan.voxels)} voxels, over the limit of {MAX_VOXELS}"
    origin, body, ground = scan.origin, scan.body, scan.ground
    if not (
        (np.abs(origin) < _FARTHEST).all()
        and (np.abs(scan.antenna.position - origin) < _REACH).all()
        and (np.abs(scan.velocity) < _FASTEST).all()
    ):
        return "its origin or velocity is absurd"
    # NaN says that a body or the ground is unknown, and passes these comparisons.
    if (
        (np.abs(body[:3] - origin) > _REACH).any()
        or ((body[3:6] < 0) | (body[3:6] > _LARGEST_BODY)).any()
        or np.isinf(body[6])
    ):
        return "its body is absurd"
    if (np.abs(ground[:2]) > _STEEPEST).any() or abs(ground[2] - origin[2]) > _REACH:
        return "its ground is absurd"
    return ""
