"""Thinning point clouds on a grid."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array


def voxel_indices(points: Array, size: float) -> Array:
    """For (n, d) points, the index of each one's cell among the occupied cells."""
    if not len(points):
        return np.zeros(0, int)
    cells = np.floor((points - points.min(axis=0)) / size).astype(np.int64)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    return np.asarray(np.unique(keys, return_inverse=True)[1])


def group_means(values: Array, groups: Array) -> Array:
    """The mean of the (n, d) values in each group."""
    sums = np.column_stack([np.bincount(groups, column) for column in values.T])
    return np.asarray(sums / np.bincount(groups)[:, None])


def downsample(points: Array, size: float) -> Array:
    """The centroid of the points in each occupied cell."""
    return group_means(points, voxel_indices(points, size)) if len(points) else points
