"""Broadcast positions as measurements, and how much one vehicle's jitter."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from statistics import median
from typing import ClassVar

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.antennas import antenna_gradient, antenna_of
from som_ros.world.tracker.installation import POSITION
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.measurement import INLIER, LOG_LIKELIHOOD, AntennaMeasurement
from som_ros.world.tracker.state import (
    BIAS_X,
    LENGTH,
    Bank,
    X,
    Y,
)
from som_ros.world.tracker.update import (
    Innovation,
    Observer,
    correct,
    state_at,
    states_at,
)

ANYWHERE = 6.0  # m: a normal distribution this wide is as dense at its middle as vehicles are on a street
_FIX_CLUTTER = 0.01  # 1/m on each axis: a fix in fifty jumps by metres
GATE = 3.5  # deviations
_USUAL_ACCURACY, _BEST_ACCURACY = 2.0, 0.02  # m on each axis: if none is stated, and of a survey receiver
_FIRST_JITTER, _LEAST_JITTER = 0.07, 0.03  # m; a receiver smooths its fixes
_CLOSE = 2.2  # s over three fixes, within which their line shows how they jitter
_BENDING = 1.5  # m/s^2 of acceleration, which bends it too
_JITTER_IN_BEND = 0.55  # of the median distance of a fix from halfway between its neighbours, in the plane
_MOUNT_TURN = 0.02  # rad that a gate allows for an uncertain mount
_ANTENNA_REACH = 0.4  # of a body's length, by which its antenna may be off its middle
_KEPT = 15  # bends, whose median gives the jitter


@dataclass(frozen=True)
class Position(AntennaMeasurement):
    """A broadcast fix. Most of its error is a bias that drifts."""

    gives_range: ClassVar[bool] = True
    sensor: str
    time: float
    xy: Array  # x and y
    accuracy: float  # m on each axis
    jitter: float  # m of that, which is new in each fix

    def correct(self, bank: Bank, rows: Array, observer: Observer) -> Array:
        return _correct_positions(bank, rows, self.time, observer, self.xy, self.accuracy, self.jitter)

    def initiate(self, bank: Bank, row: int, observer: Observer) -> bool:
        for axis in X, Y:
            restart(bank, row, axis, float(self.xy[axis]), ANYWHERE)
        return True

    def could_be_of(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        states = states_at(bank, tracks, self.time)
        distance = np.hypot(*(self.xy - observer.origin[:2]))
        turning = bank.parameter_covariance.diagonal().max(initial=0.0) > 0
        deviation = math.hypot(self.accuracy, _MOUNT_TURN * distance * turning)
        return np.asarray(
            np.hypot(*(states[:, :2] - self.xy).T) < GATE * deviation + _ANTENNA_REACH * states[:, LENGTH]
        )


@kernel
def _correct_positions(
    bank: Bank, rows: Array, time: float, observer: Observer, xy: Array, accuracy: float, jitter: float
) -> Array:
    fits = np.zeros((len(rows), 2))
    for index in range(len(rows)):
        row = rows[index]
        is_first, bank.facts[row]["bias_deviation"] = not bank.facts[row]["bias_deviation"], accuracy
        for axis in range(2):
            if is_first:
                restart(bank, row, BIAS_X + axis, 0.0, accuracy)
            state = state_at(bank, row, time)
            gradient = antenna_gradient(state, 1.0 - axis, float(axis), 0.0)
            gradient[BIAS_X + axis] = 1.0
            residual = xy[axis] - antenna_of(state)[axis] - state[BIAS_X + axis]
            likelihood, inlier_probability = correct(
                bank,
                row,
                time,
                observer,
                state,
                gradient,
                Innovation(residual, jitter**2, _FIX_CLUTTER),
                True,
            )
            fits[index, LOG_LIKELIHOOD] += math.log(likelihood)
            fits[index, INLIER] += inlier_probability / 2
    return fits


class Broadcasts:
    def __init__(self) -> None:
        self._fixes: deque[tuple[float, complex]] = deque(maxlen=3)
        self._bends = deque([_FIRST_JITTER / _JITTER_IN_BEND], maxlen=_KEPT)

    def position(self, time: float, xy: Array, accuracy: float) -> Position:
        """`accuracy` is as stated, or 0."""
        self._fixes.append((time, complex(*xy[:2])))
        if len(self._fixes) == 3:
            (start, first), (when, middle), (end, last) = self._fixes
            if start < when < end < start + _CLOSE:
                bend = abs(first + (last - first) * (when - start) / (end - start) - middle)
                driven = _BENDING * (when - start) * (end - when) / 2
                self._bends.append(math.sqrt(max(bend**2 - driven**2, 0.0)))
        jitter = max(_JITTER_IN_BEND * median(self._bends), _LEAST_JITTER)
        accuracy = max(accuracy or _USUAL_ACCURACY, _BEST_ACCURACY)
        return Position(POSITION, time, np.array(xy[:2], float), float(accuracy), jitter)
