"""The ground's shape, from all scans' samples of it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg.lapack import dposv

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.geometry import NO_TERRAIN, Terrain
from som_ros.world.terrain import height_at

SPAN = 384.0  # m along each side of a terrain: a LiDAR's reach on both sides of a usual link
_LEVELS = 6  # halvings of that, which leave 6 m between nodes
_PRIOR_WEIGHT = 0.25  # of a sample, with which a node keeps the coarser level's height
_STEEP_RISE = 0.12  # of a cell. A sample that far over the coarser level is as likely a car behind a crest.
_PLANE_SAMPLED = 40.0  # m from the LiDAR
_LEVEL_PRIOR = 10.0  # m^2 of spread, which keeps the plane level across samples that lie in a line


def with_ground_points(scan: LidarFeatures) -> LidarFeatures:
    """A stored scan may have only the ground's plane, which then gives the samples."""
    if len(scan.ground_points) or not np.isfinite(scan.ground).all():
        return scan
    places = _PLANE_SAMPLED * np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
    heights = places @ scan.ground[:2] + scan.ground[2] - scan.origin[2]
    return replace(scan, ground_points=np.round(100 * np.column_stack([places, heights])).astype(np.int16))


def fit_terrain(samples: Array, centre: Array, span: float = SPAN) -> Terrain:
    """Through those of (n, 3) samples that lie in a square round a centre. It is smooth between them."""
    # Whole cells, so that the nodes stay where they are as the centre moves.
    cell = span / 2**_LEVELS
    x, y = (np.round(centre[:2] / cell) * cell - span / 2).tolist()
    samples = _thinned(samples, x, y, cell / 2, 2 ** (_LEVELS + 1))
    if not len(samples):
        return NO_TERRAIN
    (u, v, z, slope_x, slope_y), sides = plane_through(samples), np.array([0, span])
    terrain = Terrain(x, y, span, z + slope_x * (x + sides[:, None] - u) + slope_y * (y + sides - v))
    for _ in range(_LEVELS):
        terrain = Terrain(x, y, terrain.cell / 2, _doubled(terrain.heights))
        _correct(terrain, samples)
    _correct(terrain, samples)
    return terrain


@kernel
def _thinned(samples: Array, x: float, y: float, cell: float, cells: int) -> Array:
    """The mean of the samples in each cell of a square grid."""
    slots, means, count = np.zeros((cells, cells), np.int16), np.zeros((len(samples), 4)), 0
    for sample in range(len(samples)):
        u, v = (samples[sample, 0] - x) / cell, (samples[sample, 1] - y) / cell
        if 0 <= u < cells and 0 <= v < cells:
            if slots[int(u), int(v)] == 0:
                count += 1
                slots[int(u), int(v)] = count
            slot = slots[int(u), int(v)] - 1
            means[slot, 3] += 1
            for axis in range(3):
                means[slot, axis] += (samples[sample, axis] - means[slot, axis]) / means[slot, 3]
    return means[:count]


def plane_through(samples: Array) -> tuple[float, float, float, float, float]:
    """By least squares: the x, y and z of the samples' mean, and the slopes along x and y."""
    mean = np.ones(len(samples)) @ samples / len(samples)
    offsets = samples - mean
    moments = offsets.T @ offsets
    slope_x, slope_y = dposv(moments[:2, :2] + _LEVEL_PRIOR * np.eye(2), moments[:2, 2])[1].tolist()
    x, y, z = mean[:3].tolist()
    return x, y, z, slope_x, slope_y


@kernel
def _doubled(heights: Array) -> Array:
    finer = np.empty((2 * len(heights) - 1, 2 * len(heights) - 1))
    for i in range(len(finer)):
        low, high = heights[i // 2], heights[(i + 1) // 2]
        for j in range(len(finer)):
            finer[i, j] = (low[j // 2] + low[(j + 1) // 2] + high[j // 2] + high[(j + 1) // 2]) / 4
    return finer


@kernel
def _correct(terrain: Terrain, samples: Array) -> None:
    """Move each node by the mean residual of the samples in the cells round it."""
    nodes = len(terrain.heights)
    sums = np.zeros((nodes, nodes, 2))
    for sample in range(len(samples)):
        x, y = samples[sample, 0], samples[sample, 1]
        residual = samples[sample, 2] - height_at(terrain, x, y)
        trust = 1 / (1 + (max(residual, 0.0) / (_STEEP_RISE * terrain.cell)) ** 4)
        u, v = (x - terrain.x) / terrain.cell, (y - terrain.y) / terrain.cell
        first_i, first_j = min(int(u), nodes - 2), min(int(v), nodes - 2)
        for i in range(first_i, first_i + 2):
            for j in range(first_j, first_j + 2):
                weight = trust * (1 - abs(u - i)) * (1 - abs(v - j))
                sums[i, j, 0] += weight * residual
                sums[i, j, 1] += weight
    for i in range(nodes):
        for j in range(nodes):
            terrain.heights[i, j] += sums[i, j, 0] / (sums[i, j, 1] + _PRIOR_WEIGHT)
