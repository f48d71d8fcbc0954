"""Which track each connected vehicle is.

A vehicle has several hypotheses, each a filter of its own. The first takes only what comes with its id. Each
other is a copy of a track, and goes on taking that track's detections as well. They are weighed by how well
they predict the vehicle's own measurements, so a wrong choice has dragged nothing, and is undone when the two
move apart. When a track is lost its hypothesis carries on, with the bias that it has learned.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.tracker.hypotheses import (
    begin_trials,
    begin_unseen,
    best_trials,
    copy_row,
    copy_track,
    untried,
)
from som_ros.world.tracker.hypothesis_scores import (
    CONVINCED,
    is_decided,
    leave_lost_tracks,
    probabilities_of,
    pruned,
    resolve_competition,
    update_scores,
)
from som_ros.world.tracker.installation import REPORT
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.measurement import INLIER, LOG_LIKELIHOOD, AntennaMeasurement
from som_ros.world.tracker.motion import predict, unseen_for
from som_ros.world.tracker.road import Road, lay_on
from som_ros.world.tracker.state import (
    FREE,
    NONE,
    VX,
    VY,
    Filters,
    Z,
)
from som_ros.world.tracker.update import Observer

_TRIAL_WINDOW, _TRIAL_MEASUREMENTS = (
    0.45,
    8,
)  # s and count of the measurements on which a new hypothesis is tried
_SEARCH_PERIOD, _ACQUISITION_TIME = (
    0.25,
    0.5,
)  # s between searches for tracks, and for which they are made in every frame
_MOST_CANDIDATES = 16  # tracks in one search
_OUTLIERS = 3  # in a row, after which the first hypothesis starts afresh
_LONGEST_REFLECTION, _COASTING = 10.0, 1.0  # s for which a track is trusted over the bearings, and unseen
_ID_SWAP_TIME = 0.5  # s, the same for bearings that seem to come straight
_UNRANGED_SPEED_DEVIATION = (
    20.0  # m/s of deviation, of a vehicle that may be three times nearer than it is put
)
_RANGE_LASTS = 3.0  # s after a fix
# Log odds with each measurement, as a vehicle near a track mostly is that track; more so if it has no fixes.
_TRACK_BONUS, _UNRANGED_TRACK_BONUS = 0.1, 0.35


@dataclass
class Vehicle:
    rows: list[int]  # Its hypotheses. The first takes no detections.
    first_time: float
    recent: list[AntennaMeasurement] = field(default_factory=list)
    measured_at: float = -np.inf
    searched_at: float = -np.inf
    ranged_at: float = -np.inf  # When a measurement last gave its range.
    reflected_since: float = -np.inf  # Since when its bearings have come by a reflection.
    outliers: int = 0
    measurements: int = 0  # measurements since the first hypothesis began
    array: str = ""  # Whose bearings that follows while it has no range. Another's would put it elsewhere.
    array_measured_at: float = -np.inf
    is_unconfirmed: bool = False  # One bearing is all that it has, or a clear link's have left its track.


class Identities:
    def __init__(self, filters: Filters, observer: Callable[[str], Observer]) -> None:
        self._filters, self._observer = filters, observer
        self.vehicles: dict[str, Vehicle] = {}

    def take(self, name: str, measurement: AntennaMeasurement, road: Road) -> float:
        """Gives the chance that the measurement is no outlier."""
        time, observer = measurement.time, self._observer(measurement.sensor)
        if (vehicle := self.vehicles.get(name) or self._admit(name, measurement, road)) is None:
            return 0.0
        if not self._is_followed(vehicle, measurement):
            return self._take_on_tracks(vehicle, measurement, road)
        if self._has_diverged(vehicle, measurement):
            self._start_again(vehicle, measurement, road)
        bank, rows = self._filters.bank, np.array(vehicle.rows)
        if vehicle.measurements == 1 and vehicle.ranged_at == -np.inf:
            bank.covariances[rows[0], [VX, VY], [VX, VY]] += _UNRANGED_SPEED_DEVIATION**2
        predict(bank, rows, road, time)
        fits = measurement.correct(bank, rows, observer)
        if not self._is_reflected(vehicle, measurement, fits[:, INLIER]) and vehicle.recent:
            bonus = _TRACK_BONUS if vehicle.ranged_at > -np.inf else _UNRANGED_TRACK_BONUS
            update_scores(bank.facts, rows, fits[:, LOG_LIKELIHOOD].copy(), bonus)
        vehicle.measured_at, vehicle.measurements = max(vehicle.measured_at, time), vehicle.measurements + 1
        vehicle.ranged_at = max(vehicle.ranged_at, time) if measurement.gives_range else vehicle.ranged_at
        chances = self.probabilities(vehicle)
        if vehicle.ranged_at == -np.inf:
            measurement.hold_range(bank, rows, chances, observer)
            is_left = vehicle.reflected_since > -np.inf and measurement.is_direct
            vehicle.is_unconfirmed = not vehicle.recent or is_left
        else:
            vehicle.is_unconfirmed = False
        if measurement.gives_range or not self.has_range(vehicle, rows[0], time):
            vehicle.outliers = 0 if fits[0, INLIER] > 0.5 else vehicle.outliers + 1
        kept = (
            each for each in vehicle.recent[1 - _TRIAL_MEASUREMENTS :] if each.time > time - _TRIAL_WINDOW
        )
        vehicle.recent = [*kept, measurement]
        inlier_probability = float(chances.dot(fits[:, INLIER]))
        if time - vehicle.first_time < _ACQUISITION_TIME / 2:
            self._search(vehicle, road, time)
        return inlier_probability

    def _admit(self, name: str, measurement: AntennaMeasurement, road: Road) -> Vehicle | None:
        row = int(self._filters.free_rows(1)[0])
        if self._start(row, measurement, road):
            return self.vehicles.setdefault(name, Vehicle([row], measurement.time))
        self._filters.facts["role"][row] = FREE
        return None

    def _is_followed(self, vehicle: Vehicle, measurement: AntennaMeasurement) -> bool:
        """Whether the first hypothesis takes a measurement. Without a range it keeps to one array."""
        if measurement.gives_range or measurement.sensor == REPORT:
            return True
        if (
            measurement.sensor == vehicle.array
            or measurement.time - vehicle.array_measured_at > _TRIAL_WINDOW
        ):
            vehicle.array, vehicle.array_measured_at = measurement.sensor, measurement.time
            return True
        return self.has_range(vehicle, vehicle.rows[0], measurement.time)

    def _take_on_tracks(self, vehicle: Vehicle, measurement: AntennaMeasurement, road: Road) -> float:
        if len(vehicle.rows) == 1:
            return 1.0
        bank, rows, chances = self._filters.bank, np.array(vehicle.rows[1:]), self.probabilities(vehicle)
        predict(bank, rows, road, measurement.time)
        fits = measurement.correct(bank, rows, self._observer(measurement.sensor))
        return float(chances[0] + chances[1:] @ fits[:, INLIER])

    def _start_again(self, vehicle: Vehicle, measurement: AntennaMeasurement, road: Road) -> None:
        vehicle.outliers = vehicle.measurements = 0
        if not measurement.gives_range and self._filters.facts["log_odds"][self.best(vehicle)] > CONVINCED:
            vehicle.reflected_since = measurement.time
        self._start(vehicle.rows[0], measurement, road)

    def _is_reflected(
        self, vehicle: Vehicle, measurement: AntennaMeasurement, inlier_probabilities: Array
    ) -> bool:
        """Bearings that leap off a confirmed association come by a reflection. A wrong track would drift off.

        If they seem to come straight and stay away, the id has passed to another vehicle.
        """
        if abs(measurement.time - vehicle.reflected_since) < (
            _ID_SWAP_TIME if measurement.is_direct else _LONGEST_REFLECTION
        ):
            best = int(self.probabilities(vehicle).argmax())
            unseen = unseen_for(self._filters.facts, vehicle.rows[best], measurement.time)
            if inlier_probabilities[best] < 0.5 and unseen < _COASTING:
                return True
        vehicle.reflected_since = -np.inf
        return False

    def _has_diverged(self, vehicle: Vehicle, measurement: AntennaMeasurement) -> bool:
        """Whether the first hypothesis is better started again."""
        is_lost = vehicle.outliers >= _OUTLIERS
        if self.has_range(vehicle, vehicle.rows[0], measurement.time):
            return measurement.gives_range and is_lost
        return measurement.gives_range or is_lost

    def _start(self, row: int, measurement: AntennaMeasurement, road: Road) -> bool:
        bank, observer = self._filters.bank, self._observer(measurement.sensor)
        spare = int(self._filters.free_rows(1)[0]) if bank.facts["role"][row] != FREE else row
        bank = self._filters.bank
        begin_unseen(bank, spare, road, measurement.time, observer.origin)
        if is_started := measurement.initiate(bank, spare, observer):
            restart(bank, spare, Z, 0.0, lay_on(bank.facts, spare, road, *bank.means[spare, :2]))
        if spare != row:
            if is_started:
                copy_row(bank, spare, row)
            bank.facts["role"][spare] = FREE
        return is_started

    def has_range(self, vehicle: Vehicle, row: int, time: float) -> bool:
        return time - vehicle.ranged_at < _RANGE_LASTS or bool(self._filters.facts["seen"][row] > -np.inf)

    def probabilities(self, vehicle: Vehicle) -> Array:
        return (
            probabilities_of(self._filters.facts, np.array(vehicle.rows))
            if len(vehicle.rows) > 1
            else np.ones(1)
        )

    def best(self, vehicle: Vehicle) -> int:
        return vehicle.rows[self.probabilities(vehicle).argmax() if len(vehicle.rows) > 1 else 0]

    def pin(self, name: str, track: int, time: float) -> None:
        """Give a name to a track that sends nothing."""
        row = int(self._filters.free_rows(1)[0])
        copy_track(self._filters.bank, track, NONE, row)
        self.vehicles[name] = Vehicle([row], time)

    def forget(self, name: str) -> None:
        if vehicle := self.vehicles.pop(name, None):
            self._filters.facts["role"][vehicle.rows] = FREE
            self._filters.facts["track"][vehicle.rows] = NONE

    def drop_directions(self, name: str, sensor: str, time: float) -> None:
        """A sensor's past measurements were wrong. A vehicle that has nothing else starts afresh."""
        if vehicle := self.vehicles.get(name):
            vehicle.recent = [each for each in vehicle.recent if each.sensor != sensor]
            if time - vehicle.ranged_at > _RANGE_LASTS:
                self.forget(name)

    def associate(self, road: Road, time: float, elapsed: float) -> None:
        """Once a frame: drop the hypotheses that have lost, try new ones, and share the tracks out."""
        leave_lost_tracks(self._filters.facts, time, elapsed)
        for vehicle in self.vehicles.values():
            self._prune(vehicle)
            if (
                abs(time - vehicle.searched_at) > _SEARCH_PERIOD
                or time - vehicle.first_time < _ACQUISITION_TIME
            ):
                self._search(vehicle, road, time)
        rows = [row for vehicle in self.vehicles.values() for row in vehicle.rows]
        starts = np.cumsum([0, *(len(vehicle.rows) for vehicle in self.vehicles.values())])
        resolve_competition(self._filters.facts, np.array(rows, np.int64), starts)

    def _prune(self, vehicle: Vehicle) -> None:
        if len(vehicle.rows) > 1:
            vehicle.rows = pruned(self._filters.facts, np.array(vehicle.rows)).tolist()

    def _search(self, vehicle: Vehicle, road: Road, time: float) -> None:
        """Try the tracks near a vehicle on its recent measurements, against a vehicle anywhere."""
        vehicle.searched_at, facts, rows = time, self._filters.facts, np.array(vehicle.rows)
        if (
            not vehicle.recent
            or time - vehicle.recent[-1].time > _TRIAL_WINDOW
            or vehicle.reflected_since > -np.inf
            or is_decided(facts, rows)
        ):
            return
        recent = sorted(vehicle.recent, key=lambda each: (not each.gives_range, -each.time))
        tracks = untried(facts, rows, time)
        tracks = tracks[recent[0].could_be_of(self._filters.bank, tracks, self._observer(recent[0].sensor))]
        tracks = tracks[:_MOST_CANDIDATES]
        if not len(tracks):
            return
        parents = np.array([row for row in vehicle.rows if facts["track"][row] == NONE], np.int64)
        trials = self._filters.free_rows(len(parents) * (len(tracks) + 1))
        bank = self._filters.bank
        begin_trials(bank, parents, tracks, trials)
        scores = sum(
            each.correct(bank, trials, self._observer(each.sensor))[:, LOG_LIKELIHOOD] for each in recent
        )
        vehicle.rows += best_trials(bank, parents, trials, np.asarray(scores)).tolist()
        self._prune(vehicle)
