"""The road users in a roadside LiDAR's scan."""

from __future__ import annotations

import numpy as np
from pydantic import Field
from scipy.spatial import cKDTree

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose, azimuth_elevation
from som_ros.core.messages import Outlines, degraded_by
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import Cloud
from som_ros.core.settings import Settings
from som_ros.frontends.outlines import Outliner, Rays
from som_ros.frontends.returns import split_returns

_RANGE_NOISE = 0.03  # m, as road LiDARs' data sheets give
OWN_POLE = 1.0  # m round the LiDAR's upright axis
_SAMPLES, _NEIGHBOURS = 200, 48  # rays whose spacing is measured, and how many round each
_FINEST, _COARSEST = 0.001, 0.05  # rad between rays
_REMEASURED = 1.5  # The factor by which the count of returns may change before the spacing is measured again.


class ScanSettings(Settings):
    max_range: float = Field(default=150.0, gt=0, le=320, description="farther points are dropped, in m")


class ScanFrontend:
    def __init__(self, site_frame: str, settings: ScanSettings) -> None:
        self._frame, self._outliner = site_frame, Outliner(settings.max_range)
        self._steps, self._returns = np.full(2, _COARSEST), 0
        split_returns(np.ones((1, 3)), None, Pose(), None, OWN_POLE)  # So that no scan waits for it.

    def step(self, cloud: Cloud, mount: Pose) -> Outlines:
        """The points are in the LiDAR's own frame, whose pose in the site's is `mount`."""
        points, _, count = split_returns(cloud.points, None, mount, None, OWN_POLE)
        if count <= _NEIGHBOURS:
            raise SomError("the scan is empty")
        if not 1 / _REMEASURED < self._returns / count < _REMEASURED:
            self._steps, self._returns = ray_steps(cloud.points[np.isfinite(points[0])]), count
        times = np.zeros(len(cloud.points)) if cloud.times is None else cloud.times
        noise = np.full(len(times), _RANGE_NOISE, np.float32)
        rays = Rays(points, np.nan_to_num(times).astype(np.float32), noise, self._steps)
        found = self._outliner.outline(rays, mount.position)
        if np.isnan(found.sensor_height):
            raise SomError(
                "no ground in the scan; check the LiDAR's mount and its units", ReasonCode.CALIBRATION
            )
        reason = NO_REASON
        if not np.isfinite(times).all():
            reason = Reason(ReasonCode.INVALID_INPUT, "the points' times are in no known unit")
        return Outlines(stamp_ns=cloud.stamp_ns, frame=self._frame, **degraded_by(reason), **found.fields)


def ray_steps(points: Array) -> Array:
    """The usual angle from one of (n, 3) returns to the next, in azimuth and in elevation."""
    angles = azimuth_elevation(points)
    samples = angles[:: len(angles) // _SAMPLES + 1]
    _, near = cKDTree(angles, balanced_tree=False).query(samples, _NEIGHBOURS)
    apart = np.abs(angles[near] - samples[:, None])
    along_each = np.where(apart > np.maximum(2 * apart[..., ::-1], _FINEST / 2), apart, _COARSEST)
    return np.asarray(np.median(along_each.min(axis=1), axis=0).clip(_FINEST, _COARSEST))


def compile_kernels() -> None:
    ScanFrontend("", ScanSettings())
