"""One link over time: two scans in, the messages of the paper's eq. 1 out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from som_ros.channel.clusters import find_clusters
from som_ros.channel.ground_planes import ground_under, sees_ground
from som_ros.channel.identities import Identities
from som_ros.channel.motions import carried_on, motions_of
from som_ros.channel.paths import PathHistory
from som_ros.channel.scheme import ChannelScheme, Link
from som_ros.core.errors import NoEstimate, OverLimit, SomError
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.limits import MAX_CLUSTERS
from som_ros.core.messages import ChannelPaths, LidarFeatures, Scatterers, degraded_by
from som_ros.core.reasons import Reason, ReasonCode, joined
from som_ros.core.site import V2x

_SHORTEST, _LONGEST = 0.1, 2000.0  # m between the antennas
_CHANGE_OF_GRADE = 0.15  # by which a road may leave the plane that one end saw
_MEMORY = 0.35  # s after which nothing is carried over
_JITTER, _DRIFT = 1.5, 25.0  # m and m/s by which a scatterer may move, and be the same


def at_time(scan: LidarFeatures, stamp_ns: int) -> LidarFeatures:
    """A scan whose vehicle has driven on to another time. Its points stay where they were seen."""
    if stamp_ns == scan.stamp_ns:
        return scan
    shift, body = scan.velocity * ((stamp_ns - scan.stamp_ns) / NANOSECONDS), scan.body.astype(float)
    body[:3] += shift
    antenna = Pose(scan.antenna.position + shift, scan.antenna.quaternion)
    return replace(scan, stamp_ns=stamp_ns, antenna=antenna, body=body)


def _check(tx: LidarFeatures, rx: LidarFeatures) -> None:
    antennas = [tx.antenna.position.tolist(), rx.antenna.position.tolist()]
    if not _SHORTEST < (distance := math.dist(*antennas)) < _LONGEST:
        raise NoEstimate(f"the ends are {distance:.2f} m apart, not {_SHORTEST} to {_LONGEST:g} m")
    apart = math.dist(antennas[0][:2], antennas[1][:2])
    grade = _CHANGE_OF_GRADE + max(math.hypot(*end.ground[:2].tolist()) for end in (tx, rx))
    if (step := abs(tx.ground[2] - rx.ground[2])) > 3 + grade * apart:
        raise SomError(
            f"the ends' ground levels differ by {step:.0f} m; do they measure height alike?", ReasonCode.POSE
        )
    if sees_ground(tx) or sees_ground(rx):
        for end, level in zip((tx, rx), ground_under(tx, rx, np.array(antennas)).tolist(), strict=True):
            if (depth := level - end.antenna.position[2]) > 0.5 + _CHANGE_OF_GRADE * apart:
                raise SomError(
                    f"{end.vehicle_id}'s antenna is {depth:.0f} m under the ground", ReasonCode.POSE
                )


class LinkModel:
    def __init__(self, v2x: V2x, scheme: ChannelScheme, rain_rate: float = 0.0, horizon_ns: int = 0) -> None:
        self._v2x, self._scheme, self._rain_rate, self._horizon_ns = v2x, scheme, rain_rate, horizon_ns
        self._clusters, self._paths, self._scatterers = Identities(), PathHistory(), Identities()
        self._first_ns: int | None = None
        self._tracked = self._answered = -math.inf  # s; a scheme may refuse a link that was tracked

    def step(
        self, tx: LidarFeatures, rx: LidarFeatures, stamp_ns: int, reasons: Sequence[Reason] = ()
    ) -> tuple[Scatterers, ChannelPaths]:
        """Both messages are for one horizon after the stamp, and DEGRADED for any reason given or found."""
        target_ns = stamp_ns + self._horizon_ns
        ends = at_time(tx, target_ns), at_time(rx, target_ns)
        _check(*ends)
        self._first_ns = stamp_ns if self._first_ns is None else self._first_ns
        time = (stamp_ns - self._first_ns) / NANOSECONDS
        if not self._follows(time - self._tracked):
            self._clusters.forget()
        self._tracked = time

        clusters = find_clusters([tx, rx])
        if len(clusters.cuboids) > MAX_CLUSTERS:
            raise OverLimit(f"the ends see {len(clusters.cuboids)} objects, over the limit of {MAX_CLUSTERS}")
        scene = self._scheme.scene
        on_users = np.concatenate([scene.road_users_in(tx), scene.road_users_in(rx)]).take(clusters.voxels)
        motions = motions_of(clusters, on_users, scene.road_users(), self._clusters)
        clusters = carried_on(clusters, motions, self._horizon_ns / NANOSECONDS)
        link = Link(*ends, self._v2x.carrier, clusters, motions, self._rain_rate, self._horizon_ns)
        found = self._scheme.propagate(link)
        antennas = (
            link.antennas
            if found.antennas is None
            else np.array(found.antennas, float, order="C").reshape(2, 3)
        )
        owners = motions.ids[found.owners]

        if not self._follows(elapsed := time - self._answered):
            self._paths.forget()
            self._scatterers.forget()
            elapsed = 0.0
        reach = _JITTER + _DRIFT * elapsed
        paths = self._paths.describe(link, found, antennas, elapsed, reach)
        ids, _ = self._scatterers.update(owners, np.reshape(found.scatterers, (len(owners), 3)), reach)
        self._answered = time

        shared: dict[str, Any] = {
            "stamp_ns": stamp_ns,
            "frame": tx.frame,
            **degraded_by(joined([*reasons, found.reason])),
            "tx_id": tx.vehicle_id,
            "rx_id": rx.vehicle_id,
            "tx_position": antennas[0],
            "rx_position": antennas[1],
        }
        scatterers = Scatterers(
            **shared,
            cluster_ids=motions.ids,
            cuboids=clusters.cuboids,
            velocities=motions.velocities,
            dynamic=motions.dynamic.astype(np.uint8),
            ids=ids,
            positions=found.scatterers,
            owners=owners,
        )
        return scatterers, ChannelPaths(**shared, **paths, target_ns=target_ns)

    def _follows(self, elapsed: float) -> bool:
        return 0 < elapsed < _MEMORY and not self._v2x.independent_scans
