"""DBSCAN, on points sorted into upright columns as wide as its radius.

A run is a stretch of a column in which each point is a neighbour of the last. One pair of neighbours joins
two runs, so most pairs are never looked at.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain

# A sort key holds a point's column (x, then y), its level in the column, and its index.
_AXIS_BITS, _INDEX_BITS = 12, 27
_CELLS = 1 << _AXIS_BITS
_LEVELS_A_RADIUS = 16
# From a cell to the same level of its own column, and of those to the north, east, south-east and north-east.
_STEPS = (0, _CELLS, _CELLS**2, _CELLS**2 - _CELLS, _CELLS**2 + _CELLS)
_NO_CELL = 4 * _CELLS**3
_FARTHEST = 1e15  # m; a point beyond it, or at NaN, is noise
# Up to this many, a point that is not a core point ends a chain, so clusters are the connected components.
_CHAIN = 3


def dbscan(points: Array, radius: float, min_points: int) -> Array:
    """The cluster of each of (n, 3) points, or -1 for noise. A point counts among its own neighbours.

    Clusters are numbered in order of their first points. It is quickest with `min_points` up to 3.
    """
    points = plain(points).reshape(len(points), 3)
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
    return _labels(points, keys, window, float(radius), int(min_points))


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


@bare_kernel
def _root(parents: Array, run: int) -> int:
    """A tree's root is its first run."""
    parent = parents[parents[run]]
    while parents[parent] != parent:
        parents[run] = parents[parent]
        run, parent = parent, parents[parent]
    return int(parent)


@bare_kernel
def _touch(
    places: Array, cells: Array, starts: Array, own: int, other: int, step: int, window: int, radius: float
) -> bool:
    """Whether two runs, whose columns are a step apart, have a pair of neighbours."""
    low, end = starts[other], starts[other + 1]
    for rank in range(starts[own], starts[own + 1]):
        x, y, z, cell = places[rank, 0], places[rank, 1], places[rank, 2], cells[rank] + step
        for near in range(low, end):
            if (places[near, 0] - x) ** 2 + (places[near, 1] - y) ** 2 + (
                places[near, 2] - z
            ) ** 2 <= radius * radius:
                return True
            if cells[near] > cell + window:
                break
            low = np.uint32(low + (cells[near] < cell - window))
    return False


@bare_kernel
def _join(
    places: Array, cells: Array, starts: Array, spans: Array, parents: Array, window: int, radius: float
) -> None:
    """Put runs that touch in one tree. `spans` are their first and last cells, and end with a sentinel."""
    for step in _STEPS:
        first = 0
        for own in range(len(parents)):
            lowest, highest = spans[own, 0] + step - window, spans[own, 1] + step + window
            # It seldom moves on by more than two, and those cost no mispredicted branch.
            first += spans[first, 1] < lowest
            first += spans[first, 1] < lowest
            while spans[first, 1] < lowest:
                first += 1
            other = max(first, own + 1)
            while spans[other, 0] <= highest:
                one, two = _root(parents, own), _root(parents, other)
                if one != two and _touch(places, cells, starts, own, other, step, window, radius):
                    parents[max(one, two)] = min(one, two)
                other += 1


@kernel
def _labels(points: Array, keys: Array, window: int, radius: float, min_points: int) -> Array:
    """Number the trees of runs that are large enough."""
    count, used, column = len(keys), 0, -1
    places, cells, starts = np.empty((count, 3)), np.empty(count, np.int64), np.empty(count + 1, np.uint32)
    labels, x, y, z = np.full(len(points), -1), 0.0, 0.0, 0.0
    for rank in range(count):
        index, cell = keys[rank] & ((1 << _INDEX_BITS) - 1), keys[rank] >> _INDEX_BITS
        apart = (points[index, 0] - x) ** 2 + (points[index, 1] - y) ** 2 + (points[index, 2] - z) ** 2
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        places[rank, 0], places[rank, 1], places[rank, 2], cells[rank], starts[used] = x, y, z, cell, rank
        used += (cell >> _AXIS_BITS != column) | (apart > radius * radius)
        labels[index], column = used - 1, cell >> _AXIS_BITS
    spans, parents = np.empty((used + 1, 2), np.int64), np.empty(used, np.uint32)
    starts[used], spans[used, 0], spans[used, 1] = count, _NO_CELL, _NO_CELL
    for run in range(used):
        spans[run, 0], spans[run, 1], parents[run] = cells[starts[run]], cells[starts[run + 1] - 1], run
    _join(places, cells, starts, spans, parents, window, radius)

    sizes, numbers, found = np.zeros(used, np.int64), np.full(used, -1), 0
    for run in range(used):
        parents[run] = parents[parents[run]]
        sizes[parents[run]] += starts[run + 1] - starts[run]
    for index in range(len(points)):
        if labels[index] >= 0:
            root = parents[labels[index]]
            if (numbers[root] < 0) & (sizes[root] >= min_points):
                numbers[root], found = found, found + 1
            labels[index] = numbers[root]
    return labels


@kernel
def members_of(labels: Array) -> tuple[Array, Array]:
    """`order, starts`, such that `order[starts[k] : starts[k + 1]]` are the indices of label k, rising."""
    last = -1
    for label in labels:
        last = max(last, label)
    starts = np.zeros(last + 3, np.int64)
    for label in labels:
        if label >= 0:
            starts[label + 2] += 1
    for label in range(last + 1):
        starts[label + 2] += starts[label + 1]
    order = np.empty(starts[last + 2], np.int64)
    for index in range(len(labels)):
        if labels[index] >= 0:
            order[starts[labels[index] + 1]] = index
            starts[labels[index] + 1] += 1
    return order, starts[: last + 2]
