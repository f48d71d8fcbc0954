"""Thinning point clouds on a grid, and working on groups of points without a loop.

NumPy is several times slower along a last axis of 2 or 3 than along a long one, so all this
works on one coordinate at a time. It is quickest on the transpose of a (d, n) array.
"""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array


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


def _cell_keys(points: Array, size: float) -> Array:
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
    keys = np.sort(_cell_keys(points, size))
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def voxel_indices(points: Array, size: float) -> Array:
    """For (n, d) points, the index of each one's cell among the occupied cells."""
    indices = np.zeros(len(points), int)
    if len(points):
        keys, order = sort_keys(_cell_keys(points, size))
        indices[order[1:]] = np.cumsum(keys[1:] != keys[:-1])
    return indices


def group_means(values: Array, groups: Array) -> Array:
    """The mean of the (n, d) values in each group."""
    sums = np.array([np.bincount(groups, column) for column in values.T])
    return np.asarray((sums / np.bincount(groups)).T)


def downsample(points: Array, size: float) -> Array:
    """The centroid of the points in each occupied cell."""
    return group_means(points, voxel_indices(points, size)) if len(points) else points
