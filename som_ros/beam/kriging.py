"""A link's indirect power in dB, less what was expected, as a Gaussian process over beams and time.

Its terms are one for all beams, one for neighbouring beams, one for each beam alone, and one for neighbours
that soon passes. The constants were chosen on validation junctions.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.beam.direct_level import Progress
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel

_COMMON, _NEIGHBOURS, _OWN, _PASSING, _NOISE = 3.7, 5.5, 1.6, 2.1, 2.1  # dB of deviation
_SINE, _RISE = 0.08, 0.15  # between two beams, at which their correlation is 1 / e
_TIME, _LENGTH, _PASSING_TIME = 4.0, 11.5, 0.33  # s, m driven, and s: likewise
_KEPT = 24  # measurements
_REPEAT = 0.08  # s within which one replaces the last of its beam, so that a fast radio keeps a past
_LEAST_VARIANCE = 1e-3  # dB^2

# A beam's `level` is its `share` times the indirect power in dB, plus noise.
MEASUREMENT = np.dtype([("time", "f8"), ("driven", "f8"), ("column", "i8"), ("share", "f8"), ("level", "f8")])


class Measurements:
    def __init__(self) -> None:
        self._rows: list[tuple[float, float, int, float, float]] = []

    def add(self, progress: Progress, columns: Array, shares: Array, levels_db: Array) -> None:
        new = columns.tolist()
        older = [row for row in self._rows if row[2] not in new or abs(progress.time - row[0]) > _REPEAT]
        added = [(*progress, *row) for row in zip(new, shares.tolist(), levels_db.tolist(), strict=True)]
        self._rows = (older + added)[-_KEPT:]

    def table(self) -> Array:
        return np.array(self._rows, MEASUREMENT)


@bare_kernel
def _covariance(peaks: Array, one: int, other: int, seconds: float, metres: float) -> float:
    aside, above = (peaks[one, 0] - peaks[other, 0]) / _SINE, (peaks[one, 1] - peaks[other, 1]) / _RISE
    near = math.exp(-math.sqrt(aside * aside + above * above))
    lasting = _COMMON**2 + _NEIGHBOURS**2 * near + _OWN**2 * (one == other)
    lasting *= math.exp(-abs(seconds) / _TIME - abs(metres) / _LENGTH)
    return lasting + _PASSING**2 * near * math.exp(-abs(seconds) / _PASSING_TIME)


@bare_kernel
def _factorise(matrix: Array) -> None:
    """Replace the lower triangle by its Cholesky factor. Rounding may have left it not quite positive."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = math.sqrt(max(rest, _LEAST_VARIANCE)) if i == j else rest / matrix[j, j]


@kernel
def posterior(
    peaks: Array, expected: Array, measured: Array, columns: Array, time: float, driven: float
) -> tuple[Array, Array]:
    """Of some beams' residuals: their means, and the lower factor of their covariance."""
    count, beams = len(measured), len(columns)
    joint, whitened = np.zeros((count + beams, count + beams)), np.empty(count)
    for i in range(count + beams):
        for j in range(i + 1):
            if i < count:
                a, b = measured[i], measured[j]
                value = _covariance(
                    peaks, a["column"], b["column"], a["time"] - b["time"], a["driven"] - b["driven"]
                )
                joint[i, j] = a["share"] * b["share"] * value + _NOISE**2 * (i == j)
            elif j < count:
                b = measured[j]
                value = _covariance(
                    peaks, columns[i - count], b["column"], time - b["time"], driven - b["driven"]
                )
                joint[i, j] = b["share"] * value
            else:
                joint[i, j] = _covariance(peaks, columns[i - count], columns[j - count], 0.0, 0.0)
    _factorise(joint)
    means = np.zeros(beams)
    for i in range(count):
        row = measured[i]
        rest = row["level"] - row["share"] * 10 * math.log10(expected[row["column"]])
        for j in range(i):
            rest -= joint[i, j] * whitened[j]
        whitened[i] = rest / joint[i, i]
        for beam in range(beams):
            means[beam] += joint[count + beam, i] * whitened[i]
    return means, joint[count:, count:].copy()
