"""Detections that are a few numbers each, of a point somewhere on a body, as a radar's are."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.world.assignment import assign
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.measurement import Detections
from som_ros.world.tracker.motion import clear
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import CAR, TYPICAL
from som_ros.world.tracker.state import HEIGHT, LENGTH, NONE, STATES, TRACK, VX, VY, WIDTH, YAW, Bank, X, Y, Z
from som_ros.world.tracker.update import Innovation, Observer, correct, note_detection, states_at, variance_of

_MOVED = [X, Y, Z, VX, VY]  # The states on which such a measurement depends.
_NUDGE = 1e-4  # m and m/s, for their derivatives
_ON_THE_BODY = 0.1  # of a body's length and width together: the deviation of the point from its middle
_GATE = 8.0  # squared deviations for each value
_OUTLIERS = 0.005  # for each deviation


class PointDetections(Detections):
    """Subclass this with `expected` and `places`. Both work in the sensor's own frame."""

    def __init__(self, sensor: str, time: float, mount: Pose, values: Array, deviations: Array) -> None:
        """`sensor` is listed under the site file's `detections`, with this mount.

        `values` is (detections, m), and `deviations` the (m,) noise of each.
        """
        self.sensor, self.time, self.values = sensor, time, np.asarray(values, float)
        self._stated, self._variances = mount.matrix, np.square(deviations, dtype=float)

    @abstractmethod
    def expected(self, points: Array, velocities: Array) -> Array:
        """The (n, m) values of bodies at (n, 3) points with (n, 3) velocities."""

    @abstractmethod
    def places(self) -> Array:
        """(detections, 3): roughly where each is."""

    def __len__(self) -> int:
        return len(self.values)

    def _linearised(self, bank: Bank, rows: Array, observer: Observer) -> tuple[Array, Array, Array, Array]:
        """The rows' states, and for each the (m,) values, their (m, STATES) gradients and their noise."""
        states = states_at(bank, rows, self.time)
        trials = (states[:, None, _MOVED] + _NUDGE * np.eye(len(_MOVED) + 1, len(_MOVED), -1)).reshape(
            -1, len(_MOVED)
        )
        points = trials[:, :3] + np.repeat(states[:, HEIGHT] / 2, len(_MOVED) + 1)[:, None] * [0, 0, 1]
        axes = observer.axes @ self._stated
        values = self.expected((points - observer.origin) @ axes, trials[:, 3:] @ axes[:2])
        values = values.reshape(len(rows), len(_MOVED) + 1, len(self._variances))
        gradients = np.zeros((len(rows), len(self._variances), STATES))
        gradients[:, :, _MOVED] = (values[:, 1:] - values[:, :1]).swapaxes(1, 2) / _NUDGE
        spreads = (
            _ON_THE_BODY * (states[:, LENGTH] + states[:, WIDTH])[:, None] * np.hypot(*gradients.T[:2]).T
        )
        return states, values[:, 0], gradients, self._variances + spreads**2

    def associate(self, bank: Bank, tracks: Array, observer: Observer) -> Array:
        states, expected, gradients, variances = self._linearised(bank, tracks, observer)
        for index, value in np.ndindex(*variances.shape):
            variances[index, value] += variance_of(
                bank, int(tracks[index]), self.time, observer, states[index], gradients[index, value]
            )
        costs = ((self.values[:, None] - expected) ** 2 / variances).mean(axis=2) / _GATE
        return np.append(tracks, NONE)[assign(np.ascontiguousarray(np.fmin(costs, 1.0)))]

    def initiate(self, bank: Bank, owners: Array, free: Array, observer: Observer, road: Road) -> None:
        length, width, length_deviation, width_deviation, lowest, highest = TYPICAL[CAR]
        places = self.places() @ (observer.axes @ self._stated).T + observer.origin
        for index, row in zip((owners == NONE).nonzero()[0].tolist(), free.tolist(), strict=False):
            x, y, _ = places[index].tolist()
            clear(bank, row, TRACK, self.time)
            priors = {
                X: (x, length),
                Y: (y, length),
                Z: (0.0, lay_on(bank.facts, row, road, x, y)),
                YAW: (0.0, 1.0),
            }
            priors |= {LENGTH: (length, length_deviation), WIDTH: (width, width_deviation)}
            for state, (value, deviation) in {
                **priors,
                HEIGHT: ((lowest + highest) / 2, highest - lowest),
            }.items():
                restart(bank, row, state, value, deviation)
            owners[index] = row

    def correct(self, bank: Bank, owners: Array, rows: Array, tracks: Array, observer: Observer) -> None:
        adds_evidence = [note_detection(bank, row, self.time, observer) for row in rows.tolist()]
        measured = self.values[(tracks[:, None] == owners).argmax(axis=1)] if len(rows) else self.values[:0]
        for value in range(len(self._variances)):
            states, expected, gradients, variances = self._linearised(bank, rows, observer)
            for index, row in enumerate(rows.tolist()):
                variance = float(variances[index, value])
                miss = Innovation(
                    float(measured[index, value] - expected[index, value]),
                    variance,
                    _OUTLIERS / variance**0.5,
                )
                correct(
                    bank,
                    row,
                    self.time,
                    observer,
                    states[index],
                    gradients[index, value],
                    miss,
                    adds_evidence[index],
                )
