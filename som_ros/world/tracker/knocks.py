"""Sensors that are not where the installation's estimate has them: knocked, or wrongly stated from the first.

A small change shows as innovations that lean one way. A large one makes outliers of them all, so it is sought
by a vote among all pairs of a measurement and a track.

How each sensor shows it:
- LiDAR, depth camera: its range image, which turns as a whole by 0.6 to 25 degrees.
- Camera: boxes that lie to one side of the bodies that a range sensor sees, by up to 23 degrees.
- Sub-6 GHz array: bearings of most vehicles that leap at once, or that keep step with the traffic but
  mirrored or at another offset.
- Millimetre-wave array: reports that fit no direction near the forecast, or those of three or more vehicles
  that lie to one side of it.
- Any, by 0.7 degrees or more: innovations that lean one way, twice in a row.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from som_ros.core.geometry import Array
from som_ros.world.tracker.installation import RANGE_SENSORS, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, TURN

_WINDOW = 4.0  # s over which innovations and votes are forgotten
_LOOKS = 0.5  # s between tests
_SIGNIFICANT = 30.0  # Twice the log-likelihood ratio of a change.
# The factor on theirs. Their own images show most knocks, so others are blamed first.
_FOR_RANGE_SENSORS = 0.6
_LEAST_TURN, _LARGE_TURN = 0.012, 0.05  # rad: the least that is a knock, and the deviation of one
# A peak's votes over those for the present estimate, and over all that were cast.
_MARGIN, _MAJORITY = 2.5, 0.4


class Knock(NamedTuple):
    sensor: str
    columns: Array  # The parameters that have changed,
    changes: Array  # by about so much.


def turn_columns(installation: Installation, sensor: str) -> Array:
    columns = installation.devices[sensor].columns[np.r_[TURN:CLOCK, OFFSET]]
    return columns[columns > 0]


class LeaningInnovations:
    """A generalised likelihood ratio test of each sensor's turn, on the last seconds' evidence."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._recent, self._waited = (
            installation,
            np.zeros_like(installation.evidence),
            0.0,
        )
        self._suspicion: Knock | None = None
        self._suspected = self._elapsed = 0.0
        self._suspects = {
            name: (columns, _FOR_RANGE_SENSORS if device.kind in RANGE_SENSORS else 1.0)
            for name, device in installation.devices.items()
            if len(columns := turn_columns(installation, name)) and name != REPORT
        }

    def add(self, evidence: Array, elapsed: float) -> Knock | None:
        self._recent = self._recent * math.exp(-elapsed / _WINDOW) + evidence
        self._waited, self._elapsed = self._waited + elapsed, self._elapsed + elapsed
        self._suspicion = self._suspicion if self._elapsed - self._suspected < 2 * _WINDOW else None
        if self._waited < _LOOKS:
            return None
        self._waited, found, best = 0.0, None, _SIGNIFICANT
        information = self._recent[:, :-1]
        pull = self._recent[:, -1] - information @ self._installation.values
        for name, (columns, factor) in self._suspects.items():
            block = information[np.ix_(columns, columns)]
            changes = np.linalg.solve(block + np.eye(len(columns)) / _LARGE_TURN**2, pull[columns])
            effect = math.sqrt(max(changes @ block @ changes, 0.0) / max(block.diagonal().max(), 1e-9))
            if (ratio := factor * float(changes @ pull[columns])) > best and effect > _LEAST_TURN:
                found, best = Knock(name, columns, changes), ratio
        if found is None:
            return None
        # One vehicle that is taken for another can make a lean, so fresh evidence must show it again.
        earlier, self._suspicion, self._suspected = self._suspicion, found, self._elapsed
        self._recent[:] = 0
        return (
            found
            if earlier and earlier.sensor == found.sensor and earlier.changes @ found.changes > 0
            else None
        )

    def clear(self) -> None:
        self._recent[:], self._suspicion = 0, None


class Peak(NamedTuple):
    cell: tuple[int, ...]
    is_sure: bool
    is_change: bool  # The present estimate had been borne out before.


class Vote:
    """A histogram that forgets."""

    def __init__(self, shape: tuple[int, ...], blur: tuple[float, ...], enough: float) -> None:
        """`blur` is a vote's deviation in cells, and `enough` the votes that make a peak sure."""
        self._votes, self._blur, self._enough = np.zeros(shape), blur, enough
        self._cast, self._time, self._was_borne_out = 0.0, -np.inf, False
        self.peak: Peak | None = None  # One that has clearly more votes than the present estimate.

    def add(self, cells: tuple[Array, ...], weights: Array, cast: float) -> None:
        """`cast` is the most that one cell could have got."""
        np.add.at(self._votes, cells, weights)
        self._cast += cast

    def count(self, time: float, present: tuple[int, ...]) -> Peak | None:
        """Gives a peak that has just become sure, and then starts afresh."""
        if abs(time - self._time) < _LOOKS / 2:
            return None
        kept, self._time = math.exp(-abs(time - self._time) / _WINDOW), time
        gain = math.prod(math.sqrt(2 * math.pi) * blur for blur in self._blur if blur)
        votes = gain * gaussian_filter(self._votes, self._blur, mode="wrap", truncate=2.5)
        cell = tuple(map(int, np.unravel_index(votes.argmax(), votes.shape)))
        self._was_borne_out |= bool(votes[present] > self._enough)
        is_ahead = votes[cell] > max(_MARGIN * votes[present], _MAJORITY * self._cast, self._enough / 5)
        self.peak = peak = (
            Peak(cell, bool(votes[cell] > self._enough), self._was_borne_out) if is_ahead else None
        )
        if peak and peak.is_sure:
            kept, self.peak = 0.0, None
        self._votes *= kept
        self._cast *= kept
        return peak if peak and peak.is_sure else None
