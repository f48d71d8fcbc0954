"""Which track each connected vehicle is.

A vehicle has several hypotheses, each a filter of its own. The first takes only what comes with its id. Each
other is a copy of a track, and goes on taking that track's detections as well. They are weighed by how well they
predict the vehicle's own measurements, so a wrong choice is undone as soon as the two move apart, and has
dragged nothing. When a track is lost its hypothesis carries on, with the bias that it has learned.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.tracker.antennas import ANYWHERE
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.measurement import AntennaMeasurement
from som_ros.world.tracker.motion import STANDING, clear, predict, restart
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.shapes import (
    ANTENNA_AHEAD_SHARES,
    ANTENNA_LEFT_SHARE,
    ANTENNA_UP_DEVIATIONS,
    CAR,
    MAST,
    TYPICAL,
)
from som_ros.world.tracker.state import (
    ANTENNA_AHEAD,
    ANTENNA_LEFT,
    ANTENNA_UP,
    BIAS_X,
    FREE,
    HEIGHT,
    HYPOTHESIS,
    LENGTH,
    NONE,
    SINE_ERROR,
    TRACK,
    VX,
    VY,
    WIDTH,
    YAW,
    Bank,
    Filters,
    X,
    Y,
    Z,
)
from som_ros.world.tracker.update import Observer

_RECENT, _MOST_RECENT = 0.45, 8  # s and count of the measurements on which a new hypothesis is tried
_RETRY, _NEWCOMER = 0.25, 0.5  # s between searches for tracks, and for which they are made in every frame
_LOST = 0.5  # s unseen, after which a hypothesis leaves its track
_MOST_CANDIDATES, _MOST_HYPOTHESES = 8, 5
_OUTLIERS = 3  # in a row, after which the first hypothesis starts afresh
_LONGEST_DETOUR, _COASTING = 10.0, 1.0  # s for which a track is trusted over the bearings, and unseen
_RANGE_LASTS = 3.0  # s after a fix
_USUAL_ROOF, _ROOF_DEVIATION = 1.75, 0.5  # m; cars' are 1.4 to 1.8, and a bus's over 3

# Natural logarithms of odds.
_HOPELESS, CONVINCED, _SETTLED, _OUTDONE = -4.0, 4.5, 6.0, 9.0
_FOR_A_TRACK, _FOR_A_RANGE = (
    0.1,
    0.35,
)  # with each measurement, as most vehicles that are near a track are that track
_MOST_FROM_MOTION, _PER_METRE, _WHILE_STANDING = 8.0, 0.4, 1.0  # Things that stand agree whoever they are.
_MOVING_ALIKE, _TOO_SMALL = 1.5, -4.0
_MOST_WHEN_LOST, _FADING = 3.0, 0.1  # and what that loses in a second


@dataclass
class Vehicle:
    rows: list[int]  # Its hypotheses. The first takes no detections.
    first_time: float
    recent: list[AntennaMeasurement] = field(default_factory=list)
    heard: float = -np.inf
    searched: float = -np.inf
    ranged: float = -np.inf  # When a measurement last gave its range.
    detoured: float = -np.inf  # Since when its bearings have come by a reflection.
    outliers: int = 0


class Identities:
    def __init__(self, filters: Filters, observer: Callable[[str], Observer]) -> None:
        self._filters, self._observer = filters, observer
        self.vehicles: dict[str, Vehicle] = {}

    def take(self, name: str, measurement: AntennaMeasurement, road: Road) -> float:
        """Gives the chance that the measurement is no outlier."""
        time, vehicle = measurement.time, self.vehicles.get(name)
        if vehicle is None:
            row = int(self._filters.free_rows(1)[0])
            if not self._start(row, measurement, road):
                self._filters.facts["role"][row] = FREE
                return 0.0
            vehicle = self.vehicles[name] = Vehicle([row], time)
        elif self._has_strayed(vehicle, measurement):
            vehicle.outliers = 0
            if (
                not measurement.gives_range
                and self._filters.facts["log_odds"][self.best(vehicle)] > CONVINCED
            ):
                vehicle.detoured = time
            self._start(vehicle.rows[0], measurement, road)
        bank, rows = self._filters.bank, np.array(vehicle.rows)
        predict(bank, rows, road, time)
        fits = measurement.correct(bank, rows, self._observer(measurement.sensor))
        is_detoured = self._is_detoured(vehicle, fits[:, 1], time)
        if vehicle.recent and not is_detoured:
            _weigh(
                bank.facts,
                rows,
                fits[:, 0].copy(),
                _FOR_A_TRACK if vehicle.ranged > -np.inf else _FOR_A_RANGE,
            )
        vehicle.heard = max(vehicle.heard, time)
        vehicle.ranged = max(vehicle.ranged, time) if measurement.gives_range else vehicle.ranged
        is_unranged = not self.has_range(vehicle, vehicle.rows[0], time)
        if is_unranged and vehicle.ranged == -np.inf:
            measurement.hold_range(bank, rows, self.chances(vehicle), self._observer(measurement.sensor))
        if measurement.gives_range or is_unranged:
            vehicle.outliers = 0 if fits[0, 1] > 0.5 else vehicle.outliers + 1
        vehicle.recent = [
            *(m for m in vehicle.recent[1 - _MOST_RECENT :] if m.time > time - _RECENT),
            measurement,
        ]
        certainty = float(self.chances(vehicle) @ fits[:, 1])
        if time - vehicle.first_time < _NEWCOMER / 2:
            self._search(vehicle, road, time)
        return certainty

    def _is_detoured(self, vehicle: Vehicle, certainties: Array, time: float) -> bool:
        """Bearings that leap away from a well-proven track come by a reflection. A wrong track would drift off."""
        if abs(time - vehicle.detoured) < _LONGEST_DETOUR:
            best = int(self.chances(vehicle).argmax())
            if certainties[best] < 0.5 and time - self._filters.facts["seen"][vehicle.rows[best]] < _COASTING:
                return True
        vehicle.detoured = -np.inf
        return False

    def _has_strayed(self, vehicle: Vehicle, measurement: AntennaMeasurement) -> bool:
        """Whether the first hypothesis is better started again."""
        is_lost = vehicle.outliers >= _OUTLIERS
        if self.has_range(vehicle, vehicle.rows[0], measurement.time):
            return measurement.gives_range and is_lost
        return measurement.gives_range or is_lost

    def _start(self, row: int, measurement: AntennaMeasurement, road: Road) -> bool:
        bank, observer = self._filters.bank, self._observer(measurement.sensor)
        spare = int(self._filters.free_rows(1)[0]) if bank.facts["role"][row] != FREE else row
        bank = self._filters.bank
        _begin_unseen(bank, spare, road, measurement.time, observer.origin)
        if is_started := measurement.initiate(bank, spare, observer):
            restart(bank, spare, Z, 0.0, lay_on(bank.facts, spare, road, *bank.means[spare, :2]))
        if spare != row:
            if is_started:
                _copy(bank, spare, row)
            bank.facts["role"][spare] = FREE
        return is_started

    def has_range(self, vehicle: Vehicle, row: int, time: float) -> bool:
        return time - vehicle.ranged < _RANGE_LASTS or bool(self._filters.facts["seen"][row] > -np.inf)

    def chances(self, vehicle: Vehicle) -> Array:
        return _chances(self._filters.facts, np.array(vehicle.rows))

    def best(self, vehicle: Vehicle) -> int:
        return vehicle.rows[int(self.chances(vehicle).argmax())]

    def pin(self, name: str, track: int, time: float) -> None:
        """Give a name to a track that sends nothing."""
        row = int(self._filters.free_rows(1)[0])
        _graft(self._filters.bank, track, NONE, row)
        self.vehicles[name] = Vehicle([row], time)

    def forget(self, name: str) -> None:
        if vehicle := self.vehicles.pop(name, None):
            self._filters.facts["role"][vehicle.rows] = FREE
            self._filters.facts["track"][vehicle.rows] = NONE

    def drop_directions(self, name: str, sensor: str, time: float) -> None:
        """A sensor's past measurements were wrong. A vehicle that has nothing else starts afresh."""
        if vehicle := self.vehicles.get(name):
            vehicle.recent = [each for each in vehicle.recent if each.sensor != sensor]
            if time - vehicle.ranged > _RANGE_LASTS:
                self.forget(name)

    def associate(self, road: Road, time: float, elapsed: float) -> None:
        """Once a frame: drop the hypotheses that have lost, try new ones, and share the tracks out."""
        _leave_lost_tracks(self._filters.facts, time, elapsed)
        for vehicle in self.vehicles.values():
            self._prune(vehicle)
            if abs(time - vehicle.searched) > _RETRY or time - vehicle.first_time < _NEWCOMER:
                self._search(vehicle, road, time)
        rows = [row for vehicle in self.vehicles.values() for row in vehicle.rows]
        starts = np.cumsum([0, *(len(vehicle.rows) for vehicle in self.vehicles.values())])
        _share_out(self._filters.facts, np.array(rows, np.int64), starts)

    def _prune(self, vehicle: Vehicle) -> None:
        if len(vehicle.rows) > 1:
            vehicle.rows = _pruned(self._filters.facts, np.array(vehicle.rows)).tolist()

    def _search(self, vehicle: Vehicle, road: Road, time: float) -> None:
        """Try the tracks near a vehicle on its recent measurements, against the same for a vehicle anywhere."""
        vehicle.searched, facts, rows = time, self._filters.facts, np.array(vehicle.rows)
        if (
            not vehicle.recent
            or time - vehicle.recent[-1].time > _RECENT
            or vehicle.detoured > -np.inf
            or _is_settled(facts, rows)
        ):
            return
        recent = sorted(vehicle.recent, key=lambda each: (not each.gives_range, -each.time))
        tracks = _untried(facts, rows, time)
        tracks = tracks[recent[0].could_be_of(self._filters.bank, tracks, self._observer(recent[0].sensor))]
        tracks = tracks[: _MOST_CANDIDATES * 2]
        if not len(tracks):
            return
        parents = np.array([row for row in vehicle.rows if facts["track"][row] == NONE], np.int64)
        trials = self._filters.free_rows(len(parents) * (len(tracks) + 1))
        bank = self._filters.bank
        _begin_trials(bank, parents, tracks, trials)
        scores = sum(each.correct(bank, trials, self._observer(each.sensor))[:, 0] for each in recent)
        vehicle.rows += _best_trials(bank, parents, trials, np.asarray(scores)).tolist()
        self._prune(vehicle)


@kernel
def _begin_unseen(bank: Bank, row: int, road: Road, time: float, near: Array) -> None:
    clear(bank, row, HYPOTHESIS, time)
    lay_on(bank.facts, row, road, near[0], near[1])
    bank.means[row, X], bank.means[row, Y] = near[0], near[1]
    bank.means[row, LENGTH], bank.means[row, WIDTH], bank.means[row, ANTENNA_UP] = (
        TYPICAL[CAR][0],
        TYPICAL[CAR][1],
        MAST,
    )
    restart(bank, row, HEIGHT, _USUAL_ROOF, _ROOF_DEVIATION)
    restart(bank, row, YAW, 0.0, 1.0)


@kernel
def _copy(bank: Bank, source: int, row: int) -> None:
    own_id = bank.facts[row]["id"]
    bank.facts[row] = bank.facts[source]
    bank.facts[row]["id"], bank.facts[row]["role"] = own_id, HYPOTHESIS
    bank.evidence[row] = 0.0
    for vectors in bank.means, bank.heard, bank.gains:
        copy_into(vectors[row], vectors[source])
    for matrices in bank.covariances, bank.sensitivities:
        copy_into(matrices[row].ravel(), matrices[source].ravel())


@kernel
def _inherit_bias(bank: Bank, parent: int, row: int) -> None:
    """Only one that has been seen has learned any."""
    is_learned = parent != NONE and bank.facts[parent]["seen"] > -np.inf
    bank.facts[row]["bias_deviation"] = bank.facts[parent]["bias_deviation"] if is_learned else 0.0
    bank.facts[row]["sine_deviation"] = 0.0
    restart(bank, row, SINE_ERROR, 0.0, 0.0)
    for state in BIAS_X, BIAS_X + 1:
        restart(bank, row, state, 0.0, 0.0)
        if is_learned:
            bank.means[row, state] = bank.means[parent, state]
            bank.covariances[row, state, state] = bank.covariances[parent, state, state]
            copy_into(bank.sensitivities[row, state], bank.sensitivities[parent, state])


@kernel
def _graft(bank: Bank, track: int, parent: int, row: int) -> None:
    """Make a row a copy of a track, with an antenna somewhere on its roof."""
    _copy(bank, track, row)
    fact, mean = bank.facts[row], bank.means[row]
    fact["track"], fact["id"], fact["travelled"] = track, bank.facts[track]["id"], 0.0
    length = np.sqrt(mean[LENGTH] ** 2 + bank.covariances[row, LENGTH, LENGTH])
    restart(
        bank, row, ANTENNA_AHEAD, 0.0, np.hypot(ANTENNA_AHEAD_SHARES[fact["kind"]] * length, fact["slack"][0])
    )
    restart(bank, row, ANTENNA_LEFT, 0.0, np.hypot(ANTENNA_LEFT_SHARE * mean[WIDTH], fact["slack"][1]))
    restart(bank, row, ANTENNA_UP, MAST, ANTENNA_UP_DEVIATIONS[fact["kind"]])
    _inherit_bias(bank, parent, row)


@kernel
def _begin_trials(bank: Bank, parents: Array, tracks: Array, trials: Array) -> None:
    """For each parent: itself but for its place, which is forgotten, and then itself on each track."""
    for index in range(len(trials)):
        parent, which, row = parents[index // (len(tracks) + 1)], index % (len(tracks) + 1), trials[index]
        if which:
            _graft(bank, tracks[which - 1], parent, row)
            continue
        _copy(bank, parent, row)
        _inherit_bias(bank, parent, row)
        for axis in X, Y:
            restart(bank, row, axis, bank.means[row, axis], ANYWHERE)


@kernel
def _best_trials(bank: Bank, parents: Array, trials: Array, scores: Array) -> Array:
    """For each track, the trial of the parent that gives it the best odds. The others are freed."""
    width, facts = len(trials) // len(parents), bank.facts
    best = trials[1:width].copy()
    for index in range(len(trials)):
        fact, which, mean = facts[trials[index]], index % width, bank.means[trials[index]]
        fact["role"] = FREE
        if which:
            odds = facts[parents[index // width]]["log_odds"] + scores[index] - scores[index - which]
            odds += _TOO_SMALL * (fact["kind"] < CAR)
            odds += _MOVING_ALIKE * (fact["has_heading"] and np.hypot(mean[VX], mean[VY]) > 4 * STANDING)
            fact["log_odds"], fact["ceiling"] = odds, odds + _WHILE_STANDING
            best[which - 1] = trials[index] if odds >= facts[best[which - 1]]["log_odds"] else best[which - 1]
    for row in best:
        facts[row]["role"] = HYPOTHESIS
    for row in trials:
        facts[row]["track"] = NONE if facts[row]["role"] == FREE else facts[row]["track"]
    return best


@kernel
def _untried(facts: Array, rows: Array, time: float) -> Array:
    """The tracks that are being seen, and that none of a vehicle's hypotheses follows."""
    is_open = np.empty(len(facts), np.bool_)
    for row in range(len(facts)):
        is_open[row] = facts[row]["role"] == TRACK and time - facts[row]["seen"] < _LOST / 2
    for row in rows:
        is_open[max(facts[row]["track"], 0)] = False
    return is_open.nonzero()[0]


@kernel
def _is_settled(facts: Array, rows: Array) -> bool:
    for row in rows:
        if facts[row]["track"] != NONE and facts[row]["log_odds"] - facts[row]["rivalry"] > _SETTLED:
            return True
    return False


@kernel
def _weigh(facts: Array, rows: Array, log_likelihoods: Array, bonus: float) -> None:
    """The leader is held to what its motion can prove, and those that trail it keep their distance."""
    excess = 0.0
    for index in range(1, len(rows)):
        fact = facts[rows[index]]
        fact["log_odds"] += log_likelihoods[index] - log_likelihoods[0] + bonus * (fact["track"] != NONE)
        most = fact["ceiling"] + min(_PER_METRE * fact["travelled"], _MOST_FROM_MOTION)
        most = min(most, _OUTDONE + 3) if fact["track"] != NONE else min(fact["ceiling"], _MOST_WHEN_LOST)
        if fact["track"] == NONE:
            fact["log_odds"] = min(fact["log_odds"], most)
        excess = max(excess, fact["log_odds"] - most)
    for row in rows[1:]:
        if facts[row]["track"] != NONE:
            facts[row]["log_odds"] -= excess


@kernel
def _leave_lost_tracks(facts: Array, time: float, elapsed: float) -> None:
    for row in range(len(facts)):
        fact = facts[row]
        if fact["role"] != HYPOTHESIS:
            continue
        if fact["track"] != NONE and (facts[fact["track"]]["role"] != TRACK or time - fact["seen"] > _LOST):
            fact["track"] = NONE
        if fact["track"] == NONE and fact["seen"] > -np.inf:
            fact["log_odds"], fact["rivalry"] = min(fact["log_odds"] - fact["rivalry"], _MOST_WHEN_LOST), 0.0
            fact["ceiling"] = max(
                min(max(fact["ceiling"], fact["log_odds"]), _MOST_WHEN_LOST) - _FADING * elapsed,
                _WHILE_STANDING,
            )


@kernel
def _pruned(facts: Array, rows: Array) -> Array:
    """The first, the best that has lost its track, and the best few on tracks. The others are freed."""
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = facts[rows[index]]["log_odds"]
    least, kept, count, has_lost = max(odds.max() - _OUTDONE, _HOPELESS), rows.copy(), 1, False
    odds[0] = -np.inf
    for _ in range(len(rows) - 1):
        index = odds.argmax()
        fact = facts[rows[index]]
        is_lost = fact["track"] == NONE
        if odds[index] > least and count < _MOST_HYPOTHESES and not (is_lost and has_lost):
            kept[count], count, has_lost = rows[index], count + 1, has_lost or is_lost
        else:
            fact["role"], fact["track"] = FREE, NONE
        odds[index] = -np.inf
    return kept[:count]


@kernel
def _chances(facts: Array, rows: Array) -> Array:
    odds = np.empty(len(rows))
    for index in range(len(rows)):
        odds[index] = np.exp(facts[rows[index]]["log_odds"] - facts[rows[index]]["rivalry"])
    return odds / odds.sum()


@kernel
def _share_out(facts: Array, rows: Array, starts: Array) -> None:
    """A track is one vehicle at most. Belief propagation gives what that costs each claim (Williams and Lau, 2014)."""
    claims, totals = np.zeros(len(rows)), np.zeros(len(facts))
    for _ in range(5):
        totals[:] = 0
        for vehicle in range(len(starts) - 1):
            own = rows[starts[vehicle] : starts[vehicle + 1]]
            chances = _chances(facts, own)
            for index in range(len(own)):
                fact = facts[own[index]]
                claim = chances[index] / max(1 - chances[index], 1e-9) * np.exp(fact["rivalry"])
                claims[starts[vehicle] + index] = claim
                totals[max(fact["track"], 0)] += claim
        for index in range(len(rows)):
            fact = facts[rows[index]]
            rivals = max(totals[max(fact["track"], 0)] - claims[index], 0.0)
            fact["rivalry"] = np.log1p(rivals) if fact["track"] != NONE else 0.0
