"""DBSCAN, on points sorted into upright columns as wide as its radius."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

# A sort key holds a point's column (x, then y), its level in the column, and its index.
_AXIS_BITS, _INDEX_BITS = 12, 27
_CELLS = 1 << _AXIS_BITS
_LEVELS_A_RADIUS = 16
_FARTHEST = 1e15  # m; a point beyond it, or at NaN, is noise
# Up to this many, a point that is not a core point ends a chain, so clusters are the connected components.
_CHAIN = 3


def dbscan(points: Array, radius: float, min_points: int) -> Array:
    """The cluster of each of (n, 3) points, or -1 for noise. A point counts among its own neighbours.

    Clusters are numbered in order of their first points. It is quickest with `min_points` up to 3.
    """
    points = np.require(points, float, "CW").reshape(len(points), 3)
    if min_points <= _CHAIN:
        return _components(points, radius, min_points)
    labels, known = np.full(len(points), -1), np.flatnonzero((np.abs(points) < _FARTHEST).all(axis=1))
    neighbours = cKDTree(points[known]).query_ball_point(points[known], radius, return_length=True)
    core = points[known[neighbours >= min_points]]
    _, nearest = cKDTree(core).query(points[known], distance_upper_bound=np.nextafter(radius, np.inf))
    labels[known] = np.append(_components(core, radius, 1), -1)[nearest]
    return labels


def _components(points: Array, radius: float, min_points: int) -> Array:
    keys, window = _sort_keys(points, float(radius))
    keys.sort()
    return _labels(keys, _forest(points, keys, window, float(radius)), len(points), int(min_points))


@kernel
def _is_usable(x: float, y: float, z: float) -> bool:
    return abs(x) + abs(y) + abs(z) < _FARTHEST


@kernel
def _sort_keys(points: Array, radius: float) -> tuple[Array, int]:
    """Also the most levels by which neighbours differ. Cells grow if the points span too many."""
    west = south = bottom = _FARTHEST
    east = north = top = -_FARTHEST
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        if _is_usable(x, y, z):
            west, south, bottom = min(west, x), min(south, y), min(bottom, z)
            east, north, top = max(east, x), max(north, y), max(top, z)
    padded = radius * (1 + 1e-6) + 1e-9  # Rounding must not put neighbours two cells apart.
    per_column = 1 / max(padded, max(east - west, north - south) / (_CELLS - 2))
    per_level = 1 / max(padded / _LEVELS_A_RADIUS, (top - bottom) / (_CELLS - 2))
    keys, count = np.empty(len(points), np.int64), 0
    for index in range(len(points)):
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        if _is_usable(x, y, z):
            column = int((x - west) * per_column) << _AXIS_BITS | int((y - south) * per_column)
            keys[count] = (column << _AXIS_BITS | int((z - bottom) * per_level)) << _INDEX_BITS | index
            count += 1
    return keys[:count], int(radius * per_level) + 1


@kernel
def _unite(parents: Array, first: int, second: int) -> None:
    """Rem's union with splicing. No item's parent comes after it."""
    while parents[first] != parents[second]:
        if parents[first] < parents[second]:
            first, second = second, first
        above, parents[first] = parents[first], parents[second]
        first = above


@kernel
def _forest(points: Array, keys: Array, window: int, radius: float) -> Array:
    """Each sorted point's parent, in trees that join all points within the radius of one another."""
    count = len(keys)
    places, levels, parents = np.empty((count, 3)), np.empty(count, np.int64), np.empty(count, np.int64)
    columns, starts, used = np.empty(count + 1, np.int64), np.empty(count + 1, np.int64), 0
    last = -1
    for rank in range(count):
        for axis in range(3):
            places[rank, axis] = points[keys[rank] & ((1 << _INDEX_BITS) - 1), axis]
        levels[rank], parents[rank] = keys[rank] >> _INDEX_BITS & (_CELLS - 1), rank
        column = keys[rank] >> (_INDEX_BITS + _AXIS_BITS)
        columns[used], starts[used] = column, rank
        used, last = used + (column != last), column
    columns[used], starts[used] = 4 * _CELLS * _CELLS, count

    next_row = 0
    for own in range(used):
        while columns[next_row] < columns[own] + _CELLS - 1:
            next_row += 1
        # The column itself, the one to its north, and up to three to its east.
        other = own
        while columns[other] <= columns[own] + _CELLS + 1:
            low, end = starts[other], starts[other + 1]
            for rank in range(starts[own], starts[own + 1]):
                while low < end and levels[low] < levels[rank] - window:
                    low += 1
                near = max(low, rank + 1)
                while near < end and levels[near] <= levels[rank] + window:
                    x, y = places[near, 0] - places[rank, 0], places[near, 1] - places[rank, 1]
                    z = places[near, 2] - places[rank, 2]
                    if x * x + y * y + z * z <= radius * radius:
                        _unite(parents, near, rank)
                    near += 1
            other = other + 1 if columns[other + 1] == columns[own] + 1 else max(other + 1, next_row)
    return parents


@kernel
def _labels(keys: Array, parents: Array, count: int, min_points: int) -> Array:
    """Number the trees that are large enough."""
    labels, sizes = np.full(count, -1), np.zeros(len(keys), np.int64)
    for rank in range(len(keys)):
        root = parents[rank] = parents[parents[rank]]
        labels[keys[rank] & ((1 << _INDEX_BITS) - 1)] = root
        sizes[root] += 1
    numbers, found = np.full(len(keys), -1), 0
    for index in range(count):
        root = labels[index]
        if root >= 0:
            if numbers[root] < 0 and sizes[root] >= min_points:
                numbers[root], found = found, found + 1
            labels[index] = numbers[root]
    return labels
