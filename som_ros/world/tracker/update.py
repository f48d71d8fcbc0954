"""One scalar measurement applied to one filter, at the measurement's own time.

A measurement model gives only the gradient over the body's state. What a wrong mount or clock would do
follows from that: a sensor that is moved one way sees what it would if the body were moved the other.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.kalman import apply_gain, projected
from som_ros.world.tracker.loops import copy_into, dot
from som_ros.world.tracker.motion import moved, process_noise, transition
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    ANTENNA_LEFT,
    HEIGHT,
    LENGTH,
    MOTION_STATES,
    SHARED,
    SLOPE_X,
    SLOPE_Y,
    STATES,
    TRACK,
    VX,
    VY,
    WIDTH,
    YAW,
    YAW_RATE,
    Bank,
    X,
    Y,
    Z,
)

# A sensor's parameters: its shift and its turn along the site's axes, how far its clock runs ahead, and an
# offset of what it measures.
SHIFT, TURN, CLOCK, OFFSET, SENSOR_PARAMETERS = 0, 3, 6, 7, 8

_DEGREES = 4.0  # of freedom, of the Student's t that innovations are taken to have
_T_PEAK = 0.24  # Student's t peaks lower than a normal density by about this over its degrees of freedom.
_STATES_TAILS = 0.5  # The share of the state's variance that counts as such noise.
# What stands repeats its errors, so it gives only this share of what it would at that speed, in m/s.
_STANDING_BODY, _STANDING_ANTENNA, _FRESH_SPEED = 0.03, 0.3, 6.0
# A bearing or a fix is not applied under this chance of being no outlier, if so many squared deviations out.
_GATE, _FAR_OUT = 0.2, 4.0
_GAIN_MEMORY = 0.3  # s
_IN_TURN = 0.6  # s within which two sensors' measurements of a track are compared


class Observer(NamedTuple):
    """A sensor as the installation's estimate has it."""

    origin: Array  # (3,)
    axes: Array  # (3, 3): the columns are its own
    columns: Array  # (SENSOR_PARAMETERS,) among the installation's parameters. Column 0 is never uncertain.
    number: int
    trust: float  # The weight of its innovations in the installation's estimate. Their errors last.


class Innovation(NamedTuple):
    value: float
    variance: float  # of the measurement's own noise
    clutter: float  # The density of outliers, times their odds.


@kernel
def state_at(bank: Bank, row: int, time: float) -> Array:
    """A row's mean at any time near its own, with Z in the site's frame."""
    fact = bank.facts[row]
    state = np.empty(SLOPE_Y + 1)
    copy_into(state, moved(bank.means[row], time - fact["time"]))
    rise, about_x, about_y = bank.road_columns[0], bank.road_columns[1], bank.road_columns[2]
    tilt_x, tilt_y = -bank.parameters[about_y], bank.parameters[about_x]
    state[SLOPE_X], state[SLOPE_Y] = fact["slope_x"] + tilt_x, fact["slope_y"] + tilt_y
    state[Z] += (
        fact["ground"] + bank.parameters[rise] - tilt_x * bank.road_pivot[0] - tilt_y * bank.road_pivot[1]
    )
    state[Z] += state[SLOPE_X] * state[X] + state[SLOPE_Y] * state[Y]
    return state


@kernel
def states_at(bank: Bank, rows: Array, time: float) -> Array:
    states = np.empty((len(rows), SLOPE_Y + 1))
    for index in range(len(rows)):
        copy_into(states[index], state_at(bank, rows[index], time))
    return states


@kernel
def body_point(state: Array, ahead: float, left: float, up: float) -> tuple[float, float, float]:
    """The point at some shares of the length and the width from the middle, and of the height."""
    return leaning(state, ahead * state[LENGTH], left * state[WIDTH], up * state[HEIGHT])


@kernel
def leaning(state: Array, ahead: float, left: float, up: float) -> tuple[float, float, float]:
    """The same for m. A body stands square on the road."""
    cos, sin = math.cos(state[YAW]), math.sin(state[YAW])
    x, y, rise = ahead * cos - left * sin, ahead * sin + left * cos, up - state[HEIGHT] / 2
    z = state[Z] + up + state[SLOPE_X] * x + state[SLOPE_Y] * y
    return state[X] + x - state[SLOPE_X] * rise, state[Y] + y - state[SLOPE_Y] * rise, z


@kernel
def body_gradient(state: Array, ahead: float, left: float, up: float, x: float, y: float, z: float) -> Array:
    """Over the state, of a value whose gradient over that `body_point` is x, y and z."""
    gradient, cos, sin = np.zeros(STATES), math.cos(state[YAW]), math.sin(state[YAW])
    along, across = x * cos + y * sin, y * cos - x * sin
    gradient[X], gradient[Y], gradient[Z] = x, y, z
    gradient[LENGTH], gradient[WIDTH], gradient[HEIGHT] = ahead * along, left * across, up * z
    gradient[YAW] = ahead * state[LENGTH] * across - left * state[WIDTH] * along
    return gradient


@bare_kernel
def _is_of_antenna(gradient: Array) -> bool:
    return bool(gradient[ANTENNA_AHEAD] != 0 or gradient[ANTENNA_LEFT] != 0)


@kernel
def _linearise(
    bank: Bank, row: int, time: float, observer: Observer, state: Array, gradient: Array
) -> tuple[Array, Array, float]:
    """As `projected`, for a gradient over the state at a time, and the variance given the parameters."""
    own, added, step = gradient.copy(), 0.0, time - bank.facts[row]["time"]
    own[X] += gradient[Z] * state[SLOPE_X]
    own[Y] += gradient[Z] * state[SLOPE_Y]
    if step:
        jacobian, noise = transition(bank.means[row], step), process_noise(bank.facts, row, state, step)
        later = own[:MOTION_STATES].copy()
        own[:MOTION_STATES] = 0
        for i in range(MOTION_STATES):
            for j in range(MOTION_STATES):
                own[j] += later[i] * jacobian[i, j]
                added += later[i] * noise[i, j] * later[j]
    cross_covariance, parameter_gradient = projected(bank, row, own)

    gx, gy, gz, columns = gradient[X], gradient[Y], gradient[Z], observer.columns
    x, y = state[X] - observer.origin[0], state[Y] - observer.origin[1]
    z = state[Z] + state[HEIGHT] * (1.0 if _is_of_antenna(gradient) else 0.5) - observer.origin[2]
    for axis, value in enumerate((gx, gy, gz, y * gz - z * gy, z * gx - x * gz, x * gy - y * gx)):
        parameter_gradient[columns[SHIFT + axis]] -= value
    parameter_gradient[columns[TURN + 2]] -= (
        gradient[YAW] + state[VX] * gradient[VY] - state[VY] * gradient[VX]
    )
    if bank.facts[row]["has_heading"]:  # Before that its velocity is mostly noise. `orient` makes up for it.
        parameter_gradient[columns[CLOCK]] -= (
            gx * state[VX] + gy * state[VY] + gradient[YAW] * state[YAW_RATE]
        )
    parameter_gradient[columns[OFFSET]] += 1
    parameter_gradient[bank.road_columns[0]] += gz
    parameter_gradient[bank.road_columns[1]] += gz * (state[Y] - bank.road_pivot[1])
    parameter_gradient[bank.road_columns[2]] -= gz * (state[X] - bank.road_pivot[0])
    return cross_covariance, parameter_gradient, max(added + dot(cross_covariance, own), 0.0)


@kernel
def _from_parameters(covariance: Array, parameter_gradient: Array) -> float:
    total = 0.0
    for i in range(len(parameter_gradient)):
        if parameter_gradient[i] and covariance[i, i]:
            for j in range(len(parameter_gradient)):
                total += parameter_gradient[i] * covariance[i, j] * parameter_gradient[j]
    return max(total, 0.0)


@kernel
def variance_of(
    bank: Bank, row: int, time: float, observer: Observer, state: Array, gradient: Array
) -> float:
    """Of a value that a sensor would measure, with all that is unknown of the installation."""
    _, parameter_gradient, variance = _linearise(bank, row, time, observer, state, gradient)
    return variance + _from_parameters(bank.parameter_covariance, parameter_gradient)


@kernel
def correct(
    bank: Bank,
    row: int,
    time: float,
    observer: Observer,
    state: Array,
    gradient: Array,
    innovation: Innovation,
    adds_evidence: bool,
) -> tuple[float, float]:
    """Gives the measurement's likelihood, and the chance that it is no outlier.

    `state` is `state_at` the time, and the gradient is over that. The evidence is for the installation.
    """
    cross_covariance, parameter_gradient, variance = _linearise(bank, row, time, observer, state, gradient)
    variance += innovation.variance
    total = variance + _from_parameters(bank.parameter_covariance, parameter_gradient)
    squared = innovation.value**2 / total
    # The noise has heavy tails. What is unknown of the state has much lighter ones.
    degrees = _DEGREES * total / (innovation.variance + _STATES_TAILS * (total - innovation.variance))
    density = (
        (1 - _T_PEAK / degrees)
        / math.sqrt(2 * np.pi * total)
        * (1 + squared / degrees) ** (-(degrees + 1) / 2)
    )
    inlier_probability = density / (density + innovation.clutter)
    # Outliers of an antenna last, so many small pulls would add up.
    if inlier_probability < _GATE and squared > _FAR_OUT and _is_of_antenna(gradient):
        return density + innovation.clutter, inlier_probability
    # A heavy tail is a normal one whose noise is greater the further out the measurement lies.
    variance += innovation.variance * max(squared - 1, 0.0) / (_DEGREES + 1)
    if adds_evidence:
        is_track = bank.facts[row]["role"] == TRACK
        evidence, standing = (
            bank.evidence[SHARED if is_track else row],
            _STANDING_BODY if is_track else _STANDING_ANTENNA,
        )
        speed = math.hypot(state[VX], state[VY])
        weight = (
            observer.trust
            * inlier_probability
            * min(standing + speed / _FRESH_SPEED, 1.0)
            / variance
            / max(squared / _DEGREES, 1.0)
        )
        explained = innovation.value + dot(parameter_gradient, bank.parameters)
        for i in range(len(parameter_gradient)):
            scaled = weight * parameter_gradient[i]
            if scaled:
                for j in range(len(parameter_gradient)):
                    evidence[i, j] += scaled * parameter_gradient[j]
                evidence[i, -1] += scaled * explained
    if inlier_probability > 0.5:
        heard, gains = bank.heard[row], bank.gains[row]
        gains[observer.number] *= math.exp(min(heard[observer.number] - time, 0.0) / _GAIN_MEMORY)
        gains[observer.number] += (
            max(1 - innovation.variance / variance, 0.0)
            * math.hypot(cross_covariance[X], cross_covariance[Y])
            / math.sqrt(variance)
        )
        heard[observer.number] = max(heard[observer.number], time)
    apply_gain(
        bank, row, cross_covariance, parameter_gradient, innovation.value, variance, inlier_probability
    )
    return density + innovation.clutter, inlier_probability


@kernel
def note_detection(bank: Bank, row: int, time: float, observer: Observer) -> bool:
    """Count a detection of a row's body. Says whether it can tell anything of the installation."""
    fact = bank.facts[row]
    if fact["sensor"] != observer.number and abs(time - fact["seen"]) < _IN_TURN:
        fact["shared"] = time
    fact["sensor"], fact["seen"], fact["missed"] = observer.number, max(time, fact["seen"]), 0.0
    fact["hits"] += 1
    return bool(fact["role"] == TRACK and abs(time - fact["shared"]) < _IN_TURN and fact["hits"] > 3)
