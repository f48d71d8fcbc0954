"""One scene for every link, updated once a scan.

It holds:
- The ground: a height field with nodes 6 m apart.
- A building's wall: an upright rectangle, 4.7 m high or more. It diffracts only where it was seen to end. If
  no ray passed over it, it is taken to go on for 6 m.
- A barrier: the same from 1.7 m high, if it is unbroken for longer than a vehicle.
- A balcony, a gantry, a bridge's side: the same with a bottom, if rays passed beneath it.
- A link's own vehicle: a hull from the site file's `body`, with the roof that its LiDAR sees. An antenna
  under the top stands on a cab or a bonnet.
- Other vehicles, and people: one box each from all scans, with a velocity. Hidden sides get a usual size,
  short of space seen to be empty. Cars have a cabin, and lorries a cab.
- Poles and trunks: round posts, which block and diffract but have no echo.
- Foliage: ellipsoids.
- Decks and tunnel roofs: level faces.
- The rest: upright screens with a bottom and a top. Only flat ones reflect.

Whatever a ray passes through is dropped, and what two other LiDARs have just seen through is not added.
A hidden wall stays, up to the 300 that were seen last. A hidden
mover is kept for 1.2 s, and another hidden thing for 0.6 s plus 20 times as long as it was seen to stand, up
to 256 boxes and 500 shapes. The ray tracer gets the obstacles that are largest and nearest to the links, up
to 360 faces. With `independent_scans`, only scans of one instant make a scene. A stamp that goes back clears
it.
"""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world.cross_check import CrossCheck
from som_ros.world.geometry import NO_TERRAIN, Edges, Faces, Geometry, joined
from som_ros.world.ground import SPAN, fit_terrain, with_ground_points
from som_ros.world.levels import Levels
from som_ros.world.obstacles import Obstacles
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.registration import Registration
from som_ros.world.road_users import Traffic
from som_ros.world.wall_geometry import off_walls, wall_geometry
from som_ros.world.walls import Walls

FRESH_NS = NANOSECONDS // 2  # A scan that is further from a link's time says nothing of where traffic is.
_GROUND_SCANS, _GROUND_SPACING = 6, 10.0  # earlier scans whose ground is kept, and m driven between them
_GROUND_PERIOD_NS = NANOSECONDS // 4  # between fits of the ground, which changes only as more of it is seen
_GROUND_MARGIN = 60.0  # m of terrain that a link needs beyond its ends


class Scene:
    """Without `remember`, scans are not a sequence, and only those of one instant make a scene together."""

    def __init__(self, *, remember: bool = True) -> None:
        self._remember = remember
        self._registration, self._walls, self._obstacles = Registration(), Walls(), Obstacles()
        self._levels = Levels()
        self.scans = self._registration.scans  # Each sensor's last.
        self._earlier_ground: deque[Array] = deque(maxlen=_GROUND_SCANS)
        self._ground_kept_at: dict[str, Array] = {}
        self._terrain, self._ground_ns = NO_TERRAIN, 0
        self._wall_geometry: tuple[Faces, Edges] | None = None  # until the walls or the ground change

    def update(self, features: LidarFeatures) -> None:
        """Register a scan, and add what it shows."""
        if self._starts_afresh(features):
            self._registration.clear()
            self._levels = Levels()
            self._clear()
        scan = self._registration.place(with_ground_points(features))
        has_spoilt_ground = self._check_level(scan)
        if self._registration.has_jumped or has_spoilt_ground:
            self._clear()
            for other in self.scans.values():
                if other is not scan:
                    self._add(other)
        self._add(scan)

    def _check_level(self, scan: PlacedScan) -> bool:
        """Whether the others now outvote a ground level that has already gone into the scene."""
        was_outlier = scan.name in self._levels.outliers
        if scan.is_surveyed:
            self._levels.update(scan)
        return scan.name in self._levels.outliers and not was_outlier and scan.name in self._ground_kept_at

    def _add(self, scan: PlacedScan) -> None:
        if self._is_left_out(scan.name):
            return
        check = CrossCheck(scan, (each for each in self.scans.values() if not self.is_misplaced(each.name)))
        if scan.is_surveyed:
            self._update_ground(scan)
            self._walls.update(scan, self._terrain, check)
            self._wall_geometry = None
        is_loose = off_walls(scan.points, self._walls.rows, scan.view.origin)
        self._obstacles.update(scan, is_loose, self._terrain, check)

    def _is_left_out(self, name: str) -> bool:
        return name in self._levels.outliers or self._registration.is_outvoted(name)

    def _update_ground(self, scan: PlacedScan) -> None:
        origin, is_new = scan.view.origin, scan.name not in self._ground_kept_at
        if math.dist(origin, self._ground_kept_at.setdefault(scan.name, origin)) > _GROUND_SPACING:
            self._ground_kept_at[scan.name] = origin
            self._earlier_ground.append(scan.ground_points)
        is_old = abs(scan.stamp_ns - self._ground_ns) > _GROUND_PERIOD_NS
        if is_new or is_old or not self.covers(scan.antenna[None]):
            self._fit_ground(origin, SPAN)
            self._ground_ns = scan.stamp_ns

    def forget(self, name: str) -> None:
        """A sensor that has gone. The walls that it saw stay."""
        self._ground_kept_at.pop(name, None)
        self._registration.forget(name)
        self._levels.forget(name)
        self._obstacles.forget(name)

    def is_misplaced(self, name: str) -> bool:
        """Whether a sensor's last scan does not fit the others'."""
        return name in self._levels.outliers or (name in self.scans and self.scans[name].disagrees)

    def fresh_scans(self, stamp_ns: int) -> list[PlacedScan]:
        return [scan for scan in self.scans.values() if abs(scan.stamp_ns - stamp_ns) <= FRESH_NS]

    def road_users(self) -> Array:
        """(n, SOLID_COLUMNS), with the links' own vehicles. They are not to be changed."""
        return self._obstacles.road_users

    def traffic(self, stamp_ns: int) -> Traffic:
        """The road users, to be forecast from a time."""
        return self._obstacles.traffic(stamp_ns)

    def road_users_in(self, scan: LidarFeatures) -> Array:
        """The id of the road user that each voxel lies on, or -1. Only a sensor's last scan has any."""
        stamp_ns, owners = self._obstacles.owners.get(scan.vehicle_id, (None, np.zeros(0, np.int64)))
        is_known = stamp_ns == scan.stamp_ns and len(owners) == len(scan.voxels)
        return owners if is_known else np.full(len(scan.voxels), -1)

    def covers(self, antennas: Array) -> bool:
        """Whether the last geometry's ground reaches round (k, 3) antennas."""
        x, y, cell, heights = self._terrain
        half = cell * (len(heights) - 1) / 2
        reach = half - _GROUND_MARGIN
        return all(abs(u - x - half) < reach and abs(v - y - half) < reach for u, v, _ in antennas.tolist())

    def geometry(self, stamp_ns: int, antennas: Array, hulls: Array | None = None) -> Geometry:
        """As it stands at a time. No obstacle holds one of the (k, 3) antennas, of which two are a link's.

        (n, SOLID_COLUMNS) `hulls`, as they stand at that time, replace the scene's own road users.
        """
        if not self.covers(link := antennas[:2]):
            span = max(SPAN, float(np.abs(link[0] - link[1]).max()) + 3 * _GROUND_MARGIN)
            self._fit_ground(link.mean(axis=0), span)
        faces, edges = self._wall_geometry = self._wall_geometry or wall_geometry(
            self._walls.rows, self._terrain
        )
        rest = self._obstacles.geometry(stamp_ns, antennas, hulls)
        return Geometry(joined(faces, rest.faces), joined(edges, rest.edges), rest.crowns, self._terrain)

    def _starts_afresh(self, features: LidarFeatures) -> bool:
        last = self.scans.get(features.vehicle_id)
        if self._remember:
            return last is not None and features.stamp_ns < last.stamp_ns
        apart = (abs(scan.stamp_ns - features.stamp_ns) for scan in self.scans.values())
        return last is not None or max(apart, default=0) > FRESH_NS

    def _clear(self) -> None:
        self._earlier_ground.clear()
        self._ground_kept_at.clear()
        self._walls.clear()
        self._wall_geometry = None
        self._obstacles.clear()

    def _fit_ground(self, centre: Array, span: float) -> None:
        latest = [scan.ground_points for name, scan in self.scans.items() if not self._is_left_out(name)]
        samples = np.concatenate([np.zeros((0, 3)), *self._earlier_ground, *latest])
        self._terrain, self._wall_geometry = fit_terrain(samples, centre, span), None
