"""Where one scan lies in another's frame, by the facades and the ground that both show."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.facade_search import search
from som_ros.world.geometry import Terrain
from som_ros.world.landmarks import (
    DX,
    DY,
    GROUND_CELL,
    GROUND_CELLS,
    HALF,
    OFFSET_VARIANCE,
    Landmarks,
    X,
    Y,
    Z,
)
from som_ros.world.rigid import LEVER, moved, turn_matrix
from som_ros.world.robust_fit import CONSTRAINT_COLUMNS, SPREAD, TARGET, VARIANCE, Evidence, fit_twist
from som_ros.world.terrain import height_at
from som_ros.world.views import View, seen_beyond

_PLANAR, _PLANAR_SHARES = np.ix_([0, 1, 5], [0, 1, 5]), np.array([1, 1, 0, 0, 0, LEVER**-2])
# Covariances of x, y and yaw: of a blunder, as when a satellite fix jumps, and of a pose from two facades.
_PLANAR_BLUNDER, _PLANAR_SEED = np.diag([0.7, 0.7, np.radians(2)]) ** 2, np.diag([0.1, 0.1, 0.005]) ** 2
_LEEWAY = np.array([0.3, 0.3, 1.0, 0.001, 0.001, 0.01]) ** 2  # of a twist from the pose that was found
_CLOSE = 0.15  # m at a usual wall. A prior this good needs no search.
_GATE, _GATE_GROWTH = 0.25, 0.004  # m between two views of a facade, and for each m of range
_SAME_DIRECTION = 0.99  # The cosine of 8 degrees.
_LEAST_OVERLAP, _MOST_MATCHES = 0.4, 150  # m, and pairs of facades
_ANGLE_NOISE = 2e-4  # rad by which a LiDAR's own calibration and its deskewing bend a scan
_GROUND_NOISE, _SLOPE_NOISE = 0.03, 0.04  # m; and for each m between two samples, which a kerb may part
_FEWEST_GROUND_PAIRS, _MANY_GROUND_PAIRS = 5, 20  # that are evidence, and that may overrule the prior
_WRONG_HEIGHT = 0.5  # m by which they then may, as satellites give heights poorly
_OTHER_LEVEL = 2.5  # m. Ground that is further above or below is a bridge or an underpass.
_PROBE_SPACING, _PROBES, _THROUGH = 4.0, 4, 0.7  # m along a facade, at most so many, and m seen beyond it
_REFUTED = 8.0  # m of facades that are seen through, which glass and gateways can explain
_MOSTLY = 0.6  # A scan with this share of its facades matched cannot be refuted.
_HERE = np.zeros(3)


class Alignment(NamedTuple):
    """The evidence is of a twist from a pose in the other scan's frame, about that pose's position."""

    axes: Array  # (3, 3)
    position: Array  # (3,)
    evidence: Evidence
    is_refuted: bool  # Too many facades of each stand where the other saw empty space.

    @property
    def is_planar(self) -> bool:
        """Whether the evidence fixes both level axes and the yaw. A smooth street leaves one free."""
        return float((self.evidence.directions**2 @ _PLANAR_SHARES).sum()) > 2.8


def align(
    scan: Landmarks, other: Landmarks, axes: Array, position: Array, prior: Array, *, is_trusted: bool
) -> Alignment:
    """From a pose of `scan` in the other's frame, and the (6, 6) covariance of a twist from there.

    If that is trusted and tight, and the facades bear it out, no other pose is looked for.
    """
    variances = prior.diagonal()
    if is_trusted and variances[0] + variances[1] + LEVER**2 * variances[5] < _CLOSE**2:
        found = _refine(scan, other, axes, position, variances)
        if found.is_planar and not found.is_refuted:
            return found
    own, others = _facades_moved(scan.facades, axes, _HERE), other.facades.copy()
    others[:, :3] -= position
    x, y, yaw = search(own, others, prior[_PLANAR] + _PLANAR_SEED, prior[_PLANAR] + _PLANAR_BLUNDER)
    axes = turn_matrix(np.array([0.0, 0.0, yaw])) @ axes
    return _refine(scan, other, axes, position + np.array([x, y, 0.0]), variances)


def _refine(scan: Landmarks, other: Landmarks, axes: Array, position: Array, variances: Array) -> Alignment:
    facades = _facades_moved(scan.facades, axes, position)
    of_facades, matched = _facade_constraints(facades, other.facades, position)
    samples = moved(scan.open_ground, axes, position)
    of_ground = _ground_constraints(
        samples,
        other.open_ground,
        _ground_pairs(samples, other.open_ground, other.ground_index),
        other.terrain,
        other.ground_normal,
        position,
        variances[2],
        variances[3] + variances[4],
    )
    evidence = fit_twist(np.concatenate([of_facades, of_ground]), variances + _LEEWAY)
    refuted = 0.0
    if matched < _MOSTLY * 2 * facades[:, HALF].sum():
        back = axes.T.copy()
        refuted = _seen_through(facades, other.view)
        refuted += _seen_through(_facades_moved(other.facades, back, -back @ position), scan.view)
    return Alignment(axes, position, evidence, refuted > _REFUTED + matched / 2)


@kernel
def _facades_moved(facades: Array, axes: Array, position: Array) -> Array:
    result = facades.copy()
    for index in range(len(facades)):
        x, y, z = facades[index, X], facades[index, Y], facades[index, Z]
        for i in range(3):
            result[index, X + i] = axes[i, 0] * x + axes[i, 1] * y + axes[i, 2] * z + position[i]
        for i in range(2):
            result[index, DX + i] = axes[i, 0] * facades[index, DX] + axes[i, 1] * facades[index, DY]
    return result


@kernel
def _constrain(
    row: Array, lever: tuple[float, float, float], normal: tuple[float, float, float], target: float
) -> None:
    """That a twist moves the point at a lever's end by so much along a normal."""
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        row[i], row[3 + i] = normal[i], lever[j] * normal[k] - lever[k] * normal[j]
    row[TARGET] = target


@kernel
def _facade_constraints(facades: Array, others: Array, pivot: Array) -> tuple[Array, float]:
    """One at each end of every stretch that two facades share, and the length of all these stretches."""
    rows, count, matched = np.empty((2 * _MOST_MATCHES, CONSTRAINT_COLUMNS)), 0, 0.0
    for own in range(len(facades)):
        for other in range(len(others)):
            dx, dy = others[other, DX], others[other, DY]
            if count == len(rows) or dx * facades[own, DX] + dy * facades[own, DY] < _SAME_DIRECTION:
                continue
            u, v = facades[own, X] - others[other, X], facades[own, Y] - others[other, Y]
            along, skew = u * dx + v * dy, facades[own, DY] * dx - facades[own, DX] * dy
            first = max(along - facades[own, HALF], -others[other, HALF])
            last = min(along + facades[own, HALF], others[other, HALF])
            offset = v * dx - u * dy - along * skew
            x, y = others[other, X] - pivot[0], others[other, Y] - pivot[1]
            distance = math.sqrt(x * x + y * y)
            gate = _GATE + _GATE_GROWTH * distance
            if last - first < _LEAST_OVERLAP or abs(offset + (first + last) / 2 * skew) > gate:
                continue
            variance = facades[own, OFFSET_VARIANCE] + others[other, OFFSET_VARIANCE]
            for end in (first, last):
                # Upright facades say nothing of the tilt, so the lever is level.
                _constrain(
                    rows[count], (x + end * dx, y + end * dy, 0.0), (-dy, dx, 0.0), -offset - end * skew
                )
                rows[count, VARIANCE] = variance + (_ANGLE_NOISE * distance) ** 2
                rows[count, SPREAD] = (gate / 3) ** 2
                count += 1
            matched += last - first
    return rows[:count], matched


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
def _ground_constraints(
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
            _constrain(rows[count], lever, (normal[0], normal[1], 1.0), target)
            rows[count, VARIANCE] = _GROUND_NOISE**2 + _SLOPE_NOISE**2 * apart + _ANGLE_NOISE**2 * square
            rows[count, SPREAD] = height_variance + tilt_variance * square
            count += 1
    if count >= _MANY_GROUND_PAIRS:
        for row in range(count):
            rows[row, SPREAD] += _WRONG_HEIGHT**2
    return rows[: count if count >= _FEWEST_GROUND_PAIRS else 0]


@kernel
def _seen_through(facades: Array, view: View) -> float:
    """The length of facades that stands in space which a view saw to be empty."""
    length = 0.0
    for index in range(len(facades)):
        probes = min(int(2 * facades[index, HALF] / _PROBE_SPACING) + 1, _PROBES)
        step = 2 * facades[index, HALF] / probes
        for probe in range(probes):
            along = (probe + 0.5) * step - facades[index, HALF]
            x, y = (
                facades[index, X] + along * facades[index, DX],
                facades[index, Y] + along * facades[index, DY],
            )
            if seen_beyond(view, x, y, facades[index, Z])[0] > _THROUGH:
                length += step
    return length
