"""Scans that keep their points' times though they have been deskewed, which must not happen twice.

A PCD or PLY field called `t`, `time`, `timestamp`, `time_stamp` or `offset_time` is kept, and the LiDAR
front-end deskews by it. Each pose is taken to be that of its scan's stamp. Some programs deskew a scan and
leave its times in. That smears the elevations of a spinning LiDAR's rings, by which the conversion finds it,
and leaves the times out. For a LiDAR without rings, set `lidar_frontend`'s `deskew` to false.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation, Slerp
from scipy.special import entr

from som_ros.core.geometry import NANOSECONDS, Array, azimuth_elevation
from som_ros.core.sensors import Cloud
from som_ros.core.trajectory import carried_on
from som_ros.importers.drives import Drive

_STAMP_SHARES = 0.0, 0.5, 1.0  # Drivers deskew to a sweep's start, middle or end.
_RING_WIDTH = np.radians(0.02)  # A fifth of the step between the closest rings of any spinning LiDAR.
_SHARPER = 0.05  # nats of the elevations' entropy
_KNOTS = 5  # poses along a sweep, an odd number so that each of `_STAMP_SHARES` is one


def has_times(cloud: Cloud) -> bool:
    return cloud.times is not None and bool(np.isfinite(cloud.times).all())


def deskewed_to(cloud: Cloud, drive: Drive) -> float | None:
    """The share of its sweep to which a scan was deskewed, or None if it is as measured or does not show.

    Each ring of a spinning LiDAR has one elevation. Deskewing smears that, and undoing it restores it.
    `drive` is the LiDAR's own, and has a pose at the scan's stamp.
    """
    if not has_times(cloud):
        return None
    least, best_share = min(
        (_smear(as_measured(cloud, drive, share).points), share) for share in _STAMP_SHARES
    )
    return best_share if least < _smear(cloud.points) - _SHARPER else None


def as_measured(cloud: Cloud, drive: Drive, share: float) -> Cloud:
    """A scan that was deskewed to a share of its sweep, with each point from where the sensor then was."""
    start = drive.at(cloud.stamp_ns)
    assert start
    assert cloud.times is not None
    knots = np.linspace(cloud.times.min(), cloud.times.max(), _KNOTS)
    stamps_ns = [cloud.stamp_ns + round(knot * NANOSECONDS) for knot in knots]
    poses = [found.pose if (found := drive.at(ns)) else carried_on(start, ns) for ns in stamps_ns]
    places = np.array([pose.position for pose in poses])
    origins = np.column_stack([np.interp(cloud.times, knots, axis) for axis in places.T])
    turns = Slerp(knots, Rotation.from_quat([pose.quaternion for pose in poses]))(cloud.times)
    points = turns.apply(poses[round(share * (_KNOTS - 1))].apply(cloud.points) - origins, inverse=True)
    return replace(cloud, points=np.where(cloud.points.any(axis=1, keepdims=True), points, 0))


def _smear(points: Array) -> float:
    rings = np.round(azimuth_elevation(points)[:, 1] / _RING_WIDTH)
    return float(entr(np.unique(rings, return_counts=True)[1] / len(rings)).sum())
