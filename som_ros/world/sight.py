"""What the LiDARs' own rays say of a radio path."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import RANGE_UNIT
from som_ros.world.views import View, polar, seen_beyond

_PROBES = 24  # along a path
_RIM = 1.5  # m behind a return that still count as seen: a range's step, and what registration leaves
_BLIND = 5.0  # m round a LiDAR in which a path may run above or below its rings, as it does to the antenna
_SWEPT = 2.0  # m from a LiDAR's place at its stamp within which it fired its rays, at 20 m/s
_STEP = 0.25  # m between probes of a way that is to be shown empty
_SAME_HEIGHT = 0.05  # m over or under a ray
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


@kernel
def is_along_rays(view: View, antenna: Array, target: Array) -> bool:
    """Whether a LiDAR at an antenna has itself measured all the way to a target to be empty."""
    (x, y, z), (end_x, end_y, end_z), (rows, columns) = antenna, target, view.ranges.shape
    if rows < 2 or polar(view.origin, view.axes, x, y, z)[0] > _SWEPT:
        return False
    steps = int(math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2 + (end_z - z) ** 2) / _STEP) + 1
    for step in range(steps, 0, -1):
        share = step / steps
        u, v, w = x + share * (end_x - x), y + share * (end_y - y), z + share * (end_z - z)
        distance, elevation, turn = polar(view.origin, view.axes, u, v, w)
        row = min(max(np.searchsorted(view.elevations, elevation), 1), rows - 1)
        row -= 2 * elevation < view.elevations[row - 1] + view.elevations[row]
        aside = abs(view.elevations[row] - elevation)
        is_on_ray = aside < _SAME_ELEVATION or aside * distance < _SAME_HEIGHT
        passes = (
            is_on_ray and RANGE_UNIT * float(view.ranges[row, int(turn * columns) % columns]) ** 2 > distance
        )
        if not (passes or seen_beyond(view, u, v, w)[0] > 0):
            return False
    return True
