"""Thinning point clouds on a grid, whose corner is at the points' least coordinates."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, for Fibonacci hashing
_MOST_CELLS = 2.0**62  # so that a cell's number fits in an int64
_FINEST_SAMPLE = 0.05  # m; samples closer than this differ by little more than a LiDAR's noise


@kernel
def _bounds(points: Array) -> Array:
    """(2, d): the least and the greatest coordinates. They are NaN if any is not finite."""
    bounds = np.empty((2, points.shape[1]))
    for axis in range(points.shape[1]):
        low, high, is_finite = np.inf, -np.inf, True
        for index in range(len(points)):
            value = points[index, axis]
            low, high, is_finite = min(low, value), max(high, value), is_finite & math.isfinite(value)
        bounds[0, axis], bounds[1, axis] = (low, high) if is_finite else (np.nan, np.nan)
    return bounds


@kernel
def _cell_keys(points: Array, bounds: Array, size: float) -> Array:
    """A number for each point's cell, rising with x, then y, then z."""
    keys = np.zeros(len(points), np.int64)
    for axis in range(points.shape[1]):
        low = bounds[0, axis]
        count = int((bounds[1, axis] - low) / size) + 2  # One to spare, against rounding.
        for index in range(len(points)):
            keys[index] = keys[index] * count + int((points[index, axis] - low) / size)
    return keys


@kernel
def _group(keys: Array) -> tuple[Array, Array]:
    """Each key's group, numbered as they first appear, and the index of each group's first."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    table = np.zeros(1 << bits, np.int32)  # A group's first index plus one, or 0 in a free slot.
    groups, firsts, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32), 0
    for index in range(len(keys)):
        slot = np.int64((np.uint64(keys[index]) * np.uint64(_GOLDEN)) >> np.uint64(64 - bits))
        while table[slot] and keys[table[slot] - 1] != keys[index]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot]:
            groups[index] = groups[table[slot] - 1]
        else:
            table[slot], groups[index], firsts[count] = index + 1, count, index
            count += 1
    return groups, firsts[:count]


@kernel
def _centroids(points: Array, groups: Array, count: int) -> Array:
    sums, members = np.zeros((count, points.shape[1])), np.zeros(count)
    for index in range(len(points)):
        members[groups[index]] += 1
        for axis in range(points.shape[1]):
            sums[groups[index], axis] += points[index, axis]
    for group in range(count):
        for axis in range(points.shape[1]):
            sums[group, axis] /= members[group]
    return sums


class VoxelGrid:
    """The cells that (n, d) points occupy. They grow from `size` until there are at most `most`."""

    def __init__(self, points: Array, size: float, most: float = math.inf) -> None:
        self._points = np.require(points, np.float64, "CAW")
        self._bounds = _bounds(self._points) if len(points) else np.zeros((2, points.shape[1]))
        if not math.prod(span / size + 2 for span in np.ptp(self._bounds, axis=0).tolist()) < _MOST_CELLS:
            raise ValueError(f"the points span too many cells of {size} m")
        self.size = float(size)
        count, power = self._fill(), 1.6  # The count falls as this power of the size.
        while count > most:
            growth, before = min(max((count / (0.98 * most)) ** (1 / power), 1.02), 2.0), count
            self.size *= growth
            count = self._fill()
            power = max(math.log(before / count) / math.log(growth), 0.7)

    def _fill(self) -> int:
        self._keys = _cell_keys(self._points, self._bounds, self.size)
        self._groups, self._firsts = _group(self._keys)
        return len(self._firsts)

    def centroids(self) -> Array:
        """(m, d): of the points in each cell, in the cells' order by x, then y, then z."""
        order = np.argsort(self._keys[self._firsts])
        return _centroids(self._points, self._groups, len(order)).take(order, axis=0)

    def samples(self) -> Array:
        """(m, d): the first point in each cell."""
        return np.asarray(self._points.take(self._firsts, axis=0))


def downsample(points: Array, size: float) -> Array:
    """The centroid of the (n, d) points in each occupied cell."""
    return VoxelGrid(points, size).centroids()


def spread_sample(points: Array, most: int) -> Array:
    """At most so many of the (n, d) points, about evenly spaced."""
    return points if len(points) <= most else VoxelGrid(points, _FINEST_SAMPLE, most).samples()


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Integers from 0 up in order, and where each one was. Equal ones keep their order."""
    bits = len(keys).bit_length()
    width = int(keys.max(initial=0)).bit_length() + bits
    if width > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    # A plain sort is far quicker than argsort, so each key carries its index in its low bits.
    packed: Array = keys.astype(np.int32 if width < 32 else np.int64)
    packed <<= bits
    packed |= np.arange(len(keys), dtype=packed.dtype)
    packed.sort()
    return packed >> bits, (packed & ((1 << bits) - 1)).astype(np.intp, copy=False)


def runs_of(values: Array) -> tuple[Array, Array]:
    """The start and the length of each run of equal values."""
    changes = np.ones(len(values) + 1, bool)
    changes[1:-1] = values[1:] != values[:-1]
    bounds = np.flatnonzero(changes)
    return bounds[:-1], bounds[1:] - bounds[:-1]


def least_of_runs(values: Array, groups: Array) -> Array:
    """The index of the first least value in each run of equal `groups`."""
    starts, counts = runs_of(groups)
    least = np.flatnonzero(values == np.minimum.reduceat(values, starts).repeat(counts))
    return np.asarray(least[np.searchsorted(least, starts)])


def rows_where(points: Array, wanted: Array) -> Array:
    """`points[wanted]`, with each coordinate contiguous."""
    return np.asarray(points.T.take(np.flatnonzero(wanted), axis=1).T)


def _numbered_cells(points: Array, size: float) -> Array:
    """A number for each point's cell, rising with x, then y, then z."""
    keys, total = np.zeros(len(points), np.int32), 1
    for column in points.T:
        cells = column - column.min()
        cells /= size
        count = int(cells.max()) + 1
        total *= count
        if total >= 2**63:
            raise ValueError(f"the points span too many cells of {size} m")
        keys = keys.astype(np.int32 if total < 2**31 else np.int64, copy=False)
        keys *= count
        keys += cells.astype(keys.dtype)
    return keys


def count_voxels(points: Array, size: float) -> int:
    """How many cells (n, d) points occupy."""
    if not len(points):
        return 0
    keys = np.sort(_numbered_cells(points, size))
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def voxel_indices(points: Array, size: float) -> Array:
    """For (n, d) points, the index of each one's cell among the occupied cells."""
    indices = np.zeros(len(points), int)
    if len(points):
        keys, order = sort_keys(_numbered_cells(points, size))
        indices[order[1:]] = np.cumsum(keys[1:] != keys[:-1])
    return indices


def group_means(values: Array, groups: Array) -> Array:
    """The mean of the (n, d) values in each group."""
    sums = np.array([np.bincount(groups, column) for column in values.T])
    return np.asarray((sums / np.bincount(groups)).T)
