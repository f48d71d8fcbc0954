"""Scheme `traced`: `geometric` finds the antenna, and the beams follow the paths.

32 sets of errors are drawn for every track's position, speed, acceleration and size, and for the antenna's.
Each is played forwards for 1 s in steps of 0.1 s, against the other road users and the scene.

While the direct path is surely clear, the beams are those round the antenna, and nothing is traced. Otherwise
the ray tracer finds the paths through the scene and the tracks as forecast, up to ten times a second. With
over 16 links it does so less often. A beam's power then has two parts:
- The direct level is a Gauss-Markov process that reports update. It covers the fades by the vehicle's own
  roof, and what bends round a blocker's edges.
- The indirect power is that of the traced paths, of the CSI's echoes, and of a floor for what no scan
  resolves. Reports correct it by a Gaussian process over beams, time and the way driven. A surface that gives
  less than expected is also marked down for all links, by up to 15 dB, for about a minute.

96 draws of both parts order the 32 likeliest beams. So the first three usually cover three ways, unless one
is nearly sure.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from som_ros.beam.geometric import Geometric
from som_ros.beam.indirect import SurfaceBiases
from som_ros.beam.link import Link, Sounding
from som_ros.beam.report_offset import ReportOffset
from som_ros.beam.scheme import Estimate
from som_ros.beam.snapshot import Snapshot
from som_ros.beam.street import Street
from som_ros.beam.traffic import traffic_of, with_neighbours
from som_ros.beam.warm_up import compile_paths
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.core.messages import BeamReport, CsiFeatures, LidarFeatures, Stamped, Tracks
from som_ros.core.reasons import Reason, ReasonCode, joined
from som_ros.core.site import Site
from som_ros.propagation.blockage import LIKELY
from som_ros.radio.arrays import from_sines
from som_ros.radio.codebook import Codebook
from som_ros.radio.direct_path import direct_path, has_aliases
from som_ros.radio.patterns import patterns_of
from som_ros.world.tracker.dynamics import dynamics_of
from som_ros.world.tracker.installation import BEAM_ARRAY, REPORT
from som_ros.world.tracker.listing import tracks_and_rows
from som_ros.world.tracker.update import OFFSET

_SAME_SNAPSHOT_NS = 45_000_000  # Links this close in time share a snapshot. Traffic moves half a metre.
_RETRACE, _RETRACE_A_LINK = 0.09, 0.006  # s between one link's traces: at least, and for each link served
_FRAME_LASTS = (
    1.0  # s after its last frame, for which a sensor shows the blockers or a neighbour's tracks hold
)
_REFLECTED_REPORTS = (
    0.5  # The chance of a cut from which a report's beams may be on an echo, and would drag the track.
)
_CUT = Reason(ReasonCode.BLOCKED, "the line of sight is probably cut: steer by beams, not by angle")
_NO_BLOCKERS_SEEN = "no camera, depth, LiDAR or detector shows them, so no path is said to be clear"


class Traced(Geometric):
    takes_levels = True

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        compile_paths()
        array = self.rsu.beam_array
        self._codebook, self._street = Codebook.of(array), Street(self.tracker.installation, array.carrier)
        self._patterns = patterns_of(array, self._codebook)
        self._surfaces, self._report_offset = SurfaceBiases(), ReportOffset()
        self._links: dict[str, Link] = {}
        self._neighbours: dict[str, Tracks] = {}
        self._snapshot: Snapshot | None = None

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        """Forecast the antenna and its line of sight, trace reflections if they matter, and rank."""
        antenna, now = super().predict(vehicle_id, stamp_ns, target_ns), self.time_of(stamp_ns)
        has_position = math.isfinite(
            sum(antenna.position.tolist()) + antenna.angle_std + antenna.elevation_std
        )
        if not has_position or not (snapshot := self._snapshot_for(vehicle_id, stamp_ns, target_ns)):
            return antenna
        link, distance = self._link(vehicle_id), self._range(antenna.position)
        link.advance(self.time_of(target_ns), math.hypot(*antenna.velocity.tolist()))
        if link.snapshot is not snapshot:
            link.los_filter.add_ray_share(now, self.share_in_sight(vehicle_id, now))
            link.forecast_blockage(snapshot, now, distance, sees_blockers=self._sees_blockers())
        if link.needs_trace(max(_RETRACE, _RETRACE_A_LINK * len(self._links))):
            link.trace(snapshot, antenna, self._csi_paths(link.recent_sounding(now), antenna.position))
        (ranking, powers), blockage = link.rank(antenna), link.los.blockage
        return replace(
            antenna,
            ranking=ranking,
            gains_db=powers.means_db[: len(ranking.beams)] + self._free_space_db(distance),
            gain_stds_db=powers.deviations_db[: len(ranking.beams)],
            reason=joined([antenna.reason, _CUT]) if blockage.los_probability < LIKELY else antenna.reason,
            **blockage._asdict(),
        )

    def _link(self, name: str) -> Link:
        if name not in self._links:
            self._links[name] = Link(
                name, self._codebook, self._patterns, self._surfaces, self._report_offset
            )
        return self._links[name]

    def sense(self, sensor: str, message: Stamped) -> None:
        super().sense(sensor, message)
        if not isinstance(message, CsiFeatures) or sensor not in self.tracker.installation.devices:
            return
        if (link := self._links.get(message.vehicle_id)) and (path := direct_path(message.paths)):
            time = self.time_of(message.stamp_ns, sensor)
            link.los_filter.add_csi(time, path.los_ratio)
            link.sounding = None if has_aliases(message) else Sounding(sensor, time, message.paths)

    def report(self, report: BeamReport) -> None:
        name, time = report.vehicle_id, self.time_of(report.stamp_ns, REPORT)
        link = self._links.get(name) if name in self.tracker.identities.vehicles else None
        if link and len(report.beams) >= (1 if report.absolute else 2):
            antenna = self.tracker.forecast(name, time)
            powers_db = report.powers_db - self._free_space_db(self._range(antenna.position))
            link.report(time, np.sin(antenna.angles), report.beams, powers_db, absolute=report.absolute)
        if len(report.beams) > 1 and not (link and link.los.cut > _REFLECTED_REPORTS):
            super().report(report)

    def survey(self, sensor: str, scan: LidarFeatures) -> None:
        self._street.survey(sensor, scan)

    def share(self, pole: str, tracks: Tracks) -> None:
        self._neighbours[pole] = tracks

    def forget(self, vehicle_id: str) -> None:
        super().forget(vehicle_id)
        self._links.pop(vehicle_id, None)

    def estimates(self) -> dict[str, str]:
        found = super().estimates() | ({} if self._sees_blockers() else {"blockers": _NO_BLOCKERS_SEEN})
        offset_db = self._report_offset.offset_db
        return found | ({"report offset": f"{offset_db:+.1f} dB"} if offset_db else {})

    def _snapshot_for(self, name: str, stamp_ns: int, target_ns: int) -> Snapshot | None:
        """None if the vehicle is not among the listed tracks."""
        snapshot = self._snapshot
        if not (snapshot and abs(stamp_ns - snapshot.stamp_ns) < _SAME_SNAPSHOT_NS and snapshot.has(name)):
            snapshot = self._snapshot = self._new_snapshot(stamp_ns, target_ns)
        return snapshot if snapshot.has(name) else None

    def _new_snapshot(self, stamp_ns: int, target_ns: int) -> Snapshot:
        self._street.forget_gone(stamp_ns)
        tracker, time, placing = self.tracker, self.time_of(stamp_ns), self._street.placing()
        tracks, rows = tracks_and_rows(tracker, time, stamp_ns, "")
        traffic = traffic_of(tracks, dynamics_of(tracker.bank, rows, time), placing)
        for pole, theirs in list(self._neighbours.items()):
            if abs(age := (stamp_ns - theirs.stamp_ns) / NANOSECONDS) < _FRAME_LASTS:
                traffic = with_neighbours(traffic, theirs, age, tracker.road.terrain, placing)
            else:
                del self._neighbours[pole]
        array = tracker.installation.observer(BEAM_ARRAY)
        pose = placing.points(array.origin), placing.turn @ array.axes
        return Snapshot(self._street, traffic, stamp_ns, target_ns, pose)

    def _csi_paths(self, sounding: Sounding | None, antenna: Array) -> Array:
        """Its paths, as `IndirectPower` takes them. They are taken to rise as the direct one does."""
        if not sounding:
            return np.zeros((0, 4))
        (sines, deviations, _, powers), installation = sounding.paths.T, self.tracker.installation
        csi, sign = (
            installation.observer(sounding.sensor),
            -1 if sounding.sensor in installation.mirrored else 1,
        )
        sines = sign * sines - installation.values[csi.columns[OFFSET]]
        directions = from_sines(sines, unit(antenna - csi.origin) @ csi.axes[:, 2]) @ csi.axes.T
        return np.column_stack(
            [directions @ installation.observer(BEAM_ARRAY).axes[:, 1:], deviations, powers]
        )

    def _sees_blockers(self) -> bool:
        return any(self.tracker.time - time < _FRAME_LASTS for time in self.tracker.frame_times.values())

    def _range(self, antenna: Array) -> float:
        return math.dist(antenna.tolist(), self.tracker.installation.observer(BEAM_ARRAY).origin.tolist())

    def _free_space_db(self, distance: float) -> float:
        """On a matched beam, as the radio would report it."""
        gain = self.rsu.beam_array.antennas * self._street.free_space(distance)
        return 10 * math.log10(gain) + self._report_offset.offset_db
