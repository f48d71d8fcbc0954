"""Where a vehicle's antenna will be. Nothing here changes a filter."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.antennas import antenna_of, component, stillness
from som_ros.world.tracker.motion import is_unranged
from som_ros.world.tracker.state import LENGTH, NONE, VX, VY, YAW_RATE, Bank, X, Y
from som_ros.world.tracker.update import Observer, state_at, variance_of

_INVERSE_RANGE_DEVIATION = 0.028  # 1/m: the deviation of one over the range, when nothing measures it
# The weight of such a hypothesis. The others follow the same bearings, with less parallax.
_WITHOUT_RANGE = 0.5
# These were chosen on validation junctions, whose queues are full of echoes that last.
_STUCK, _UNCHECKED = 0.3, 0.8  # of a bearing's lasting deviation
_MOST_STUCK, _MOST_ALONE = 0.008, 0.03  # rad
_CONFIRMING_DISTANCE = 5.0  # m of driving, which show whose body it is and where on it the antenna stands
_ON_ROOF, _NEAREST = 0.05, 10.0  # of the body's length until then, as seen from no nearer than this, in m
_BLENDED = 3.0  # deviations between two hypotheses, within which an angle between them is better than either


class Forecast(NamedTuple):
    """A vehicle's antenna by its likeliest hypothesis. The deviations cover the others and the mounts."""

    row: int
    position: Array
    velocity: Array
    angles: Array  # (2,) asin of the direction's y and z components, at the millimetre-wave array
    deviations: Array  # (2,)
    is_in_front: bool
    has_range: bool = True


def forecast_of(
    bank: Bank, rows: Array, chances: Array, time: float, array: Observer, baseline: float
) -> Forecast:
    """`baseline` is from the array to that which measures directions, in m."""
    row, table, is_in_front = _forecast(bank, rows, chances, time, array, baseline)
    return Forecast(row, table[0], table[1], table[2, :2], table[3, :2], is_in_front)


@kernel
def _unaveraged(facts: Array, row: int, state: Array, array: Observer) -> float:
    """An angle's variance from the errors that a filter takes to average out, but which may last."""
    fact = facts[row]
    bearing, is_new = fact["sine_deviation"], math.exp(-fact["travelled"] / _CONFIRMING_DISTANCE)
    is_alone = is_new if fact["track"] != NONE else 1.0  # Or else its body holds the antenna in place.
    standing = min(_STUCK * bearing, _MOST_STUCK) ** 2 + is_alone * min(bearing, _MOST_ALONE) ** 2
    distance = max(math.hypot(state[X] - array.origin[0], state[Y] - array.origin[1]), _NEAREST)
    on_roof = is_new * _ON_ROOF * state[LENGTH] / distance
    # Without positions, nothing contradicts a path that comes the wrong way.
    unchecked = 0.0 if fact["bias_deviation"] else _UNCHECKED * bearing
    return float(stillness(state) * (standing + on_roof**2) + unchecked**2)


@kernel
def _forecast(
    bank: Bank, rows: Array, chances: Array, time: float, array: Observer, baseline: float
) -> tuple[int, Array, bool]:
    angles, variances, weights = np.empty((len(rows), 2)), np.empty((len(rows), 2)), chances.copy()
    for index, row in enumerate(rows):
        state, lacks_range = state_at(bank, row, time), is_unranged(bank.facts, row)
        weights[index] *= _WITHOUT_RANGE if lacks_range else 1.0
        for axis in range(2):
            sine, gradient = component(state, array, 1 + axis)
            cosine = math.sqrt(max(1 - sine * sine, 0.01))
            angles[index, axis] = math.asin(min(max(sine, -1.0), 1.0))
            variances[index, axis] = variance_of(bank, row, time, array, state, gradient) / cosine**2
            variances[index, axis] += (
                lacks_range * chances[index] * (baseline * _INVERSE_RANGE_DEVIATION * cosine) ** 2
            )
        variances[index, 0] += _unaveraged(bank.facts, row, state, array)
    best, table = weights.argmax(), np.zeros((4, 3))
    for axis in range(2):
        angle, variance, total = angles[:, axis], variances[:, axis], 0.0
        for index in range(len(rows)):
            apart = (angle[index] - angle[best]) ** 2 / (variance[index] + variance[best])
            weight = weights[index] * math.exp(-apart / _BLENDED**2)
            table[2, axis], total = table[2, axis] + weight * angle[index], total + weight
        table[2, axis] /= total
        for index in range(len(rows)):
            table[3, axis] += chances[index] * (variance[index] + (angle[index] - table[2, axis]) ** 2)
        table[3, axis] = math.sqrt(table[3, axis])
    state, fact = state_at(bank, rows[best], time), bank.facts[rows[best]]
    x, y, z = antenna_of(state)
    vx, vy = state[VX] - state[YAW_RATE] * (y - state[Y]), state[VY] + state[YAW_RATE] * (x - state[X])
    table[0, 0], table[0, 1], table[0, 2] = x, y, z
    table[1, 0], table[1, 1], table[1, 2] = vx, vy, fact["slope_x"] * vx + fact["slope_y"] * vy
    return rows[best], table, component(state, array, 0)[0] > 0
