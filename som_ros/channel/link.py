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
from som_ros.channel.scheme import ChannelScheme, Defer, Link, Propagation
from som_ros.core.errors import NoEstimate, OverLimit, SomError
from som_ros.core.geometry import NANOSECONDS, Pose
from som_ros.core.limits import MAX_CLUSTERS
from som_ros.core.messages import ChannelPaths, LidarFeatures, Scatterers, degraded_by
from som_ros.core.reasons import Reason, ReasonCode, joined
from som_ros.core.site import V2x
from som_ros.world.clustering import Clusters

_SHORTEST, _LONGEST = 0.1, 2000.0  # m between the antennas
_CHANGE_OF_GRADE = 0.15  # by which a road may leave the plane that one end saw
_HIGHEST_STEP = 3.0  # m between the ends' ground levels, beyond the grade: less than a flyover's clearance
_DEEPEST_ANTENNA = 0.5  # m under the ground, beyond the grade: what a plane misses of a road's shape
_MEMORY_NS, _NEVER_NS = 350_000_000, -(2**64)  # Nothing is carried over a gap of more than three sweeps.
_JITTER, _DRIFT = 1.5, 25.0  # m and m/s by which a scatterer may move, and be the same
_Ends = tuple[LidarFeatures, LidarFeatures]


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
    if (step := abs(tx.ground[2] - rx.ground[2])) > _HIGHEST_STEP + grade * apart:
        raise SomError(
            f"the ends' ground levels differ by {step:.0f} m; do they measure height alike?", ReasonCode.POSE
        )
    if sees_ground(tx) or sees_ground(rx):
        for end, level in zip((tx, rx), ground_under(tx, rx, np.array(antennas)).tolist(), strict=True):
            if (depth := level - end.antenna.position[2]) > _DEEPEST_ANTENNA + _CHANGE_OF_GRADE * apart:
                raise SomError(
                    f"{end.vehicle_id}'s antenna is {depth:.0f} m under the ground", ReasonCode.POSE
                )


class LinkModel:
    """What is kept of a link between its answers: the ids of its clusters, paths and scatterers."""

    def __init__(self, v2x: V2x, scheme: ChannelScheme, rain_rate: float = 0.0, horizon_ns: int = 0) -> None:
        self.scheme, self.horizon_ns, self._v2x, self._rain_rate = scheme, horizon_ns, v2x, rain_rate
        self._clusters, self._paths, self._scatterers = Identities(), PathHistory(), Identities()
        self._tracked_ns = self._answered_ns = _NEVER_NS  # A scheme may refuse a link that was tracked.

    def track(self, scans: _Ends, ends: _Ends, clusters: Clusters) -> Link:
        """Give the scans' clusters their ids and motion, and carry them on to the time of the `ends`."""
        scene, target_ns = self.scheme.scene, ends[0].stamp_ns
        if not self._follows(target_ns - self._tracked_ns):
            self._clusters.forget()
        self._tracked_ns = target_ns
        on_users = np.concatenate([scene.road_users_in(scan) for scan in scans]).take(clusters.voxels)
        motions = motions_of(clusters, on_users, scene.road_users(), self._clusters)
        clusters = carried_on(clusters, motions, self.horizon_ns / NANOSECONDS)
        return Link(*ends, self._v2x.carrier, clusters, motions, self._rain_rate, self.horizon_ns)

    def describe(self, link: Link, found: Propagation, reason: Reason) -> tuple[Scatterers, ChannelPaths]:
        """The messages, which are DEGRADED if there is a reason."""
        motions, target_ns = link.motions, link.tx.stamp_ns
        antennas = np.array(link.antennas if found.antennas is None else found.antennas, float, order="C")
        antennas, owners = antennas.reshape(2, 3), motions.ids[found.owners]
        if not self._follows(elapsed_ns := target_ns - self._answered_ns):
            self._paths.forget()
            self._scatterers.forget()
            elapsed_ns = 0
        elapsed = elapsed_ns / NANOSECONDS
        reach = _JITTER + _DRIFT * elapsed
        paths = self._paths.describe(link, found, antennas, elapsed, reach)
        ids, _ = self._scatterers.update(owners, np.reshape(found.scatterers, (len(owners), 3)), reach)
        self._answered_ns = target_ns

        shared: dict[str, Any] = {
            "stamp_ns": link.present_ns,
            "frame": link.tx.frame,
            **degraded_by(reason),
            "tx_id": link.tx.vehicle_id,
            "rx_id": link.rx.vehicle_id,
            "tx_position": antennas[0],
            "rx_position": antennas[1],
        }
        scatterers = Scatterers(
            **shared,
            cluster_ids=motions.ids,
            cuboids=link.clusters.cuboids,
            velocities=motions.velocities,
            dynamic=motions.dynamic.astype(np.uint8),
            ids=ids,
            positions=found.scatterers,
            owners=owners,
        )
        return scatterers, ChannelPaths(**shared, **paths, target_ns=target_ns)

    def _follows(self, elapsed_ns: int) -> bool:
        return 0 < elapsed_ns < _MEMORY_NS and not self._v2x.independent_scans


class LinkStep:
    """One answer in the making, for one horizon after the stamp. Its methods are called in their order.

    `cluster` touches neither the scene nor another link. Any of them may raise SomError.
    """

    def __init__(
        self, model: LinkModel, tx: LidarFeatures, rx: LidarFeatures, stamp_ns: int, reasons: Sequence[Reason]
    ) -> None:
        self._model, self._scans, self._reasons = model, (tx, rx), reasons
        target_ns = stamp_ns + model.horizon_ns
        self._ends = at_time(tx, target_ns), at_time(rx, target_ns)
        _check(*self._ends)

    def cluster(self) -> LinkStep:
        self._clusters = find_clusters(self._scans)
        if (count := len(self._clusters.cuboids)) > MAX_CLUSTERS:
            raise OverLimit(f"the ends see {count} objects, over the limit of {MAX_CLUSTERS}")
        return self

    def start(self, defer: Defer) -> LinkStep:
        self._link = self._model.track(self._scans, self._ends, self._clusters)
        self._model.scheme.start(self._link, defer)
        return self

    def propagate(self) -> LinkStep:
        self._found = self._model.scheme.propagate(self._link)
        return self

    def recognise(self) -> LinkStep:
        self._found = self._model.scheme.recognise(self._link, self._found)
        return self

    def describe(self) -> tuple[Scatterers, ChannelPaths]:
        answer = self._model.describe(self._link, self._found, joined([*self._reasons, self._found.reason]))
        del self._clusters, self._link, self._found  # A junction has thousands of links.
        return answer
