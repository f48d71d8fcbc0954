"""The ground under a LiDAR scan: a low point in each cell of a polar grid, one plane, then its bends."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.frontends.ground_plane import fit_plane
from som_ros.frontends.ground_relief import follow_sectors, local_planes, spread_sideways
from som_ros.frontends.returns import turn_of

_SECTORS = 72
_RINGS, _RING_SCALE = 90, 5.0  # Ring k starts (k / scale)² m out: 1.3 m wide at 10 m, and 4 m at 100 m.
_CELLS = _SECTORS * _RINGS
_SAMPLES = 24  # of a cell's points, among which its low point is sought
_LOWEST = 3  # of those are kept. One in `_SAMPLES / _LOWEST` may be a wet road's mirror image.
_UPRIGHT_RISE = 0.22  # m, which is more than a kerb
_UPRIGHT_RADIUS, _UPRIGHT_LEAN = 0.35, 0.3  # m, and m for each metre up: a cone that no road enters
_HEADROOM = 2.0  # m over the ground from which a return may be of a crown or a bridge
_RING_GAP = 0.06  # rad between the rings of the coarsest LiDARs


class Ground(NamedTuple):
    """All is from the sensor, with z up."""

    plane: Array  # (3,): z = g0 x + g1 y + g2 near the sensor, or NaN if no ground is seen
    samples: Array  # (g, 3) returns from the ground, at most one for each cell
    above: Array  # (m, 3) returns that are clear of it


def find_ground(points: Array, clearance: float, max_range: float) -> Ground:
    """Of (n, 3) points, those within `max_range`. The ones up to `clearance` over the ground belong to it."""
    points = np.require(points, np.float64, "CAW")
    cells, counts = _polar_cells(points, float(max_range))
    occupied, low_points = np.flatnonzero(counts), _low_points(points, cells, counts)
    lows, is_flat = low_points.take(occupied, axis=0), ~_are_feet(points, cells, low_points)[occupied]
    plane, planes = fit_plane(lows[is_flat]), np.zeros((_CELLS, 3))
    if plane is None:
        return Ground(np.full(3, np.nan), np.zeros((0, 3)), _above(points, cells, planes, -np.inf))

    relief, radii = lows.copy(), np.hypot(lows[:, 0], lows[:, 1])
    relief[:, 2] -= lows[:, :2] @ plane[:2] + plane[2]
    starts = np.searchsorted(occupied, np.arange(_SECTORS + 1) * _RINGS)
    is_ground = follow_sectors(relief, radii, starts, is_flat)
    spread_sideways(relief, radii, starts, is_flat, is_ground)
    planes[occupied] = plane + local_planes(relief, radii, starts, is_ground)
    return Ground(plane, lows[is_ground], _above(points, cells, planes, float(clearance)))


@kernel
def _polar_cells(points: Array, max_range: float) -> tuple[Array, Array]:
    """Each point's cell, or -1 if it is out of range, and each cell's count."""
    cells, counts = np.empty(len(points), np.int32), np.zeros(_CELLS, np.int32)
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        ring = min(int(_RING_SCALE * math.sqrt(math.sqrt(x * x + y * y))), _RINGS - 1)
        cell = int(turn_of(x, y) * _SECTORS) * _RINGS + ring
        cells[index] = cell if x * x + y * y + z * z < max_range * max_range else -1
    for cell in cells:
        if cell >= 0:
            counts[cell] += 1
    return cells, counts


@kernel
def _low_points(points: Array, cells: Array, counts: Array) -> Array:
    """(cells, 3): in each that is occupied, nearly the lowest of an even sample of its points."""
    heights, lowest = np.full((_CELLS, _LOWEST), np.inf), np.zeros((_CELLS, _LOWEST), np.int32)
    credits = np.zeros(_CELLS, np.int32)
    for index in range(len(points)):
        cell = cells[index]
        if cell < 0:
            continue
        credits[cell] += min(_SAMPLES, counts[cell])
        if credits[cell] < counts[cell]:
            continue
        credits[cell] -= counts[cell]
        rank, z = _LOWEST - 1, points[index, 2]
        if z < heights[cell, rank]:
            while rank and z < heights[cell, rank - 1]:
                heights[cell, rank], lowest[cell, rank] = heights[cell, rank - 1], lowest[cell, rank - 1]
                rank -= 1
            heights[cell, rank], lowest[cell, rank] = z, index
    lows = np.zeros((_CELLS, 3))
    for cell in range(_CELLS):
        if counts[cell]:
            index = lowest[cell, min(counts[cell] * _LOWEST // _SAMPLES, _LOWEST - 1)]
            lows[cell, 0], lows[cell, 1], lows[cell, 2] = points[index, 0], points[index, 1], points[index, 2]
    return lows


@kernel
def _are_feet(points: Array, cells: Array, lows: Array) -> Array:
    """Whether each cell's low point has a return straight over it, as the foot of a wall or a car has."""
    are_feet = np.zeros(_CELLS, np.bool_)
    for index in range(len(points)):
        cell = cells[index]
        if cell >= 0:
            x, y = points[index, 0], points[index, 1]
            dx, dy, rise = x - lows[cell, 0], y - lows[cell, 1], points[index, 2] - lows[cell, 2]
            is_next = rise * rise < max(_HEADROOM**2, _RING_GAP**2 * (x * x + y * y))
            is_over = dx * dx + dy * dy < (_UPRIGHT_RADIUS + _UPRIGHT_LEAN * rise) ** 2
            are_feet[cell] |= (rise > _UPRIGHT_RISE) & is_next & is_over
    return are_feet


@kernel
def _above(points: Array, cells: Array, planes: Array, clearance: float) -> Array:
    above, count = np.empty((len(points), 3)), 0
    for index in range(len(points)):
        cell, x, y, z = cells[index], points[index, 0], points[index, 1], points[index, 2]
        if cell >= 0:
            above[count, 0], above[count, 1], above[count, 2] = x, y, z
            count += z - planes[cell, 0] * x - planes[cell, 1] * y - planes[cell, 2] > clearance
    return above[:count]
