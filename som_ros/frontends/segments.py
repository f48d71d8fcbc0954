"""A fixed sensor's returns, grouped as they hang together from above, without walls, posts and crowns."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.dbscan import members_of
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import inline_kernel

_CELL = 0.2  # m, seen from above
_LEVEL, _LEVELS = 0.25, 60  # m of height for each bit of a cell's mask, and how many there are
_TALLEST = 4.6  # m: the headroom that a road must have
# m, and rings, of empty space that part a vehicle from what is over it
_LEAST_HOLE, _HOLE_IN_RINGS = 0.5, 1.6
_GAP, _GAP_IN_RAYS = 0.5, 1.5  # m, and rays, that part two objects. Buses side by side leave 0.7 m.
_GRAZING = 7.0  # Rays that meet a side at 8 degrees land so many times further apart than they fly.
# m: under the gap in a queue, for cars and for what is so tall
_GRAZING_GAP, _TALL_GRAZING_GAP, _TALL = 1.2, 1.8, 2.3


class Segmenter:
    def __init__(self, max_range: float) -> None:
        side = 2 * (math.ceil(max_range / _CELL) + 2)
        self._grid = np.zeros((side, side), np.int32)  # Each occupied cell's number, from 1. Kept empty.

    def segments(self, points: Array, heights: Array, raised: Array, steps: Array) -> tuple[Array, Array]:
        """`order, starts`: the indices of segment k are `order[starts[k] : starts[k + 1]]`.

        `points` are (3, n) from the sensor, and only those whose indices are `raised` are grouped.
        """
        low, cells, middles = _low_cells(points, heights, raised, self._grid, float(steps[1]))
        labels = _linked(middles, self._grid, float(steps[0]))
        order, starts = members_of(labels[cells])
        return low[order], starts


@kernel
def _low_cells(
    points: Array, heights: Array, raised: Array, grid: Array, ring_step: float
) -> tuple[Array, Array, Array]:
    """The returns that are no part of anything tall, each one's cell, and the cells' x, y and top."""
    owners, places = np.empty(len(raised), np.int64), np.empty((len(raised) + 1, 2), np.int64)
    masks, count, centre = np.zeros(len(raised) + 1, np.int64), 0, len(grid) // 2
    for index in range(len(raised)):
        ray = raised[index]
        i, j = centre + math.floor(points[0, ray] / _CELL), centre + math.floor(points[1, ray] / _CELL)
        if not grid[i, j]:
            count += 1
            grid[i, j], places[count, 0], places[count, 1] = count, i, j
        owners[index] = grid[i, j]
        masks[grid[i, j]] |= 1 << min(int(heights[ray] / _LEVEL), _LEVELS)

    ceilings = np.empty(count + 1)
    for cell in range(1, count + 1):
        i, j, mask = places[cell, 0], places[cell, 1], 0
        for neighbour in range(9):
            mask |= masks[grid[i + neighbour // 3 - 1, j + neighbour % 3 - 1]]
        spacing = ring_step * _CELL * math.hypot(i - centre, j - centre)
        ceilings[cell] = _foot_of_the_tall(mask, max(_LEAST_HOLE, _HOLE_IN_RINGS * spacing))
    for cell in range(1, count + 1):
        grid[places[cell, 0], places[cell, 1]] = 0

    low, cells, kept = np.empty(len(raised), np.int64), np.empty(len(raised), np.int64), 0
    numbers, sums, used = np.full(count + 1, -1), np.zeros((count, 4)), 0
    for index in range(len(raised)):
        ray, owner = raised[index], owners[index]
        if heights[ray] < ceilings[owner]:
            if numbers[owner] < 0:
                numbers[owner], used = used, used + 1
            cell = numbers[owner]
            low[kept], cells[kept], kept = ray, cell, kept + 1
            sums[cell, 2], sums[cell, 3] = max(sums[cell, 2], heights[ray]), sums[cell, 3] + 1
            for axis in range(2):
                sums[cell, axis] += (points[axis, ray] - sums[cell, axis]) / sums[cell, 3]
    return low[:kept], cells[:kept], sums[:used]


@kernel
def _foot_of_the_tall(mask: int, hole: float) -> float:
    """How far down the returns that are higher than any vehicle go on without a hole."""
    foot = np.inf
    for level in range(_LEVELS, -1, -1):
        if mask >> level & 1 and (
            (level + 1) * _LEVEL > _TALLEST + _LEVEL or foot - (level + 1) * _LEVEL < hole
        ):
            foot = level * _LEVEL
    return min(foot, _TALLEST + _LEVEL)


@kernel
def _linked(cells: Array, grid: Array, step: float) -> Array:
    """A label for each of some cells (x, y, top). Rays that graze a side land far apart along it."""
    parents, centre = np.arange(len(cells)), len(grid) // 2
    for cell in range(len(cells)):
        x, y = cells[cell, 0], cells[cell, 1]
        distance, i, j = (
            max(math.sqrt(x * x + y * y), _CELL),
            centre + math.floor(x / _CELL),
            centre + math.floor(y / _CELL),
        )
        across = min(max(_GAP, _GAP_IN_RAYS * step * distance), _GRAZING_GAP)
        along = min(max(_GAP, _GRAZING * step * distance), _TALL_GRAZING_GAP)
        reach = math.ceil(max(along if cells[cell, 2] > _TALL else min(along, _GRAZING_GAP), across) / _CELL)
        for row in range(max(i - reach, 0), min(i + reach + 1, len(grid))):
            for number in grid[row, max(j - reach, 0) : j + reach + 1]:
                other = number - 1
                if other < 0 or _root(parents, other) == cell:  # The newest cell is always its tree's root.
                    continue
                dx, dy = (cells[other, 0] - x) / distance, (cells[other, 1] - y) / distance
                gap = along if min(cells[cell, 2], cells[other, 2]) > _TALL else min(along, _GRAZING_GAP)
                if ((dx * x + dy * y) / gap) ** 2 + ((dx * y - dy * x) / across) ** 2 < 1:
                    parents[_root(parents, other)] = cell
        grid[i, j] = cell + 1
    labels, count = np.full(len(cells), -1), 0
    for cell in range(len(cells)):
        grid[centre + math.floor(cells[cell, 0] / _CELL), centre + math.floor(cells[cell, 1] / _CELL)] = 0
        root = _root(parents, cell)
        if labels[root] < 0:
            labels[root], count = count, count + 1
        labels[cell] = labels[root]
    return labels


@inline_kernel
def _root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
