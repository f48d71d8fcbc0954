"""What the ground that two scans show says of their heights and tilts."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.geometry import Terrain
from som_ros.world.landmarks import ANGLE_NOISE, GROUND_CELL, GROUND_CELLS, Landmarks
from som_ros.world.rigid import HERE, moved
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, SPREAD, VARIANCE, constrain
from som_ros.world.terrain import height_at

_GROUND_NOISE, _SLOPE_NOISE = 0.03, 0.04  # m; and for each m between two samples, which a kerb may part
_FEWEST_GROUND_PAIRS, _MANY_GROUND_PAIRS = 5, 40  # that are evidence, and that may overrule the prior
_WRONG_HEIGHT = 0.5  # m by which they then may, as satellites give heights poorly
_OTHER_LEVEL = 2.5  # m. Ground that is further above or below is a bridge or an underpass.
_WIDEST_GAP = 40.0  # m between two scans' samples, across which the ground is taken to go on
_KERB, _GRADE_CHANGE = 0.08, 0.005  # m, and m for each m, by which it may stray in that gap


def ground_constraints(
    scan: Landmarks, other: Landmarks, axes: Array, position: Array, variances: Array
) -> Array:
    """On a twist from a pose of `scan` in the other's frame, whose prior has those (6,) variances."""
    samples, others = moved(scan.open_ground, axes, position), other.open_ground
    pairs, tilt_variance = _ground_pairs(samples, others, other.ground_index), variances[3] + variances[4]
    rows = _pair_constraints(
        samples, others, pairs, other.terrain, other.ground_normal, position, variances[2], tilt_variance
    )
    return rows if len(rows) else _across_gap(scan, other, axes, position, variances[2], tilt_variance)


def _across_gap(
    scan: Landmarks,
    other: Landmarks,
    axes: Array,
    position: Array,
    height_variance: float,
    tilt_variance: float,
) -> Array:
    """One constraint, or none, from the two ground planes carried on to where they come nearest."""
    rows, samples = np.empty((1, CONSTRAINT_COLUMNS)), moved(scan.flat_ground, axes, position)
    if not (len(samples) and len(other.flat_ground)):
        return rows[:0]
    theirs = _nearest(other.flat_ground, _nearest(samples, HERE))
    ours = _nearest(samples, theirs)
    step, lever = theirs - ours, (ours + theirs) / 2 - position
    near, far, gap = step @ axes @ scan.ground_normal, step @ other.ground_normal, math.hypot(*step[:2])
    constrain(rows[0], tuple(lever), tuple(other.ground_normal), (near + far) / 2)
    # If the slopes differ, the ground bends somewhere in the gap.
    variance = rows[0, VARIANCE] = _KERB**2 + (_GRADE_CHANGE * gap) ** 2 + ((near - far) / 3) ** 2
    spread = rows[0, SPREAD] = height_variance + tilt_variance * (lever @ lever)
    return rows if gap < _WIDEST_GAP and abs(near + far) / 2 < 3 * math.sqrt(variance + spread) else rows[:0]


def _nearest(samples: Array, point: Array) -> Array:
    return np.asarray(samples[((samples[:, 0] - point[0]) ** 2 + (samples[:, 1] - point[1]) ** 2).argmin()])


@kernel
def _ground_pairs(samples: Array, others: Array, index: Array) -> Array:
    """For each of the others, the nearest sample that has none nearer than it, or -1."""
    pairs, squares = np.full(len(others), -1), np.full(len(others), np.inf)
    for sample in range(len(samples)):
        x, y = samples[sample, 0], samples[sample, 1]
        u, v = x / GROUND_CELL + GROUND_CELLS / 2, y / GROUND_CELL + GROUND_CELLS / 2
        if not (1 <= u < GROUND_CELLS - 1 and 1 <= v < GROUND_CELLS - 1):
            continue
        nearest, least = -1, np.inf
        for i in range(int(u) - 1, int(u) + 2):
            for j in range(int(v) - 1, int(v) + 2):
                other = int(index[i, j])
                if other >= 0 and (others[other, 0] - x) ** 2 + (others[other, 1] - y) ** 2 < least:
                    nearest, least = other, (others[other, 0] - x) ** 2 + (others[other, 1] - y) ** 2
        if nearest >= 0 and least < squares[nearest]:
            pairs[nearest], squares[nearest] = sample, least
    return pairs


@kernel
def _pair_constraints(
    samples: Array,
    others: Array,
    pairs: Array,
    terrain: Terrain,
    normal: Array,
    pivot: Array,
    height_variance: float,
    tilt_variance: float,
) -> Array:
    """One for each pair of samples. The others' terrain gives the rise between the two."""
    rows, count = np.empty((len(others), CONSTRAINT_COLUMNS)), 0
    for other in range(len(others)):
        if pairs[other] < 0:
            continue
        x, y, z = samples[pairs[other], 0], samples[pairs[other], 1], samples[pairs[other], 2]
        u, v = others[other, 0], others[other, 1]
        target = others[other, 2] + height_at(terrain, x, y) - height_at(terrain, u, v) - z
        lever = x - pivot[0], y - pivot[1], z - pivot[2]
        square, apart = lever[0] ** 2 + lever[1] ** 2, (x - u) ** 2 + (y - v) ** 2
        if abs(target) < _OTHER_LEVEL + 3 * math.sqrt(tilt_variance * square):
            constrain(rows[count], lever, (normal[0], normal[1], 1.0), target)
            rows[count, VARIANCE] = _GROUND_NOISE**2 + _SLOPE_NOISE**2 * apart + ANGLE_NOISE**2 * square
            rows[count, SPREAD] = height_variance + tilt_variance * square
            count += 1
    if count >= _MANY_GROUND_PAIRS:
        for row in range(count):
            rows[row, SPREAD] += _WRONG_HEIGHT**2
    return rows[: count if count >= _FEWEST_GROUND_PAIRS else 0]
