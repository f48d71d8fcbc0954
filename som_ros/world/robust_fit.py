"""The twist that best fits linear constraints, of which some are outliers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyev

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.rigid import TWIST_SCALE

# A constraint's first six columns times the twist should be its TARGET, with that VARIANCE. SPREAD is the
# variance that the target has in addition before the twist is known.
TARGET, VARIANCE, SPREAD = 6, 7, 8
CONSTRAINT_COLUMNS = 9

_STEPS, _NARROWING = 6, 0.15  # of reweighting, and the share of the spread that each leaves
_OUTLIER = 2.5  # deviations, at which a constraint keeps a quarter of its weight
_COMMON_ERROR = 0.01  # m that all constraints may share, so that no number of them averages it out
_UNOBSERVED = 0.25  # m. What seems known worse than this may be only noise in the surfaces' directions.
_SCALES = np.outer(TWIST_SCALE, TWIST_SCALE)


class Evidence(NamedTuple):
    """Independent measurements of a twist, along the directions in which it shows."""

    directions: Array  # (k, 6)
    values: Array  # (k,) of the directions times the twist
    variances: Array  # (k,)


@kernel
def constrain(
    row: Array, lever: tuple[float, float, float], normal: tuple[float, float, float], target: float
) -> None:
    """That a twist moves the point at a lever's end by so much along a normal."""
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        row[i], row[3 + i] = normal[i], lever[j] * normal[k] - lever[k] * normal[j]
    row[TARGET] = target


def fit_twist(constraints: Array, prior_variances: Array) -> Evidence:
    """The (6,) variances of a prior round zero help to find the inliers, and are no part of the evidence."""
    normal = _normal_equations(constraints, prior_variances)
    strengths, vectors, _ = dsyev(normal[:, :6] / _SCALES)  # NumPy's checks cost more than the work.
    first = int(strengths.searchsorted(_UNOBSERVED**-2))
    strengths, directions = strengths[first:], vectors.T[first:]
    values = directions @ (normal[:, TARGET] / TWIST_SCALE) / strengths
    return Evidence(directions * TWIST_SCALE, values, 1 / strengths + _COMMON_ERROR**2)


@kernel
def _normal_equations(constraints: Array, prior_variances: Array) -> Array:
    """(6, 7), with the Geman-McClure weights that reweighting ends at."""
    normal, work, share = np.empty((6, 7)), np.zeros((6, 7)), 1.0
    for _ in range(_STEPS):
        normal.fill(0.0)
        for row in range(len(constraints)):
            error = constraints[row, TARGET]
            for i in range(6):
                error -= constraints[row, i] * work[i, TARGET]
            scale = _OUTLIER**2 * (constraints[row, VARIANCE] + share * constraints[row, SPREAD])
            weight = (scale / (scale + error * error)) ** 2 / constraints[row, VARIANCE]
            for i in range(6):
                if constraints[row, i] != 0:
                    for j in range(7):
                        normal[i, j] += weight * constraints[row, i] * constraints[row, j]
        for i in range(6):
            for j in range(7):
                work[i, j] = normal[i, j]
            work[i, i] += 1 / prior_variances[i]
        _eliminate(work)
        share *= _NARROWING
    return normal


@kernel
def _eliminate(equations: Array) -> None:
    """Leave the solution of positive definite equations in their last column."""
    for pivot in range(6):
        for j in range(6, pivot - 1, -1):
            equations[pivot, j] /= equations[pivot, pivot]
        for i in range(6):
            if i != pivot:
                for j in range(6, pivot - 1, -1):
                    equations[i, j] -= equations[i, pivot] * equations[pivot, j]
