"""One link over time: two scans in, the messages of the paper's eq. 1 out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.constants import speed_of_light
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from som_ros.channel.clusters import find_clusters
from som_ros.channel.limits import MAX_CLUSTERS
from som_ros.channel.scheme import ChannelScheme, Ends, Link, Rays, Route
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, Pose, azimuth_elevation, unit
from som_ros.core.messages import ChannelPaths, LidarFeatures, PathKind, Scatterers
from som_ros.core.site import V2x
from som_ros.world.tracking import ClusterTracker

_SHORTEST, _LONGEST = 0.1, 2000.0  # m between the antennas
_STEEPEST_ROAD = 0.15
_DYNAMIC_RANGE = 10 ** (-50 / 20)
_MEMORY = 0.35  # s after which nothing is carried over


class Identities:
    """Ids for things that are found anew each time, by where they are."""

    def __init__(self) -> None:
        self._places, self._ids, self._next = np.zeros((0, 0)), np.zeros(0, int), 0

    def update(self, places: Array, reach: float) -> tuple[Array, Array]:
        """Each thing's id, and its index last time or -1 if it is new."""
        before = np.full(len(places), -1)
        if len(self._ids) and reach > 0:
            costs = np.minimum(cdist(places, self._places), reach)
            rows, columns = linear_sum_assignment(costs)
            near = costs[rows, columns] < reach
            before[rows[near]] = columns[near]
        ids, born = np.append(self._ids, 0)[before], before < 0
        ids[born] = self._next + np.arange(born.sum())
        self._places, self._ids, self._next = places, ids, self._next + int(born.sum())
        return ids, before


def at_time(scan: LidarFeatures, stamp_ns: int) -> LidarFeatures:
    """A scan whose vehicle has driven on to another time. Its points stay where they were seen."""
    shift = scan.velocity * (stamp_ns - scan.stamp_ns) / NANOSECONDS
    antenna = Pose(scan.antenna.position + shift, scan.antenna.quaternion)
    return replace(scan, stamp_ns=stamp_ns, antenna=antenna, body=scan.body + np.append(shift, np.zeros(4)))


def decompose(kinds: Array, powers: Array) -> tuple[float, Array]:
    """Eq. 1's Ricean factor, and its ground, static and dynamic power ratios."""
    totals = np.bincount(kinds, powers, len(PathKind))
    rest = totals[1:].sum()
    if rest == 0:
        return (np.inf if totals[0] else 0.0), np.zeros(3)
    return float(totals[0] / rest), totals[1:] / rest


def _check(ends: Ends) -> None:
    if not _SHORTEST < ends.distance < _LONGEST:
        raise SomError(f"the ends are {ends.distance:.2f} m apart, not {_SHORTEST} to {_LONGEST:g} m")
    apart = float(np.linalg.norm((ends.antennas[0] - ends.antennas[1])[:2]))
    if (step := abs(ends.tx.ground[2] - ends.rx.ground[2])) > 3 + _STEEPEST_ROAD * apart:
        raise SomError(f"the ends' ground levels differ by {step:.0f} m; do they measure height alike?")
    for end, antenna in zip((ends.tx, ends.rx), ends.antennas, strict=True):
        # The other end's ground plane says less about a place the further off that is.
        depth = float(ends.ground(antenna) - antenna[2])
        if ends.has_ground and depth > 0.5 + _STEEPEST_ROAD * apart:
            raise SomError(f"{end.vehicle_id}'s antenna is {depth:.0f} m under the ground")


class LinkModel:
    def __init__(self, v2x: V2x, scheme: ChannelScheme) -> None:
        self._v2x, self._scheme = v2x, scheme
        self._tracker, self._paths, self._scatterers = ClusterTracker(), Identities(), Identities()
        self._first_ns: int | None = None
        self._time = -np.inf
        self._phases = self._dopplers = np.zeros(0)

    def step(self, tx: LidarFeatures, rx: LidarFeatures, stamp_ns: int) -> tuple[Scatterers, ChannelPaths]:
        ends = Ends(at_time(tx, stamp_ns), at_time(rx, stamp_ns), self._v2x.carrier)
        _check(ends)
        self._first_ns = stamp_ns if self._first_ns is None else self._first_ns
        time = (stamp_ns - self._first_ns) / NANOSECONDS
        elapsed, self._time = time - self._time, time
        reach = 1.5 + 25 * elapsed
        if self._v2x.independent_scans or not 0 < elapsed < _MEMORY:
            self._tracker.clear()
            elapsed = reach = 0.0

        clusters = find_clusters([tx, rx])
        if len(clusters.cuboids) > MAX_CLUSTERS:
            raise SomError(f"the ends see {len(clusters.cuboids)} objects, over the limit of {MAX_CLUSTERS}")
        motions = self._tracker.update(time, clusters, clusters.points[:, 2] - ends.ground(clusters.points))
        link = Link(ends.tx, ends.rx, ends.carrier, clusters, motions)
        found = self._scheme.propagate(link)
        owners = motions.ids[found.owners]
        shared: dict[str, Any] = {
            "stamp_ns": stamp_ns,
            "frame": tx.frame,
            "tx_id": tx.vehicle_id,
            "rx_id": rx.vehicle_id,
            "tx_position": link.antennas[0],
            "rx_position": link.antennas[1],
        }
        scatterers = Scatterers(
            **shared,
            cluster_ids=motions.ids,
            cuboids=clusters.cuboids,
            velocities=motions.velocities,
            dynamic=motions.dynamic.astype(np.uint8),
            ids=self._scatterers.update(np.column_stack([found.scatterers, 1e3 * owners]), reach)[0],
            positions=found.scatterers,
            owners=owners,
        )
        return scatterers, ChannelPaths(**shared, **self._describe(link, found.rays, elapsed, reach))

    def _describe(self, link: Link, rays: Rays, elapsed: float, reach: float) -> dict[str, Any]:
        if not (np.isfinite(rays.amplitudes).all() and np.isfinite(rays.lengths).all()):
            raise SomError("the scheme gave rays that are not finite")
        sizes = np.abs(rays.amplitudes)
        order = np.argsort(-sizes, kind="stable")
        rays = rays.take(order[sizes[order] > _DYNAMIC_RANGE * sizes.max(initial=0)])

        moving = np.append(link.motions.dynamic, False)[rays.clusters]
        kinds = np.where(moving.any(axis=1), PathKind.DYNAMIC, PathKind.STATIC)
        kinds[rays.routes == Route.GROUND] = PathKind.GROUND
        kinds[rays.routes == Route.DIRECT] = PathKind.LINE_OF_SIGHT
        touched = np.where(moving[:, 1] | (rays.clusters[:, 0] < 0), *rays.clusters.T[::-1])

        def legs(first: Array, middle: Array, last: Array) -> Array:
            return np.stack([middle[:, 0] - first, middle[:, 1] - middle[:, 0], last - middle[:, 1]])

        directions = unit(legs(link.antennas[0], rays.points, link.antennas[1]))
        velocities = np.vstack([link.motions.velocities, np.zeros(3)])[rays.clusters]
        growth = (directions * legs(link.tx.velocity, velocities, link.rx.velocity)).sum(axis=(0, 2))
        dopplers = -growth / link.wavelength

        places = np.column_stack([rays.points.reshape(-1, 6) / np.sqrt(2), 1e3 * rays.routes, rays.lengths])
        ids, before = self._paths.update(places, reach)
        # Positions are known to centimetres at best, so a living path's phase follows its Doppler.
        phases, kept = -2 * np.pi * rays.lengths / link.wavelength, before >= 0
        phases[kept] = (
            self._phases[before[kept]] + np.pi * (self._dopplers[before[kept]] + dopplers[kept]) * elapsed
        )
        self._phases, self._dopplers = phases % (2 * np.pi), dopplers

        ricean_factor, power_ratios = decompose(kinds, np.abs(rays.amplitudes) ** 2)
        return {
            "carrier": link.carrier,
            "ricean_factor": ricean_factor,
            "power_ratios": power_ratios,
            "kinds": kinds.astype(np.uint8),
            "ids": ids,
            "objects": np.append(link.motions.ids, -1)[touched],
            "gains": rays.amplitudes * np.exp(1j * phases),
            "delays": rays.lengths / speed_of_light,
            "departures": azimuth_elevation(directions[0]),
            "arrivals": azimuth_elevation(-directions[2]),
            "dopplers": dopplers,
        }
