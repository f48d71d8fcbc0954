"""The scene as it will stand at one target time, which all links of about that time share."""

from __future__ import annotations

from collections.abc import Sequence

from som_ros.channel.courses import Course, Courses, yaw_of
from som_ros.channel.movers import Antenna, antennas_as_movers, carried, hulls_ahead, street_of
from som_ros.channel.scheme import Link
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.propagation.drawn_traffic import drawn_traffic
from som_ros.propagation.tracer import Tracer
from som_ros.world.scene import Scene

_SAME_TIME_NS = 40_000_000  # Links this close in time share a geometry. Traffic moves half a metre.


class Snapshot:
    """It holds until the next scan. `names` are the ends that it has made room for, the link's first."""

    def __init__(self, scene: Scene, courses: Courses, link: Link) -> None:
        self._scene, self.present_ns, self.target_ns = scene, link.present_ns, link.tx.stamp_ns
        self.horizon, known = link.horizon_ns / NANOSECONDS, {}
        for end in link.tx, link.rx:  # The scene lacks a silent point.
            place = end.antenna.position - self.horizon * end.velocity
            known[end.vehicle_id] = Antenna(place, end.velocity, 0.0, Course())
        fresh = scene.fresh_scans(self.present_ns)
        self.views = [scan.view for scan in fresh]
        for scan in *fresh, *filter(None, map(scene.scans.get, link.names)):
            place = scan.antenna_at(self.present_ns)
            known[scan.name] = Antenna(place, scan.velocity, yaw_of(scan), courses.of(scan.name))
        self.names = list(known)
        self._movers = antennas_as_movers(list(known.values()))
        self.antennas, self._velocities, _ = carried(self._movers, self.horizon)  # at the target
        traffic = scene.traffic(self.present_ns)
        self.street = street_of(traffic, [courses.of(name) for name in traffic.terminals])
        self.drawn = drawn_traffic(self.street.hulls, self.street.movers)
        places = {name: antenna.position for name, antenna in known.items()}
        hulls = hulls_ahead(self.street, places, self.horizon) if self.horizon else None
        self.hulls = self.street.hulls if hulls is None else hulls  # at the target
        geometry = scene.geometry(self.target_ns, self.antennas, hulls)
        self.terrain = geometry.terrain
        self.tracer = Tracer(geometry, link.carrier, rain_rate=link.rain_rate)

    def serves(self, link: Link) -> bool:
        return (
            abs(link.tx.stamp_ns - self.target_ns) <= _SAME_TIME_NS
            and link.horizon_ns == self.target_ns - self.present_ns
            and all(name in self.names for name in link.names)
            and self._scene.covers(link.antennas)
        )

    def ends(self, names: Sequence[str]) -> tuple[Array, Array]:
        """The (2, 3) positions and velocities of two antennas, at the target."""
        rows = [self.names.index(name) for name in names]
        return self.antennas.take(rows, axis=0), self._velocities.take(rows, axis=0)

    def movers(self, names: Sequence[str]) -> Array:
        """Two antennas as (2,) MOVER, at present."""
        return self._movers.take([self.names.index(name) for name in names])
