"""The direction of arrival of a vehicle's signal at an array, as a measurement."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.world.tracker.antennas import antenna_of, component, stillness
from som_ros.world.tracker.kalman import decay, restart, transform
from som_ros.world.tracker.measurement import INLIER, LOG_LIKELIHOOD, AntennaMeasurement
from som_ros.world.tracker.motion import FIRST_SPEED
from som_ros.world.tracker.positions import ANYWHERE, GATE
from som_ros.world.tracker.shapes import HEAVY, MAST
from som_ros.world.tracker.state import (
    ACCELERATION,
    ANTENNA_UP,
    HEIGHT,
    LENGTH,
    SINE_ERROR,
    VX,
    VY,
    Bank,
    X,
    Y,
)
from som_ros.world.tracker.update import (
    OFFSET,
    Innovation,
    Observer,
    correct,
    state_at,
    variance_of,
)

# A vehicle of unknown range is put so far in front of the array, but within these ranges, in m.
_USUAL_OFFSET, _USUAL_RANGE, _FAR = 13.0, 18.0, 45.0
_USUAL_WEIGHT = 0.2  # of that, against the range of a track that it may be
_KEPT_RANGE = 0.95  # The share of its last range that stands in for the usual one, with each bearing.
# m of deviation of its height there, and the share that returns with each bearing
_UNKNOWN_RISE, _RISING = 2.0, 0.02
_ACROSS = 1  # The axis of an array's rows. The next is up.
_DIRECT_CLUTTER = 0.1  # `clutter` at odds of ten to one on a line of sight
_LIKELY = 0.8  # The chance of a hypothesis that decides between aliases.
_STANDING_EXCESS = 0.6  # The share by which the lasting error of a bearing is greater then.
# m and sines by which a standing bus's or lorry's own echoes shift its antenna, as at validation junctions
_OWN_ECHO, _MOST_OWN_ECHO = 1.0, 0.1


@dataclass(frozen=True)
class Direction(AntennaMeasurement):
    """The components, along an array's y and z axes, of the direction of the antenna."""

    sensor: str
    time: float
    sines: Array  # (2,)
    variances: Array  # (2,) infinite for one that is not measured
    clutter: float  # The density over sines of paths that come another way, times their odds.
    period: float = np.inf  # Sines that are so far apart look alike.
    lasting: float = 0.0  # The deviation of an error of the first that lasts, beside its variance.

    @property
    def is_direct(self) -> bool:
        return self.clutter < _DIRECT_CLUTTER

    def correct(self, bank: Bank, rows: Array, observer: Observer) -> Array:
        return _correct_directions(
            bank,
            rows,
            self.time,
            observer,
            self.sines,
            self.variances,
            self.clutter,
            self.period,
            self.lasting,
        )

    def initiate(self, bank: Bank, row: int, observer: Observer) -> bool:
        sine = wrapped(float(self.sines[0] - bank.parameters[observer.columns[OFFSET]]), self.period)
        height = antenna_of(state_at(bank, row, self.time))[2]
        for axis, value in enumerate(_on_cone(observer, sine, _usual_range(sine), height)):
            restart(bank, row, axis, value, ANYWHERE)
        return True

    def hold_range(self, bank: Bank, rows: Array, chances: Array, observer: Observer) -> None:
        alias, best = 0.0, int(chances.argmax())
        if self.period < 2 and best and chances[best] > _LIKELY:
            own, likeliest = self.expected(bank, rows[[0, best]], observer)[:, 0]
            alias = self.period * float(round((likeliest - own) / self.period))
        _hold_range(bank, rows, chances, observer, alias)

    def expected(self, bank: Bank, rows: Array, observer: Observer) -> Array:
        """(rows, 4): the first sine, its rate and deviation, and the range, negative behind the array."""
        return _expected(bank, rows, self.time, observer)

    def could_be_of(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        sines, _, deviations, ranges = self.expected(bank, tracks, observer).T
        residuals = self.sines[0] - sines - bank.parameters[observer.columns[OFFSET]]
        residuals -= self.period * np.rint(residuals / self.period) if self.period < np.inf else 0.0
        reach = GATE * np.sqrt(deviations**2 + self.variances[0] + self.lasting**2) + bank.means[
            tracks, LENGTH
        ] / (2 * ranges)
        return np.asarray((np.abs(residuals) < reach) & (ranges > 0))


@kernel
def _usual_range(sine: float) -> float:
    return max(min(_USUAL_OFFSET / math.sqrt(max(1 - sine * sine, 1e-6)), _FAR), _USUAL_RANGE)


@kernel
def _on_cone(observer: Observer, sine: float, reach: float, height: float) -> tuple[float, float]:
    """Where in front of an array an antenna at this z has a sine, so far off along the ground."""
    drop, axes = height - observer.origin[2], observer.axes
    reach, x, y = max(reach, abs(drop)), axes[0, _ACROSS], axes[1, _ACROSS]
    along = (sine * math.hypot(reach, drop) - axes[2, _ACROSS] * drop) / (reach * max(math.hypot(x, y), 1e-3))
    turn = math.acos(min(max(along, -0.999), 0.999))
    bearing = math.atan2(y, x) + math.copysign(turn, x * axes[1, 0] - y * axes[0, 0])
    return observer.origin[0] + reach * math.cos(bearing), observer.origin[1] + reach * math.sin(bearing)


@kernel
def _hold_range(bank: Bank, rows: Array, chances: Array, observer: Observer, alias: float) -> None:
    """Directions show a path only up to its scale. That is chosen here, so that it cannot drift.

    `alias` is added to its sine.
    """
    row, matrix = rows[0], np.eye(ACCELERATION + 1)
    mean, state = bank.means[row], state_at(bank, row, bank.facts[row]["time"])
    sine, total = component(state, observer, _ACROSS)[0] + alias, _USUAL_WEIGHT * chances[0]
    x, y = mean[X] - observer.origin[0], mean[Y] - observer.origin[1]
    nearness = total * (_KEPT_RANGE / max(math.hypot(x, y), 1.0) + (1 - _KEPT_RANGE) / _usual_range(sine))
    for index in range(1, len(rows)):
        other = bank.means[rows[index]]
        nearness += chances[index] / max(
            math.hypot(other[X] - observer.origin[0], other[Y] - observer.origin[1]), 1.0
        )
        total += chances[index]
    mean[X], mean[Y] = _on_cone(observer, sine, total / nearness, antenna_of(state)[2])
    scale = math.hypot(mean[X] - observer.origin[0], mean[Y] - observer.origin[1]) / max(
        math.hypot(x, y), 1.0
    )
    for index, value in enumerate((x, y, mean[VX], mean[VY], mean[ACCELERATION])):
        matrix[index, X] -= value * x / max(x * x + y * y, 1.0)
        matrix[index, Y] -= value * y / max(x * x + y * y, 1.0)
        mean[index] *= scale if index >= VX else 1.0
        matrix[index] *= scale
    transform(bank, row, matrix)
    if alias:  # What it knew of its motion was of another direction.
        for axis in range(2):
            restart(bank, row, X + axis, mean[X + axis], ANYWHERE)
            restart(bank, row, VX + axis, 0.0, FIRST_SPEED)
    # Its height stands for its elevation, which beam reports may show.
    bank.covariances[row, HEIGHT, HEIGHT] += _RISING * max(
        _UNKNOWN_RISE**2 - bank.covariances[row, HEIGHT, HEIGHT], 0.0
    )


@kernel
def wrapped(sine: float, period: float) -> float:
    return sine - period * round(sine / period) if period < np.inf else sine


@kernel
def _expected(bank: Bank, rows: Array, time: float, observer: Observer) -> Array:
    table = np.empty((len(rows), 4))
    for index in range(len(rows)):
        state = state_at(bank, rows[index], time)
        table[index, 0], gradient = component(state, observer, _ACROSS)
        table[index, 1] = gradient[X] * state[VX] + gradient[Y] * state[VY]
        table[index, 2] = math.sqrt(variance_of(bank, rows[index], time, observer, state, gradient))
        distance = math.hypot(state[X] - observer.origin[0], state[Y] - observer.origin[1])
        table[index, 3] = math.copysign(max(distance, 1.0), component(state, observer, 0)[0])
    return table


@bare_kernel
def _resize_lasting_error(bank: Bank, row: int, observer: Observer, lasting: float) -> None:
    fact, mean = bank.facts[row], bank.means[row]
    before, now = fact["sine_deviation"], lasting * (1 + _STANDING_EXCESS * stillness(mean))
    if fact["kind"] == HEAVY and fact["bias_deviation"]:  # Without positions there is nothing better.
        distance = math.hypot(mean[X] - observer.origin[0], mean[Y] - observer.origin[1])
        now = math.hypot(now, stillness(mean) * min(_OWN_ECHO / distance, _MOST_OWN_ECHO))
    decay(bank, row, SINE_ERROR, now / max(before, now), 0.0)
    bank.covariances[row, SINE_ERROR, SINE_ERROR] += max(now**2 - before**2, 0.0)
    fact["sine_deviation"] = now


@kernel
def _correct_directions(
    bank: Bank,
    rows: Array,
    time: float,
    observer: Observer,
    sines: Array,
    variances: Array,
    clutter: float,
    period: float,
    lasting: float,
) -> Array:
    fits, offset = np.zeros((len(rows), 2)), bank.parameters[observer.columns[OFFSET]]
    for index in range(len(rows)):
        fits[index, INLIER] = 1.0
        if lasting:
            _resize_lasting_error(bank, rows[index], observer, lasting)
        for axis in range(2):
            if variances[axis] == np.inf or fits[index, INLIER] < 0.5:
                continue
            state = state_at(bank, rows[index], time)
            state[ANTENNA_UP] -= MAST  # With its image in the roof, an antenna radiates from its foot.
            sine, gradient = component(state, observer, _ACROSS + axis)
            if lasting and not axis:
                sine, gradient[SINE_ERROR] = sine + state[SINE_ERROR], 1.0
            innovation = Innovation(wrapped(sines[axis] - sine - offset, period), variances[axis], clutter)
            likelihood, inlier_probability = correct(
                bank, rows[index], time, observer, state, gradient, innovation, True
            )
            fits[index, LOG_LIKELIHOOD] += math.log(likelihood) * (axis == 0)
            fits[index, INLIER] *= inlier_probability
    return fits
