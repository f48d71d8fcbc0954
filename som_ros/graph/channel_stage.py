"""The channel model as a stage: which links there are, and which two scans make each answer.

Each scan of a link's leading end (its transmitter, unless that is a silent point) gets one
answer. It waits up to `max_wait` for the other end's scan of about the same time.

Links that are answered together share one snapshot of the scene. So a link that is ready waits, for 10 ms at
most, while other vehicles' scans of the same instant are due.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from som_ros.channel.batch import answer_links
from som_ros.channel.ground_planes import sees_ground
from som_ros.channel.link import LinkModel, LinkStep
from som_ros.channel.scan_checks import fault_in
from som_ros.channel.scheme import ChannelScheme
from som_ros.channel.warm_up import compile_link_model
from som_ros.core import topics
from som_ros.core.errors import NoEstimate, SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_PEERS, MAX_TEXT
from som_ros.core.messages import (
    ChannelPaths,
    LidarFeatures,
    Scatterers,
    Stamped,
    Status,
    invalid_for,
)
from som_ros.core.reasons import Reason, ReasonCode, joined
from som_ros.core.sensors import Odometry, Unreadable
from som_ros.core.site import Site
from som_ros.frontends.lidar import locate
from som_ros.graph.clocks import apart
from som_ros.graph.schemes import SchemeSettings, build_scheme, channel_scheme
from som_ros.graph.stage import Outputs, Stage

_STALE_NS = NANOSECONDS // 2  # between two scans that no longer make a link: five sweeps
_GONE_NS = 2 * NANOSECONDS  # of silence, after which a vehicle is forgotten
_FASTEST_JUMP = 5.0  # m between two scans, beyond what the velocity explains: more than a satellite fix jumps
_GATHER_NS = NANOSECONDS // 100  # for which a link waits for others' scans: one tick of the node
_SAME_INSTANT_NS = NANOSECONDS // 50  # between their stamps, which is within what a snapshot serves
_Pair = tuple[str, str]


class ChannelSettings(SchemeSettings):
    vehicle: str = Field(default="", description="model only this vehicle's links; empty for all")
    max_skew: float = Field(default=0.06, gt=0, le=0.5, description="scans this far apart are a pair, in s")
    max_wait: float = Field(default=0.08, ge=0, le=1, description="how long to wait for the other end, in s")
    rain_rate: float = Field(default=0.0, ge=0, le=500, description="rain along every path, in mm/h")
    horizon: float = Field(default=0.0, ge=0, le=0.5, description="how far ahead the paths are, in s")

    @property
    def horizon_ns(self) -> int:
        return round(self.horizon * NANOSECONDS)


class ChannelStage(Stage):
    settings_type = ChannelSettings
    inputs = {topics.LIDAR_FEATURES: LidarFeatures}
    outputs = {topics.SCATTERERS: Scatterers, topics.PATHS: ChannelPaths}
    waits = True

    @classmethod
    def mount_owner(cls, settings: ChannelSettings) -> None:
        return None

    @classmethod
    def vehicle_with_peers(cls, site: Site, settings: ChannelSettings) -> str:
        v2x, own = site.need_v2x(), settings.vehicle
        ends = {end for link in v2x.links if own in link for end in link} - {own}
        fixed = {name for name, terminal in v2x.terminals.items() if terminal.is_silent}
        return "" if v2x.links and ends <= fixed else own

    def __init__(
        self,
        site: Site,
        settings: ChannelSettings,
        scheme: Callable[[Site, Path | None], ChannelScheme] | None = None,
    ) -> None:
        self._frame, self._v2x, self._settings = site.frame, site.need_v2x(), settings
        self._scheme = build_scheme(scheme or channel_scheme(settings.scheme), site, settings)
        compile_link_model(site)
        self._scheme.compile()
        self._silent = {
            name: locate(name, terminal, Odometry(stamp_ns=0, frame=site.frame, pose=terminal.pose.pose))
            for name, terminal in self._v2x.terminals.items()
            if terminal.pose and terminal.is_silent
        }
        self._expected = {settings.vehicle, *self._v2x.terminals}.union(*self._v2x.links)
        self._scans: dict[str, LidarFeatures] = {}
        self._heard_ns: dict[str, int] = {}
        self._periods_ns: dict[str, int] = {}  # between each vehicle's last two scans
        self._unplaced: deque[tuple[LidarFeatures, int]] = deque()  # not yet in the scene, and when heard
        self._models: dict[_Pair, LinkModel] = {}
        self._deadlines_ns: dict[_Pair, int] = {}
        self._first_ns: int | None = None

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        scan = self._checked(message)
        name, last = scan.vehicle_id, self._scans.get(scan.vehicle_id)
        if refusal := self._refusal(name):
            name = name[:MAX_TEXT]
            reason = Reason(ReasonCode.OVER_LIMIT, f"{name} is refused: {refusal}")
            return self._invalid((name, name), scan.stamp_ns, reason)
        if scan.status != Status.INVALID and (jump := self._jump(scan)) > _FASTEST_JUMP:
            return self._refuse_jump(scan, jump)
        if name in self._silent or (last and 0 <= last.stamp_ns - scan.stamp_ns < _GONE_NS):
            return []  # A repeat, or one that was overtaken.

        outputs = self._answer(lambda pair: self._roles(pair)[0] == name or self._is_ready(pair, name))
        self._scans[name], self._heard_ns[name] = scan, now_ns
        self._periods_ns[name] = scan.stamp_ns - last.stamp_ns if last else 0
        if self._is_clock_outvoted(name):
            self._leave_scene(name)
        elif scan.status != Status.INVALID:
            self._unplaced.append((scan, now_ns))
        outputs += self._open_links(scan, now_ns, is_new=last is None and not self._v2x.links)
        if not self._are_others_due(scan):
            outputs += self._answer(self._is_paired)
            self._update_scene()
            return outputs
        for pair in [pair for pair in self._deadlines_ns if self._is_ready(pair, name)]:
            self._deadlines_ns[pair] = min(self._deadlines_ns[pair], now_ns + _GATHER_NS)
        return outputs

    def tick(self, now_ns: int) -> Outputs:
        outputs = self._answer(lambda pair: self._deadlines_ns[pair] <= now_ns)
        if self._unplaced and now_ns - self._unplaced[0][1] >= _GATHER_NS:
            self._update_scene()
        for name in [name for name, heard_ns in self._heard_ns.items() if now_ns - heard_ns > _GONE_NS]:
            del self._scans[name], self._heard_ns[name], self._periods_ns[name]
            self._leave_scene(name)
            self._models = {pair: model for pair, model in self._models.items() if name not in pair}
        return outputs

    def _update_scene(self) -> None:
        while self._unplaced:
            scan, _ = self._unplaced.popleft()
            self._scheme.scene.update(scan)
            self._scheme.observe(scan)

    def _leave_scene(self, name: str) -> None:
        self._update_scene()
        if name in self._scheme.scene.scans:
            self._scheme.scene.forget(name)
            self._scheme.forget(name)

    def _clock_offset_ns(self, name: str) -> int:
        return self._scans[name].stamp_ns - self._heard_ns[name]

    def _is_clock_outvoted(self, name: str) -> bool:
        """Whether most vehicles keep another time. Its scans would then void their tracks, or the scene."""
        offset_ns = self._clock_offset_ns(name)
        against = sum(abs(self._clock_offset_ns(other) - offset_ns) > _STALE_NS for other in self._scans)
        return 2 * against > len(self._scans) and not self._v2x.independent_scans

    def _checked(self, message: Stamped) -> LidarFeatures:
        """The scan or, if it cannot be trusted, an invalid one that keeps none of its figures."""
        assert isinstance(message, LidarFeatures | Unreadable)
        reason = Reason(message.reason_codes, message.reason[:MAX_TEXT])
        if isinstance(message, LidarFeatures) and message.status != Status.INVALID:
            if not (fault := fault_in(message, self._frame)):
                return message if reason.text == message.reason else replace(message, reason=reason.text)
            reason = fault
        return LidarFeatures(stamp_ns=message.stamp_ns, vehicle_id=message.vehicle_id, **invalid_for(reason))

    def _refusal(self, name: str) -> str:
        """Why a vehicle is not taken on. Unlisted ones cannot crowd out one that is expected."""
        if name in self._scans or name in self._expected:
            return ""
        if len(name) > MAX_TEXT:
            return f"its name has {len(name)} characters, over the limit of {MAX_TEXT}"
        return f"the limit of {MAX_PEERS} vehicles is reached" if len(self._scans) >= MAX_PEERS else ""

    def _refuse_jump(self, scan: LidarFeatures, jump: float) -> Outputs:
        name = scan.vehicle_id
        outputs = self._answer(lambda pair: self._is_ready(pair, name))
        self._scans[name] = replace(scan, **invalid_for(Reason(ReasonCode.POSE, "its pose has jumped")))
        outputs += self._answer(lambda pair: name in pair)
        reason = Reason(ReasonCode.POSE, f"{name} has jumped {jump:.0f} m: do two vehicles have that name?")
        return outputs + self._invalid((name, name), scan.stamp_ns, reason)

    def _open_links(self, scan: LidarFeatures, now_ns: int, *, is_new: bool) -> Outputs:
        """Owe an answer on each link that a scan leads, and report those whose leading end is silent."""
        self._first_ns = now_ns if self._first_ns is None else self._first_ns
        outputs: Outputs = []
        for pair in self._links_of(scan.vehicle_id):
            leader = self._roles(pair)[0]
            if leader == scan.vehicle_id or (is_new and self._is_paired(pair)):
                self._deadlines_ns[pair] = now_ns + round(self._settings.max_wait * NANOSECONDS)
            elif now_ns - self._heard_ns.get(leader, self._first_ns) > _STALE_NS:
                reason = Reason(ReasonCode.SENSOR_SILENT, f"no scan from {leader}")
                outputs += self._invalid(pair, scan.stamp_ns, reason)
        return outputs

    def _are_others_due(self, scan: LidarFeatures) -> bool:
        """Whether any vehicle's next scan will be of about the same instant, if it keeps its period."""
        if self._v2x.independent_scans or not self._settings.max_wait:
            return False
        return any(
            abs(self._scans[name].stamp_ns + period - scan.stamp_ns) < min(_SAME_INSTANT_NS, period / 2)
            for name, period in self._periods_ns.items()
        )

    def _jump(self, scan: LidarFeatures) -> float:
        """How much further a vehicle has moved since its last scan than its speed allows, in m."""
        last = self._scans.get(scan.vehicle_id)
        if last is None or last.frame != scan.frame or abs(scan.stamp_ns - last.stamp_ns) > _STALE_NS:
            return 0.0
        expected = last.origin + last.velocity * (scan.stamp_ns - last.stamp_ns) / NANOSECONDS
        return math.dist(scan.origin, expected)

    def _links_of(self, name: str) -> list[_Pair]:
        """A vehicle's links: the site's or, if it lists none, one to every other end that is known."""
        own = self._settings.vehicle
        if self._v2x.links:
            return [pair for pair in self._v2x.links if name in pair and (not own or own in pair)]
        ends = [*sorted(self._scans, key=lambda end: (end != own, end)), *self._silent]
        place = ends.index(name)
        pairs = [(end, name) for end in ends[:place]] + [(name, end) for end in ends[place + 1 :]]
        return [pair for pair in pairs if own in ("", pair[0])]

    def _roles(self, pair: _Pair) -> _Pair:
        return pair[::-1] if pair[0] in self._silent else pair

    def _skew_ns(self, pair: _Pair) -> float:
        leader, other = self._roles(pair)
        if other in self._silent:
            return 0
        return (
            abs(self._scans[leader].stamp_ns - self._scans[other].stamp_ns)
            if other in self._scans
            else math.inf
        )

    def _is_paired(self, pair: _Pair) -> bool:
        return self._skew_ns(pair) <= self._settings.max_skew * NANOSECONDS

    def _is_ready(self, pair: _Pair, end: str) -> bool:
        return end in pair and self._is_paired(pair)

    def _answer(self, is_due: Callable[[_Pair], bool]) -> Outputs:
        """The answers that are owed on some links, in the order in which they became so."""
        pairs = filter(is_due, self._deadlines_ns)
        due = {pair: self._scans[self._roles(pair)[0]].stamp_ns for pair in pairs}
        steps: dict[_Pair, LinkStep] = {}
        answers: dict[_Pair, tuple[Scatterers, ChannelPaths] | SomError] = {}
        for pair, stamp_ns in due.items():
            del self._deadlines_ns[pair]
            try:
                steps[pair] = self._step(pair, stamp_ns)
            except SomError as error:
                answers[pair] = error
        answers |= zip(steps, answer_links(list(steps.values()), self._update_scene), strict=True)
        outputs: Outputs = []
        for pair, stamp_ns in due.items():
            if isinstance(answer := answers[pair], SomError):
                outputs += self._invalid(pair, stamp_ns, answer.reason(ReasonCode.NO_ESTIMATE))
            else:
                outputs += zip((topics.SCATTERERS, topics.PATHS), answer, strict=True)
        return outputs

    def _step(self, pair: _Pair, stamp_ns: int) -> LinkStep:
        other, skew_ns = self._roles(pair)[1], self._skew_ns(pair)
        if skew_ns > _STALE_NS:
            raise NoEstimate.of(self._why_unpaired(pair))
        tx, rx = (self._silent.get(name) or self._scans[name] for name in pair)
        reasons = [end.why.about(end.vehicle_id) for end in (tx, rx)]
        if Status.INVALID in (tx.status, rx.status):
            raise NoEstimate.of(joined(reasons))
        if not any(len(end.voxels) or sees_ground(end) for end in (tx, rx)):
            raise NoEstimate.of(joined([Reason(ReasonCode.NOT_SEEN, "neither end sees anything"), *reasons]))
        if not self._is_paired(pair):
            reasons.append(
                Reason(ReasonCode.CLOCK, f"{other}: its scan is {skew_ns / NANOSECONDS:.2f} s away")
            )
        if pair not in self._models:
            settings = self._settings
            self._models[pair] = LinkModel(self._v2x, self._scheme, settings.rain_rate, settings.horizon_ns)
        return LinkStep(self._models[pair], tx, rx, stamp_ns, reasons)

    def _why_unpaired(self, pair: _Pair) -> Reason:
        leader, other = self._roles(pair)
        if other not in self._scans:
            return Reason(ReasonCode.SENSOR_SILENT, f"no scan from {other}")
        theirs_ns, ours_ns = map(self._clock_offset_ns, (other, leader))
        if abs(theirs_ns - ours_ns) > _STALE_NS:
            return Reason(
                ReasonCode.CLOCK,
                f"the stamps of {other} are {apart((theirs_ns - ours_ns) / NANOSECONDS)} those of {leader}: "
                "put both on one clock, or correct one by its site file's `clock_offsets`",
            )
        text = f"no scan from {other}; its last is {self._skew_ns(pair) / NANOSECONDS:.2f} s away"
        return Reason(ReasonCode.SENSOR_SILENT, text)

    def _invalid(self, pair: _Pair, stamp_ns: int, reason: Reason) -> Outputs:
        fields: dict[str, Any] = {
            "stamp_ns": stamp_ns,
            "frame": self._frame,
            "tx_id": pair[0],
            "rx_id": pair[1],
        }
        fields |= invalid_for(reason)
        target_ns = stamp_ns + self._settings.horizon_ns
        return [
            (topics.SCATTERERS, Scatterers(**fields)),
            (topics.PATHS, ChannelPaths(**fields, carrier=self._v2x.carrier, target_ns=target_ns)),
        ]
