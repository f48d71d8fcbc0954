"""How road users move: at a nearly constant acceleration and yaw rate, without side slip or reversing.

Velocity is Cartesian, so a track needs no heading to start. Until it has moved it has none, and neither
has a person: their velocity is then a random walk.
"""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.heading import forbid_slip, orient
from som_ros.world.tracker.kalman import decay, restart, transform
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.roof import keep_on_roof, shift_box
from som_ros.world.tracker.shapes import CAR, PERSON
from som_ros.world.tracker.state import (
    ACCELERATION,
    BIAS_X,
    BIAS_Y,
    FREE,
    LENGTH,
    MOTION_STATES,
    NONE,
    SINE_ERROR,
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

FIRST_SPEED = 9.0  # m/s on each axis, before any is measured
STANDING = 0.5  # m/s

# Spectral densities of white noise, chosen on validation sites.
_JERK = 3.0  # m^2/s^5 along the heading
_SWERVE = 4.0  # m^2/s^5 across it, which bounds the yaw's acceleration at speed
_STEERING = 0.003  # 1/(m^2 s) of the path's curvature, which bounds it when slow
_DRIVING, _WALKING, _UNDIRECTED = 0.02, 0.3, 1.0  # m^2/s^3 of acceleration on each axis
_ACCELERATION_TIME, _TURN_TIME = 2.0, 3.0  # s in which each decays
# The share of those that a hidden vehicle has at rest, and m/s from which it has all.
_AT_REST, _STARTING = 0.02, 1.0
_UNRANGED_AT_REST = 0.2  # The same for one of unknown range, which may be nearer than it is put.
# s/m^2, times its speed to the fourth. Its bearing then accelerates as the square of its rate, either way.
_PASSING = 2e-4
_RESHAPING = 0.02**2  # m^2 a metre travelled, of the size, as other parts of a body come into view
_UNRANGED_SLACK = 0.4  # m by which a box is off that only a camera or a radar has given
# m and s in which a partial view changes, and a box shifts under its antenna
_VIEW_LENGTH, _VIEW_TIME = 15.0, 15.0
_ROAD_LENGTH = 25.0  # m over which the road's deviation from its model changes
_BIAS_TIME = 30.0  # s in which a satellite receiver's error changes, as multipath and the ionosphere do
_ECHO_TIME, _ECHO_LENGTH = 30.0, 3.0  # s and m in which the error of a bearing changes
_HIDDEN = 0.3  # s unseen, after which a standing track is held where it is


@kernel
def moved(mean: Array, step: float) -> Array:
    """A state some seconds later, or earlier. A vehicle that brakes to a halt stays there."""
    state, cos, sin = mean.copy(), math.cos(mean[YAW]), math.sin(mean[YAW])
    speed, push = mean[VX] * cos + mean[VY] * sin, mean[ACCELERATION] * _lasting(step, _ACCELERATION_TIME)
    if step > 0 and speed > 0 > speed + push:
        state[ACCELERATION], step, push = 0.0, step * speed / -push, -speed
    turn = mean[YAW_RATE] * _lasting(step, _TURN_TIME)
    vx, vy = mean[VX] + push * cos, mean[VY] + push * sin
    turned_cos, turned_sin = math.cos(turn), math.sin(turn)
    state[VX], state[VY] = vx * turned_cos - vy * turned_sin, vx * turned_sin + vy * turned_cos
    state[X] += step * (mean[VX] + state[VX]) / 2
    state[Y] += step * (mean[VY] + state[VY]) / 2
    state[YAW] += turn
    state[ACCELERATION] *= math.exp(-max(step, 0.0) / _ACCELERATION_TIME)
    state[YAW_RATE] *= math.exp(-max(step, 0.0) / _TURN_TIME)
    return state


@kernel
def _lasting(step: float, time: float) -> float:
    """The integral over a step of what decays from 1."""
    return math.copysign(time * -math.expm1(-abs(step) / time), step)


@kernel
def transition(mean: Array, step: float) -> Array:
    """The Jacobian of `moved`, over the first MOTION_STATES."""
    jacobian, cos, sin = np.eye(MOTION_STATES), math.cos(mean[YAW]), math.sin(mean[YAW])
    jacobian[X, VX] = jacobian[Y, VY] = jacobian[YAW, YAW_RATE] = step
    jacobian[VX, VY], jacobian[VY, VX] = -step * mean[YAW_RATE], step * mean[YAW_RATE]
    for row, scale in (X, step * step / 2), (VX, step):
        jacobian[row, ACCELERATION], jacobian[row + 1, ACCELERATION] = scale * cos, scale * sin
        jacobian[row, YAW_RATE], jacobian[row + 1, YAW_RATE] = -scale * mean[VY], scale * mean[VX]
    jacobian[ACCELERATION, ACCELERATION] = math.exp(-max(step, 0.0) / _ACCELERATION_TIME)
    jacobian[YAW_RATE, YAW_RATE] = math.exp(-max(step, 0.0) / _TURN_TIME)
    return jacobian


@kernel
def unseen_for(facts: Array, row: int, time: float) -> float:
    """s since its body was last measured, beyond what that sensor's rate and latency explain."""
    return float(time - facts[row]["seen"] - facts[row]["lag"])


@bare_kernel
def is_unranged(facts: Array, row: int) -> bool:
    """Whether nothing but its direction has ever been measured."""
    return bool(
        facts[row]["role"] != TRACK and facts[row]["seen"] == -np.inf and not facts[row]["bias_deviation"]
    )


@kernel
def process_noise(facts: Array, row: int, mean: Array, step: float) -> Array:
    """Its covariance over the first MOTION_STATES, for a step either way."""
    fact, noise, span = facts[row], np.zeros((MOTION_STATES, MOTION_STATES)), abs(step)
    white = _DRIVING if fact["has_heading"] else _WALKING if fact["kind"] == PERSON else _UNDIRECTED
    scale = 1.0
    if fact["role"] != TRACK and fact["track"] == NONE:
        scale = min(_AT_REST + (mean[VX] ** 2 + mean[VY] ** 2) / _STARTING**2, 1.0)
        scale = max(scale, _UNRANGED_AT_REST) if is_unranged(facts, row) else scale
    white *= scale
    if is_unranged(facts, row):
        white += _PASSING * (mean[VX] ** 2 + mean[VY] ** 2) ** 2
    for axis in range(2):
        noise[X + axis, X + axis], noise[VX + axis, VX + axis] = white * span**3 / 3, white * span
        noise[X + axis, VX + axis] = noise[VX + axis, X + axis] = white * span * step / 2
    if not fact["has_heading"]:
        return noise
    cos, sin, squared = math.cos(mean[YAW]), math.sin(mean[YAW]), mean[VX] ** 2 + mean[VY] ** 2
    yawing = min(_STEERING * squared, _SWERVE / max(squared, 1.0))
    # Each noise is integrated up to three times, and enters a state by one factor at one of those orders.
    factors, orders = np.zeros((2, MOTION_STATES)), (2, 2, 1, 1, 0, 1, 0)
    factors[0, X], factors[0, Y], factors[0, ACCELERATION] = cos * step * step / 2, sin * step * step / 2, 1.0
    factors[0, VX], factors[0, VY] = cos * step, sin * step
    factors[1, X], factors[1, Y] = -mean[VY] * step * step / 2, mean[VX] * step * step / 2
    factors[1, VX], factors[1, VY] = -mean[VY] * step, mean[VX] * step
    factors[1, YAW], factors[1, YAW_RATE] = step, 1.0
    for i in range(MOTION_STATES):
        for j in range(MOTION_STATES):
            both = _JERK * factors[0, i] * factors[0, j] + yawing * factors[1, i] * factors[1, j]
            noise[i, j] += scale * both * span / (orders[i] + orders[j] + 1)
    return noise


@kernel
def predict(bank: Bank, rows: Array, road: Road, time: float) -> None:
    """Carry those of some rows that hold at an earlier time on to this one."""
    for row in rows:
        fact, mean, covariance = bank.facts[row], bank.means[row], bank.covariances[row]
        step = time - fact["time"]
        if step <= 0 or fact["role"] == FREE:
            continue
        fact["time"], x, y = time, mean[X], mean[Y]
        is_hidden = fact["role"] == TRACK and unseen_for(bank.facts, row, time - step) > _HIDDEN
        if is_hidden and math.hypot(mean[VX], mean[VY]) < STANDING:
            mean[VX] = mean[VY] = mean[ACCELERATION] = mean[YAW_RATE] = 0.0
            continue
        transform(bank, row, transition(mean, step))
        noise = process_noise(bank.facts, row, mean, step)
        for i in range(MOTION_STATES):
            for j in range(MOTION_STATES):
                covariance[i, j] += noise[i, j]
        copy_into(mean, moved(mean, step))
        distance = math.hypot(mean[X] - x, mean[Y] - y)
        fact["travelled"] += distance * (distance > STANDING * step)
        covariance[LENGTH, LENGTH] += _RESHAPING * distance
        covariance[WIDTH, WIDTH] += _RESHAPING * distance
        if fact["track"] != NONE:
            shift_box(bank, row, distance / _VIEW_LENGTH + step / _VIEW_TIME)
            keep_on_roof(bank, row)
        deviation = lay_on(bank.facts, row, road, mean[X], mean[Y])
        decay(bank, row, Z, math.exp(-distance / _ROAD_LENGTH), deviation)
        if fact["bias_deviation"]:
            for state in BIAS_X, BIAS_Y:
                decay(bank, row, state, math.exp(-step / _BIAS_TIME), fact["bias_deviation"])
        if fact["sine_deviation"]:
            decay(
                bank,
                row,
                SINE_ERROR,
                math.exp(-step / _ECHO_TIME - distance / _ECHO_LENGTH),
                fact["sine_deviation"],
            )
        orient(bank, row)
        if fact["has_heading"]:
            forbid_slip(bank, row, step)


@bare_kernel
def clear(bank: Bank, row: int, role: int, time: float) -> None:
    """Make a row a standing car of which nothing is known, not even how well."""
    fact = bank.facts[row]
    fact["role"], fact["kind"], fact["time"] = role, CAR, time
    fact["has_heading"] = fact["hits"] = 0
    fact["sensor"] = fact["track"] = -1
    fact["seen"] = fact["ranged"] = fact["shared"] = -np.inf
    fact["range_noise"], fact["still_since"], fact["span"] = np.inf, np.inf, 0.0
    fact["missed"] = fact["misfit"] = fact["travelled"] = fact["lag"] = fact["sidestep"] = 0.0
    fact["bias_deviation"] = fact["sine_deviation"] = 0.0
    fact["log_odds"] = fact["max_log_odds"] = fact["competition"] = 0.0
    fact["slack"][0] = fact["slack"][1] = _UNRANGED_SLACK
    bank.heard[row], bank.gains[row] = -np.inf, 0.0
    bank.means[row], bank.covariances[row], bank.sensitivities[row], bank.evidence[row] = 0.0, 0.0, 0.0, 0.0
    for state in VX, VY:
        restart(bank, row, state, 0.0, FIRST_SPEED)
