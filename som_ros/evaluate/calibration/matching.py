"""Which pass each CSI bearing follows, while the array's yaw, ramp and handedness are still unknown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose, unit
from som_ros.evaluate.calibration.findings import DRIVING, NotEstimableError
from som_ros.evaluate.calibration.passes import Pass

_YAWS = np.radians(np.arange(-30, 31, 3))
_BINS = 200
_TOLERANCE = 0.05  # in sines
_LEAST_MATCHES = 12
_LEAST_SWEEP = 0.4  # in sines
_LEAST_EXPLAINED = 0.5
_MARGIN = 1.5  # Of the matches for one handedness over those for the other.


class Heard(NamedTuple):
    """Bearings of the direct path, as the slopes of phases.py."""

    names: Array
    times: Array
    slopes: Array
    deviations: Array


class Pairs(NamedTuple):
    """Bearings, each with a vehicle that was in view at its time."""

    bearings: Array  # indices
    passes: Array
    points: Array
    headings: Array

    def only(self, chosen: Array) -> Pairs:
        return Pairs(*(column[chosen] for column in self))


class Guess(NamedTuple):
    """A bearing's slope is `sign` times that of the array turned by `yaw`, plus `ramp`."""

    sign: int
    yaw: float
    ramp: float


def axis_of(array: Pose, yaw: float) -> Array:
    return np.asarray(Pose.from_rpy((0, 0, 0), (0, 0, yaw)).matrix @ array.matrix[:, 1])


def _wrapped(slopes: Array) -> Array:
    return np.asarray((slopes + 1) % 2 - 1)


class Matching:
    def __init__(
        self, heard: Heard, passes: Sequence[Pass], array: Pose, spacing: float, coarseness: float
    ) -> None:
        """`coarseness` is how many times a depth camera's errors the passes have."""
        self.heard, self.array, self.scale, self.coarseness = heard, array, 2 * spacing, coarseness
        every = _all_pairs(heard.times, passes)
        if len(set(every.bearings)) < _LEAST_MATCHES:
            raise NotEstimableError("too little CSI came while a vehicle was driving in view")
        trials = [
            (self._matched(every, guess), guess) for guess in (self._vote(every, 1), self._vote(every, -1))
        ]
        (self._mirrored, _), (self.pairs, self.guess) = sorted(trials, key=lambda t: len(t[0].bearings))
        self.in_view = self._in_view(every)

    def check(self) -> None:
        count = len(self.pairs.bearings)
        if count < max(_LEAST_MATCHES, _LEAST_EXPLAINED * self.in_view):
            raise SomError(
                "bad fit: the CSI's bearings follow no vehicle in view; check the array's spacing and mount, "
                f"that its stamps are on the cameras' clock, and {DRIVING}"
            )
        if np.ptp(self._sines(self.pairs, self.guess.yaw)) < _LEAST_SWEEP:
            raise NotEstimableError("no vehicle with CSI drove far enough across the view")
        if count < _MARGIN * len(self._mirrored.bearings):
            raise SomError("bad fit: mirrored bearings would follow the traffic as well; record more passes")

    def misses(self, pairs: Pairs, guess: Guess) -> Array:
        """The bearings' sines less the sightings'."""
        slopes = guess.sign * (self.heard.slopes[pairs.bearings] - guess.ramp)
        return _wrapped(slopes - self.scale * self._sines(pairs, guess.yaw)) / self.scale

    def _sines(self, pairs: Pairs, yaw: float) -> Array:
        return np.asarray(unit(pairs.points - self.array.position) @ axis_of(self.array, yaw))

    def _vote(self, pairs: Pairs, sign: int) -> Guess:
        """The yaw and the ramp that most pairs agree on. Other traffic spreads its votes."""
        ramps = (_wrapped(sign * self.scale * self.misses(pairs, Guess(sign, yaw, 0.0))) for yaw in _YAWS)
        counts = np.array([np.histogram(values, _BINS, (-1, 1))[0] for values in ramps], float)
        votes = gaussian_filter1d(counts, _TOLERANCE * self.scale * _BINS / 4, axis=1, mode="wrap")
        row, column = divmod(int((votes * np.cos(_YAWS)[:, None]).argmax()), _BINS)  # Ties go to small yaws.
        return Guess(sign, float(_YAWS[row]), (2 * column + 1) / _BINS - 1)

    def _matched(self, pairs: Pairs, guess: Guess) -> Pairs:
        """At most one pair for each bearing, from the passes that its vehicle mostly agrees with."""
        ranges = np.linalg.norm(pairs.points - self.array.position, axis=1)
        close = np.abs(self.misses(pairs, guess)) < _TOLERANCE + 0.3 * self.coarseness / ranges
        vehicles = np.unique(self.heard.names[pairs.bearings], return_inverse=True)[1]
        couples = np.unique(vehicles * (pairs.passes.max() + 1) + pairs.passes, return_inverse=True)[1]
        agreeing = np.bincount(couples, close)
        support = np.where(agreeing > np.maximum(0.7 * np.bincount(couples), 3), agreeing, 0)[couples] * close
        order = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
        return pairs.only(order[np.unique(pairs.bearings[order], return_index=True)[1]])

    def _in_view(self, pairs: Pairs) -> int:
        """How many bearings ought to match. Many come from beyond where the camera places vehicles."""
        sign, yaw, ramp = self.guess
        low, high = self.scale * np.quantile(self._sines(pairs, yaw), [0.1, 0.9])
        past_middle = _wrapped(sign * (self.heard.slopes[pairs.bearings] - ramp) - (low + high) / 2)
        return len({*pairs.bearings[np.abs(past_middle) < (high - low) / 2], *self.pairs.bearings})


def _all_pairs(times: Array, passes: Sequence[Pass]) -> Pairs:
    rows = []
    for number, one in enumerate(passes):
        during = np.flatnonzero(one.covers(times))
        rows.append(
            (during, np.full(len(during), number), one.at(times[during]), one.headings(times[during]))
        )
    return Pairs(*map(np.concatenate, zip(*rows, strict=True)))
