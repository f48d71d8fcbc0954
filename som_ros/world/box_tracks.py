"""A box's place, velocity, heading and footprint, as a filter in the tracker's bank.

The scene has registered its scans, so there is no installation to estimate.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.boxes import (
    BACK_HIGH,
    BOUNDED,
    FRONT_HIGH,
    HIGH,
    KIND,
    LATE,
    TOP_VARIANCE,
    TRACK_ROW,
    Weights,
)
from som_ros.world.solids import LENGTH, SLOPE_X, SLOPE_Y, TIME, VX, VY, WIDTH, YAW, X, Y, Z
from som_ros.world.tracker import state
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.motion import clear, moved
from som_ros.world.tracker.shapes import TYPICAL
from som_ros.world.tracker.update import Innovation, Observer, correct, state_at

_STATES = state.X, state.Y, state.VX, state.VY, state.LENGTH, state.WIDTH  # in the order of Weights
_FIRST_YAW = 1.0  # rad: its deviation before any is measured


class Measurement(NamedTuple):
    """Of a weighted sum of a box's state. Its variance is infinite if it says nothing."""

    weights: Weights
    yaw_weight: float
    innovation: float
    variance: float
    is_bound: bool  # It moves the mean, and leaves the covariance as it is.


@bare_kernel
def _show(box: Array, now: Array) -> None:
    box[Z] += box[SLOPE_X] * (now[state.X] - box[X]) + box[SLOPE_Y] * (now[state.Y] - box[Y])
    box[X], box[Y], box[VX], box[VY] = now[state.X], now[state.Y], now[state.VX], now[state.VY]
    box[LENGTH], box[WIDTH], box[YAW] = now[state.LENGTH], now[state.WIDTH], now[state.YAW]


@kernel
def follow(box: Array, mean: Array) -> None:
    """Make a box its track at the box's time."""
    _show(box, moved(mean, -box[LATE]) if box[LATE] else mean)


@kernel
def state_of(solid: Array) -> Array:
    """Any solid's footprint and velocity, as a track's state."""
    mean = np.zeros(state.STATES)
    for column in range(len(_STATES)):
        mean[_STATES[column]] = solid[column]
    mean[state.YAW] = solid[YAW]
    return mean


@bare_kernel
def begin(box: Array, bank: state.Bank, row: int) -> None:
    """Of a row of zeros with a place and a time."""
    box[KIND], box[HIGH], box[TOP_VARIANCE], box[TRACK_ROW] = -1, np.inf, 1.0, row
    clear(bank, row, state.TRACK, box[TIME])
    restart(bank, row, state.YAW, 0.0, _FIRST_YAW)
    bank.means[row, state.X], bank.means[row, state.Y] = box[X], box[Y]


@bare_kernel
def start_afresh(box: Array, bank: state.Bank, x: float, y: float, yaw: float) -> None:
    """Put a box of its size roughly at a place, turned by right angles. It keeps its velocity."""
    row = int(box[TRACK_ROW])
    length, _, length_deviation, width_deviation, _, _ = TYPICAL[int(box[KIND])]
    mean, fact = bank.means[row], bank.facts[row]
    restart(bank, row, state.X, mean[state.X] + x - box[X], length)
    restart(bank, row, state.Y, mean[state.Y] + y - box[Y], length)
    restart(bank, row, state.LENGTH, box[LENGTH], length_deviation)
    restart(bank, row, state.WIDTH, box[WIDTH], width_deviation)
    if yaw != box[YAW]:
        mean[state.YAW] += yaw - box[YAW]
        fact["has_heading"] = 0
        restart(bank, row, state.ACCELERATION, 0.0, 0.0)
        restart(bank, row, state.YAW_RATE, 0.0, 0.0)
    fact["kind"], fact["misfit"] = int(box[KIND]), 0.0
    box[FRONT_HIGH], box[BACK_HIGH], box[BOUNDED] = np.inf, np.inf, 0
    follow(box, mean)


@bare_kernel
def variance_of(covariance: Array, weights: Weights) -> float:
    total = 0.0
    for i in range(len(_STATES)):
        for j in range(len(_STATES)):
            total += weights[i] * covariance[_STATES[i], _STATES[j]] * weights[j]
    return total


@kernel
def correct_box(box: Array, bank: state.Bank, observer: Observer, measurement: Measurement) -> None:
    row, gradient = int(box[TRACK_ROW]), np.zeros(state.STATES)
    mean, covariance = bank.means[row], bank.covariances[row]
    for column in range(len(_STATES)):
        gradient[_STATES[column]] = measurement.weights[column]
    gradient[state.YAW] = measurement.yaw_weight
    before = covariance.copy() if measurement.is_bound else covariance
    innovation = Innovation(measurement.innovation, measurement.variance, 0.0)
    correct(bank, row, box[TIME], observer, state_at(bank, row, box[TIME]), gradient, innovation, False)
    for i in range(state.STATES * measurement.is_bound):
        for j in range(state.STATES):
            covariance[i, j] = before[i, j]
    follow(box, mean)


@bare_kernel
def add_side_variance(covariance: Array, side: Weights, variance: float) -> None:
    """Add variance to one side, and none to the opposite one."""
    change = side[X] / 2, side[Y] / 2, 0.0, 0.0, 2 * side[LENGTH], 2 * side[WIDTH]
    for i in range(len(_STATES)):
        for j in range(len(_STATES)):
            covariance[_STATES[i], _STATES[j]] += variance * change[i] * change[j]


@bare_kernel
def push_side(box: Array, mean: Array, covariance: Array, side: Weights, distance: float) -> None:
    """Move one side outwards, and add the square of that to its variance."""
    for column in X, Y, LENGTH, WIDTH:
        change = side[column] * distance * (0.5 if column <= Y else 2.0)
        box[column] += change
        mean[_STATES[column]] += change
    box[Z] += (box[SLOPE_X] * side[X] + box[SLOPE_Y] * side[Y]) * distance / 2
    add_side_variance(covariance, side, distance**2)


@bare_kernel
def halt(box: Array, mean: Array) -> None:
    box[VX] = box[VY] = 0.0
    mean[state.VX] = mean[state.VY] = mean[state.ACCELERATION] = mean[state.YAW_RATE] = 0.0
