"""A body's heading: found once it moves, and then tied to its velocity."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.world.tracker.kalman import apply_gain, projected, restart, transform
from som_ros.world.tracker.loops import dot
from som_ros.world.tracker.shapes import CAR, CYCLIST, LONGEST, PERSON, TYPICAL
from som_ros.world.tracker.state import (
    ACCELERATION,
    ANTENNA_AHEAD,
    ANTENNA_LEFT,
    LENGTH,
    STATES,
    VX,
    VY,
    WIDTH,
    YAW,
    YAW_RATE,
    Bank,
)

_FIRST_ACCELERATION, _FIRST_YAW_RATE = 1.2, 0.12  # m/s^2 and rad/s
_REAR_AXLE, _AXLE_DEVIATION = 0.2, 0.15  # of the length, behind the middle. It does not slip.
_SLIP = 0.015  # m/s times the root of a second
_MOVING = 1.2  # m/s, from which a velocity that is three deviations long gives a heading


@kernel
def orient(bank: Bank, row: int) -> None:
    """Turn a body by right angles to where it surely drives."""
    fact, mean, covariance = bank.facts[row], bank.means[row], bank.covariances[row]
    speed, variance = math.hypot(mean[VX], mean[VY]), max(covariance[VX, VX], covariance[VY, VY])
    course = math.atan2(mean[VY], mean[VX])
    quarters = round((course - mean[YAW]) / (np.pi / 2))
    is_walking = fact["kind"] == PERSON and speed < 2 * _MOVING
    if (
        speed < _MOVING
        or speed**2 < 9 * variance
        or is_walking
        or (fact["has_heading"] and quarters % 4 == 0)
    ):
        return
    matrix, odd = np.eye(STATES), quarters % 2
    cos, sin = math.cos(quarters * np.pi / 2), math.sin(quarters * np.pi / 2)
    matrix[LENGTH, LENGTH] = matrix[WIDTH, WIDTH] = 1 - odd
    matrix[LENGTH, WIDTH] = matrix[WIDTH, LENGTH] = odd
    matrix[ANTENNA_AHEAD, ANTENNA_AHEAD] = matrix[ANTENNA_LEFT, ANTENNA_LEFT] = cos
    matrix[ANTENNA_AHEAD, ANTENNA_LEFT], matrix[ANTENNA_LEFT, ANTENNA_AHEAD] = sin, -sin
    transform(bank, row, matrix)
    before = mean.copy()
    for i in range(STATES):
        mean[i] = dot(matrix[i], before)
    mean[YAW] += quarters * np.pi / 2
    spread = variance / speed**2
    if covariance[YAW, YAW] > spread or (course - mean[YAW]) ** 2 > 9 * (spread + covariance[YAW, YAW]):
        restart(bank, row, YAW, course, 3 * math.sqrt(spread))
    restart(bank, row, ACCELERATION, 0.0, _FIRST_ACCELERATION)
    restart(bank, row, YAW_RATE, 0.0, _FIRST_YAW_RATE)
    if not fact["has_heading"]:
        _allow_for_clocks(bank, row)
    fact["has_heading"] = 1
    if fact["kind"] == PERSON or (odd and mean[LENGTH] < LONGEST[CYCLIST]):
        fact["misfit"] = 1.0  # Its size was guessed for another heading, so the next detection gives it anew.
        if fact["seen"] == -np.inf:
            mean[LENGTH], mean[WIDTH] = TYPICAL[CAR][:2]


@kernel
def _allow_for_clocks(bank: Bank, row: int) -> None:
    """A clock's error has done to its measurements so far what a shift along its velocity would have."""
    sensitivity, evidence = bank.sensitivities[row], bank.evidence[row]
    for sensor in range(len(bank.clock_columns)):
        clock, shift = bank.clock_columns[sensor, 0], bank.clock_columns[sensor, 1]
        for axis in range(2 if clock else 0):
            speed = bank.means[row, VX + axis]
            for state in range(STATES):
                sensitivity[state, clock] += speed * sensitivity[state, shift + axis]
            for other in range(len(evidence)):
                evidence[other, clock] += speed * evidence[other, shift + axis]
                evidence[other, -1] += speed * evidence[other, shift + axis] * bank.parameters[clock]
            for other in range(len(evidence) + 1):
                evidence[clock, other] += speed * evidence[shift + axis, other]


@kernel
def forbid_slip(bank: Bank, row: int, step: float) -> None:
    """The rear axle moves along the heading."""
    mean, gradient = bank.means[row], np.zeros(STATES)
    cos, sin, lever = math.cos(mean[YAW]), math.sin(mean[YAW]), _REAR_AXLE * mean[LENGTH]
    gradient[VX], gradient[VY], gradient[YAW_RATE] = -sin, cos, -lever
    gradient[YAW] = -mean[VX] * cos - mean[VY] * sin
    slip = mean[VY] * cos - mean[VX] * sin - lever * mean[YAW_RATE]
    variance = (_SLIP**2 + (_AXLE_DEVIATION * mean[LENGTH] * mean[YAW_RATE]) ** 2 / 3) / step
    shared, through = projected(bank, row, gradient)
    apply_gain(bank, row, shared, through, -slip, dot(shared, gradient) + variance, 1.0)
