"""Whether a running unit's sensors still agree, or one of them has been knocked."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.beam.disagreement import Disagreement
from som_ros.beam.scheme import SENSORS, Estimate
from som_ros.beam.sightings import Bearing, Sighting
from som_ros.core.geometry import Array, Pose

# The most that a sound unit shows for one vehicle.
_BEARING_MISSES = 0.8, 0.5  # m from the camera's and the depth camera's sighting
_REPORT_MISS = 0.015  # rad, beyond two of the prediction's deviations
_WIDEST = 0.65  # The sine beyond which an error in range looks like one in bearing.


class AlignmentWatch:
    def __init__(self, csi_array: Pose, axis: Array) -> None:
        """`csi_array` is in the beam array's frame, and `axis` is the beam array's in the site's."""
        self._csi_array, self._axis = csi_array, axis
        self._cameras, self._reports = (Disagreement(), Disagreement()), Disagreement()

    @property
    def doubt(self) -> str:
        cameras = [name for name, one in zip(SENSORS[1:], self._cameras, strict=True) if one.is_lasting]
        faults = [f"the CSI's bearings are steadily offset from {' and '.join(cameras)}"] if cameras else []
        faults += ["beam reports are steadily offset from the predictions"] * self._reports.is_lasting
        return f"needs calibrating with `som calibrate`: {', and '.join(faults)}" if faults else ""

    def compare_bearings(
        self,
        vehicle_id: str,
        now: float,
        bearings: Sequence[Bearing],
        sightings: Sequence[Sequence[Sighting]],
    ) -> None:
        """`sightings` are the camera's and the depth camera's."""
        for watch, stream, most in zip(self._cameras, sightings, _BEARING_MISSES, strict=True):
            if len(stream) < 3 or not watch.is_due(vehicle_id, now) or now - stream[-1].time > 0.25:
                continue
            bearing = next(
                (b for b in reversed(bearings) if stream[0].time < b.time <= stream[-1].time), None
            )
            if bearing is None:
                continue
            index = next(i for i, sighting in enumerate(stream) if sighting.time >= bearing.time)
            before, after = stream[index - 1], stream[index]
            share = (bearing.time - before.time) / (after.time - before.time)
            point = self._csi_array.to_local(before.point + share * (after.point - before.point))
            reach, moved = float(np.linalg.norm(point)), stream[-1].point[1] - stream[0].point[1]
            sine = point[1] / reach
            # A standing vehicle does not show which way it faces.
            if abs(sine) < _WIDEST and abs(moved) > 0.5 and not before.partial and not after.partial:
                miss = (bearing.sine - sine) * reach / (1 - sine**2)
                watch.add(vehicle_id, now, miss / most, leftwards=bool(moved > 0))

    def compare_reports(self, vehicle_id: str, now: float, predicted: Estimate, reported: float) -> None:
        """`reported` is the angle after the reports have corrected it."""
        if self._reports.is_due(vehicle_id, now):
            miss = (reported - predicted.angle) / (_REPORT_MISS + 2 * predicted.angle_std)
            self._reports.add(vehicle_id, now, miss, leftwards=bool(predicted.velocity @ self._axis > 0))

    def forget(self, vehicle_id: str) -> None:
        for watch in *self._cameras, self._reports:
            watch.forget(vehicle_id)
