"""The whole course of each vehicle that a camera saw drive by."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from som_ros.beam.objects import ObjectTracker
from som_ros.beam.sightings import Sighting, camera_sightings, depth_sightings
from som_ros.core.geometry import NANOSECONDS, Array, Pose, unit
from som_ros.core.messages import CameraFeatures, DepthFeatures
from som_ros.core.site import Rsu

_SHORTEST = 4.0  # m; the sightings of a parked car wander less
_LONGEST_GAP = 0.25  # s between the two sightings that place a vehicle


class Pass(NamedTuple):
    times: Array  # s
    points: Array  # (n, 3) in the site's frame

    def covers(self, times: Array) -> Array:
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        start, end = self.times[after - 1], self.times[after]
        return np.asarray((start <= times) & (times <= end) & (end - start < _LONGEST_GAP))

    def at(self, times: Array) -> Array:
        return np.column_stack([np.interp(times, self.times, axis) for axis in self.points.T])

    def headings(self, times: Array) -> Array:
        return unit((self.at(times + 1.0) - self.at(times - 1.0)) * [1, 1, 0])


def find_passes(frames: Iterable[CameraFeatures | DepthFeatures], rsu: Rsu) -> list[Pass]:
    """From one sensor's valid frames. A vehicle that the image's edge cuts is followed, but not placed."""
    tracker, origin = ObjectTracker(0.5, np.array([0, 0, 1.0])), Pose()
    tracks: dict[int, list[Sighting]] = defaultdict(list)
    for frame in frames:
        time = frame.stamp_ns / NANOSECONDS
        if time <= tracker.time:
            continue
        if isinstance(frame, DepthFeatures):
            tracker.update(time, depth_sightings(frame, time, origin))
        elif rsu.camera:
            tracker.update(time, camera_sightings(frame, time, origin, rsu.camera.pose, rsu.road_height))
        for track in tracker.tracks:
            if track.time == time and not track.sightings[-1].partial:
                tracks[track.number].append(track.sightings[-1])
    found = (Pass(np.array([s.time for s in t]), np.array([s.point for s in t])) for t in tracks.values())
    return [
        one for one in found if len(one.times) > 3 and np.ptp(one.points[:, :2], axis=0).max() > _SHORTEST
    ]
