"""LiDAR scans of made-up streets: a road whose height depends on x alone, and boxes."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from helpers import ns

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.lidars import SpinningLidar
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import SensorMount, Terminal
from som_ros.frontends.lidar import LidarFrontend, LidarSettings

REACH = 100.0
LEVEL = ((-500, 0), (500, 0))
HOUSES = (((-90, 9, -40), (90, 12, 50)), ((-90, -14, -40), (90, -11, 50)))


def spinning(rings, lowest, highest, columns=900):
    return SpinningLidar(rings, lowest, highest, columns, REACH).rays(0.3).reshape(-1, 3)


def rosette(count=30_000, half_angle=35):
    """A round field of view that is scanned in no rows, as by Risley prisms."""
    phase = np.arange(count)
    spot = np.radians(half_angle) / 2 * (np.exp(0.01217j * phase) + np.exp(-0.00783j * phase))
    return directions_of(np.column_stack([spot.real, spot.imag]))


SIXTEEN, SIXTY_FOUR, LOOKING_DOWN = spinning(16, -15, 15), spinning(64, -24, 3), spinning(40, -35, 5)


class Street(NamedTuple):
    boxes: tuple = ()  # Each is its lowest corner and its highest.
    profile: tuple = LEVEL  # The road's x and z at each change of grade.

    def road(self, x):
        return np.interp(x, *np.transpose(self.profile))

    def standing(self, x, y, size):
        """With one more box, on the road."""
        low = np.array([x - size[0] / 2, y - size[1] / 2, self.road(x)])
        return self._replace(boxes=(*self.boxes, (low, low + size)))

    def cast(self, origins, rays):
        """How far each ray goes, and the box that it meets, or -1."""
        origins = np.broadcast_to(origins, rays.shape)
        ranges, boxes = np.full(len(rays), np.inf), np.full(len(rays), -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            for (x0, z0), (x1, z1) in pairwise(self.profile):
                grade = (z1 - z0) / (x1 - x0)
                to = (z0 + grade * (origins[:, 0] - x0) - origins[:, 2]) / (rays[:, 2] - grade * rays[:, 0])
                x = origins[:, 0] + to * rays[:, 0]
                ranges = np.where((to > 0) & (x >= x0) & (x <= x1), np.minimum(to, ranges), ranges)
            for index, corners in enumerate(self.boxes):
                crossings = (np.array(corners)[:, None] - origins) / rays
                entry, leaving = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
                is_first = (entry > 0) & (entry < leaving) & (entry < ranges)
                ranges[is_first], boxes[is_first] = entry[is_first], index
        return ranges, boxes


def scan(street, rays, sensor, lost=0.0, speed=0.0):
    """A cloud in the sensor's frame. The sensor moves along x through a sweep of 0.1 s."""
    rng, times = np.random.default_rng(0), np.linspace(0, 0.1, len(rays))
    ranges, _ = street.cast(sensor.position + np.outer(times, [speed, 0, 0]), rays @ sensor.matrix.T)
    is_seen = (ranges < REACH) & (rng.random(len(rays)) >= lost)
    points = rays[is_seen] * rng.normal(ranges[is_seen], 0.02)[:, None]
    return Cloud(stamp_ns=0, points=points, times=times[is_seen] if speed else None)


def features_of(cloud, sensor, speed=0.0, body=None):
    terminal = Terminal(antenna=(0, 0, 0), lidar=SensorMount(position=(0, 0, 0), rpy=(0, 0, 0)), body=body)
    motion = Odometry(stamp_ns=0, frame="map", pose=sensor, linear=speed * sensor.matrix[0])
    return LidarFrontend(terminal, LidarSettings()).step(cloud, motion)


def sensor_at(height, rpy=(0, 0, 0)):
    return Pose.from_rpy((0, 0, height), rpy)


def cast_scan(name, antenna, street, time=0.0, rays=SIXTEEN):
    """The features of a standing LiDAR that is also the antenna, as `helpers.scan` times them."""
    sensor = Pose(np.array(antenna, float))
    features = features_of(scan(street, rays, sensor), sensor)
    return replace(features, vehicle_id=name, stamp_ns=ns(time), mount_accuracy=np.zeros(2))
