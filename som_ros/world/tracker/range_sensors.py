"""A depth camera's or LiDAR's outlines into the tracker, with the road and lines of sight that it shows."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import DepthFeatures, Outlines
from som_ros.world.tracker.outline_frame import OutlineFrame
from som_ros.world.tracker.scene_watch import SceneWatch
from som_ros.world.tracker.tracker import SAME_PLACE, Tracker
from som_ros.world.views import View, share_clear

_CLIPPED = 1.0  # m of deviation of a cuboid's sides, if the image's edge cuts it
_OVER_THE_ANTENNA = 0.3  # m, so that its own roof is not in the way
_OWN_BODY = 4.0  # m before an antenna, within which a return may be from its own vehicle
_FRESH = 0.5  # s


class RangeSensor:
    def __init__(self, tracker: Tracker, sensor: str) -> None:
        self._tracker, self._sensor, self._watch = tracker, sensor, SceneWatch()
        self._origin: Array | None = None
        self._last: OutlineFrame | None = None

    def take(self, time: float, seen: Outlines) -> None:
        tracker, sensor = self._tracker, self._sensor
        if isinstance(seen, DepthFeatures) and np.isnan(seen.origin[0]):  # It has only cuboids.
            mount = tracker.installation.devices[sensor].pose.position
            deviations = np.where(seen.clipped > 0, _CLIPPED, np.nan)
            tracker.update(OutlineFrame.of_cuboids(sensor, time, seen.cuboids, deviations, mount))
            return
        self._follow(seen.origin)
        frame = self._last = OutlineFrame.of(sensor, time, seen)
        if frame.image and (turn := self._watch.turn(time, *frame.image)) is not None:
            tracker.turn_sensor(sensor, turn)
        tracker.survey(sensor, time, np.array(seen.ground_points, float))
        tracker.update(frame)

    def _follow(self, origin: Array) -> None:
        """The sensor is where its front-end says, as TF may have placed it. A change must be said twice."""
        before, self._origin = self._origin, origin
        if before is not None and math.dist(before, origin) > SAME_PLACE:
            mount = self._tracker.installation.devices[self._sensor].pose.position
            if math.dist(mount, origin) > SAME_PLACE:
                raise SomError("its origin has moved")
        self._tracker.place_sensor(self._sensor, origin)

    def share_in_sight(self, time: float, x: float, y: float, z: float) -> float:
        """Of the rays round an antenna, those that got there. NaN if none shows."""
        if not self._last or not self._last.image or abs(time - self._last.time) > _FRESH:
            return np.nan
        observer = self._tracker.installation.observer(self._sensor)
        view = View(observer.origin, observer.axes, *self._last.image)
        return share_clear(view, x, y, z + _OVER_THE_ANTENNA, _OWN_BODY)
