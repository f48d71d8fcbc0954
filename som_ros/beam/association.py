"""Which tracked object each stream of CSI belongs to (MMFF-Net's Remark 1 takes this as given)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from som_ros.beam.objects import ObjectTrack, ObjectTracker
from som_ros.beam.sightings import Bearing
from som_ros.core.geometry import Array, Pose

_LOYALTY = 2.0  # A rival must explain the bearings this much better to take a vehicle over.
_HALF_LENGTH = 2.5  # m


def nearest_alias(sines: Array, near: Array, period: float) -> Array:
    """Each sine's alias that is nearest to another. Up to half a wavelength there are none."""
    return sines if period >= 2 else np.asarray(sines + period * np.round((near - sines) / period))


class Association:
    """Matches whole histories of bearings, so that vehicles that only cross are not confused."""

    def __init__(self, tracker: ObjectTracker, csi_array: Pose, period: float, deviation: float) -> None:
        """`csi_array` is in the beam array's frame, and sines `period` apart look alike to it.
        `deviation` is from an antenna to its sighting, in m."""
        self._tracker, self._csi_array, self._deviation = tracker, csi_array, deviation
        self._axis, self._period = csi_array.matrix[:, 1], period
        self._scores: dict[str, dict[int, float]] = {}
        self._links: dict[str, int] = {}

    def track_of(self, vehicle_id: str) -> ObjectTrack | None:
        number = self._links.get(vehicle_id)
        return next((track for track in self._tracker.tracks if track.number == number), None)

    def is_taken(self, track: ObjectTrack) -> bool:
        return track.number in self._links.values()

    def has_strangers(self, now: float) -> bool:
        """Whether the sensor is following a moving object that no CSI explains."""
        return any(now - t.time < 0.15 and t.is_moving and not self.is_taken(t) for t in self._tracker.tracks)

    def pin(self, vehicle_id: str, track: ObjectTrack) -> None:
        self._scores[vehicle_id], self._links[vehicle_id] = {track.number: 0.0}, track.number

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
        tracks = self._tracker.tracks
        self._scores[vehicle_id] = {track.number: self._evidence(bearings, track) for track in tracks}
        names = list(self._scores)
        scores = np.zeros((len(names), len(tracks)))
        for row, name in enumerate(names):
            for column, track in enumerate(tracks):
                loyalty = _LOYALTY * (self._links.get(name) == track.number)
                scores[row, column] = self._scores[name].get(track.number, 0.0) + loyalty
        pairs = zip(*linear_sum_assignment(scores.clip(0), maximize=True), strict=True)
        self._links = {names[row]: tracks[column].number for row, column in pairs if scores[row, column] > 0}

    def _evidence(self, bearings: Sequence[Bearing], track: ObjectTrack) -> float:
        """The log of how much likelier the bearings are if they come from this object."""
        times = np.array([sighting.time for sighting in track.sightings])
        samples = np.array([bearing[:3] for bearing in bearings])
        after = np.searchsorted(times, samples[:, 0])
        apart = np.abs(times[np.clip([after - 1, after], 0, len(times) - 1)] - samples[:, 0]).min(axis=0)
        when, sines, deviations = samples[apart < 0.06].T
        if not len(when):
            return 0.0
        offsets = np.array([sighting.point for sighting in track.sightings]) - self._csi_array.position
        ranges = np.linalg.norm(offsets, axis=1)
        seen = np.interp(when, times, offsets @ self._axis / ranges)
        cut = np.interp(when, times, [sighting.partial for sighting in track.sightings])
        metres_per_sine = np.interp(when, times, ranges) / np.maximum(1 - seen**2, 0.05)
        spread = np.sqrt((self._deviation + 1.2 * cut) ** 2 + (deviations * metres_per_sine) ** 2)
        sines = nearest_alias(sines, seen, self._period)
        density = np.exp(-0.5 * ((sines - seen) * metres_per_sine / spread) ** 2) / (2.5 * spread)
        # Against a bearing anywhere on 15 m of road. Old ones count less, and close ones as one.
        weights = np.minimum(np.diff(when, prepend=when[0] - 0.1) / 0.1, 1) * np.exp(when - samples[-1, 0])
        return float(weights @ np.log(0.1 + 0.9 * 15 * density))
