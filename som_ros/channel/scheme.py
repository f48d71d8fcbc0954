"""What a channel model must do. Subclass `ChannelScheme` and name it as `module:Class`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.ground_planes import ground_under, sees_ground
from som_ros.channel.motions import Motions
from som_ros.core.geometry import Array
from som_ros.core.messages import LidarFeatures
from som_ros.core.reasons import NO_REASON, Reason
from som_ros.core.settings import Settings
from som_ros.core.site import Site
from som_ros.propagation.blockage import Blockage
from som_ros.world.clustering import Clusters
from som_ros.world.scene import Scene

# Takes a function and its arguments, and gives one that waits for the result. Calls run in their order.
Defer = Callable[..., Callable[[], Any]]


def at_once(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """The `Defer` of a single core."""
    result = function(*arguments)
    return lambda: result


class Route(IntEnum):
    """What a ray meets on its way, in either order. Model files name features by the first names."""

    DIRECT = 0
    GROUND = 1
    MIRROR = SPECULAR = 2
    MIRROR_GROUND = SPECULAR_GROUND = 3
    MIRROR_MIRROR = DOUBLE_SPECULAR = 4
    EDGE = 5
    EDGE_GROUND = 6
    EDGE_MIRROR = EDGE_SPECULAR = 7
    ROOF = 8
    DIFFUSE = 9
    FOLIAGE = 10  # Straight, but through a crown.


class Rays(NamedTuple):
    routes: Array  # (p,) of Route
    points: Array  # (p, 2, 3) the first and last interaction; for the direct ray, its midpoint twice
    lengths: Array  # (p,) in m
    amplitudes: Array  # (p,) real or complex, without the phase of the distance travelled
    clusters: Array  # (p, 2) the index of the cluster at each point, or -1

    def take(self, index: Array) -> Rays:
        return Rays(*(values[index] for values in self))

    @classmethod
    def join(cls, *parts: Rays) -> Rays:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Propagation:
    rays: Rays
    scatterers: Array = field(default_factory=lambda: np.zeros((0, 3)))
    owners: Array = field(default_factory=lambda: np.zeros(0, int))  # Each one's cluster, by index.
    los_probability: float = math.nan
    gain_std_db: float = math.nan
    reason: Reason = NO_REASON  # Why the answer is DEGRADED, if it is.
    # What a scheme with a scene of its own knows better than the caller. Each may be left out.
    antennas: Array | None = None  # (2, 3), where it has placed them
    keys: Array | None = None  # (p,) int64, equal for as long as a ray meets the same things
    dopplers: Array | None = None  # (p,) in Hz
    moving: Array | None = None  # (p,) whether it meets something that moves
    blockage: Blockage = field(default_factory=Blockage)  # Its own `los_probability` is not read.


@dataclass(frozen=True, eq=False)
class Ends:
    """Both ends of a link at one time, in the site's frame."""

    tx: LidarFeatures
    rx: LidarFeatures
    carrier: float

    @property
    def names(self) -> tuple[str, str]:
        return self.tx.vehicle_id, self.rx.vehicle_id

    @property
    def antennas(self) -> Array:
        return np.array([self.tx.antenna.position, self.rx.antenna.position], float)

    @property
    def distance(self) -> float:
        return math.dist(self.tx.antenna.position, self.rx.antenna.position)

    @property
    def wavelength(self) -> float:
        return float(speed_of_light / self.carrier)

    @property
    def has_ground(self) -> bool:
        return sees_ground(self.tx) or sees_ground(self.rx)

    def ground(self, places: Array) -> Array:
        """The ground's z under (..., 2 or 3) places, trusting the nearer sensor's plane more."""
        return ground_under(self.tx, self.rx, places.reshape(-1, places.shape[-1])).reshape(places.shape[:-1])

    def lengths(self, points: Array) -> Array:
        """The lengths of rays through (p, 2, 3) points."""
        tx, rx = self.antennas
        first, last = points[:, 0], points[:, 1]
        return np.asarray(_distances(first, tx) + _distances(last, first) + _distances(last, rx))

    def lengths_via(self, points: Array) -> Array:
        """The lengths of rays that each touch one of (n, 3) points."""
        tx, rx = self.antennas
        return np.asarray(_distances(points, tx) + _distances(points, rx))


def _distances(points: Array, others: Array) -> Array:
    x, y, z = (points[:, axis] - others[..., axis] for axis in range(3))
    return np.asarray(np.sqrt(x * x + y * y + z * z))


@dataclass(frozen=True, eq=False)
class Link(Ends):
    """The ends, and the tracked clusters around them. With a horizon, all are carried on to the target."""

    clusters: Clusters
    motions: Motions
    rain_rate: float = 0.0  # mm/h
    horizon_ns: int = 0  # by which the ends' stamps, which are the target, lie ahead of the present

    @property
    def present_ns(self) -> int:
        return self.tx.stamp_ns - self.horizon_ns


class ChannelScheme(ABC):
    settings_type: ClassVar[type[Settings] | None] = None  # Its own, which its constructor then gets third.

    def __init__(self, site: Site, model: Path | None) -> None:
        """Raise SomError if the site or the model will not do."""
        self.site, self.v2x = site, site.need_v2x()
        self.scene = Scene(remember=not self.v2x.independent_scans)  # The stage keeps it up to date.

    def compile(self) -> None:  # noqa: B027
        """Do what would make the first answer slow. It is called once, before the first scan."""

    def observe(self, scan: LidarFeatures) -> None:  # noqa: B027
        """Take in each vehicle's scan once, after the scene and before any link that uses it."""

    def start(self, link: Link, defer: Defer) -> None:  # noqa: B027
        """Begin, on a second core if there is one, work that `propagate` will need for this link."""

    @abstractmethod
    def propagate(self, link: Link) -> Propagation:
        """One link's rays and scatterers, or SomError for an invalid channel.

        Kinds, ids, angles, Doppler shifts and phases are worked out from them by the caller.
        """

    def recognise(self, link: Link, found: Propagation) -> Propagation:
        """What `propagate` found, with better scatterers. It is a step of its own for speed."""
        return found

    def move_to(self, device: str) -> None:  # noqa: B027
        """Run its networks on `cuda`. Called once, after the constructor, if the node's `device` says so."""

    def forget(self, vehicle_id: str) -> None:  # noqa: B027
        """Drop what is kept about a vehicle that has gone."""
