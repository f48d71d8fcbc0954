"""Which tracked object each stream of CSI belongs to (MMFF-Net's Remark 1 takes this as given)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from som_ros.beam.objects import WINDOW, ObjectTrack, ObjectTracker
from som_ros.beam.sightings import Bearing
from som_ros.core.geometry import Array, Pose
from som_ros.radio.jumps import ALIASES

_LOYALTY = 2.0  # A rival must explain the bearings this much better to take a vehicle over.
_HALF_LENGTH = 2.5  # m
# Aliases land on strangers by chance. An object needs this much more evidence than any other, and than none.
_BEYOND_ALIASES = 5.0
_ALIASES_IN_VIEW = 2
_NO_PERIOD = 8.0  # Over twice as far as any two sines are apart.


def nearest_aliases(bearings: Sequence[Bearing], near: Array, period: float) -> Array:
    """Each bearing's alias that is nearest to (..., bearings) sines.

    Up to half a wavelength there are none, unless the antennas' phases jump.
    """
    sines = np.array([bearing.sine for bearing in bearings])
    if period >= 2 and not any(bearing.is_ambiguous for bearing in bearings):
        return sines
    plain = period if period < 2 else _NO_PERIOD
    periods = np.array([period / ALIASES if bearing.is_ambiguous else plain for bearing in bearings])
    return np.asarray(sines + periods * np.round((near - sines) / periods))


class _Courses:
    """Every track as the sub-6 GHz array would hear it, laid end to end so that one search serves all."""

    def __init__(self, tracks: Sequence[ObjectTrack], csi_array: Pose) -> None:
        sightings = [sighting for track in tracks for sighting in track.sightings]
        offsets = np.array([sighting.point for sighting in sightings]) - csi_array.position
        ranges = np.linalg.norm(offsets, axis=1)
        cuts = [sighting.partial for sighting in sightings]
        self._values = np.array([offsets @ csi_array.matrix[:, 1] / ranges, ranges, cuts])
        self._steps = np.diff(self._values, append=0)
        self._firsts, self._lasts = np.array([(t.sightings[0].time, t.time) for t in tracks]).T[:, :, None]
        self._shifts = 4 * WINDOW * np.arange(len(tracks))[:, None] - self._firsts
        lengths = [len(track.sightings) for track in tracks]
        self._keys = np.array([sighting.time for sighting in sightings]) + np.repeat(self._shifts, lengths)
        self._places = np.arange(len(sightings), dtype=float)

    def at(self, times: Array) -> tuple[Array, Array, Array, Array]:
        """(tracks, times) sines, ranges, shares cut by the image's edge, and gaps to a sighting."""
        keys = np.minimum(np.maximum(times, self._firsts), self._lasts) + self._shifts
        places = np.interp(keys, self._keys, self._places)
        before = places.astype(int)
        sines, ranges, cuts = self._values.take(before, 1) + (places - before) * self._steps.take(before, 1)
        return sines, ranges, cuts, np.abs(self._keys.take((places + 0.5).astype(int)) - self._shifts - times)


class Association:
    """Matches whole histories of bearings, so that vehicles that only cross are not confused."""

    def __init__(self, tracker: ObjectTracker, csi_array: Pose, period: float, deviation: float) -> None:
        """`csi_array` is in the beam array's frame, and sines `period` apart look alike to it.
        `deviation` is from an antenna to its sighting, in m."""
        self._tracker, self._csi_array, self._deviation = tracker, csi_array, deviation
        self._period = period
        self._scores: dict[str, Array] = {}  # Over the tracks, as they were at `_time`.
        self._links: dict[str, int] = {}
        self._time = -np.inf
        self._columns: dict[int, int] = {}  # by track number
        self._courses: _Courses | None = None

    def track_of(self, vehicle_id: str) -> ObjectTrack | None:
        self._follow_tracker()
        column = self._columns.get(self._links.get(vehicle_id, -1))
        return None if column is None else self._tracker.tracks[column]

    def is_taken(self, track: ObjectTrack) -> bool:
        return track.number in self._links.values()

    def strangers(self, now: float) -> list[ObjectTrack]:
        """The moving objects that the sensor is following, and that no CSI explains."""
        taken = set(self._links.values())
        return [
            t for t in self._tracker.tracks if t.number not in taken and now - t.time < 0.15 and t.is_moving
        ]

    def pin(self, vehicle_id: str, track: ObjectTrack) -> None:
        self._scores[vehicle_id], self._links[vehicle_id] = np.zeros(len(self._columns)), track.number

    def place(self, vehicle_id: str, point: Array, deviation: float, now: float) -> None:
        """Tie a vehicle to an object by its broadcast position, but only where no other could be meant."""
        reach, own = 3 * deviation + _HALF_LENGTH, self.track_of(vehicle_id)
        near = [t for t in self._tracker.tracks if np.linalg.norm(t.sightings[-1].point - point) < reach]
        if own in near:
            return
        self.forget(vehicle_id)
        if len(near) == 1 and now - near[0].time < 0.15 and near[0].is_moving and not self.is_taken(near[0]):
            self.pin(vehicle_id, near[0])

    def forget(self, vehicle_id: str) -> None:
        self._scores.pop(vehicle_id, None)
        self._links.pop(vehicle_id, None)

    def update(self, vehicle_id: str, bearings: Sequence[Bearing]) -> None:
        """Weigh one vehicle's fresh bearings, then share the objects out among all vehicles."""
        self._follow_tracker()
        evidence = self._evidence(bearings)
        if bearings[-1].is_ambiguous and self.track_of(vehicle_id) is None:
            evidence -= _BEYOND_ALIASES + np.sort(np.append(np.maximum(evidence, 0), [0, 0]))[-2]
        self._scores[vehicle_id] = evidence
        names, numbers = list(self._scores), list(self._columns)
        scores = np.array(list(self._scores.values()))
        own = np.array([self._columns.get(self._links.get(name, -1), -1) for name in names])
        scores[own >= 0, own[own >= 0]] += _LOYALTY
        rows, columns = linear_sum_assignment(np.maximum(scores, 0), maximize=True)
        pairs = np.array([rows, columns])[:, scores[rows, columns] > 0].tolist()
        self._links = {names[row]: numbers[column] for row, column in zip(*pairs, strict=True)}

    def _follow_tracker(self) -> None:
        """Once a frame, and not for each vehicle: carry the scores over to the tracks that there are now."""
        if self._time == self._tracker.time:
            return
        tracks = self._tracker.tracks
        before = np.array([self._columns.get(track.number, -1) for track in tracks], int)
        self._scores = {name: np.append(scores, 0.0)[before] for name, scores in self._scores.items()}
        self._time, self._columns = self._tracker.time, {t.number: column for column, t in enumerate(tracks)}
        self._courses = _Courses(tracks, self._csi_array) if tracks else None

    def _evidence(self, bearings: Sequence[Bearing]) -> Array:
        """For each object, the log of how much likelier the bearings are if they come from it."""
        if self._courses is None:
            return np.zeros(0)
        times, deviations, ambiguous = np.array([(b.time, b.deviation, b.is_ambiguous) for b in bearings]).T
        seen, ranges, cut, apart = self._courses.at(times)
        metres_per_sine = ranges / np.maximum(1 - seen**2, 0.05)
        spread = np.sqrt((self._deviation + 1.2 * cut) ** 2 + (deviations * metres_per_sine) ** 2)
        misses = ((nearest_aliases(bearings, seen, self._period) - seen) * metres_per_sine / spread) ** 2
        density = np.exp(-0.5 * np.minimum(misses, 100)) / (2.5 * spread)  # Underflow is slow.
        density /= 1 + (_ALIASES_IN_VIEW - 1) * ambiguous
        # Against a bearing anywhere on 15 m of road. Old ones count less, and close ones as one.
        latest = np.maximum.accumulate(np.where(apart < 0.06, times, times[0] - 0.1), axis=1)
        gaps = latest - np.concatenate([np.full((len(latest), 1), times[0] - 0.1), latest[:, :-1]], axis=1)
        return np.asarray(
            np.minimum(gaps / 0.1, 1) * np.log(0.1 + 0.9 * 15 * density) @ np.exp(times - times[-1])
        )
