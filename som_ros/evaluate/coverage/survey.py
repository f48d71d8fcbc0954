"""What a whole recording shows of a place: its ground, what stands there, and its traffic over time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures, Outlines
from som_ros.core.site import Site
from som_ros.evaluate.coverage.pole_sensor import PoleSensor
from som_ros.evaluate.coverage.scans import Scan
from som_ros.world import solids
from som_ros.world.geometry import Terrain
from som_ros.world.ground import SPAN, fit_terrain
from som_ros.world.scene import FRESH_NS, Scene
from som_ros.world.views import View

MAX_SNAPSHOTS = 1200  # A longer recording is sampled more sparsely. Each keeps 14 kB for each sensor.

_PERIOD_NS = NANOSECONDS // 10  # between snapshots at first: a sweep of most LiDARs
_GONE_NS = 2 * NANOSECONDS  # of silence after which a sensor is forgotten, as by the channel model
_GROUND_BIN = 1.0  # m along each side of the squares in which ground samples are averaged
_BINS = round(SPAN / _GROUND_BIN)


class Observation(NamedTuple):
    hulls: Array  # (n, SOLID_COLUMNS) of the road users, parked or not. Their ids hold within one source.
    views: list[View]  # in which any other would have shown


class Snapshot(NamedTuple):
    time_ns: int
    in_scene: Observation  # from all sensors, of which a pole's come only twice a second
    tracked: dict[str, Observation]  # by each sensor of a pole that is working


class Survey(NamedTuple):
    scene: Scene  # as the last scan left it
    snapshots: list[Snapshot]  # evenly spread
    ground: Array  # (n, 3) where the ground was seen
    terrain: Terrain
    carriers: frozenset[int]  # The scene's ids of the road users that carry a sensor.
    sensors: tuple[str, ...]

    @property
    def duration(self) -> float:
        """In s."""
        return (self.snapshots[-1].time_ns - self.snapshots[0].time_ns) / NANOSECONDS


def survey_of(site: Site, scans: Iterable[Scan], centre: Array) -> Survey:
    """Of the square of SPAN round a centre. Scans from outside it would only crowd out its walls."""
    surveyor = _Surveyor(site, centre)
    for scan in scans:
        if np.abs(scan.seen.origin[:2] - centre[:2]).max() <= SPAN / 2:
            surveyor.take(scan)
    return surveyor.survey()


class _Surveyor:
    def __init__(self, site: Site, centre: Array) -> None:
        self._site, self._centre, self._scene = site, centre, Scene()
        self._poles: dict[str, PoleSensor] = {}
        self._heard_ns: dict[str, int] = {}  # by the recorder's clock, of the sensors in the scene
        self._used: dict[str, None] = {}
        self._carriers: set[int] = set()
        self._ground_sums = np.zeros((_BINS, _BINS, 4))  # x, y, z and the count
        self._snapshots: list[Snapshot] = []
        self._period_ns, self._due_ns = _PERIOD_NS, 0

    def take(self, scan: Scan) -> None:
        name, time_ns, seen = scan
        if isinstance(seen, Outlines):
            if name not in self._poles:
                self._poles[name] = PoleSensor(self._site, name)
            self._poles[name].track(seen, time_ns)
        else:
            self._update_scene(name, time_ns, seen)
        if self._used and time_ns >= self._due_ns:
            is_on_time = time_ns < self._due_ns + self._period_ns
            self._due_ns = self._due_ns + self._period_ns if is_on_time else time_ns + self._period_ns // 2
            self._take_snapshot(time_ns)

    def survey(self) -> Survey:
        if not len(sums := self._ground_sums[self._ground_sums[..., 3] > 0]):
            raise SomError(f"no scan shows any ground within {SPAN / 2:g} m of the mount")
        terrain = fit_terrain(ground := sums[:, :3] / sums[:, 3:], self._centre)
        for snapshot in self._snapshots:
            for name, (hulls, views) in snapshot.tracked.items():
                hulls, view = self._poles[name].placed(hulls, views[0], terrain)
                snapshot.tracked[name] = Observation(hulls, [view])
        return Survey(
            self._scene,
            self._snapshots,
            ground,
            terrain,
            frozenset(self._carriers),
            tuple(sorted(self._used)),
        )

    def _update_scene(self, name: str, time_ns: int, features: LidarFeatures) -> None:
        scene, self._heard_ns[name] = self._scene, time_ns
        for gone in [each for each, heard_ns in self._heard_ns.items() if time_ns - heard_ns > _GONE_NS]:
            scene.forget(gone)
            del self._heard_ns[gone]
        scene.update(features)
        if scene.is_misplaced(name):
            return
        self._used[name], samples = None, scene.scans[name].ground_points
        bins = np.floor((samples[:, :2] - self._centre[:2]) / _GROUND_BIN + _BINS / 2).astype(int)
        inside = ((bins >= 0) & (bins < _BINS)).all(axis=1)
        np.add.at(self._ground_sums, tuple(bins[inside].T), np.insert(samples[inside], 3, 1, axis=1))
        if name in self._poles and features.ranges.size:
            self._poles[name].register(features, scene.scans[name].view)

    def _take_snapshot(self, time_ns: int) -> None:
        scene, hulls = self._scene, hulls_in(self._scene)
        self._carriers |= _carriers(scene, hulls)
        views = [
            scan.view
            for name, scan in scene.scans.items()
            if time_ns - self._heard_ns[name] <= FRESH_NS and not scene.is_misplaced(name)
        ]
        tracked = {
            name: Observation(pole.hulls_at(time_ns), [pole.view])
            for name, pole in self._poles.items()
            if pole.view and pole.silence_ns(time_ns) <= FRESH_NS and not scene.is_misplaced(name)
        }
        self._snapshots.append(Snapshot(time_ns, Observation(hulls, views), tracked))
        if len(self._snapshots) > MAX_SNAPSHOTS:
            self._snapshots = self._snapshots[::2]
            self._due_ns, self._period_ns = self._due_ns + self._period_ns, 2 * self._period_ns


def hulls_in(scene: Scene) -> Array:
    """(n, SOLID_COLUMNS) a copy of its road users, all at the time of the newest."""
    rows = scene.road_users()
    hulls = rows[rows[:, solids.SHAPE] == solids.Shape.HULL]
    time = float(hulls[:, solids.TIME].max(initial=-math.inf))
    for hull in hulls:
        solids.move_on(hull, time)
    return np.asarray(hulls)


def _carriers(scene: Scene, hulls: Array) -> set[int]:
    bodies = np.reshape([scan.body for scan in scene.scans.values()], (-1, 1, 7))
    apart = np.hypot(hulls[:, solids.X] - bodies[..., 0], hulls[:, solids.Y] - bodies[..., 1])
    return set(hulls[(apart < bodies[..., 4] / 2).any(axis=0), solids.ID].astype(int).tolist())
