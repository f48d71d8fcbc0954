"""The ground under a LiDAR scan: a low point in each cell of a polar grid, one plane, then its bends."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain
from som_ros.frontends.ground_plane import fit_plane
from som_ros.frontends.ground_relief import RING_GAP, follow_sectors, local_planes, spread_sideways
from som_ros.frontends.returns import turn_of

_SECTORS = 72
_RINGS, _RING_SCALE = 90, 5.0  # Ring k starts (k / scale)² m out: 1.3 m wide at 10 m, and 4 m at 100 m.
_CELLS = _SECTORS * _RINGS
_NO_CELL = 2**16 - 1  # Cells are unsigned, which spares each look-up a test for a negative index.
_SAMPLES = 24  # of a cell's points, among which its low point is sought
_LOWEST = 3  # of those are kept. One in `_SAMPLES / _LOWEST` may be a wet road's mirror image.
_INDEX_BITS, _NO_POINT = 32, 2**62  # A point sorts by its height in mm, with its index in the low bits.
_UPRIGHT_RISE = 0.22  # m, which is more than a kerb
_UPRIGHT_RADIUS, _UPRIGHT_LEAN = 0.35, 0.3  # m, and m for each metre up: a cone that no road enters
_HEADROOM = 2.0  # m over the ground from which a return may be of a crown or a bridge


class Ground(NamedTuple):
    """All is from the sensor, with z up."""

    plane: Array  # (3,): z = g0 x + g1 y + g2 near the sensor, or NaN if no ground is seen
    samples: Array  # (g, 3) returns from the ground, at most one for each cell
    above: Array  # (m, 3) returns that are clear of it


class Relief(NamedTuple):
    """The ground as a plane for each cell."""

    plane: Array  # as in Ground
    samples: Array
    cells: Array  # (n,) each point's
    planes: Array  # (cells, 3)

    def heights(self, points: Array) -> Array:
        """Of the points that it was fitted to. NaN for those out of range."""
        return _heights(plain(points, np.float32), self.cells, self.planes)


def fit_relief(points: Array, max_range: float) -> Relief:
    """Under those of (3, n) points that are within `max_range`."""
    points = plain(points, np.float32)
    cells = _polar_cells(points, float(max_range))
    occupied, counts = _number_occupied(cells)
    lows = _low_points(points, cells, counts)
    is_flat = ~_are_upright(points, cells, lows)
    plane = fit_plane(lows.compress(is_flat & (lows[:, 2] < 0), axis=0))
    if plane is None:
        return Relief(np.full(3, np.nan), lows[:0], cells, np.zeros_like(lows))

    relief, radii = lows.copy(), np.sqrt(lows[:, 0] ** 2 + lows[:, 1] ** 2)
    relief[:, 2] -= plane[0] * lows[:, 0] + plane[1] * lows[:, 1] + plane[2]
    starts = np.searchsorted(occupied, np.arange(_SECTORS + 1) * _RINGS)
    is_ground = follow_sectors(relief, radii, starts, is_flat, float(-plane[2]))
    spread_sideways(relief, radii, starts, is_flat, is_ground)
    planes = plane + local_planes(relief, radii, starts, is_ground)
    return Relief(plane, lows.compress(is_ground, axis=0), cells, planes)


def find_ground(points: Array, clearance: float, max_range: float) -> Ground:
    """Of (3, n) points, those within `max_range`. The ones up to `clearance` over the ground belong to it."""
    points = plain(points, np.float32)
    plane, samples, cells, planes = fit_relief(points, max_range)
    lowest = -np.inf if np.isnan(plane[2]) else float(clearance)
    return Ground(plane, samples, _above(points, cells, planes, lowest).T)


@kernel
def _polar_cells(points: Array, max_range: float) -> Array:
    """Each point's cell, by sector and then by ring, or _NO_CELL if it is out of range."""
    cells = np.empty(points.shape[1], np.uint16)
    for index in range(len(cells)):
        x, y, z = points[0, index], points[1, index], points[2, index]
        ring = np.int32(min(_RINGS - 1.0, _RING_SCALE * math.sqrt(math.sqrt(x * x + y * y))))
        cell = np.int32(turn_of(x, y) * _SECTORS) * _RINGS + ring
        cells[index] = cell if x * x + y * y + z * z < max_range * max_range else _NO_CELL
    return cells


@kernel
def _number_occupied(cells: Array) -> tuple[Array, Array]:
    """The occupied cells and their counts. Each of `cells` becomes its place among those."""
    places = np.zeros(_CELLS, np.int32)  # Until it has a place, a cell's count.
    for cell in cells:
        if cell != _NO_CELL:
            places[cell] += 1
    occupied, counts, count = np.empty(_CELLS, np.int32), np.empty(_CELLS, np.int32), 0
    for cell in range(_CELLS):
        occupied[count], counts[count], places[cell] = cell, places[cell], count
        count += counts[count] > 0
    for index in range(len(cells)):
        if cells[index] != _NO_CELL:
            cells[index] = places[cells[index]]
    return occupied[:count], counts[:count]


@kernel
def _low_points(points: Array, cells: Array, counts: Array) -> Array:
    """(m, 3): in each cell, nearly the lowest of an even sample of its points."""
    credits, sampled, count = np.zeros(len(counts), np.int32), np.empty(len(cells), np.uint32), 0
    for index in range(len(cells)):
        cell = cells[index]
        if cell != _NO_CELL:
            credit = credits[cell] + min(_SAMPLES, counts[cell])
            is_sampled = credit >= counts[cell]
            credits[cell], sampled[count] = credit - is_sampled * counts[cell], index
            count += is_sampled
    lowest = np.full((len(counts), _LOWEST), _NO_POINT)
    for point in sampled[:count]:
        cell, key = cells[point], (int(points[2, point] * 1000) << _INDEX_BITS) + np.int64(point)
        for rank in range(_LOWEST):
            lowest[cell, rank], key = min(lowest[cell, rank], key), max(lowest[cell, rank], key)
    lows = np.empty((len(counts), 3))
    for cell in range(len(counts)):
        index = lowest[cell, min(counts[cell] * _LOWEST // _SAMPLES, _LOWEST - 1)] % (1 << _INDEX_BITS)
        lows[cell, 0], lows[cell, 1], lows[cell, 2] = points[0, index], points[1, index], points[2, index]
    return lows


@kernel
def _are_upright(points: Array, cells: Array, lows: Array) -> Array:
    """Whether each cell's low point has a return straight over or under it, as on a wall or a car."""
    are_upright = np.zeros(len(lows), np.bool_)
    for index in range(len(cells)):
        cell = cells[index]
        if cell != _NO_CELL:  # Further branches would be mispredicted too often to pay.
            x, y, rise = points[0, index], points[1, index], abs(points[2, index] - lows[cell, 2])
            dx, dy = x - lows[cell, 0], y - lows[cell, 1]
            is_next = (rise > _UPRIGHT_RISE) & (
                rise * rise < max(_HEADROOM**2, RING_GAP**2 * (x * x + y * y))
            )
            are_upright[cell] |= is_next & (dx * dx + dy * dy < (_UPRIGHT_RADIUS + _UPRIGHT_LEAN * rise) ** 2)
    return are_upright


@bare_kernel
def _height(points: Array, index: int, planes: Array, cell: int) -> float:
    x, y, z = points[0, index], points[1, index], points[2, index]
    return float(z - planes[cell, 0] * x - planes[cell, 1] * y - planes[cell, 2])


@kernel
def _heights(points: Array, cells: Array, planes: Array) -> Array:
    heights = np.empty(len(cells), np.float32)
    for index in range(len(cells)):
        heights[index] = np.nan if cells[index] == _NO_CELL else _height(points, index, planes, cells[index])
    return heights


@kernel
def _above(points: Array, cells: Array, planes: Array, clearance: float) -> Array:
    """(3, m): the points that are more than `clearance` over their cell's plane."""
    indices, count = np.empty(len(cells), np.uint32), 0
    for index in range(len(cells)):
        if cells[index] != _NO_CELL:
            indices[count] = index
            count += _height(points, index, planes, cells[index]) > clearance
    above = np.empty((3, count))
    for kept in range(count):
        for axis in range(3):
            above[axis, kept] = points[axis, indices[kept]]
    return above
