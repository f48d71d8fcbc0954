"""What the LiDARs' own rays say of a radio path."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import RANGE_UNIT
from som_ros.world.views import View, seen_beyond

_PROBES = 24  # along a path
_RIM = 1.5  # m behind a return that still count as seen: a range's step, and what registration leaves
_BLIND = 5.0  # m round a LiDAR in which a path may run above or below its rings, as it does to the antenna
_SAME_ORIGIN = 0.05  # m from a LiDAR at which an antenna looks along its rays
_SAME_ELEVATION = 0.008  # rad from a row's middle that its own rays may have, where rings share a row


def unseen_shares(views: Sequence[View], corners: Array) -> Array:
    """Of p paths through (p, k, 3) corners, the share of each one's length in space that no view has seen."""
    probes = _probes(np.require(corners, float, "CW"))
    is_unseen = np.ones(probes.shape[:2], bool)
    for view in views:
        if not _strike_seen(view, probes, is_unseen):
            return np.zeros(len(corners))
    return np.asarray(is_unseen.sum(axis=1) / _PROBES)


@kernel
def _probes(corners: Array) -> Array:
    """(p, _PROBES, 3) points evenly along each path."""
    probes, lengths = np.empty((len(corners), _PROBES, 3)), np.zeros(corners.shape[1])
    for path in range(len(corners)):
        stops = corners[path]
        for stop in range(1, len(stops)):
            square = 0.0
            for axis in range(3):
                square += (stops[stop, axis] - stops[stop - 1, axis]) ** 2
            lengths[stop] = lengths[stop - 1] + math.sqrt(square)
        stop = 1
        for probe in range(_PROBES):
            along = (probe + 0.5) / _PROBES * lengths[-1]
            while stop < len(stops) - 1 and lengths[stop] < along:
                stop += 1
            share = (along - lengths[stop - 1]) / max(lengths[stop] - lengths[stop - 1], 1e-9)
            for axis in range(3):
                probes[path, probe, axis] = (1 - share) * stops[stop - 1, axis] + share * stops[stop, axis]
    return probes


@kernel
def _strike_seen(view: View, probes: Array, is_unseen: Array) -> int:
    """Clear the flags of the probes that a view has seen, and count those that are left."""
    left, (x0, y0, z0) = 0, view.origin
    for path in range(len(probes)):
        for probe in range(_PROBES):
            x, y, z = probes[path, probe]
            if is_unseen[path, probe] and len(view.elevations):
                is_near = (x - x0) ** 2 + (y - y0) ** 2 + (z - z0) ** 2 < _BLIND**2
                is_unseen[path, probe] = not (is_near or seen_beyond(view, x, y, z)[1] > -_RIM)
            left += is_unseen[path, probe]
    return left


def is_along_a_ray(view: View, antenna: Array, target: Array) -> bool:
    """Whether a LiDAR at an antenna has itself measured the way to a target to be clear."""
    if len(view.elevations) < 2 or math.dist(view.origin, antenna) > _SAME_ORIGIN:
        return False
    ahead, left, up = ((target - view.origin) @ view.axes).tolist()
    apart = np.abs(view.elevations - math.atan2(up, math.hypot(ahead, left)))
    row, columns = int(apart.argmin()), view.ranges.shape[1]
    code = int(view.ranges[row, int((math.atan2(left, ahead) / math.tau + 0.5) * columns) % columns])
    return bool(apart[row] < _SAME_ELEVATION and RANGE_UNIT * code**2 > math.hypot(ahead, left, up))
