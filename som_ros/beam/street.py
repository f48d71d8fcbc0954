"""The street round a pole: what stands still, from scans, and the tracks in the same frame."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import LidarFeatures, Tracks
from som_ros.propagation.tracer import Effort, Tracer
from som_ros.world.landmarks import view_of
from som_ros.world.scene import Scene
from som_ros.world.solids import SOLID_COLUMNS
from som_ros.world.tracker.installation import Installation

_GONE_NS = 2 * NANOSECONDS  # without a scan, after which a vehicle has left
_STILL_NS = 450_000_000  # between two surveys of a sensor
# A beam needs only the few strongest ways out of the array, so the search is shorter than a channel's.
_EFFORT = Effort(for_faces=48, for_edges=48, paired=8, doubles=8, floor=1e-3, chains=256, patches=96)


class Placing(NamedTuple):
    """From the tracker's frame to the scene's. Each corrects the site file's mounts in its own way."""

    turn: Array = np.eye(3)
    shift: Array = np.zeros(3)

    def points(self, points: Array) -> Array:
        return np.asarray(points @ self.turn.T + self.shift)

    def tracks(self, tracks: Tracks) -> Tracks:
        cuboids = tracks.cuboids.copy()
        cuboids[:, :3] = self.points(cuboids[:, :3])
        cuboids[:, 6] += np.arctan2(self.turn[1, 0], self.turn[0, 0])
        return replace(
            tracks,
            cuboids=cuboids,
            velocities=tracks.velocities @ self.turn.T,
            antennas=self.points(tracks.antennas),
        )


class Street:
    def __init__(self, installation: Installation, carrier: float) -> None:
        self._installation, self._scene = installation, Scene()
        self._anchor, self._stated_axes = "", np.eye(3)  # The sensor that both frames know.
        self._vehicles_ns: dict[str, int] = {}
        self._turns: dict[str, Array | None] = {}  # Each sensor's knock, when it was last surveyed.
        self._carrier, self._still_ns = carrier, 0
        self._still: Tracer | None = None

    def survey(self, sensor: str, scan: LidarFeatures) -> None:
        """A scan of the pole's own sensor or, without one, of a vehicle."""
        knock = self._installation.knocks.get(sensor)
        if self._turns.setdefault(sensor, knock) is not knock:  # All that it has shown is out of place.
            self._scene, self._turns, self._anchor = Scene(), {sensor: knock}, ""
        name = _own(sensor) if sensor else f"vehicle {scan.vehicle_id}"
        self._scene.update(replace(scan, vehicle_id=name))
        self._still = None if sensor else self._still
        if sensor and not self._anchor:
            self._anchor, self._stated_axes = sensor, view_of(scan, np.eye(3), scan.origin).axes
        if not sensor:
            self._vehicles_ns[name] = scan.stamp_ns
        self.forget_gone(scan.stamp_ns)

    def forget_gone(self, stamp_ns: int) -> None:
        for gone in [each for each, ns in self._vehicles_ns.items() if abs(stamp_ns - ns) > _GONE_NS]:
            del self._vehicles_ns[gone]
            self._scene.forget(gone)

    def placing(self) -> Placing:
        if not (scan := self._scene.scans.get(_own(self._anchor))):
            return Placing()
        tracked = self._installation.observer(self._anchor)
        turn = scan.view.axes @ self._stated_axes.T @ tracked.axes.T
        return Placing(turn, scan.view.origin - turn @ tracked.origin)

    @property
    def is_known(self) -> bool:
        return bool(self._scene.scans)

    def free_space(self, distance: float) -> float:
        """Friis's gain between isotropic antennas. It does not hold within a metre."""
        return float(speed_of_light / (4 * np.pi * self._carrier * max(distance, 1.0))) ** 2

    def tracer(self, stamp_ns: int, array: Array, antennas: Array, hulls: Array) -> Tracer:
        """For the links from an array to (k, 3) antennas, among some hulls."""
        geometry = self._scene.geometry(stamp_ns, np.vstack([array, array, antennas]), hulls)
        return Tracer(geometry, self._carrier, efforts=(_EFFORT, _EFFORT))

    def still(self, stamp_ns: int, array: Array, antennas: Array) -> Tracer:
        """The same with no traffic. It is kept for a while."""
        if self._still is None or abs(stamp_ns - self._still_ns) > _STILL_NS:
            self._still = self.tracer(stamp_ns, array, antennas, np.zeros((0, SOLID_COLUMNS)))
            self._still_ns = stamp_ns
        return self._still


def _own(sensor: str) -> str:
    return f"sensor {sensor}"
