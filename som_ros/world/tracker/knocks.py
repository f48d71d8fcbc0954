"""Change detection for a sensor's mount: knocked, or wrongly stated from the first.

A small change shows as a bias of the innovations. A large one makes outliers of them all, so it is sought
by a Hough vote among all pairs of a measurement and a track. The thresholds were chosen on validation sites.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from som_ros.core.geometry import Array
from som_ros.world.tracker.installation import RANGE_SENSORS, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, TURN

_WINDOW = 4.0  # s in which innovations and votes fall to 1 / e
_TEST_PERIOD = 0.5  # s
_CONFIRMATION_TIME = 2 * _WINDOW  # s within which a second test must find the same bias
_THRESHOLD = 30.0  # Twice the log-likelihood ratio of a change.
_RANGE_SENSOR_WEIGHT = 0.6  # on that ratio. Their own images show most knocks, so others are blamed first.
_LEAST_TURN = 0.012  # rad that count as a knock
_TURN_DEVIATION = 0.05  # rad, of a knock's prior
_LEAST_INFORMATION = 1e-9  # 1/rad^2, in place of none
_VOTE_PERIOD = _TEST_PERIOD / 2  # s between counts
_BLUR_REACH = 2.5  # deviations of a vote
# A peak needs these multiples: of the present estimate's votes, of all that were cast, and of `enough`.
_MARGIN, _MAJORITY, _QUORUM = 2.5, 0.4, 0.2


class Knock(NamedTuple):
    sensor: str
    columns: Array  # The parameters that have changed,
    changes: Array  # by about so much.


def turn_columns(installation: Installation, sensor: str) -> Array:
    columns = installation.devices[sensor].columns[np.r_[TURN:CLOCK, OFFSET]]
    return columns[columns > 0]


class InnovationBiasTest:
    """A generalised likelihood ratio test of each sensor's turn, on the last seconds' normal equations."""

    def __init__(self, installation: Installation) -> None:
        self._installation, self._recent = installation, np.zeros_like(installation.evidence)
        self._time = self._tested_at = self._found_at = 0.0  # s for which there has been evidence
        self._unconfirmed: Knock | None = None
        self._candidates = {
            name: (columns, _RANGE_SENSOR_WEIGHT if device.kind in RANGE_SENSORS else 1.0)
            for name, device in installation.devices.items()
            if len(columns := turn_columns(installation, name)) and name != REPORT
        }

    def add(self, evidence: Array, elapsed: float) -> Knock | None:
        """One wrong association can bias the innovations, so fresh evidence must confirm a knock."""
        self._recent = self._recent * math.exp(-elapsed / _WINDOW) + evidence
        self._time += elapsed
        if self._time - self._tested_at < _TEST_PERIOD:
            return None
        self._tested_at = self._time
        if (found := self._likeliest()) is None:
            return None
        earlier = self._unconfirmed if self._time - self._found_at < _CONFIRMATION_TIME else None
        self._unconfirmed, self._found_at, self._recent[:] = found, self._time, 0
        is_confirmed = earlier and earlier.sensor == found.sensor and earlier.changes @ found.changes > 0
        return found if is_confirmed else None

    def _likeliest(self) -> Knock | None:
        information, found, best = self._recent[:, :-1], None, _THRESHOLD
        gradient = self._recent[:, -1] - information @ self._installation.values
        for name, (columns, weight) in self._candidates.items():
            block = information[np.ix_(columns, columns)]
            changes = np.linalg.solve(block + np.eye(len(columns)) / _TURN_DEVIATION**2, gradient[columns])
            squared_turn = changes @ block @ changes / max(block.diagonal().max(), _LEAST_INFORMATION)
            ratio = weight * float(changes @ gradient[columns])
            if ratio > best and squared_turn > _LEAST_TURN**2:
                found, best = Knock(name, columns, changes), ratio
        return found

    def clear(self) -> None:
        self._recent[:], self._unconfirmed = 0, None


class Peak(NamedTuple):
    cell: tuple[int, ...]
    is_significant: bool
    is_change: bool  # The present estimate had once had enough votes.


class Vote:
    """A Hough accumulator with exponential forgetting."""

    def __init__(self, shape: tuple[int, ...], blur: tuple[float, ...], enough: float) -> None:
        """`blur` is a vote's deviation in cells, and `enough` the votes that make a peak significant."""
        self._votes, self._blur, self._enough = np.zeros(shape), blur, enough
        self._cast, self._time, self._was_confirmed = 0.0, -np.inf, False
        self.peak: Peak | None = None  # One that has clearly more votes than the present estimate.

    def add(self, cells: Iterable[tuple[int, ...]], weights: Iterable[float], cast: float) -> None:
        """`cast` is the most that one cell could have got."""
        for cell, weight in zip(cells, weights, strict=True):
            self._votes[cell] += weight
        self._cast += cast

    def count(self, time: float, present: tuple[int, ...]) -> Peak | None:
        """Gives a peak that has just become significant, and then starts afresh."""
        if abs(time - self._time) < _VOTE_PERIOD:
            return None
        kept, self._time = math.exp(-abs(time - self._time) / _WINDOW), time
        gain = math.prod(math.sqrt(2 * math.pi) * blur for blur in self._blur if blur)
        votes = gain * gaussian_filter(self._votes, self._blur, mode="wrap", truncate=_BLUR_REACH)
        cell = tuple(map(int, np.unravel_index(votes.argmax(), votes.shape)))
        self._was_confirmed |= bool(votes[present] > self._enough)
        is_ahead = votes[cell] > max(_MARGIN * votes[present], _MAJORITY * self._cast, _QUORUM * self._enough)
        peak = Peak(cell, bool(votes[cell] > self._enough), self._was_confirmed) if is_ahead else None
        if peak and peak.is_significant:
            self._votes[:], self._cast, self.peak = 0, 0.0, None
            return peak
        self._votes *= kept
        self._cast, self.peak = kept * self._cast, peak
        return None
