"""A scheme's rays as the paths of eq. 1: their kinds, angles, Doppler shifts, ids and phases."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.identities import Identities
from som_ros.channel.scheme import Link, Propagation, Route
from som_ros.core.compiled import kernel
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel, plain
from som_ros.core.messages import PathKind

_DYNAMIC_RANGE = 10 ** (-50 / 20)  # of the amplitudes that are listed
_SHORTEST_LEG = 1e-12  # m; a shorter one has no direction


class PathHistory:
    """The paths of one link, from one answer to the next."""

    def __init__(self) -> None:
        self._identities = Identities()
        self._phases = self._dopplers = np.zeros(0)

    def forget(self) -> None:
        self._identities.forget()

    def describe(
        self, link: Link, found: Propagation, antennas: Array, elapsed: float, reach: float
    ) -> dict[str, Any]:
        """The fields of ChannelPaths. Without keys, a path is the same while it stays within `reach` m."""
        rays, motions = found.rays, link.motions
        count = len(rays.amplitudes)

        def given(name: str, values: Array, dtype: type, *shape: int) -> Array:
            values = plain(values, dtype)
            if values.shape != (count, *shape) and (count or values.size):
                raise SomError(f"the scheme gave {name} of shape {values.shape} for {count} rays")
            return values if count else values.reshape(0, *shape)

        amplitudes = given("amplitudes", rays.amplitudes, complex)
        sizes = np.abs(amplitudes)
        order = (-sizes).argsort(kind="stable")
        if (kept := _count_listed(sizes, order)) < 0:
            raise SomError("the scheme gave rays that are not finite")
        order = order[:kept]

        def listed(name: str, values: Array, dtype: type, *shape: int) -> Array:
            return given(name, values, dtype, *shape).take(order, axis=0)

        routes, lengths = listed("routes", rays.routes, np.int64), listed("lengths", rays.lengths, float)
        points, clusters = (
            listed("points", rays.points, float, 2, 3),
            listed("clusters", rays.clusters, np.int64, 2),
        )
        objects, moving, last = _objects(clusters, motions.ids, motions.dynamic)
        if last >= len(motions.ids):
            raise SomError(f"the scheme gave a ray on cluster {last}, of {len(motions.ids)}")
        velocities = np.array([link.tx.velocity, link.rx.velocity], float)
        departures, arrivals, growths = _bearings(points, antennas, velocities, clusters, motions.velocities)
        if found.moving is not None:
            moving = listed("moving", found.moving, np.bool_)
        dopplers = (
            growths / -link.wavelength
            if found.dopplers is None
            else listed("dopplers", found.dopplers, float)
        )
        if not _are_finite(growths, dopplers, lengths):
            raise SomError("the scheme gave rays that are not finite")

        if found.keys is None:
            places = np.column_stack([points.reshape(-1, 6) / math.sqrt(2), lengths])
            ids, before = self._identities.update(routes, places, reach)
        else:
            ids, before = self._identities.update(listed("keys", found.keys, np.int64))
        gains, self._phases = _turn(
            amplitudes.take(order),
            lengths / link.wavelength,
            dopplers,
            before,
            self._phases,
            self._dopplers,
            elapsed,
        )
        self._dopplers = dopplers.copy()

        kinds = _kinds(routes, moving)
        ricean_factor, power_ratios = decompose(kinds, np.square(sizes.take(order)))
        return {
            "carrier": link.carrier,
            "ricean_factor": ricean_factor,
            "power_ratios": power_ratios,
            "kinds": kinds,
            "ids": ids,
            "objects": objects,
            "gains": gains,
            "delays": lengths / speed_of_light,
            "departures": departures,
            "arrivals": arrivals,
            "dopplers": dopplers,
            "los_probability": float(found.los_probability),
            "gain_std_db": float(found.gain_std_db),
            "blockage_probability": float(found.blockage.blockage_probability),
            "blockage_time": float(found.blockage.blockage_time),
            "blockage_duration": float(found.blockage.blockage_duration),
            "blocker_id": int(found.blockage.blocker_id),
        }


def decompose(kinds: Array, powers: Array) -> tuple[float, Array]:
    """Eq. 1's Ricean factor, and its ground, static and dynamic power ratios."""
    direct, *others = np.bincount(kinds, powers, len(PathKind)).tolist()
    if (rest := sum(others)) == 0:
        return (np.inf if direct else 0.0), np.zeros(3)
    return direct / rest, np.array([power / rest for power in others])


@bare_kernel
def _count_listed(sizes: Array, order: Array) -> int:
    """How many amplitudes are within the dynamic range, or -1 if one is not finite."""
    count = 0
    for size in sizes:
        if not size < math.inf:
            return -1
        count += size > _DYNAMIC_RANGE * sizes[order[0]]
    return count


@bare_kernel
def _are_finite(growths: Array, dopplers: Array, lengths: Array) -> bool:
    total = 0.0
    for ray in range(len(lengths)):
        total += growths[ray] + dopplers[ray] + lengths[ray]
    return math.isfinite(total)


@kernel
def _objects(clusters: Array, ids: Array, dynamic: Array) -> tuple[Array, Array, int]:
    """The id of a cluster that each ray meets, a moving one first, or -1; and whether one moves.

    The greatest index comes last. If there is no such cluster, the rest is not filled.
    """
    objects, moving, greatest = np.empty(len(clusters), np.int64), np.empty(len(clusters), np.bool_), -1
    for ray in range(len(clusters)):
        first, last = clusters[ray, 0], clusters[ray, 1]
        greatest = max(greatest, first, last)
        if greatest < len(ids):
            met = last if first < 0 or (last >= 0 and dynamic[last]) else first
            objects[ray], moving[ray] = ids[met] if met >= 0 else -1, met >= 0 and dynamic[met]
    return objects, moving, greatest


@kernel
def _kinds(routes: Array, moving: Array) -> Array:
    kinds = np.empty(len(routes), np.uint8)
    for ray in range(len(routes)):
        if routes[ray] == Route.DIRECT:
            kinds[ray] = PathKind.LINE_OF_SIGHT.value
        elif routes[ray] == Route.GROUND:
            kinds[ray] = PathKind.GROUND.value
        else:
            kinds[ray] = PathKind.DYNAMIC.value if moving[ray] else PathKind.STATIC.value
    return kinds


@kernel
def _azimuth_elevation(x: float, y: float, z: float) -> tuple[float, float]:
    return math.atan2(y, x), math.atan2(z, math.sqrt(x * x + y * y))


@kernel
def _bearings(
    points: Array, antennas: Array, velocities: Array, clusters: Array, cluster_velocities: Array
) -> tuple[Array, Array, Array]:
    """Each ray's (p, 2) angles at both antennas, and how fast it grows, in m/s."""
    departures, arrivals = np.empty((len(points), 2)), np.empty((len(points), 2))
    growths, stops, speeds = np.zeros(len(points)), np.empty((4, 3)), np.empty((4, 3))
    for ray in range(len(points)):
        for end in range(2):
            cluster = clusters[ray, end]
            for axis in range(3):
                stops[3 * end, axis], speeds[3 * end, axis] = antennas[end, axis], velocities[end, axis]
                stops[1 + end, axis] = points[ray, end, axis]
                speeds[1 + end, axis] = cluster_velocities[cluster, axis] if cluster >= 0 else 0.0
        for leg in range(3):
            square = stretch = 0.0
            for axis in range(3):
                span = stops[leg + 1, axis] - stops[leg, axis]
                square += span * span
                stretch += span * (speeds[leg + 1, axis] - speeds[leg, axis])
            growths[ray] += stretch / max(math.sqrt(square), _SHORTEST_LEG)
        departures[ray, 0], departures[ray, 1] = _azimuth_elevation(
            stops[1, 0] - stops[0, 0], stops[1, 1] - stops[0, 1], stops[1, 2] - stops[0, 2]
        )
        arrivals[ray, 0], arrivals[ray, 1] = _azimuth_elevation(
            stops[2, 0] - stops[3, 0], stops[2, 1] - stops[3, 1], stops[2, 2] - stops[3, 2]
        )
    return departures, arrivals, growths


@kernel
def _turn(
    amplitudes: Array,
    wavelengths: Array,
    dopplers: Array,
    before: Array,
    old_phases: Array,
    old_dopplers: Array,
    elapsed: float,
) -> tuple[Array, Array]:
    """The gains of rays that are so many wavelengths long, and the phases that went into them, in turns."""
    gains, phases = np.empty(len(amplitudes), np.complex128), np.empty(len(amplitudes))
    for ray in range(len(amplitudes)):
        # Positions are known to centimetres at best, so a living path's phase follows its Doppler.
        old, turns = before[ray], -wavelengths[ray]
        if old >= 0:
            turns = old_phases[old] + (old_dopplers[old] + dopplers[ray]) / 2 * elapsed
        phases[ray] = turns - np.floor(turns)
        angle = 2 * math.pi * phases[ray]
        gains[ray] = amplitudes[ray] * complex(math.cos(angle), math.sin(angle))
    return gains, phases
