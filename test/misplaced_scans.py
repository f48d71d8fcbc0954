"""Features of scans of boxes, from LiDARs whose mounts and odometry are stated wrongly."""

from dataclasses import dataclass, field

import numpy as np
from cast_scans import ranges

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import Terminal
from som_ros.frontends.lidar import LidarFrontend, LidarSettings

# Four corners of a junction with staggered fronts, and a building behind two of them.
JUNCTION = (
    ((10, 11, 0), (34, 40, 14)),
    ((-37, 13, 0), (-12, 40, 11)),
    ((-31, -40, 0), (-9, -12, 16)),
    ((13, -40, 0), (39, -10, 9)),
    ((42, 8, 0), (70, 40, 12)),
    ((-70, -40, 0), (-39, -8, 12)),
)
CANYON = ((-900, 12, 0), (900, 30, 14)), ((-900, -30, 0), (900, -11, 14))
ANTENNA = np.array([-1.0, 0.2, 1.6])
_RAYS = directions_of(np.radians(np.mgrid[0.1:360:0.5, -24:15:20j].reshape(2, -1).T))


def error(x=0.0, y=0.0, z=0.0, roll=0.0, pitch=0.0, yaw=0.0):
    """In m and degrees."""
    return Pose.from_rpy((x, y, z), np.radians([roll, pitch, yaw]))


@dataclass
class Lidar:
    """On a car, or without a body on a pole. It drives along its own x axis."""

    name: str
    start: Pose
    height: float = 1.9
    speed: float = 0.0
    mount_error: Pose = field(default_factory=Pose)
    drift: Pose = field(default_factory=Pose)
    accuracy: tuple = (0.0, 0.0)
    has_body: bool = True

    def pose(self, time=0.0):
        return self.start @ error(x=self.speed * time)

    def sensor(self, time=0.0):
        return self.pose(time) @ error(z=self.height)

    def scan(self, boxes, time=0.0):
        true, stamp_ns = self.sensor(time), round(1e9 * time)
        reach = ranges(true.position, _RAYS @ true.matrix.T, boxes)
        reach += np.random.default_rng([stamp_ns, *self.name.encode()]).normal(0, 0.02, len(reach))
        mount = error(z=self.height) @ self.mount_error
        lidar = {"position": mount.position.tolist(), "rpy": mount.rotation.as_euler("xyz").tolist()}
        lidar |= {"position_accuracy": self.accuracy[0], "rpy_accuracy": self.accuracy[1]}
        body = {"body": {"center": [0, 0, 0.75], "size": [4.4, 1.8, 1.5]}} if self.has_body else {}
        terminal = Terminal.model_validate({"antenna": ANTENNA.tolist(), "lidar": lidar, **body})
        cloud = Cloud(stamp_ns=stamp_ns, points=(_RAYS * reach[:, None])[np.isfinite(reach)])
        stated, velocity = self.pose(time) @ self.drift, np.array([self.speed, 0, 0])
        motion = Odometry(stamp_ns=stamp_ns, frame="map", pose=stated, linear=velocity)
        return LidarFrontend(terminal, LidarSettings(vehicle=self.name)).step(cloud, motion)

    def misplacement(self, placed):
        """The motion from the true world to the one that a placed scan shows."""
        true = self.sensor(placed.stamp_ns / 1e9)
        turn = placed.view.axes @ true.matrix.T
        return turn, placed.view.origin - turn @ true.position
