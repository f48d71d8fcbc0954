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
_PAIRS_A_POINT = 6  # kept at one time, so that memory does not grow with their square
_FARTHEST = 1e15  # m; a point beyond it, or at NaN, is noise
# Up to this many, a point that is not a core point ends a chain, so clusters are the connected components.
_CHAIN = 3


def dbscan(points: Array, radius: float, min_points: int) -> Array:
    """The cluster of each of (n, 3) points, or -1 for noise. A point counts among its own neighbours.

    Clusters are numbered in order of their first points. It is quickest with `min_points` up to 3.
    """
    points = np.require(points, float, ["C", "W"]).reshape(len(points), 3)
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
def _unite(roots: Array, pairs: Array, count: int | np.int64) -> None:
    """Join the trees of the first `count` pairs, which it spoils. A tree's root is its first item.

    Rounds of hooking and shortcutting have no branch to mispredict, and so beat union-find.
    """
    while count:
        apart = 0
        for pair in range(count):
            first, second = roots[pairs[pair, 0]], roots[pairs[pair, 1]]
            pairs[apart, 0], pairs[apart, 1] = max(first, second), min(first, second)
            apart += first != second
        for pair in range(apart):
            roots[pairs[pair, 0]] = min(roots[pairs[pair, 0]], pairs[pair, 1])
        for item in range(len(roots)):
            roots[item] = roots[roots[item]]
        count = apart


@kernel
def _forest(points: Array, keys: Array, window: int, radius: float) -> Array:
    """For each sorted point, the first of those that a chain of neighbours joins it to."""
    count = len(keys)
    places, levels, roots = np.empty((count, 3)), np.empty(count, np.int64), np.empty(count, np.uint32)
    columns, starts = np.empty(count + 1, np.int64), np.empty(count + 1, np.uint32)
    used, last = 0, -1
    for rank in range(count):
        for axis in range(3):
            places[rank, axis] = points[keys[rank] & ((1 << _INDEX_BITS) - 1), axis]
        levels[rank], roots[rank] = keys[rank] >> _INDEX_BITS & (_CELLS - 1), rank
        column = keys[rank] >> (_INDEX_BITS + _AXIS_BITS)
        columns[used], starts[used] = column, rank
        used, last = used + (column != last), column
    columns[used], starts[used] = 4 * _CELLS * _CELLS, count

    pairs, found, east = np.empty((_PAIRS_A_POINT * count, 2), np.uint32), np.int64(0), 0
    for own in range(used):
        while columns[east] < columns[own] + _CELLS - 1:
            east += 1
        # The column itself, the one to its north, and up to three to its east.
        other = own
        while columns[other] <= columns[own] + _CELLS + 1:
            low, end = starts[other], starts[other + 1]
            for rank in range(starts[own], starts[own + 1]):
                if found + count > len(pairs):
                    _unite(roots, pairs, found)
                    found = np.int64(0)
                x, y, z, level = places[rank, 0], places[rank, 1], places[rank, 2], levels[rank]
                while low < end and levels[low] < level - window:
                    low = np.uint32(low + 1)
                for near in range(max(low, np.uint32(rank + 1)), end):
                    if levels[near] > level + window:
                        break
                    pairs[found, 0], pairs[found, 1] = near, rank
                    apart = (
                        (places[near, 0] - x) ** 2 + (places[near, 1] - y) ** 2 + (places[near, 2] - z) ** 2
                    )
                    found += apart <= radius * radius
            other = other + 1 if columns[other + 1] == columns[own] + 1 else max(other + 1, east)
    _unite(roots, pairs, found)
    return roots


@kernel
def _labels(keys: Array, roots: Array, count: int, min_points: int) -> Array:
    """Number the trees that are large enough."""
    labels, sizes = np.full(count, -1), np.zeros(len(keys), np.int64)
    for rank in range(len(keys)):
        labels[keys[rank] & ((1 << _INDEX_BITS) - 1)] = roots[rank]
        sizes[roots[rank]] += 1
    numbers, found = np.full(len(keys), -1), 0
    for index in range(count):
        root = labels[index]
        if root >= 0:
            if numbers[root] < 0 and sizes[root] >= min_points:
                numbers[root], found = found, found + 1
            labels[index] = numbers[root]
    return labels
