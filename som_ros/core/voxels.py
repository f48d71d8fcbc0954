"""Thinning point clouds on a grid, whose corner is at the points' least coordinates."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import plain

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads keys over a hash table
_MOST_CELLS = 2.0**62  # so that a cell's number fits in an int64
_AIM, _FULL = 0.97, 0.93  # of the most cells allowed: what a guess at the size aims for, and what will do
_SAFE = 0.99  # of them, by an estimate that may be off
_RETREATS = 2  # from too large a size, after which any will do that leaves few enough
_FINEST_SAMPLE = 0.05  # m; samples closer than this differ by little more than a LiDAR's noise
_FIRST_POWER = 1.4  # The count falls as this power of the size: between a line's and a surface's.
_LEAST_POWER, _MOST_POWER = 0.7, 3.0  # that are believed of an estimate. A volume has the latter.


@kernel
def _bounds(points: Array) -> Array:
    """(2, d): the least and the greatest coordinates of (d, n) points. They are NaN if any is not finite."""
    bounds = np.empty((2, len(points)))
    for axis in range(len(points)):
        low, high, is_finite = np.inf, -np.inf, True
        for value in points[axis]:
            low, high = value if value < low else low, value if value > high else high
            is_finite &= math.isfinite(value)
        bounds[0, axis], bounds[1, axis] = (low, high) if is_finite else (np.nan, np.nan)
    return bounds


@kernel
def _cell_keys(points: Array, bounds: Array, size: float) -> Array:
    """A number for each of (d, n) points' cells, rising with x, then y, then z."""
    keys = np.zeros(points.shape[1], np.int64)
    for axis in range(len(points)):
        low = bounds[0, axis]
        count = int((bounds[1, axis] - low) / size) + 2  # One to spare, against rounding.
        for index in range(len(keys)):
            keys[index] = keys[index] * count + int((points[axis, index] - low) / size)
    return keys


@kernel
def _table_bits(count: int) -> int:
    """Of a hash table that so many keys fill by half at most."""
    bits = 10
    while 1 << bits < 2 * count:
        bits += 1
    return bits


@kernel
def _slot(key: int, bits: int) -> int:
    mixed = np.uint64(key) * np.uint64(_GOLDEN)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(_GOLDEN)
    return int(np.int64(mixed >> np.uint64(64 - bits)))


@kernel
def _about_how_many(keys: Array) -> float:
    """Different keys, by linear counting (Whang and others, 1990). It is far quicker than grouping them."""
    bits = _table_bits(len(keys))
    is_taken, taken = np.zeros(1 << bits, np.uint8), 0
    for key in keys:
        is_taken[_slot(key, bits)] = 1
    for slot in range(len(is_taken)):
        taken += int(is_taken[slot])
    return -len(is_taken) * math.log(1 - taken / len(is_taken))


@kernel
def _group(keys: Array) -> tuple[Array, Array]:
    """Each key's group, numbered as they first appear, and the index of each group's first."""
    bits = _table_bits(len(keys))
    table = np.zeros(1 << bits, np.int32)  # A group's first index plus one, or 0 in a free slot.
    groups, firsts, count = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32), 0
    for index in range(len(keys)):
        slot = _slot(keys[index], bits)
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
    """(count, d) of (d, n) points."""
    sums, members = np.zeros((count, len(points))), np.zeros(count)
    for group in groups:
        members[group] += 1
    for axis in range(len(points)):
        for index in range(len(groups)):
            sums[groups[index], axis] += points[axis, index]
        for group in range(count):
            sums[group, axis] /= members[group]
    return sums


class VoxelGrid:
    """The cells that (n, d) points occupy. They grow from `size` until there are `most` or a few less.

    It is quickest on the transpose of a (d, n) array.
    """

    def __init__(self, points: Array, size: float, most: int | None = None) -> None:
        self._points = plain(points.T)
        self._bounds = _bounds(self._points) if len(points) else np.zeros((2, points.shape[1]))
        if not math.prod((high - low) / size + 2 for low, high in self._bounds.T.tolist()) < _MOST_CELLS:
            raise ValueError(f"the points span too many cells of {size} m")
        self._resize(size)
        if most is not None and len(points) > most:
            self._grow(most)
        self._groups, self._firsts = _group(self._keys)
        while most is not None and len(self._firsts) > most:  # The estimate was too low.
            self._resize(self.size / _AIM)
            self._groups, self._firsts = _group(self._keys)

    def _resize(self, size: float) -> None:
        self.size, self._keys = float(size), _cell_keys(self._points, self._bounds, float(size))

    def _grow(self, most: int) -> None:
        finest, count = self.size, _about_how_many(self._keys)
        enough = _SAFE * most + 0.5
        power, retreats = _FIRST_POWER, 0
        while count > enough or (count < _FULL * most and self.size > finest and retreats < _RETREATS):
            growth = min(max((count / (_AIM * most)) ** (1 / power), finest / self.size), 4.0)
            self._resize(max(self.size * growth, finest))
            before, count, retreats = count, _about_how_many(self._keys), retreats + (growth < 1)
            power = min(max(math.log(before / count) / math.log(growth), _LEAST_POWER), _MOST_POWER)

    def centroids(self) -> Array:
        """(m, d): of the points in each cell, in the cells' order by x, then y, then z."""
        order = np.argsort(self._keys.take(self._firsts))
        return _centroids(self._points, self._groups, len(order)).take(order, axis=0)

    def samples(self) -> Array:
        """(m, d): the first point in each cell."""
        return np.asarray(self._points.take(self._firsts, axis=1).T)


def spread_sample(points: Array, most: int) -> Array:
    """Of the (n, d) points, at most so many, about evenly spaced."""
    return points if len(points) <= most else VoxelGrid(points, _FINEST_SAMPLE, most).samples()
