"""Obstacles in a street that is walled in, from LiDARs whose rays are cast on boxes and balls.

The street runs along x. The site's frame is turned and far from it, as a map's is.
"""

from dataclasses import dataclass

import numpy as np
from cast_scans import ranges

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.sensors import Cloud, Odometry
from som_ros.core.site import Terminal
from som_ros.frontends.lidar import LidarFrontend, LidarSettings
from som_ros.propagation.tracer import Tracer
from som_ros.world.geometry import Geometry
from som_ros.world.scene import Scene
from som_ros.world.solid_geometry import FIRST_ID

STREET = (
    ((-70, 16, 0), (70, 30, 25)),
    ((-70, -30, 0), (70, -16, 25)),
    ((62, -30, 0), (70, 30, 25)),
    ((-70, -30, 0), (-50, 30, 25)),
)
MAP = Pose.from_rpy((690_000, 5_330_000, 500), (0, 0, 0.4))
_RAYS = directions_of(np.radians(np.mgrid[0.1:360:0.4, -24:15:32j].reshape(2, -1).T))
_EXACT = {"rpy": [0, 0, 0], "position_accuracy": 0, "rpy_accuracy": 0}


def box(x, y, length, width, top, bottom=0.0):
    return (x - length / 2, y - width / 2, bottom), (x + length / 2, y + width / 2, top)


def bus(x, y):
    return [box(x, y, 11, 2.5, 3.2, 0.3)]


def car(x, y, roof=(-1.2, 0.5)):
    """A body and a cabin. Its front is towards x."""
    return [box(x, y, 4.4, 1.8, 0.95, 0.2), box(x + sum(roof) / 2, y, roof[1] - roof[0], 1.5, 1.5, 0.9)]


def _to_ball(origin, centre, radius, depth, rng):
    """Ranges to a crown, into which rays go by a mean of `depth` m."""
    along = _RAYS @ (centre - origin)
    with np.errstate(invalid="ignore"):
        half = np.sqrt(radius**2 - np.sum((centre - origin) ** 2) + along**2)
    inside = rng.exponential(depth, len(along))
    return np.where((along > 0) & (inside < 2 * half), along - half + inside, np.nan)


@dataclass
class Sensor:
    name: str = "a"
    x: float = 0.0
    y: float = 0.0
    height: float = 1.9
    antenna: tuple | None = None  # From its foot; by default at the LiDAR.
    size: tuple | None = None  # Of its body.
    speed: float = 0.0

    def scan(self, boxes, time=0.0, balls=()):
        foot, stamp_ns = np.array([self.x + self.speed * time, self.y, 0]), round(1e9 * time)
        origin, rng = foot + (0, 0, self.height), np.random.default_rng(stamp_ns)
        reach = ranges(origin, _RAYS, [*STREET, *boxes])
        for ball in balls:
            reach = np.fmin(reach, _to_ball(origin, *ball, rng))
        points = (_RAYS * (reach + rng.normal(0, 0.02, len(reach)))[:, None])[np.isfinite(reach)]
        body = {"body": {"center": [0, 0, self.size[2] / 2], "size": self.size}} if self.size else {}
        lidar = {"position": [0, 0, self.height], **_EXACT}
        terminal = Terminal.model_validate(
            {"antenna": self.antenna or lidar["position"], "lidar": lidar, **body}
        )
        velocity = np.array([self.speed, 0, 0])
        motion = Odometry(stamp_ns=stamp_ns, frame="map", pose=MAP @ Pose(foot), linear=velocity)
        frontend = LidarFrontend(terminal, LidarSettings(vehicle=self.name))
        return frontend.step(Cloud(stamp_ns=stamp_ns, points=points), motion)


def _in_street(part, middles):
    """Without the walls, and the scraps of them that were not fitted."""
    x, y, _ = MAP.to_local(middles).T
    is_kept = (part.ids >= FIRST_ID) & (np.abs(y) < 15) & (x > -49) & (x < 61)
    return type(part)(*(values[is_kept] for values in part))


class Seen:
    """The obstacles that some scans show. Its methods take and give the street's coordinates."""

    def __init__(self, *scans, time=None, antennas=()):
        self.scene = Scene()
        for scan in scans:
            self.scene.update(scan)
        stamp_ns = scans[-1].stamp_ns if time is None else round(1e9 * time)
        places = [*MAP.apply(np.reshape(antennas, (-1, 3))), *(s.antenna for s in self.scene.scans.values())]
        whole = self.scene.geometry(stamp_ns, np.array(places * 2))
        self.faces = _in_street(whole.faces, whole.faces.corners.mean(axis=1))
        self.edges = _in_street(whole.edges, whole.edges.ends.mean(axis=1))
        self.crowns = _in_street(whole.crowns, whole.crowns.cuboids[:, :3])
        self.tracer = Tracer(Geometry(self.faces, self.edges, self.crowns), 28e9)
        self.corners = MAP.to_local(self.faces.corners.reshape(-1, 3)).reshape(-1, 4, 3)

    def blocks(self, start, end):
        return bool(self.tracer.is_cut(*MAP.apply(np.array([start, end], float)))[0])

    def foliage(self, start, end):
        return self.tracer.foliage(*MAP.apply(np.array([start, end], float)))[0]

    def paths(self, start, end):
        return self.tracer.paths(*MAP.apply(np.array([start, end], float)))

    def near(self, x, y, along, across):
        """Which faces have their middles in a rectangle."""
        return (np.abs(self.corners[..., :2].mean(axis=1) - (x, y)) < (along, across)).all(axis=1)

    def bounds(self, faces):
        corners = self.corners[faces].reshape(-1, 3)
        return np.array([corners.min(axis=0), corners.max(axis=0)])
