"""The arithmetic of one row's filter, whatever its states mean."""

from __future__ import annotations

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.state import (
    STATES,
    Bank,
)

_MOST_SPREADING = 0.5  # of what it would take off a variance, which an ambiguous measurement may add


@kernel
def transform(bank: Bank, row: int, matrix: Array) -> None:
    """Apply a square matrix to a row's first states, in its covariance and sensitivity."""
    size, covariance = len(matrix), bank.covariances[row]
    for turn in range(3):
        target = bank.sensitivities[row] if turn == 2 else covariance
        before = target[:size].copy()
        target[:size] = 0
        for i in range(size):
            for j in range(size):
                if matrix[i, j]:
                    for column in range(target.shape[1]):
                        target[i, column] += matrix[i, j] * before[j, column]
        for i in range(STATES if turn == 0 else 0):
            for j in range(i):
                covariance[i, j], covariance[j, i] = covariance[j, i], covariance[i, j]


@kernel
def decay(bank: Bank, row: int, state: int, kept: float, deviation: float) -> None:
    """One step of a first-order Gauss-Markov process."""
    covariance = bank.covariances[row]
    bank.means[row, state] *= kept
    for other in range(STATES):
        covariance[state, other] *= kept
        covariance[other, state] *= kept
    for column in range(len(bank.parameters)):
        bank.sensitivities[row, state, column] *= kept
    covariance[state, state] += (1 - kept * kept) * deviation * deviation


@bare_kernel
def restart(bank: Bank, row: int, state: int, value: float, deviation: float) -> None:
    """Forget all that is known of one state."""
    decay(bank, row, state, 0.0, deviation)
    bank.means[row, state] = value


@kernel
def widen(bank: Bank, row: int, states: tuple[int, ...], factors: tuple[float, ...], variance: float) -> None:
    """Add one error of this variance, which enters each of some states by its factor."""
    for i in range(len(states)):
        for j in range(len(states)):
            bank.covariances[row, states[i], states[j]] += variance * factors[i] * factors[j]


@kernel
def projected(bank: Bank, row: int, gradient: Array) -> tuple[Array, Array]:
    """A weighted sum of a row's states: its covariance with each, and its sensitivity to each parameter."""
    covariance, sensitivity = bank.covariances[row], bank.sensitivities[row]
    cross_covariance, parameter_gradient = np.zeros(STATES), np.zeros(len(bank.parameters))
    for state in range(STATES):
        weight = gradient[state]
        if weight:
            for other in range(STATES):
                cross_covariance[other] += weight * covariance[state, other]
            for column in range(len(parameter_gradient)):
                parameter_gradient[column] += weight * sensitivity[state, column]
    return cross_covariance, parameter_gradient


@kernel
def apply_gain(
    bank: Bank,
    row: int,
    cross_covariance: Array,
    parameter_gradient: Array,
    innovation: float,
    variance: float,
    inlier_probability: float,
) -> None:
    """The Kalman update, from what `projected` gives and the innovation's variance given the parameters.

    `inlier_probability` is that of the measurement being this row's, as in probabilistic data association.
    """
    mean, covariance, sensitivity = bank.means[row], bank.covariances[row], bank.sensitivities[row]
    reduction = max(
        inlier_probability * (1 - (1 - inlier_probability) * innovation**2 / variance), -_MOST_SPREADING
    )
    for state in range(STATES):
        gain = cross_covariance[state] / variance
        if gain:
            mean[state] += inlier_probability * gain * innovation
            for other in range(STATES):
                covariance[state, other] -= reduction * gain * cross_covariance[other]
            for column in range(len(parameter_gradient)):
                sensitivity[state, column] -= inlier_probability * gain * parameter_gradient[column]
