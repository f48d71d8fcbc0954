"""What the LiDARs' own rays say of a radio path."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.messages import RANGE_UNIT
from som_ros.world.views import View, nearest_row, polar, seen_beyond

_SPACING, _MOST_PROBES = 1.5, 2000  # m between the probes of a path, and how many it may have
_RIM = 1.5  # m behind a return that still count as seen: a range's step, and what registration leaves
_BLIND = 5.0  # m round a LiDAR in which a path may run above or below its rings, as it does to the antenna
_OVER_OPEN_GROUND = 1.5  # m above the highest ring. Whatever stood there would have stopped that ring.
_STEP = 0.25  # m between the probes of a way that is to be shown empty
_SAME_ELEVATION = 0.008  # rad from a row's middle that its own rays may have, where rings share a row
_SAME_ORIGIN = 0.05  # m from a LiDAR at which an antenna looks along its rays


def unseen_lengths(views: Sequence[View], corners: Array) -> Array:
    """How many metres of each of p paths, through (p, k, 3) corners, no view has seen."""
    probes, paths, spacings = _probes(corners)
    left = len(probes)
    for view in views:
        if not (left := _strike_seen(view, probes, paths, left)):
            return np.zeros(len(corners))
    return np.asarray(np.bincount(paths[:left], minlength=len(corners)) * spacings)


@kernel
def _probes(corners: Array) -> tuple[Array, Array, Array]:
    """(n, 3) points evenly along the paths, each one's path, and each path's m between them."""
    lengths, counts = np.zeros(corners.shape[:2]), np.empty(len(corners), np.int64)
    for path in range(len(corners)):
        for stop in range(1, corners.shape[1]):
            square = 0.0
            for axis in range(3):
                square += (corners[path, stop, axis] - corners[path, stop - 1, axis]) ** 2
            lengths[path, stop] = lengths[path, stop - 1] + math.sqrt(square)
        wanted = lengths[path, -1] / _SPACING
        counts[path] = int(wanted) + 1 if wanted < _MOST_PROBES else _MOST_PROBES
    probes, paths, row = np.empty((counts.sum(), 3)), np.empty(counts.sum(), np.int64), 0
    spacings = np.empty(len(corners))
    for path in range(len(corners)):
        spacings[path], stop = lengths[path, -1] / counts[path], 1
        for probe in range(counts[path]):
            along = (probe + 0.5) * spacings[path]
            while stop < corners.shape[1] - 1 and lengths[path, stop] < along:
                stop += 1
            rest = (lengths[path, stop] - along) / max(lengths[path, stop] - lengths[path, stop - 1], 1e-9)
            for axis in range(3):
                probes[row, axis] = (
                    rest * corners[path, stop - 1, axis] + (1 - rest) * corners[path, stop, axis]
                )
            paths[row], row = path, row + 1
    return probes, paths, spacings


@bare_kernel
def _strike_seen(view: View, probes: Array, paths: Array, count: int) -> int:
    """Of the first `count` probes, move those that a view has not seen to the front, and say how many."""
    left, (x0, y0, z0) = 0, view.origin
    for probe in range(count):
        x, y, z = probes[probe, 0], probes[probe, 1], probes[probe, 2]
        is_near = len(view.elevations) > 0 and (x - x0) ** 2 + (y - y0) ** 2 + (z - z0) ** 2 < _BLIND**2
        most = seen_beyond(view, x, y, z)[1]
        if (
            is_near
            or most > -_RIM
            or (most == -np.inf and seen_beyond(view, x, y, z - _OVER_OPEN_GROUND)[1] > 0)
        ):
            continue
        probes[left, 0], probes[left, 1], probes[left, 2], paths[left] = x, y, z, paths[probe]
        left += 1
    return left


@bare_kernel
def is_seen_empty(view: View, other: View, start: Array, end: Array) -> bool:
    """Whether one or the other view has rays all round each point of a segment that went on past it."""
    (x, y, z), (end_x, end_y, end_z) = start, end
    steps = int(math.sqrt((end_x - x) ** 2 + (end_y - y) ** 2 + (end_z - z) ** 2) / _STEP) + 1
    for step in range(steps + 1):
        share = step / steps
        u, v, w = x + share * (end_x - x), y + share * (end_y - y), z + share * (end_z - z)
        if not (seen_beyond(view, u, v, w)[0] > 0 or seen_beyond(other, u, v, w)[0] > 0):
            return False
    return True


@bare_kernel
def is_along_a_ray(view: View, antenna: Array, target: Array) -> bool:
    """Whether a LiDAR at an antenna has sent a ray past a target."""
    (x, y, z), (end_x, end_y, end_z), (rows, columns) = antenna, target, view.ranges.shape
    if rows < 2 or polar(view.origin, view.axes, x, y, z)[0] > _SAME_ORIGIN:
        return False
    distance, elevation, turn = polar(view.origin, view.axes, end_x, end_y, end_z)
    row = nearest_row(view.elevations, elevation)
    reach = RANGE_UNIT * float(view.ranges[row, int(turn * columns) % columns]) ** 2
    return bool(abs(view.elevations[row] - elevation) < _SAME_ELEVATION and reach > distance)
