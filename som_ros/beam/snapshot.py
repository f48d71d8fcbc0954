"""The street and its traffic at one time. It serves every link of about that time."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from som_ros.beam.street import Street
from som_ros.beam.traffic import Traffic
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.propagation.blockage import Cuts, draw_cuts
from som_ros.propagation.drawn_traffic import drawn_traffic
from som_ros.propagation.movers import MOVER
from som_ros.propagation.tracer import Paths, Tracer
from som_ros.world.solids import MOVING

_OWN_VEHICLE = 4.0  # m before an antenna, in which a static shape is more often a piece of a vehicle
_FOLIAGE = 2.0  # m inside crowns that cut a link. The shapes are wider than the leaves.


class Shadows(NamedTuple):
    """What cuts one link, in each draw of the tracks' errors."""

    by_tracks: Cuts
    ids: Array  # of the tracks that those name
    are_moving: Array  # likewise
    by_scene: Cuts


class Departures(NamedTuple):
    """A link's traced paths that leave the array's front."""

    directions: Array  # (p, 2) sines and rises
    powers: Array  # (p,) over that of free space
    paths: Paths
    rows: Array  # (p,) among those


class Snapshot:
    def __init__(
        self, street: Street, traffic: Traffic, stamp_ns: int, target_ns: int, array: tuple[Array, Array]
    ) -> None:
        """`array` is the millimetre-wave array's origin and axes, in the scene's frame."""
        self.traffic, self.stamp_ns, self._target_ns, self._street = traffic, stamp_ns, target_ns, street
        self._origin, self._axes = array
        self.horizon = (target_ns - stamp_ns) / NANOSECONDS
        self._antennas = traffic.antennas["position"] + self.horizon * traffic.antennas["velocity"]
        self._ends = np.zeros(1 + len(traffic.ids), MOVER)  # The array, and each antenna.
        self._ends["position"][0], self._ends[1:] = self._origin, traffic.antennas
        self._drawn = drawn_traffic(traffic.hulls, traffic.movers)
        self._are_moving = traffic.hulls[:, MOVING] > 0
        self._known = self._antennas[np.isfinite(self._antennas[:, 0])]

    def has(self, name: str) -> bool:
        return name in self.traffic.vehicle_ids

    def shadows(self, name: str) -> Shadows:
        traffic, index = self.traffic, self.traffic.vehicle_ids.index(name)
        ends = self._ends.take([0, 1 + index])
        is_cut = self._is_cut if self._street.is_known else None
        by_scene = draw_cuts(ends, self._drawn, np.zeros(0, bool), is_cut)
        by_tracks = draw_cuts(ends, self._drawn, traffic.others_than(index))
        return Shadows(by_tracks, traffic.ids, self._are_moving, by_scene)

    def departures(self, name: str) -> Departures:
        antenna = self._antennas[self.traffic.vehicle_ids.index(name)]
        paths = self._tracer.paths(self._origin, antenna)
        directions = unit(paths.points[:, 0] - self._origin) @ self._axes
        rows = np.flatnonzero(directions[:, 0] > 0)
        free = self._street.free_space(math.dist(antenna, self._origin))
        return Departures(directions[rows, 1:], np.abs(paths.amplitudes[rows]) ** 2 / free, paths, rows)

    def _is_cut(self, starts: Array, ends: Array) -> Array:
        tracer = self._street.still(self.stamp_ns, self._origin, self._known)
        share = min(_OWN_VEHICLE / max(math.dist(starts[0], ends[0]), 1e-3), 0.5)
        return tracer.is_cut(starts, ends + share * (starts - ends), _FOLIAGE)

    @cached_property
    def _tracer(self) -> Tracer:
        hulls = self.traffic.hulls_after(self.horizon)
        return self._street.tracer(self._target_ns, self._origin, self._known, hulls)
