"""The tracker: predictor, associator, updater, initiator and deleter, round one bank of filters."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.site import Site
from som_ros.world.tracker.antennas import antenna_of
from som_ros.world.tracker.forecast import Forecast, forecast_of
from som_ros.world.tracker.identities import Identities
from som_ros.world.tracker.installation import BEAM_ARRAY, Installation
from som_ros.world.tracker.knocks import InnovationBiasTest, Knock, turn_columns
from som_ros.world.tracker.measurement import AntennaMeasurement, Detections
from som_ros.world.tracker.motion import STANDING, predict, unseen_for
from som_ros.world.tracker.road import RoadSurvey, lay_on, plane_road
from som_ros.world.tracker.shapes import overlap
from som_ros.world.tracker.state import (
    FREE,
    LENGTH,
    NONE,
    SHARED,
    TRACK,
    VX,
    VY,
    Bank,
    Filters,
    X,
    Y,
)
from som_ros.world.tracker.update import SHIFT, TURN, state_at

MAX_TRACKS = 512  # A busy junction has about 150, with its street furniture.
CONFIRMED = 3  # detections
SAME_PLACE = 0.01  # m, which rounding explains

_SETTLING = 0.09  # s between rounds of identities and of the installation, if no frame comes
_EVIDENCE_PROBABILITY = 0.7  # The chance that a hypothesis needs, for the installation to learn from it.
_ORIENTING = 1.0  # s within which a moving vehicle has a heading, and its evidence allows for the clocks
# rad that are left unknown of a turn: by other sensors, and by a range image
_KNOCKED, _TURN_ERROR = 0.035, 0.01
_LONGEST_FRAME = 0.1  # s between the frames of a usual sensor
_LONGEST_MISS = 0.25  # s that one missed detection counts for
_TENTATIVE_MISSED, _MISSED = 0.15, 0.65  # s in view without a detection
_HIDDEN_MOVING, _HIDDEN_STANDING = 2.5, 60.0  # s out of view
_LATEST = 6.0  # s by which a measurement may be late
_LEAST_NULL_PROBABILITY = 0.3  # that a vehicle is on none of the tracks, while none is confirmed
_MOST_POSITION_DEVIATION = 4.0  # m of deviation of a position
# The weights in a track's quality, which decides between two that overlap.
_PER_SPAN, _FOR_HEADING = 0.4, 0.5  # for each m of its length that was seen, and once it has moved
_PER_NOISE, _MOST_NOISE = 5, 0.4  # against each m of its sensor's range noise, up to so many
_PER_HIT, _MOST_HITS = 0.15, 10  # for each detection, up to so many
_PER_AGE, _RANGE_AGE_SHARE = 3, 0.5  # against each s unseen, and that share of it for each without a range


class Tracker:
    def __init__(self, site: Site) -> None:
        """Times are in s from any zero."""
        rsu = site.need_rsu()
        self.installation = installation = Installation(site)
        self.filters = Filters(len(installation.values), len(installation.devices))
        self.identities = Identities(self.filters, installation.observer)
        pole = np.array(rsu.beam_array.position)
        self.road = plane_road(pole, rsu.road_height, is_exact=installation.is_road_exact)
        self.bank.road_columns[:], self.bank.road_pivot[:] = installation.road_columns, pole[:2]
        self.bank.clock_columns[:] = installation.clock_columns()
        installation.apply_to(self.bank)
        self._surveyor, self._survey, self._survey_reach = "", RoadSurvey(), 0.0
        self.time, self._settled, self.frame_times = -np.inf, -np.inf, dict[str, float]()
        self._bias_test = InnovationBiasTest(installation)
        self.knocked: dict[str, float] = {}  # When each sensor was last found to have moved.

    @property
    def bank(self) -> Bank:
        return self.filters.bank

    def update(self, frame: Detections) -> None:
        """Take one frame. One that is late is applied at its own time."""
        filters, observer = self.filters, self.installation.observer(frame.sensor)
        tracks = filters.rows(TRACK)
        free = filters.free_rows(min(len(frame), max(MAX_TRACKS - len(tracks), 0)))
        bank = filters.bank
        predict(bank, bank.facts["role"].nonzero()[0], self.road, frame.time)
        owners = frame.associate(bank, tracks, observer)
        frame.initiate(bank, owners, free, observer, self.road)
        rows, followed, missed = _detected(bank.facts, owners, observer.number)
        frame.correct(bank, owners, rows, followed, observer)

        period = abs(frame.time - self.frame_times.get(frame.sensor, frame.time))
        bank.facts["missed"][missed[frame.in_view(bank, missed, observer)]] += min(period, _LONGEST_MISS)
        self.frame_times[frame.sensor] = frame.time
        self._advance(frame.time)
        lag = self.time - frame.time + period - 2 * _LONGEST_FRAME
        bank.facts["lag"][rows[bank.facts["seen"][rows] <= frame.time]] = min(max(lag, 0.0), _LATEST)
        _delete(bank, filters.rows(TRACK), self.time)
        if self.time - self._settled > _SETTLING or (bank.facts["hits"][rows] == 1).any():
            self._settle()

    def update_vehicle(self, name: str, measurement: AntennaMeasurement) -> float:
        """Take a connected vehicle's measurement. Gives the chance that it is no outlier."""
        inlier_probability = self.identities.take(name, measurement, self.road)
        self._advance(measurement.time)
        if self.time - self._settled > _SETTLING + _LONGEST_FRAME * bool(self.frame_times):
            _delete(self.bank, self.filters.rows(TRACK), self.time)
            self._settle()
        return inlier_probability

    def _advance(self, time: float) -> None:
        """Nothing comes so late, so then the present was that of a clock which ran ahead."""
        if time < self.time - _LATEST:
            self.time, self._settled = time, -np.inf
        self.time = max(self.time, time)

    def forecast(self, name: str, time: float, array: str = BEAM_ARRAY) -> Forecast:
        vehicle, observer = self.identities.vehicles[name], self.installation.observer(array)
        chances = self.identities.probabilities(vehicle)
        if vehicle.is_unconfirmed and chances[0] < _LEAST_NULL_PROBABILITY:
            chances = np.append(
                _LEAST_NULL_PROBABILITY, (1 - _LEAST_NULL_PROBABILITY) * chances[1:] / chances[1:].sum()
            )
        found = forecast_of(self.bank, np.array(vehicle.rows), chances, time, observer, self.baseline(name))
        return found._replace(has_range=self.identities.has_range(vehicle, found.row, time))

    def baseline(self, name: str) -> float:
        """m from the millimetre-wave array to the one whose bearings a vehicle follows."""
        devices, followed_array = (
            self.installation.devices,
            self.identities.vehicles[name].array or BEAM_ARRAY,
        )
        return math.dist(*(devices[each].pose.position.tolist() for each in (followed_array, BEAM_ARRAY)))

    def antenna(self, name: str, time: float) -> tuple[float, float, float] | None:
        """Where a vehicle's is, if more than its direction is known."""
        vehicle = self.identities.vehicles.get(name)
        if vehicle and self.identities.has_range(vehicle, row := self.identities.best(vehicle), time):
            return _antenna_at(self.bank, row, time)
        return None

    def recalibrate(
        self, knock: Knock, *, was_followed: bool, is_news: bool = True, deviation: float = _KNOCKED
    ) -> None:
        """Learn some parameters afresh. Filters that followed the sensor's error move with the change."""
        self.installation.reopen(knock.columns, knock.changes, deviation)
        if not was_followed:
            self.bank.sensitivities[:, :, knock.columns] = 0
        self.bank.evidence[:] = 0
        self._bias_test.clear()
        self.installation.apply_to(self.bank)
        if is_news:
            self.knocked |= dict.fromkeys(self.installation.housed_with(knock.sensor), self.time)

    def turn_sensor(self, sensor: str, turn: Array) -> None:
        """A range sensor has seen itself move: its rays are where they were, once given this (3, 3) turn."""
        for name in self.installation.housed_with(sensor):
            self.installation.knocks[name] = self.installation.knocks.get(name, np.eye(3)) @ turn
        knock = Knock(sensor, turn_columns(self.installation, sensor), np.zeros(3))
        self.recalibrate(knock, was_followed=False, deviation=_TURN_ERROR)

    def place_sensor(self, sensor: str, origin: Array) -> None:
        """Give a range sensor another stated place. The ground that it showed from the old one is dropped."""
        mount = self.installation.devices[sensor].pose.position
        if sensor == self._surveyor and math.dist(mount, origin) > SAME_PLACE:
            self._survey = RoadSurvey()
        self.installation.place(sensor, origin)

    def survey(self, sensor: str, time: float, samples: Array) -> None:
        """Take (n, 3) samples of the ground, from a sensor's stated place. The farthest-seeing is kept."""
        device, reach = self.installation.devices[sensor], float(np.abs(samples).max(initial=0.0))
        if sensor != self._surveyor and reach > 2 * self._survey_reach:
            self._surveyor, self._survey = sensor, RoadSurvey()
        samples = (
            samples @ self.installation.knocks[sensor].T if sensor in self.installation.knocks else samples
        )
        if sensor == self._surveyor and (road := self._survey.add(time, samples, device.pose.position)):
            self.road, self._survey_reach, bank = road, reach, self.bank
            bank.road_columns[:] = device.columns[[SHIFT + 2, TURN, TURN + 1]]
            bank.road_pivot[:] = device.pose.position[:2]
            for row in bank.facts["role"].nonzero()[0].tolist():
                lay_on(bank.facts, row, road, bank.means[row, X], bank.means[row, Y])

    def _settle(self) -> None:
        if self._settled > -np.inf and self.installation.drift(self.time - self._settled):
            self.installation.apply_to(self.bank)
        elapsed, self._settled = min(self.time - self._settled, 1.0), self.time
        self.identities.associate(self.road, self.time, elapsed)
        bank, contributors = self.bank, [SHARED]
        for vehicle in self.identities.vehicles.values():
            chances = self.identities.probabilities(vehicle)
            row = vehicle.rows[chances.argmax()]
            is_ready = bank.facts["has_heading"][row] or self.time - vehicle.first_time > _ORIENTING
            if (
                is_ready
                and chances.max() > _EVIDENCE_PROBABILITY
                and self.identities.has_range(vehicle, row, self.time)
            ):
                contributors.append(row)
        evidence = bank.evidence[contributors].sum(axis=0)
        bank.evidence[contributors] = 0
        has_traffic = _has_traffic(bank)
        if evidence.any():
            self.installation.learn(evidence, elapsed, has_traffic=has_traffic)
            self.installation.apply_to(bank)
            if knock := self._bias_test.add(evidence, elapsed):
                self.recalibrate(knock, was_followed=True)


@kernel
def _antenna_at(bank: Bank, row: int, time: float) -> tuple[float, float, float]:
    return antenna_of(state_at(bank, row, time))


@kernel
def _has_traffic(bank: Bank) -> bool:
    for row in range(len(bank.facts)):
        is_moving = math.hypot(bank.means[row, VX], bank.means[row, VY]) > STANDING
        if is_moving and bank.facts[row]["role"] != FREE and bank.facts[row]["has_heading"]:
            return True
    return False


@kernel
def _detected(facts: Array, owners: Array, sensor: int) -> tuple[Array, Array, Array]:
    """The rows that take detections and whose, the tracks first; and the sensor's missed tracks."""
    is_detected = np.zeros(len(facts), np.bool_)
    for owner in owners:
        is_detected[max(owner, SHARED)] = owner != NONE
    rows = np.empty(len(facts), np.int64)
    followed, missed = np.empty_like(rows), np.empty_like(rows)
    count = misses = 0
    for turn in range(2):
        for row in range(len(facts)):
            fact = facts[row]
            track = row if fact["role"] == TRACK else fact["track"] if fact["role"] != FREE else NONE
            if track != NONE and (track != row) == turn and is_detected[track]:
                rows[count], followed[count], count = row, track, count + 1
            elif track == row and not turn and fact["sensor"] == sensor:
                missed[misses], misses = row, misses + 1
    return rows[:count], followed[:count], missed[:misses]


@bare_kernel
def _delete(bank: Bank, tracks: Array, time: float) -> None:
    """Those that have gone, and of two in one place the one that is the less well known."""
    facts, means = bank.facts, bank.means
    for row in tracks:
        fact, is_confirmed = facts[row], facts[row]["hits"] >= CONFIRMED
        stands = is_confirmed and math.hypot(means[row, VX], means[row, VY]) < STANDING
        unseen, variance = (
            unseen_for(facts, row, time),
            max(bank.covariances[row, X, X], bank.covariances[row, Y, Y]),
        )
        is_uncertain = variance > _MOST_POSITION_DEVIATION**2 and unseen > _LONGEST_FRAME
        is_gone = fact["missed"] > (_MISSED if is_confirmed else _TENTATIVE_MISSED)
        if is_gone or is_uncertain or unseen > (_HIDDEN_STANDING if stands else _HIDDEN_MOVING):
            fact["role"] = FREE
    for index in range(len(tracks)):
        for other in tracks[:index]:
            row = tracks[index]
            x, y = means[row, X] - means[other, X], means[row, Y] - means[other, Y]
            if 4 * (x * x + y * y) > (means[row, LENGTH] + means[other, LENGTH]) ** 2:
                continue
            if facts[row]["role"] == TRACK and facts[other]["role"] == TRACK:
                is_stronger = _quality(bank, row, time) > _quality(bank, other, time)
                winner, loser = (row, other) if is_stronger else (other, row)
                if overlap(means[winner], means[loser]):
                    facts[loser]["role"] = FREE
    for row in range(len(facts)):
        if facts[row]["track"] != NONE and facts[facts[row]["track"]]["role"] != TRACK:
            facts[row]["track"] = NONE


@kernel
def _quality(bank: Bank, row: int, time: float) -> float:
    """Higher for a track that is measured by range, seen lately and often, and large."""
    fact = bank.facts[row]
    lately = min(time - fact["seen"], 1.0) + _RANGE_AGE_SHARE * min(time - fact["ranged"], 1.0)
    return float(
        _PER_SPAN * fact["span"]
        - _PER_NOISE * min(fact["range_noise"], _MOST_NOISE)
        + _PER_HIT * min(fact["hits"], _MOST_HITS)
        - _PER_AGE * lately
        + _FOR_HEADING * fact["has_heading"]
    )
