"""The default beam predictor with one more sensor: a radar that sends its targets as a point cloud.

List it in the site file as `detections: {radar: {position: [...], rpy: [...]}}`. Then:
PYTHONPATH=examples som run rsu --site pole.yaml --scheme radar:WithRadar
"""

import numpy as np

from som_ros.beam.traced import Traced
from som_ros.core.geometry import Array
from som_ros.core.messages import Stamped
from som_ros.core.sensors import Cloud
from som_ros.world.tracker.points import PointDetections

NOISE = np.array([0.25, 0.02])  # m of range and rad of azimuth, from the radar's data sheet


def range_and_azimuth(points: Array) -> Array:
    return np.column_stack([np.linalg.norm(points, axis=1), np.arctan2(points[:, 1], points[:, 0])])


class RadarTargets(PointDetections):
    def expected(self, points: Array, velocities: Array) -> Array:
        return range_and_azimuth(points)

    def places(self) -> Array:
        ranges, azimuths = self.values.T
        return np.column_stack([ranges * np.cos(azimuths), ranges * np.sin(azimuths), 0 * ranges])


class WithRadar(Traced):
    inputs = {"radar/points": Cloud}

    def sense(self, sensor: str, message: Stamped) -> None:
        if isinstance(message, Cloud) and (mount := self.rsu.all_sensors["radar"].mount):
            time = self.time_of(message.stamp_ns, "radar")
            self.tracker.update(
                RadarTargets("radar", time, mount.pose, range_and_azimuth(message.points), NOISE)
            )
        else:
            super().sense(sensor, message)
