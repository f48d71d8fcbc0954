"""One sub-6 GHz array's CSI as directions, each trusted as far as its path is likely to be the direct one.

CSI is trusted as far as a line of sight is likely, going by the range sensors' rays and by the shape of the
channel. A path that comes by a reflection is an outlier, and a confirmed track is trusted over such bearings
for up to 10 s. If they seem to come straight and stay away for 0.5 s, the id is taken to be another
vehicle's. The error of one that bends round a bus lasts, and is not averaged away. With CSI alone a vehicle
has no range, and its `position` is NaN.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.site import LinearArray
from som_ros.radio.direct_path import DirectPath
from som_ros.radio.jumps import ALIASES
from som_ros.radio.panel import Panel
from som_ros.world.tracker.directions import Direction, wrapped
from som_ros.world.tracker.hypothesis_scores import CONVINCED
from som_ros.world.tracker.knocks import Knock, Vote, turn_columns
from som_ros.world.tracker.state import TRACK
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.update import OFFSET

# All were chosen on validation sites. A path that bends round a bus is off by a few hundredths, for seconds.
_WHITE, _LASTING = 1.2, 0.6  # of a clear path's deviation: new in each sounding, and lasting
_DIFFRACTED_WHITE, _DIFFRACTED_LASTING, _MOST_LASTING = (
    0.006,
    0.015,
    0.06,
)  # in sines, at even odds of a line of sight
# A deviation lasts once more up to this: an echo that merges with the path does not show.
_MOST_DOUBLED = 0.003
_QUADRATIC_FROM = 1.0  # Their variances fall as the odds, and from about one over this as their square.
_NLOS_DENSITY = 1.0  # Their density over sines, at even odds.
_ODDS_RATE, _DEVIATION_RATE = 0.5, 0.3  # of each new value in those that are kept
_FADE = 6.0  # A deviation that leaps by more than this factor is that of one sounding in a fade.
_CELL, _CELLS = 0.02, 100  # of the vote on the offset of all sines, which repeat after 2
# in sines: how far vehicles must move in step with the bearings, for another offset to be taken
_SWEEP = 0.75
_LEAST_CHANGE = 0.1  # in sines. An antenna off the middle of a near roof explains less.
_RANGED_WEIGHT = (
    2.0  # The weight of a vehicle whose position is known, and so cannot be mistaken for another.
)
_IN_STEP, _LEAST_RATE = 0.35, 0.03  # The share by which their rates may differ, and 1/s.
_STEP_WINDOW, _LEAST_STEP = 0.45, 0.015  # s within which all must step, and sines
# The share of the clear links that must, and by which their steps may differ.
_MOST_LINKS, _ALIKE = 0.6, 0.45
_PRIOR_GATE = 9.0  # squared deviations of the mount, within which a change is no news
_VOTE_BLUR = 0, 1.5  # cells of deviation, in sign and in offset
_VOTE_PERIOD = 0.19  # s between one vehicle's votes


@dataclass
class _Link:
    log_odds: float  # of a line of sight
    deviation: float
    time: float = -np.inf
    voted_at: float = -np.inf
    inlier_at: float = -np.inf  # When a bearing was last no outlier,
    outliers: int = 0  # how many have been since,
    residual: float = 0.0  # and by how much the last was off.
    sine: float = 0.0
    is_ambiguous: bool = False


class Soundings:
    def __init__(self, tracker: Tracker, sensor: str, array: LinearArray, *, is_first: bool) -> None:
        """A filter has a state for the lasting error of one array. Another's counts as noise."""
        self._tracker, self._sensor, self._is_first = tracker, sensor, is_first
        self._period = 1 / Panel(array).pitch
        self._links: dict[str, _Link] = {}
        self._vote = Vote((2, _CELLS), _VOTE_BLUR, _SWEEP)

    @property
    def is_contradicted(self) -> bool:
        """Whether the bearings would follow the traffic better if they were mirrored or offset."""
        return self._vote.peak is not None

    def los_odds(self, name: str) -> float | None:
        return math.exp(self._links[name].log_odds) if name in self._links else None

    def aliasing(self, name: str, since: float) -> str:
        """Why a vehicle's last bearing could mean several directions: "phases", "spacing" or nothing."""
        link = self._links.get(name)
        if not link or link.time < since:
            return ""
        return "phases" if link.is_ambiguous else "spacing" if abs(link.sine) > self._period - 1 else ""

    def forget(self, name: str) -> None:
        self._links.pop(name, None)

    def take(self, name: str, time: float, path: DirectPath, los_odds: float) -> None:
        """`los_odds` are the odds of a line of sight by the range sensors."""
        log_odds = math.log(los_odds * path.los_ratio)
        link = self._links.setdefault(name, _Link(log_odds, path.deviation))
        link.log_odds += _ODDS_RATE * (log_odds - link.log_odds)
        link.deviation += _DEVIATION_RATE * (min(path.deviation, _FADE * link.deviation) - link.deviation)
        link.time, link.sine, link.is_ambiguous = time, path.sine, path.is_ambiguous
        odds, sign = math.exp(link.log_odds), -1 if self._sensor in self._tracker.installation.mirrored else 1
        bending = odds * (1 + odds * _QUADRATIC_FROM) / (1 + _QUADRATIC_FROM)
        lasting = math.sqrt(
            (_LASTING * link.deviation) ** 2
            + min(link.deviation, _MOST_DOUBLED) ** 2
            + min(_DIFFRACTED_LASTING**2 / bending, _MOST_LASTING**2)
        )
        variance = (
            (_WHITE * path.deviation) ** 2
            + _DIFFRACTED_WHITE**2 / bending
            + (2 * lasting) ** 2 * (not self._is_first)
        )
        period = self._period / ALIASES if path.is_ambiguous else self._period
        sines, variances = np.array([sign * path.sine, 0.0]), np.array([variance, np.inf])
        direction = Direction(
            self._sensor, time, sines, variances, _NLOS_DENSITY / odds, period, lasting * self._is_first
        )
        is_outlier = self._tracker.update_vehicle(name, direction) < 0.5
        link.inlier_at, link.outliers = (link.inlier_at, link.outliers + 1) if is_outlier else (time, 0)
        if is_outlier and not path.is_ambiguous and time - link.inlier_at < _STEP_WINDOW:
            self._detect_step(name, direction)
        if not path.is_ambiguous and abs(time - link.voted_at) > _VOTE_PERIOD:
            self._cast_votes(
                name, direction, min(abs(time - link.voted_at), 2 * _VOTE_PERIOD) * min(odds, 1.0)
            )
            link.voted_at = time

    def _detect_step(self, name: str, direction: Direction) -> None:
        """Whether the bearings of most vehicles have stepped at once and alike."""
        tracker, observer = self._tracker, self._tracker.installation.observer(self._sensor)
        if not (vehicle := tracker.identities.vehicles.get(name)):
            return
        expected = direction.expected(tracker.bank, np.array([tracker.identities.best(vehicle)]), observer)[
            0, 0
        ]
        offset = tracker.installation.values[observer.columns[OFFSET]]
        self._links[name].residual = wrapped(float(direction.sines[0] - expected - offset), direction.period)
        links = [
            link
            for link in self._links.values()
            if direction.time - link.inlier_at < _STEP_WINDOW and link.log_odds > 0
        ]
        residuals = np.array([link.residual for link in links if link.outliers >= 2])
        step = float(np.median(residuals)) if len(residuals) else 0.0
        alike = np.count_nonzero(np.abs(residuals - step) < _ALIKE * abs(step))
        if abs(step) > _LEAST_STEP and alike >= max(_MOST_LINKS * len(links), 2):
            self._adopt(is_mirrored=False, change=step, is_change=True)

    def _cast_votes(self, name: str, direction: Direction, interval: float) -> None:
        """For the offset and the sign that would put this bearing on each body that turns in step with it."""
        tracker, observer = self._tracker, self._tracker.installation.observer(self._sensor)
        if not (vehicle := tracker.identities.vehicles.get(name)):
            return
        facts, own = tracker.filters.facts, vehicle.rows[0]
        is_ranged = tracker.identities.has_range(vehicle, own, direction.time)
        if not is_ranged and vehicle.array != self._sensor:
            return
        rows = np.array([own, own]) if is_ranged else _with_moving_tracks(facts, own, direction.time)
        expected = direction.expected(tracker.bank, rows, observer)
        offset = float(tracker.installation.values[observer.columns[OFFSET]])
        _, rate, _, distance = expected[0].tolist()
        if len(rows) > 1 and abs(rate) > _LEAST_RATE and distance > 0:
            is_confirmed = not is_ranged and not self._links[name].outliers
            if is_confirmed and facts["log_odds"][tracker.identities.best(vehicle)] > CONVINCED:
                cells = [(0, _cell(offset))]  # Whoever else keeps step with it does so by chance.
            else:
                cells = _cells_in_step(expected, float(direction.sines[0]), is_ranged=is_ranged)
            sweep = abs(rate) * interval * (_RANGED_WEIGHT if is_ranged else 1)
            self._vote.add(cells, [sweep] * len(cells), sweep)
        if peak := self._vote.count(direction.time, (0, _cell(offset))):
            change = wrapped(peak.cell[1] * _CELL - offset, min(self._period, 2.0))
            if peak.cell[0] or abs(change) > _LEAST_CHANGE:
                self._adopt(is_mirrored=bool(peak.cell[0]), change=change, is_change=peak.is_change)

    def _adopt(self, *, is_mirrored: bool, change: float, is_change: bool) -> None:
        tracker, installation = self._tracker, self._tracker.installation
        columns = turn_columns(installation, self._sensor)
        is_within_prior = (
            not is_mirrored
            and change**2 < _PRIOR_GATE * installation.covariance[columns[-2:], columns[-2:]].sum()
        )
        if is_within_prior and not is_change:  # The filters will get there by themselves.
            return
        installation.mirrored ^= {self._sensor} if is_mirrored else set()
        changes = np.array([0, 0, 0, change])
        if is_mirrored and abs(change) < _LEAST_CHANGE:  # What the wrong sign showed of the mount is void.
            changes = -installation.values[columns]
        tracker.recalibrate(Knock(self._sensor, columns, changes), was_followed=False)
        for name, link in self._links.items():
            link.inlier_at = -np.inf
            tracker.identities.drop_directions(name, self._sensor, tracker.time)


def _cell(offset: float) -> int:
    return round(offset / _CELL) % _CELLS


def _cells_in_step(expected: Array, sine: float, *, is_ranged: bool) -> list[tuple[int, int]]:
    """Whether mirrored, and the offset's cell. `expected` has the vehicle's own row, and then the bodies'."""
    (_, own_rate, _, _), *bodies = expected.tolist()
    return [
        (int(sign < 0), _cell(sign * sine - other))
        for sign in (1, -1)
        for other, rate, _, distance in bodies
        if distance > 0 and abs((1 if is_ranged else sign) * own_rate - rate) < _IN_STEP * abs(own_rate)
    ]


@kernel
def _with_moving_tracks(facts: Array, own: int, time: float) -> Array:
    rows, count = np.full(len(facts) + 1, own), 1
    for row in range(len(facts)):
        fact, rows[count] = facts[row], row
        count += fact["role"] == TRACK and fact["has_heading"] > 0 and fact["seen"] > time - _VOTE_PERIOD
    return rows[:count]
