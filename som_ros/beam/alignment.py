"""Whether a running unit's sensors still agree, or one of them has been knocked."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

import numpy as np

from som_ros.beam.association import Association, nearest_aliases
from som_ros.beam.disagreement import Disagreement
from som_ros.beam.scheme import SENSORS, Estimate
from som_ros.beam.sightings import Bearing, Sighting
from som_ros.core.geometry import Array, Pose

# The most that a sound unit shows for one vehicle.
_BEARING_MISSES = 1.0, 0.5  # m from the camera's and the depth camera's sighting
_REPORT_MISS = 0.015  # rad, beyond two of the prediction's deviations
_FARTHEST, _STEADY = 2.5, 0.2  # m; a miss, and its scatter
_LEAST_MOVE = 1.0  # m; a standing vehicle does not show which way it faces
_FRESH = 0.25  # s
_WIDEST = 0.65  # The sine beyond which an error in range looks like one in bearing.


class AlignmentWatch:
    def __init__(self, csi_array: Pose, period: float, axis: Array) -> None:
        """The first two are as for `Association`. `axis` is the beam array's, in the site's frame."""
        self._csi_array, self._period, self._axis = csi_array, period, axis
        self._cameras, self._reports = (Disagreement(), Disagreement()), Disagreement()

    @property
    def doubt(self) -> str:
        cameras = [name for name, one in zip(SENSORS[1:], self._cameras, strict=True) if one.is_lasting]
        faults = [f"the CSI's bearings are steadily offset from {' and '.join(cameras)}"] if cameras else []
        faults += ["beam reports are steadily offset from the predictions"] * self._reports.is_lasting
        return f"needs calibrating with `som calibrate`: {', and '.join(faults)}" if faults else ""

    def compare_bearings(
        self, vehicle_id: str, now: float, bearings: Sequence[Bearing], associations: Sequence[Association]
    ) -> None:
        """`associations` are the camera's and the depth camera's."""
        for watch, association, most in zip(self._cameras, associations, _BEARING_MISSES, strict=True):
            if now - bearings[-1].time > _FRESH or not watch.takes_turn(vehicle_id, now):
                continue
            # A large offset breaks the tie to a track, so any free one that keeps step will do.
            own = association.track_of(vehicle_id)
            tracks = [own] if own else association.strangers(now)
            found = [(t, self._miss(bearings, t.sightings)) for t in tracks if now - t.time < _FRESH]
            if len(found := [(track, miss) for track, miss in found if abs(miss) < _FARTHEST]) == 1:
                track, miss = found[0]
                leftwards = track.sightings[-1].point[1] > track.sightings[0].point[1]
                watch.add(vehicle_id, miss / most, leftwards=bool(leftwards))

    def _miss(self, bearings: Sequence[Bearing], sightings: Sequence[Sighting]) -> float:
        """In m to the left of the sightings. NaN unless it is steady while the vehicle moves in full view."""
        whole = [sighting for sighting in sightings if not sighting.partial]
        heard = [bearing for bearing in bearings if whole and whole[0].time <= bearing.time <= whole[-1].time]
        if len(heard) < 3 or abs(whole[-1].point[1] - whole[0].point[1]) < _LEAST_MOVE:
            return np.nan
        times, when = [bearing.time for bearing in heard], [sighting.time for sighting in whole]
        points = self._csi_array.to_local(np.array([sighting.point for sighting in whole]))
        along, across = (
            np.interp(times, when, v) for v in (points[:, 1], np.hypot(points[:, 0], points[:, 2]))
        )
        ranges = np.hypot(along, across)
        if abs((seen := along / ranges)[-1]) > _WIDEST:
            return np.nan
        misses = ((nearest_aliases(heard, seen, self._period) - seen) * ranges**3 / across**2).tolist()
        typical = median(misses)
        return float(typical) if median(abs(miss - typical) for miss in misses) < _STEADY else np.nan

    def compare_reports(self, vehicle_id: str, now: float, predicted: Estimate, reported: float) -> None:
        """`reported` is the angle after the reports have corrected it."""
        if self._reports.takes_turn(vehicle_id, now):
            miss = (reported - predicted.angle) / (_REPORT_MISS + 2 * predicted.angle_std)
            self._reports.add(vehicle_id, miss, leftwards=bool(predicted.velocity @ self._axis > 0))

    def forget(self, vehicle_id: str) -> None:
        for watch in *self._cameras, self._reports:
            watch.forget(vehicle_id)
