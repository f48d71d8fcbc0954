"""Tracks of everything that one sensor sees, connected or not."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from som_ros.beam.sightings import Sighting
from som_ros.core.geometry import Array

WINDOW = 1.2  # s of history that is kept and used
_HIDDEN = 0.8  # s for which a track waits behind another vehicle
_GATE = 12.0
_MOVING = 2.0  # m/s
_JITTER = 4.0  # m^2/s^3 of white acceleration


class _Axis(NamedTuple):
    """A constant-velocity Kalman filter along one axis. At this size NumPy is the slower."""

    place: float
    variance: float
    speed: float = 0.0
    speed_variance: float = 12.0**2
    covariance: float = 0.0

    def after(self, step: float) -> _Axis:
        covariance = self.covariance + step * self.speed_variance
        return _Axis(
            self.place + step * self.speed,
            self.variance + step * (self.covariance + covariance) + _JITTER * step**3 / 3,
            self.speed,
            self.speed_variance + _JITTER * step,
            covariance + _JITTER * step**2 / 2,
        )

    def given(self, place: float, variance: float) -> _Axis:
        total = self.variance + variance
        surprise = (place - self.place) / total
        return _Axis(
            self.place + self.variance * surprise,
            self.variance * variance / total,
            self.speed + self.covariance * surprise,
            self.speed_variance - self.covariance**2 / total,
            self.covariance * variance / total,
        )


class ObjectTrack:
    """A filter on the ground, used only to keep sightings together."""

    def __init__(self, number: int, sighting: Sighting, place: Array, variance: Array) -> None:
        self.number, self.sightings = number, [sighting]
        self._axes = list(map(_Axis, place.tolist(), variance.tolist()))

    @property
    def time(self) -> float:
        return self.sightings[-1].time

    @property
    def is_moving(self) -> bool:
        return math.hypot(*(axis.speed for axis in self._axes)) > _MOVING

    def forecast(self, time: float) -> list[_Axis]:
        return [axis.after(time - self.time) for axis in self._axes]

    def update(self, sighting: Sighting, place: Array, variance: Array) -> None:
        self._axes = list(map(_Axis.given, self.forecast(sighting.time), place.tolist(), variance.tolist()))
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
        places = np.reshape([s.point for s in sightings], (-1, 3)) @ self._ground_axes.T
        variances = np.reshape(
            [(self._deviation**2, self._deviation**2 + 0.2 + s.partial) for s in sightings], (-1, 2)
        )
        expected = np.reshape([axis[:2] for track in live for axis in track.forecast(time)], (-1, 1, 2, 2))
        spread = expected[..., 1] + variances
        costs = ((places - expected[..., 0]) ** 2 / spread + np.log(spread)).sum(axis=2)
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
