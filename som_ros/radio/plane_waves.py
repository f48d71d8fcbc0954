"""A few plane waves fitted to a channel estimate by least squares.

A plane wave is a row over antennas times a column over subcarriers, and so are its derivatives. Their inner
products therefore come from those factors alone.
"""

from __future__ import annotations

import cmath
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array

_NEWTON_STEPS = 2
_RIDGE, _DAMPING = 1e-6, 1e-7  # for the gains, of a wave's energy; and for the sines and delays


class Fit(NamedTuple):
    paths: Array  # (2, n) sines and delays
    gains: Array
    rows: Array  # (n, antennas)
    columns: Array  # (n, subcarriers)
    residual: Array
    unexplained: float
    spread: Array  # The sines' Cramer-Rao bounds, for noise of variance 2.


def refine(samples: Array, by_sine: Array, by_delay: Array, most_move: Array, paths: Array) -> Fit:
    """Gauss-Newton steps on all (2, n) sines and delays at once, with the gains projected out.

    A wave's exponents are its sine times `by_sine` and its delay times `by_delay`. `most_move` is (2,).
    """
    samples, paths = np.ascontiguousarray(samples, complex), np.array(paths, float, order="C")
    return Fit(paths, *_refine(samples, by_sine, by_delay, most_move, paths))


@kernel
def _refine(
    samples: Array, by_sine: Array, by_delay: Array, most_move: Array, paths: Array
) -> tuple[Array, Array, Array, Array, float, Array]:
    count, ridge = paths.shape[1], _RIDGE * samples.size
    spread = np.empty(count)
    for step in range(_NEWTON_STEPS + 1):
        # The waves, then their derivatives by sine and by delay.
        parts = 3 if step < _NEWTON_STEPS else 1
        rows, columns = _factors(paths[0], by_sine, parts, 1), _factors(paths[1], by_delay, parts, 2)
        gram, heard = _inner_products(samples, rows, columns)
        inverse = _inverse(gram[:count, :count].copy(), ridge)
        gains = np.dot(inverse, heard[:count])
        if step < _NEWTON_STEPS:
            curvature, gradient = _normal_equations(gram, heard, inverse, gains, ridge)
            covariance = _inverse(curvature, _DAMPING)
            for index, move in enumerate(np.dot(covariance, gradient)):
                most = most_move[index // count]
                paths[index // count, index % count] += min(max(move.real, -most), most)
                spread[index % count] = abs(covariance[index % count, index % count])
    residual, unexplained = samples.copy(), 0.0
    for subcarrier, left in enumerate(residual):
        for path in range(count):
            amplitude = gains[path] * columns[path, subcarrier]
            for antenna in range(len(left)):
                left[antenna] -= amplitude * rows[path, antenna]
        for value in left:
            unexplained += value.real**2 + value.imag**2
    return gains, rows, columns, residual, unexplained, spread


@kernel
def _factors(values: Array, exponents: Array, parts: int, derived: int) -> Array:
    """(parts n, samples). The part `derived` is the derivative by the values, and the others are alike."""
    factors = np.empty((parts * len(values), len(exponents)), np.complex128)
    for index, value in enumerate(values):
        for sample, exponent in enumerate(exponents):
            factor = cmath.exp(value * exponent)
            for part in range(parts):
                factors[part * len(values) + index, sample] = factor * exponent if part == derived else factor
    return factors


@kernel
def _inner_products(samples: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Of the waves with one another, and with the samples."""
    back_rows, back_columns = np.conj(rows), np.conj(columns)
    gram = np.dot(back_rows, rows.T) * np.dot(back_columns, columns.T)
    heard = np.zeros(len(rows), np.complex128)
    for wave, by_antenna in enumerate(np.dot(back_columns, samples)):
        for antenna, value in enumerate(by_antenna):
            heard[wave] += value * back_rows[wave, antenna]
    return gram, heard


@kernel
def _normal_equations(
    gram: Array, heard: Array, inverse: Array, gains: Array, ridge: float
) -> tuple[Array, Array]:
    """For the sines and the delays. Both are real, though of a complex type."""
    count = len(gains)
    cross = gram[count:, :count].copy()
    along = np.dot(cross, inverse)  # The part of each derivative that a change of the gains would match.
    held = cross + ridge * along
    curvature, gradient = np.dot(along, np.conj(held).T), np.dot(held, gains)
    for i in range(2 * count):
        back = gains[i % count].conjugate()
        gradient[i] = (back * (heard[count + i] - gradient[i])).real
        for j in range(2 * count):
            curvature[i, j] = (back * (gram[count + i, count + j] - curvature[i, j]) * gains[j % count]).real
    return curvature, gradient


@kernel
def _inverse(matrix: Array, ridge: float) -> Array:
    """Of a Hermitian matrix plus a ridge, in place. LAPACK's checks would take longer, and can raise."""
    size = len(matrix)
    for i in range(size):
        matrix[i, i] += ridge
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot].real, 1
        for j in range(size):
            matrix[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor, matrix[i, pivot] = matrix[i, pivot], 0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[pivot, j]
    return matrix
