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
from som_ros.core.kernel_calls import plain
from som_ros.radio.delays import powers_of_rows

_RIDGE, _DAMPING = 1e-6, 1e-7  # for the gains, of a wave's energy; and for the directions and delays
_MOST_MOVE = 0.5  # rad of any sample's phase in one step
_EVEN = 1e-12  # rad by which two steps between exponents may differ, and share one phasor


class Fit(NamedTuple):
    paths: Array  # (axes + 1, n): the direction's components, the sine first, and then the delays
    gains: Array  # (groups, n)
    rows: Array  # (n, antennas) of size 1
    columns: Array  # (n, subcarriers) of size 1
    residual: Array
    unexplained: float
    spread: Array  # The sines' Cramer-Rao bounds, for noise of variance 2.


class Waves(NamedTuple):
    """A wave's exponents are its direction's components times `by_direction`, and its delay times `by_delay`.

    It has a complex gain of its own in each group of antennas.
    """

    by_direction: Array  # (axes, antennas) imaginary
    by_delay: Array  # (subcarriers,) imaginary
    starts: Array  # (groups + 1,) Each group's antennas lie between two of these.

    def refine(self, samples: Array, paths: Array, steps: int) -> Fit:
        """Gauss-Newton steps on all paths at once, with the gains projected out."""
        return refined(self, plain(samples, complex), np.array(paths, float, order="C"), steps)


@kernel
def refined(waves: Waves, samples: Array, paths: Array, steps: int) -> Fit:
    """`Waves.refine` for kernels. It moves the paths that it is given."""
    by_direction, by_delay, starts = waves
    (kinds, count), most_move = paths.shape, _most_moves(by_direction, by_delay)
    gains, spread = np.empty((len(starts) - 1, count), np.complex128), np.empty(count)
    for step in range(steps + 1):
        derived = kinds if step < steps else 0
        rows, columns = _rows(paths, by_direction, derived), _columns(paths[-1], by_delay, min(derived, 1))
        back = np.conj(columns)
        column_gram, by_antenna = np.dot(back, columns.T), np.dot(back, samples)
        curvature = np.zeros((derived * count, derived * count), np.complex128)
        gradient = np.zeros(derived * count, np.complex128)
        for group in range(len(gains)):
            first, end = starts[group], starts[group + 1]
            gram, correlations = _inner_products(rows, column_gram, by_antenna, first, end, count)
            ridge = _RIDGE * len(samples) * (end - first)
            inverse = _inverse(gram[:count, :count].copy(), ridge)
            found = np.dot(inverse, correlations[:count])
            for path in range(count):
                gains[group, path] = found[path]
            if derived:
                _add_normal_equations(gram, correlations, inverse, found, ridge, curvature, gradient)
        if derived:
            covariance = _inverse(curvature, _DAMPING)
            for index, move in enumerate(np.dot(covariance, gradient)):
                most = most_move[index // count]
                paths[index // count, index % count] += min(max(move.real, -most), most)
                spread[index % count] = abs(covariance[index % count, index % count])
    fronts = rows.copy()
    for group in range(len(gains)):
        for path in range(count):
            for antenna in range(starts[group], starts[group + 1]):
                fronts[path, antenna] *= gains[group, path]
    residual = samples - np.dot(columns.T, fronts)
    return Fit(paths, gains, rows, columns, residual, powers_of_rows(residual).sum(), spread)


@kernel
def _most_moves(by_direction: Array, by_delay: Array) -> Array:
    moves = np.empty(len(by_direction) + 1)
    for kind in range(len(moves)):
        steepest = 1.0
        for exponent in by_direction[kind] if kind < len(by_direction) else by_delay:
            steepest = max(steepest, abs(exponent.imag))
        moves[kind] = _MOST_MOVE / steepest
    return moves


@kernel
def _rows(paths: Array, by_direction: Array, derived: int) -> Array:
    """((derived + 1) n, antennas): the waves' factors, then those of their derivatives by each parameter."""
    count, (axes, antennas) = paths.shape[1], by_direction.shape
    rows = np.empty(((derived + 1) * count, antennas), np.complex128)
    for path in range(count):
        for antenna in range(antennas):
            phase = 0.0
            for axis in range(axes):
                phase += paths[axis, path] * by_direction[axis, antenna].imag
            rows[path, antenna] = factor = cmath.rect(1.0, phase)
            for kind in range(derived):
                rows[(kind + 1) * count + path, antenna] = (
                    factor * by_direction[kind, antenna] if kind < axes else factor
                )
    return rows


@kernel
def _columns(delays: Array, by_delay: Array, derived: int) -> Array:
    """((derived + 1) n, subcarriers), likewise by delay. Even subcarriers need few sines and cosines."""
    columns = np.empty(((derived + 1) * len(delays), len(by_delay)), np.complex128)
    for path, delay in enumerate(delays):
        factor, phasor, reached, step = 1 + 0j, 1 + 0j, 0.0, 0.0
        for index, exponent in enumerate(by_delay):
            if abs(exponent.imag - reached - step) > _EVEN:
                step = exponent.imag - reached
                phasor = cmath.rect(1.0, delay * step)
            factor, reached = factor * phasor, reached + step
            columns[path, index] = factor
            if derived:
                columns[len(delays) + path, index] = factor * exponent
    return columns


@kernel
def _inner_products(
    rows: Array, column_gram: Array, by_antenna: Array, first: int, end: int, count: int
) -> tuple[Array, Array]:
    """Over one group's antennas: of the waves and derivatives with one another, and with the samples."""
    size = len(rows)
    gram, correlations, column_of = (
        np.empty((size, size), np.complex128),
        np.zeros(size, np.complex128),
        np.arange(size),
    )
    for i in range(size):
        column_of[i] = i % count + (count if i >= max(size - count, count) else 0)  # The last are by delay.
        for antenna in range(first, end):
            correlations[i] += rows[i, antenna].conjugate() * by_antenna[column_of[i], antenna]
        for j in range(i + 1):
            product = 0j
            for antenna in range(first, end):
                product += rows[i, antenna].conjugate() * rows[j, antenna]
            gram[i, j] = product * column_gram[column_of[i], column_of[j]]
            gram[j, i] = gram[i, j].conjugate()
    return gram, correlations


@kernel
def _add_normal_equations(
    gram: Array,
    correlations: Array,
    inverse: Array,
    gains: Array,
    ridge: float,
    curvature: Array,
    gradient: Array,
) -> None:
    """For the directions and the delays. Both are real, though of a complex type."""
    count = len(gains)
    cross = gram[count:, :count].copy()
    along = np.dot(cross, inverse)  # The part of each derivative that a change of the gains would match.
    held = cross + ridge * along
    matched, explained = np.dot(along, np.conj(held).T), np.dot(held, gains)
    for i in range(len(gradient)):
        back = gains[i % count].conjugate()
        gradient[i] += (back * (correlations[count + i] - explained[i])).real
        for start in range(0, len(gradient), count):
            for path in range(count):
                j = start + path
                curvature[i, j] += (back * (gram[count + i, count + j] - matched[i, j]) * gains[path]).real


@kernel
def at_other_delays(samples: Array, columns: Array) -> Array:
    """What is left of (subcarriers, antennas) samples outside the span of some (n, subcarriers) columns."""
    back = np.conj(columns)
    inverse = _inverse(np.dot(back, columns.T), _RIDGE**2 * len(samples))
    left: Array = samples - np.dot(columns.T, np.dot(inverse, np.dot(back, samples)))
    return left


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
