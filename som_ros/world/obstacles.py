"""All that is no wall and no ground: the links' own vehicles, other road users, and static things."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.world.cross_check import CrossCheck
from som_ros.world.cuboid_fit import MAX_SHAPES
from som_ros.world.geometry import Geometry, Terrain
from som_ros.world.outlines import Returns
from som_ros.world.own_vehicles import own_solid
from som_ros.world.placed_scan import PlacedScan
from som_ros.world.rays import ring_step
from som_ros.world.road_users import RoadUsers, Traffic
from som_ros.world.segments import BOTTOM, X0, X1, Y0, Y1
from som_ros.world.solid_geometry import solid_geometry
from som_ros.world.solids import (
    HEADROOM,
    ID,
    LENGTH,
    SEEN,
    SOLID_COLUMNS,
    TALLEST_VEHICLE,
    TIME,
    X,
    Y,
    holds,
    is_overdue,
    move_on,
)
from som_ros.world.static_shapes import fit_shapes
from som_ros.world.statics import Statics
from som_ros.world.terrain import height_at

GIVEN_IDS = 2**44  # is added to the ids of hulls that are not the scene's own

_LOWEST = 0.15  # m over the ground, under which a return is a kerb's
_OWN_MARGIN = 0.35  # m round a known vehicle in which others' returns are from it
_FARTHEST = 1e4  # m from a LiDAR, beyond which no message can put a return
_SHORTEST_WALL = 2.5  # m
_LONGEST_STEP = 4.0  # m that a vehicle drives between two scans, at 144 km/h
_IDS_A_SCAN = 2 * MAX_SHAPES


class Obstacles:
    def __init__(self) -> None:
        self._next_id = 0
        self.clear()

    def clear(self) -> None:
        self._road_users, self._statics = RoadUsers(), Statics()
        self._own: dict[str, Array] = {}
        self._start_ns: int | None = None
        self._hulls: Array | None = None  # until the next scan
        self.owners: dict[str, tuple[int, Array]] = {}  # A sensor's last stamp, and its points' road users.

    def forget(self, name: str) -> None:
        """A vehicle that no longer says where it is. Others' scans will show it."""
        self._own.pop(name, None)
        self.owners.pop(name, None)
        self._hulls = None

    def update(self, scan: PlacedScan, is_loose: Array, terrain: Terrain, check: CrossCheck) -> None:
        """`is_loose` marks the scan's points that are no wall's."""
        self._start_ns = scan.stamp_ns if self._start_ns is None else self._start_ns
        time, self._hulls = self._time(scan.stamp_ns), None
        first_id, self._next_id = self._next_id, self._next_id + _IDS_A_SCAN
        self._update_own(scan, time, first_id, check)
        if not len(scan.points) and not len(scan.view.elevations):
            return
        if not terrain.heights.size:
            lowest = scan.points[:, 2].min(initial=scan.view.origin[2])
            terrain = Terrain(0.0, 0.0, 1.0, np.full((2, 2), lowest - 2 * _LOWEST))
        own = self._own_solids()
        kept, places, owners = _free_returns(scan.points, is_loose, scan.view.origin, terrain, own, time)
        returns = Returns(scan.points.take(kept, 0), places, scan.view, scan.voxel_size, ring_step(scan.view))
        owners[kept] = taken = self._road_users.update(time, returns, terrain, own, first_id + 1, check)
        self.owners[scan.name] = scan.stamp_ns, owners
        if scan.is_surveyed:
            rest = np.flatnonzero(taken < 0)
            returns = returns._replace(points=returns.points.take(rest, 0), places=places.take(rest, 0))
            shapes = fit_shapes(returns, scan.labels[kept[rest]], _are_walls(scan.segments, terrain))
            self._statics.add(time, shapes[~check.refutes_solids(shapes)], first_id + MAX_SHAPES)
        hulls = np.concatenate([own, self._road_users.rows[:, :SOLID_COLUMNS]])
        self._statics.check(time, scan.view, terrain, hulls)

    def _update_own(self, scan: PlacedScan, time: float, new_id: int, check: CrossCheck) -> None:
        """The vehicle or the mast that a scan says it is on."""
        last = self._own.pop(scan.name, None)
        if (solid := own_solid(scan, time, last)) is None:
            return
        has_leapt = last is None or math.hypot(solid[X] - last[X], solid[Y] - last[Y]) > _LONGEST_STEP
        if not ((has_leapt or scan.is_surveyed) and check.refutes_solids(solid[None])[0]):
            solid[ID] = new_id if last is None else last[ID]
            self._own[scan.name] = solid

    @property
    def road_users(self) -> Array:
        """As solids, each at its own time. The links' own vehicles come first."""
        if self._hulls is None:
            self._hulls = np.concatenate([self._own_solids(), self._road_users.rows[:, :SOLID_COLUMNS]])
        return self._hulls

    def traffic(self, stamp_ns: int) -> Traffic:
        return Traffic(self._time(stamp_ns), self.road_users, tuple(self._own), *self._road_users.filters)

    def geometry(self, stamp_ns: int, antennas: Array, hulls: Array | None = None) -> Geometry:
        """As `Scene.geometry`."""
        solids = np.concatenate([self.road_users if hulls is None else hulls, self._statics.rows])
        time = self._time(stamp_ns)
        if hulls is not None:
            solids[: len(hulls), ID] += GIVEN_IDS
            solids[: len(hulls), [TIME, SEEN]] = time
        return solid_geometry(solids, time, np.array(antennas, float, order="C").reshape(-1, 3))

    def _time(self, stamp_ns: int) -> float:
        return 0.0 if self._start_ns is None else (stamp_ns - self._start_ns) / NANOSECONDS

    def _own_solids(self) -> Array:
        return np.array(list(self._own.values())).reshape(-1, SOLID_COLUMNS)


@kernel
def _are_walls(segments: Array, terrain: Terrain) -> Array:
    """Which segments stand on the ground, and so are no flat side of a crown."""
    are_walls = np.empty(len(segments), np.bool_)
    for index in range(len(segments)):
        segment = segments[index]
        length = math.hypot(segment[X1] - segment[X0], segment[Y1] - segment[Y0])
        clearance = segment[BOTTOM] - height_at(terrain, segment[X0], segment[Y0])
        are_walls[index] = length > _SHORTEST_WALL and clearance < HEADROOM
    return are_walls


@kernel
def _free_returns(
    points: Array, is_loose: Array, origin: Array, terrain: Terrain, own: Array, time: float
) -> tuple[Array, Array, Array]:
    """The loose points that are off the ground and on no known vehicle, their places, and all points' hulls.

    The vehicles are moved to the time, or out of the way if they have been silent for too long.
    """
    for index in range(len(own)):
        solid = own[index]
        move_on(solid, time)
        solid[X] += np.inf if is_overdue(solid, time) else 0.0
    kept, places, count = np.empty(len(points), np.int64), np.empty((len(points), 3)), 0
    owners = np.full(len(points), -1)
    for point in range(len(points)):
        if not is_loose[point]:
            continue
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        height = z - height_at(terrain, x, y)
        is_free = _LOWEST < height < np.inf and abs(x - origin[0]) + abs(y - origin[1]) < _FARTHEST
        for hull in range(len(own) if height < 2 * TALLEST_VEHICLE else 0):
            is_near = abs(own[hull, X] - x) + abs(own[hull, Y] - y) < own[hull, LENGTH] + 1
            if is_near and holds(own[hull], x, y, z, _OWN_MARGIN):
                is_free, owners[point] = False, own[hull, ID]
        if is_free:
            places[count, 0], places[count, 1], places[count, 2] = x - origin[0], y - origin[1], height
            kept[count], count = point, count + 1
    return kept[:count], places[:count], owners
