"""The road users that can cut or reflect a link, with what is unknown of their next second."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from som_ros.beam.street import Placing
from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import Tracks
from som_ros.propagation.movers import movers_of
from som_ros.world import solids
from som_ros.world.geometry import Terrain
from som_ros.world.terrain import height_at
from som_ros.world.track_hulls import hulls_of
from som_ros.world.tracker.dynamics import DYNAMICS

# These were chosen on validation junctions.
_DRIVING = np.array([0.7, 0.4])  # m/s^2 by which a second's mean acceleration errs, along and across
_AT_REST, _FULL_SPEED = 0.15, 3.0  # the share of that at rest, and m/s from which there is all of it
_KEPT_ACCELERATION = 0.8  # of the present one, on average over a second
_LEAST_HEIGHT_STD = 0.05  # m
_OWN_BODY = 0.3  # m round a footprint within which an antenna is taken to stand on that body
# What has never moved, and is this high in m or else high and short, is a tree or a sign. The scene has it.
_TREE, _SIGN_HEIGHT, _SIGN_LENGTH = 4.15, 2.4, 2.5
# Of a neighbour's tracks: m/s and m of deviation, s since it saw them, and m from its twin among ours.
_SHARED_SPEED_STD, _SHARED_SIZE_STD, _SHARED_AGE, _SAME_BODY = 0.5, 0.3, 0.5, 2.0
_SHARED_IDS = 2**40  # are added to theirs, past any of ours


class Traffic(NamedTuple):
    """In the scene's frame."""

    vehicle_ids: tuple[str, ...]
    ids: Array  # (n,) of the pole's own tracks, or -1
    hulls: Array  # (n, SOLID_COLUMNS)
    movers: Array  # (n,) MOVER
    antennas: Array  # (n,) MOVER, at NaN for a road user that has none

    def hulls_after(self, seconds: float) -> Array:
        hulls = self.hulls.copy()
        hulls[:, [solids.X, solids.Y, solids.Z]] += seconds * self.movers["velocity"]
        return hulls

    def others_than(self, index: int) -> Array:
        """All but a vehicle, and any track that may be its own body."""
        return _others(self.hulls, index, self.antennas["position"][index])

    def joined(self, other: Traffic) -> Traffic:
        arrays = (np.concatenate(pair) for pair in zip(self[1:], other[1:], strict=True))
        return Traffic(self.vehicle_ids + other.vehicle_ids, *arrays)

    def among(self, is_kept: Array) -> Traffic:
        names = tuple(name for name, kept in zip(self.vehicle_ids, is_kept.tolist(), strict=True) if kept)
        return Traffic(names, *(values[is_kept] for values in self[1:]))


def traffic_of(tracks: Tracks, dynamics: Array, placing: Placing) -> Traffic:
    """`dynamics` are (n,) DYNAMICS."""
    tracks = placing.tracks(tracks)
    hulls = hulls_of(tracks)
    hulls[:, [solids.SLOPE_X, solids.SLOPE_Y]] = dynamics["slope"] + placing.turn[2, :2]
    movers = movers_of(hulls)
    movers["velocity"], movers["yaw_rate"] = tracks.velocities, hulls[:, solids.MOVING] * tracks.yaw_rates
    movers["acceleration"] = _KEPT_ACCELERATION * dynamics["acceleration"]
    speeds = np.linalg.norm(tracks.velocities, axis=1, keepdims=True)
    movers["acceleration_std"] = _DRIVING * np.minimum(_AT_REST + speeds / _FULL_SPEED, 1)
    for name in "position_std", "velocity_std", "size_std":
        movers[name] = dynamics[name]
    movers["height_std"] = np.hypot(dynamics["height_std"], _LEAST_HEIGHT_STD)
    antennas = movers.copy()
    antennas["position"] = tracks.antennas
    antennas["height_std"] = np.hypot(movers["height_std"], dynamics["antenna_std"])
    lengths, heights = hulls[:, solids.LENGTH], hulls[:, solids.HEIGHT]
    is_furniture = (heights > _TREE) | ((heights > _SIGN_HEIGHT) & (lengths < _SIGN_LENGTH))
    is_kept = ~is_furniture | dynamics["has_moved"] | np.isfinite(tracks.antennas[:, 0])
    return Traffic(tracks.vehicle_ids, tracks.ids, hulls, movers, antennas).among(is_kept)


def with_neighbours(own: Traffic, tracks: Tracks, age: float, road: Terrain, placing: Placing) -> Traffic:
    """Add the moving ones that only a neighbour sees. They are put on our road: its mounts err too."""
    cuboids = tracks.cuboids.copy()
    cuboids[:, :2] += age * tracks.velocities[:, :2]
    cuboids[:, 2] = [height_at(road, x, y) for x, y in cuboids[:, :2].tolist()] + cuboids[:, 5] / 2
    dynamics = np.zeros(len(cuboids), DYNAMICS)
    dynamics["position_std"] = np.sqrt(tracks.covariances[:, ::2].mean(axis=1, keepdims=True).clip(0))
    dynamics["velocity_std"], dynamics["has_moved"] = _SHARED_SPEED_STD, True
    dynamics["size_std"] = dynamics["height_std"] = _SHARED_SIZE_STD
    ids = _SHARED_IDS + tracks.ids % _SHARED_IDS
    theirs = traffic_of(replace(tracks, ids=ids, cuboids=cuboids), dynamics, placing)
    apart = np.linalg.norm(theirs.hulls[:, None, :2] - own.hulls[:, :2], axis=2)
    is_ours = (apart < _SAME_BODY + theirs.hulls[:, [solids.LENGTH]] / 2).any(axis=1)
    is_ours |= np.array([bool(name) and name in own.vehicle_ids for name in tracks.vehicle_ids], bool)
    is_new = ~is_ours & (theirs.hulls[:, solids.MOVING] > 0) & (tracks.unseen < _SHARED_AGE)
    theirs.antennas["position"] = np.nan
    return own.joined(theirs._replace(vehicle_ids=("",) * len(ids), ids=np.full(len(ids), -1)).among(is_new))


@kernel
def _others(hulls: Array, own: int, antenna: Array) -> Array:
    is_other = np.empty(len(hulls), np.bool_)
    for index, hull in enumerate(hulls):
        ahead, left = solids.local(hull, antenna[0], antenna[1])
        outside = max(abs(ahead) - hull[solids.LENGTH] / 2, abs(left) - hull[solids.WIDTH] / 2)
        is_other[index] = index != own and outside > _OWN_BODY
    return is_other
