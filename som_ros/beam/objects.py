"""Tracks of everything that one sensor sees, connected or not."""

from __future__ import annotations

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from som_ros.beam.sightings import Sighting
from som_ros.core.geometry import Array

WINDOW = 1.2  # s of history that is kept and used
_HIDDEN = 0.8  # s for which a track waits behind another vehicle
_GATE = 12.0
_MOVING = 2.0  # m/s


class ObjectTrack:
    """A constant-velocity Kalman filter on the ground, used only to keep sightings together."""

    def __init__(self, number: int, sighting: Sighting, place: Array, variance: Array) -> None:
        self.number, self.sightings = number, [sighting]
        self._state = np.stack([place, np.zeros(2)], axis=1)  # (axis, position or speed)
        self._covariance = np.array([np.diag([v, 12.0**2]) for v in variance])

    @property
    def time(self) -> float:
        return self.sightings[-1].time

    @property
    def is_moving(self) -> bool:
        return bool(np.linalg.norm(self._state[:, 1]) > _MOVING)

    def forecast(self, time: float) -> tuple[Array, Array]:
        step = time - self.time
        motion = np.array([[1, step], [0, 1]])
        noise = 4.0 * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
        return self._state @ motion.T, motion @ self._covariance @ motion.T + noise

    def update(self, sighting: Sighting, place: Array, variance: Array) -> None:
        state, covariance = self.forecast(sighting.time)
        gain = covariance[:, :, 0] / (covariance[:, 0, :1] + variance[:, None])
        self._state = state + gain * (place - state[:, 0])[:, None]
        self._covariance = covariance - gain[:, :, None] * covariance[:, None, 0]
        self.sightings = [*(s for s in self.sightings if s.time > sighting.time - WINDOW), sighting]


class ObjectTracker:
    def __init__(self, deviation: float, up: Array) -> None:
        """`deviation` is a sighting's, in m. `up` is the vertical in the array's frame."""
        self.tracks: list[ObjectTrack] = []
        self.time = -np.inf
        self._deviation, self._numbers = deviation, itertools.count()
        ahead = np.cross([0, 1, 0], up)
        ahead = ahead / np.linalg.norm(ahead) if np.linalg.norm(ahead) > 0.1 else np.array([1.0, 0, 0])
        self._ground_axes = np.stack([ahead, np.cross(up, ahead)])

    def update(self, time: float, sightings: list[Sighting]) -> None:
        if time <= self.time:
            return
        self.time = time
        self.tracks = [track for track in self.tracks if time - track.time < WINDOW]
        live = [track for track in self.tracks if time - track.time < _HIDDEN]
        places = np.reshape([self._ground_axes @ s.point for s in sightings], (-1, 2))
        variances = np.reshape(
            [(self._deviation**2, self._deviation**2 + 0.2 + s.partial) for s in sightings], (-1, 2)
        )
        costs = np.zeros((len(live), len(sightings)))
        for row, track in enumerate(live):
            state, covariance = track.forecast(time)
            spread = covariance[:, 0, 0] + variances
            costs[row] = ((places - state[:, 0]) ** 2 / spread + np.log(spread)).sum(axis=1)
        matched = set()
        for row, column in zip(*linear_sum_assignment(np.minimum(costs, _GATE)), strict=True):
            if costs[row, column] < _GATE:
                live[row].update(sightings[column], places[column], variances[column])
                matched.add(column)
        for column, sighting in enumerate(sightings):
            if column not in matched:
                self.tracks.append(
                    ObjectTrack(next(self._numbers), sighting, places[column], variances[column])
                )
