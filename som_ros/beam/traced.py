"""Scheme `traced`: `geometric` finds the antenna, and the beams follow the paths to it. See docs/blockage.md."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from som_ros.beam.direct_level import Clock
from som_ros.beam.geometric import Geometric
from som_ros.beam.hedging import CANDIDATES
from som_ros.beam.indirect import Surfaces
from som_ros.beam.line_of_sight import LineOfSight, Sight
from som_ros.beam.link_power import LinkPower
from som_ros.beam.moment import Moment
from som_ros.beam.scheme import Estimate
from som_ros.beam.street import Street
from som_ros.beam.traffic import traffic_of, with_neighbours
from som_ros.core.geometry import NANOSECONDS, Array, unit
from som_ros.core.messages import BeamReport, CsiFeatures, LidarFeatures, Stamped, Tracks
from som_ros.core.site import Site
from som_ros.propagation.blockage import Blockage
from som_ros.radio.arrays import from_sines
from som_ros.radio.codebook import Codebook, Ranking, ranking
from som_ros.radio.direct_path import direct_path, has_aliases
from som_ros.radio.patterns import patterns_of
from som_ros.world.tracker.dynamics import dynamics_of
from som_ros.world.tracker.installation import BEAM_ARRAY, REPORT
from som_ros.world.tracker.listing import tracks_and_rows
from som_ros.world.tracker.update import OFFSET

_SAME_MOMENT_NS = 45_000_000  # Links this close in time share a moment. Traffic moves half a metre.
_RETRACE, _TRACES_A_SECOND = 0.09, 160  # s between one link's traces at least, and of all links at most
_ECHOING, _ECHO_DB, _DIRECT_BEAMS, _LEAST_ODDS = 0.2, -99.0, 0.0, 0.02
_FRESH_CSI = 0.25  # s
_WATCHING = 1.0  # s after its last frame, for which a sensor or a neighbour shows the blockers
_CUT = "the line of sight is probably cut: steer by beams, not by angle"
_BLIND = "no camera, depth, LiDAR or detector shows them, so no path is said to be clear"


@dataclass
class _Link:
    power: LinkPower
    sight: LineOfSight = field(default_factory=LineOfSight)
    clock: Clock | None = None  # at its last target
    speed: float = 0.0
    sounding: tuple[str, float, Array] | None = None  # The last one's sensor, time and paths.
    seen: tuple[Moment, Sight] | None = None

    def clock_at(self, time: float) -> Clock:
        return Clock(time, self.clock.way + self.speed * (time - self.clock.time) if self.clock else 0.0)


class Traced(Geometric):
    takes_levels = True

    def __init__(self, site: Site, model: Path | None) -> None:
        super().__init__(site, model)
        array = self.rsu.beam_array
        self._codebook, self._street = Codebook.of(array), Street(self.tracker.installation, array.carrier)
        self._patterns, self._surfaces = patterns_of(array, self._codebook), Surfaces()
        self._links: dict[str, _Link] = {}
        self._neighbours: dict[str, Tracks] = {}
        self._moment: Moment | None = None

    def sense(self, sensor: str, message: Stamped) -> None:
        super().sense(sensor, message)
        if isinstance(message, CsiFeatures) and (link := self._links.get(message.vehicle_id)):
            if sensor in self.tracker.installation.devices and (path := direct_path(message.paths)):
                time = self.time_of(message.stamp_ns, sensor)
                link.sight.hear(time, path.clear_odds)
                link.sounding = None if has_aliases(message) else (sensor, time, message.paths)

    def survey(self, sensor: str, scan: LidarFeatures) -> None:
        self._street.survey(sensor, scan)

    def share(self, pole: str, tracks: Tracks) -> None:
        self._neighbours[pole] = tracks

    def report(self, report: BeamReport) -> None:
        name, time = report.vehicle_id, self.time_of(report.stamp_ns, REPORT)
        link = self._links.get(name) if name in self.tracker.identities.vehicles else None
        if link and link.seen and len(report.beams) > (not report.absolute):
            forecast, columns = self.tracker.forecast(name, time), self._codebook.columns(report.beams)
            powers_db = report.powers_db - self._free_space_db(forecast.position)
            direct, clock = np.sin(forecast.angles), link.clock_at(time)
            if not math.isnan(level := link.power.report(clock, direct, columns, powers_db, report.absolute)):
                link.sight.measure(time, level)
            if link.seen[1].cut > _ECHOING or level < _ECHO_DB:  # An echo's beam must not drag the track.
                reach = _DIRECT_BEAMS * self._patterns.widths + 2 * forecast.deviations
                is_direct = (np.abs(self._patterns.peaks[columns] - direct) < reach).all(axis=1)
                report = replace(report, beams=report.beams[is_direct], powers_db=report.powers_db[is_direct])
        if len(report.beams) > 1:
            super().report(report)

    def clear_odds(self, name: str, time: float) -> float:
        odds, link = super().clear_odds(name, time), self._links.get(name)
        return (
            min(odds, max(1 / link.seen[1].cut - 1, _LEAST_ODDS))
            if link and link.seen and link.seen[1].cut
            else odds
        )

    def predict(self, vehicle_id: str, stamp_ns: int, target_ns: int) -> Estimate:
        plain = super().predict(vehicle_id, stamp_ns, target_ns)
        if not np.isfinite(plain.position).all():
            return plain
        moment = self._moment_for(vehicle_id, stamp_ns, target_ns)
        if vehicle_id not in moment.traffic.vehicle_ids:
            return plain
        link = self._links.get(vehicle_id) or _Link(LinkPower(self._patterns, self._surfaces))
        self._links[vehicle_id], now = link, self.time_of(stamp_ns)
        link.clock, link.speed = link.clock_at(self.time_of(target_ns)), math.hypot(*plain.velocity)
        if not link.seen or link.seen[0] is not moment:
            link.sight.see(now, self.share_in_sight(vehicle_id, now))
            horizon, distance = (target_ns - moment.stamp_ns) / NANOSECONDS, self._range(plain.position)
            shadows = moment.shadows(vehicle_id)
            link.seen = moment, link.sight.forecast(now, shadows, horizon, distance, link.speed)
        sight = link.seen[1]
        if not self._sees_blockers() and sight.blockage.blockage_probability < 0.5:
            sight = Sight(Blockage(), 0.0, 0.0, 0.0)
        beams, gains_db, deviations_db = self._rank(vehicle_id, link, moment, sight, plain)
        doubts = plain.doubt, _CUT * (sight.blockage.los_probability < 0.5)
        return replace(
            plain,
            ranking=beams,
            gains_db=gains_db + self._free_space_db(plain.position),
            gain_stds_db=deviations_db,
            doubt="; ".join(filter(None, doubts)),
            **sight.blockage._asdict(),
        )

    def _rank(
        self, name: str, link: _Link, moment: Moment, sight: Sight, plain: Estimate
    ) -> tuple[Ranking, Array, Array]:
        """With each beam's power over that of free space, and its deviation."""
        assert link.clock
        angles, errors = np.array([(plain.angle, plain.elevation), (plain.angle_std, plain.elevation_std)])
        direct, deviations, clock = np.sin(angles), errors * np.cos(angles), link.clock
        if not link.power.is_in_doubt(clock, sight):
            straight = self._codebook.rank_among(plain.angle, plain.angle_std, angles[1:], errors[1])
            listed = straight.beams[:CANDIDATES]
            powers = link.power.expect(clock, sight, direct, deviations, self._codebook.columns(listed))
            beams = Ranking(listed, straight.probabilities[:CANDIDATES], min(straight.probes, CANDIDATES))
            return beams, powers.means_db, powers.deviations_db
        if abs(clock.time - link.power.indirect.time) > max(
            _RETRACE, len(self._links) / _TRACES_A_SECOND / 2
        ):
            heard = self._heard(link, self.time_of(moment.stamp_ns), plain.position)
            link.power.indirect.update(clock.time, direct, moment.departures(name), heard)
        powers = link.power.expect(clock, sight, direct, deviations)
        beams = ranking(self._codebook.ids[powers.columns], powers.chances)
        return beams, powers.means_db[: len(beams.beams)], powers.deviations_db[: len(beams.beams)]

    def _moment_for(self, name: str, stamp_ns: int, target_ns: int) -> Moment:
        moment, tracker, time = self._moment, self.tracker, self.time_of(stamp_ns)
        if (
            moment
            and abs(stamp_ns - moment.stamp_ns) < _SAME_MOMENT_NS
            and name in moment.traffic.vehicle_ids
        ):
            return moment
        (tracks, rows), placing = tracks_and_rows(tracker, time, stamp_ns, ""), self._street.placing()
        traffic = traffic_of(tracks, dynamics_of(tracker.bank, rows, time), placing)
        for pole, theirs in list(self._neighbours.items()):
            if abs(age := (stamp_ns - theirs.stamp_ns) / NANOSECONDS) < _WATCHING:
                traffic = with_neighbours(traffic, theirs, age, tracker.road.terrain, placing)
            else:
                del self._neighbours[pole]
        array = tracker.installation.observer(BEAM_ARRAY)
        pose = placing.points(array.origin), placing.turn @ array.axes
        self._moment = Moment(self._street, traffic, stamp_ns, target_ns, pose)
        return self._moment

    def _heard(self, link: _Link, time: float, position: Array) -> Array:
        """The last sounding's paths, as `IndirectPower` takes them. They rise as the direct one does."""
        if not link.sounding or abs(time - link.sounding[1]) > _FRESH_CSI:
            return np.zeros((0, 4))
        (sensor, _, paths), installation = link.sounding, self.tracker.installation
        csi, sign = installation.observer(sensor), -1 if sensor in installation.mirrored else 1
        sines = sign * paths[:, 0] - installation.values[csi.columns[OFFSET]]
        directions = from_sines(sines, unit(position - csi.origin) @ csi.axes[:, 2])
        turned = directions @ csi.axes.T @ installation.observer(BEAM_ARRAY).axes
        return np.column_stack([turned[:, 1:], paths[:, 1], paths[:, 3]])

    def _sees_blockers(self) -> bool:
        return any(self.tracker.time - time < _WATCHING for time in self.tracker.frame_times.values())

    def _range(self, position: Array) -> float:
        return math.dist(position, self.tracker.installation.observer(BEAM_ARRAY).origin)

    def _free_space_db(self, position: Array) -> float:
        return 10 * math.log10(self.rsu.beam_array.antennas * self._street.free_space(self._range(position)))

    def forget(self, vehicle_id: str) -> None:
        super().forget(vehicle_id)
        self._links.pop(vehicle_id, None)

    def estimates(self) -> dict[str, str]:
        return super().estimates() | ({} if self._sees_blockers() else {"blockers": _BLIND})
