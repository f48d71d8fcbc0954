"""What a whole recording shows of a place: its ground, what stands there, and its traffic over time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures
from som_ros.world import solids
from som_ros.world.geometry import Terrain
from som_ros.world.ground import SPAN, fit_terrain
from som_ros.world.scene import Scene
from som_ros.world.views import View

MAX_MOMENTS = 600  # A longer recording is sampled more sparsely. Each keeps 14 kB for each sensor.

_PERIOD_NS = NANOSECONDS // 10  # between moments at first: a sweep of most LiDARs
_GONE_NS = 2 * NANOSECONDS  # of silence after which a sensor is forgotten, as by the channel model
_GROUND_BIN = 1.0  # m along each side of the squares in which ground samples are averaged
_BINS = round(SPAN / _GROUND_BIN)


class Moment(NamedTuple):
    stamp_ns: int
    hulls: Array  # (n, SOLID_COLUMNS) of the road users, parked or not
    views: list[View]  # of the scans that are fresh


class Survey(NamedTuple):
    scene: Scene  # as the last scan left it
    moments: list[Moment]  # evenly spread
    ground: Array  # (n, 3) where the ground was seen
    terrain: Terrain
    carriers: frozenset[int]  # The ids of the road users that carry a sensor.
    sensors: tuple[str, ...]


def survey_of(scans: Iterable[LidarFeatures], centre: Array) -> Survey:
    """Of the square of SPAN round a centre. Scans from outside it would only crowd out its walls."""
    scene, moments, period_ns, due_ns = Scene(), list[Moment](), _PERIOD_NS, -_PERIOD_NS
    sums, carriers, sensors = np.zeros((_BINS, _BINS, 4)), set[int](), dict[str, None]()
    for features in scans:
        if np.abs(features.origin[:2] - centre[:2]).max() > SPAN / 2:
            continue
        name, stamp_ns = features.vehicle_id, features.stamp_ns
        for gone in [each.name for each in scene.scans.values() if stamp_ns - each.stamp_ns > _GONE_NS]:
            scene.forget(gone)
        scene.update(features)
        if not scene.is_misplaced(name):
            sensors[name] = None
            _add_ground(sums, scene.scans[name].ground_points, centre)
        if stamp_ns >= due_ns:
            due_ns = due_ns + period_ns if stamp_ns < due_ns + period_ns else stamp_ns + period_ns // 2
            moments.append(_moment(scene, stamp_ns))
            carriers |= _carriers(scene, moments[-1].hulls)
        if len(moments) > MAX_MOMENTS:
            moments, due_ns, period_ns = moments[::2], due_ns + period_ns, 2 * period_ns
    if not len(sums := sums[sums[..., 3] > 0]):
        raise SomError(f"no scan shows any ground within {SPAN / 2:g} m of the mount")
    ground = sums[:, :3] / sums[:, 3:]
    return Survey(scene, moments, ground, fit_terrain(ground, centre), frozenset(carriers), tuple(sensors))


def _add_ground(sums: Array, samples: Array, centre: Array) -> None:
    bins = np.floor((samples[:, :2] - centre[:2]) / _GROUND_BIN + _BINS / 2).astype(int)
    inside = ((bins >= 0) & (bins < _BINS)).all(axis=1)
    np.add.at(sums, tuple(bins[inside].T), np.column_stack([samples[inside], np.ones(inside.sum())]))


def _moment(scene: Scene, stamp_ns: int) -> Moment:
    rows = scene.road_users()
    hulls = rows[rows[:, solids.SHAPE] == solids.Shape.HULL]
    time = float(hulls[:, solids.TIME].max(initial=-math.inf))
    for hull in hulls:
        solids.move_on(hull, time)
    fresh = scene.fresh_scans(stamp_ns)
    return Moment(stamp_ns, hulls, [scan.view for scan in fresh if not scene.is_misplaced(scan.name)])


def _carriers(scene: Scene, hulls: Array) -> set[int]:
    bodies = np.reshape([scan.body for scan in scene.scans.values()], (-1, 1, 7))
    apart = np.hypot(hulls[:, solids.X] - bodies[..., 0], hulls[:, solids.Y] - bodies[..., 1])
    return set(hulls[(apart < bodies[..., 4] / 2).any(axis=0), solids.ID].astype(int).tolist())
