"""The beam predictor as a stage: it feeds a scheme, and asks it for a beam as each slot closes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from som_ros.beam.scheme import BeamScheme
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_NAME, MAX_VEHICLES, check_count
from som_ros.core.messages import (
    BeamPrediction,
    BeamReport,
    CsiFeatures,
    LidarFeatures,
    PoleLinks,
    PoleTracks,
    Result,
    Stamped,
    Status,
    Tracks,
    VehiclePosition,
)
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.sensors import CameraInfo, Transforms
from som_ros.core.site import Site
from som_ros.graph.beam_inputs import BeamInputs
from som_ros.graph.beam_messages import BeamMessages
from som_ros.graph.beam_reasons import BeamReasons
from som_ros.graph.checks import check_name
from som_ros.graph.clocks import clock_offsets
from som_ros.graph.feeds import MEASUREMENTS, Feed, feeds_of
from som_ros.graph.hand_over import HandOver
from som_ros.graph.pole_clock import PoleClock
from som_ros.graph.pole_exchange import SHARED, PoleExchange
from som_ros.graph.schemes import SchemeSettings, beam_scheme, build_scheme, meant_beam_scheme, takes_surveys
from som_ros.graph.slot_schedule import Closed, SlotSchedule
from som_ros.graph.slots import Vehicle
from som_ros.graph.stage import Outputs, Stage
from som_ros.graph.surveys import Surveys
from som_ros.radio.direct_path import has_aliases


class BeamSettings(SchemeSettings):
    horizon: float = Field(default=0.0, ge=0, le=0.5, description="how far ahead, in s; 0 is the site's slot")
    max_wait: float = Field(default=0.04, ge=0, le=1, description="how long to wait for a sensor, in s")
    max_angle_std: float = Field(
        default=0.0, ge=0, description="a less certain beam is invalid, in rad; 0 is the array's own limit"
    )
    send_tracks: bool = Field(default=True, description="publish every road user's track once a slot")

    def horizon_ns(self, site: Site) -> int:
        rsu = site.need_rsu()
        return round((self.horizon or (rsu.slot if rsu.horizon is None else rsu.horizon)) * NANOSECONDS)


class BeamStage(Stage):
    settings_type = BeamSettings
    inputs = {
        **{topics.MEASURED[kind]: message for kind, message in MEASUREMENTS.items()},
        topics.POSITION: VehiclePosition,
        topics.REPORT: BeamReport,
        topics.TF: Transforms,
        topics.TF_STATIC: Transforms,
    }
    outputs = {topics.BEAM: BeamPrediction, topics.TRACKS: Tracks}
    optional = frozenset({topics.POSITION, topics.REPORT, topics.TF})
    shared = SHARED
    waits = True

    @classmethod
    def more_inputs(cls, site: Site, settings: BeamSettings) -> dict[str, type[Stamped]]:
        own = beam_scheme(settings.scheme).inputs
        for port, kind in own.items():
            if not (isinstance(kind, type) and issubclass(kind, Stamped)) or port in cls.outputs | SHARED:
                raise SomError(
                    f"the scheme's input {port} needs a topic of its own, and a message's dataclass"
                )
            if cls.inputs.get(port, kind) is not kind:
                raise SomError(f"the scheme takes {port} as a {kind.__name__}, but that topic is the node's")
        feeds = feeds_of(site.need_rsu(), own)
        more = {p: own.get(p) or MEASUREMENTS[f.kind] for p, f in feeds.items() if p not in cls.inputs}
        surveyed = Surveys(site).sensors if takes_surveys(settings.scheme, settings.model) else {}
        return dict.fromkeys(surveyed, LidarFeatures) | more

    @classmethod
    def needed(cls, site: Site, settings: BeamSettings, inputs: Mapping[str, type[Stamped]]) -> set[str]:
        more = {port: kind for port, kind in inputs.items() if port not in cls.inputs | SHARED}
        feeds = {port: feed for port, feed in feeds_of(site.need_rsu(), more).items() if feed.is_declared}
        return {*feeds, topics.POSITION} if all(feed.is_frame for feed in feeds.values()) else set(feeds)

    def __init__(
        self,
        site: Site,
        settings: BeamSettings,
        scheme: Callable[[Site, Path | None], BeamScheme] | None = None,
        neighbours: Collection[str] = (),
    ) -> None:
        self._settings, self._surveys = settings, Surveys(site)
        self._messages = BeamMessages(site, settings.horizon_ns(site), settings.max_angle_std)
        self._scheme = build_scheme(
            scheme or beam_scheme(meant_beam_scheme(settings.scheme, settings.model)), site, settings
        )
        self._exchange, self._hand_over = PoleExchange(site, neighbours), HandOver(site, neighbours)
        self._inputs = BeamInputs(
            site, self._scheme, self.inputs, self._messages.codebook, self._hand_over.report
        )
        slot_ns, wait_ns = (round(s * NANOSECONDS) for s in (site.need_rsu().slot, settings.max_wait))
        self._schedule = SlotSchedule(slot_ns, wait_ns, self._inputs.frames)
        self._clock = PoleClock(clock_offsets(site), self._inputs.id_ports, self._inputs.frames)
        self._reasons = BeamReasons(self._inputs, self._schedule)
        self._refused: dict[str, str] = {}  # By port, why its last unusable aside was, for diagnostics.

    def is_aside(self, port: str) -> bool:
        return port in SHARED or (port in self._surveys.sensors and port not in self._inputs.own_ports)

    def estimates(self) -> dict[str, str]:
        refused = {f"{port} refused": why for port, why in self._refused.items()}
        return self._scheme.estimates() | refused | self._exchange.states(self._schedule.now_ns)

    def learned(self) -> dict[str, Any]:
        return self._scheme.learned()

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._scheme.resume(learned)

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if isinstance(message, Transforms):  # They are for the runner, which places the mounts.
            return []
        if isinstance(message, CameraInfo):  # A scheme's own. It is stamped at will, and comes when it likes.
            self._inputs.feeds[port].fault = self._inputs.observe(port, message)
            return []
        if self.is_aside(port):
            return (self._take_of_pole if port in SHARED else self._take_survey)(port, message, now_ns)
        if feed := self._inputs.feeds.get(port):
            feed.hear(message.stamp_ns, now_ns)
        self._schedule.hear(now_ns, is_frame=bool(feed and feed.is_frame))
        if feed and feed.is_frame:
            return self._take_frame(port, feed, message, now_ns)
        return self._take_of_vehicle(port, message, now_ns)

    def tick(self, now_ns: int) -> Outputs:
        outputs = self._answer(self._schedule.close_overdue(now_ns))
        stopped, expired = self._schedule.silent()
        for vehicle in stopped:
            stamp_ns = vehicle.slot_ns + now_ns - vehicle.opened_ns
            last = self._messages.invalid(vehicle.name, stamp_ns, self._reasons.stopping(vehicle))
            outputs += [self._served(last, vehicle), *self._links()]
        for vehicle in expired:
            self._drop(vehicle.name)
        for sensor, scan, _ in self._surveys.due(now_ns, is_idle=not outputs and self._schedule.is_idle):
            with suppress(SomError):
                self._scheme.survey(sensor, scan)
        return outputs

    def _take_frame(self, port: str, feed: Feed, message: Stamped, now_ns: int) -> Outputs:
        """Answer the older slots, observe, open a slot for each vehicle, and answer the complete ones."""
        schedule, stamp_ns = self._schedule, message.stamp_ns
        if (fault := self._clock.frame_fault(port, feed, stamp_ns - now_ns)) is not None:
            feed.refuse(fault)
            return []
        outputs = self._answer(schedule.close_before(stamp_ns))
        feed.deliver(stamp_ns, now_ns, self._inputs.observe(port, message))
        feed.degradation = message.why if isinstance(message, Result) and not feed.fault else NO_REASON
        newcomers = self._scheme.unidentified() if schedule.is_unidentified() else []
        schedule.open_for_frame(
            stamp_ns, self._clock.best_lead_ns(stamp_ns), newcomers, is_usable=not feed.fault
        )
        return outputs + self._answer(schedule.close_complete())

    def _take_of_vehicle(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        """The same for CSI, a position or a beam report, which opens only its sender's slot."""
        schedule, stamp_ns, name = self._schedule, message.stamp_ns, getattr(message, "vehicle_id", "")
        known, source = schedule.vehicles.get(name), self._inputs.source(port)
        if fault := self._clock.take(port, source, name, stamp_ns, now_ns):
            return self._out_of_step(port, name, stamp_ns, fault)
        if self._inputs.is_secondary(known, port, message):
            if known:
                known.note(port, self._observe(port, message, now_ns).about(source))
            return []
        if not known and (fault := self._against_admitting(name)):
            return self._refusal(name, stamp_ns, fault)
        outputs = self._answer(schedule.close_before(stamp_ns))
        fault = self._observe(port, message, now_ns)
        vehicle = schedule.open_for_vehicle(name, port, stamp_ns, fault)
        vehicle.is_ambiguous = isinstance(message, CsiFeatures) and not fault and has_aliases(message)
        vehicle.note(port, NO_REASON)
        return outputs + self._answer(schedule.close_complete(vehicle))

    def _answer(self, closed: Closed) -> Outputs:
        outputs: Outputs = []
        for vehicle in closed.vehicles:
            beam = self._beam(vehicle)
            outputs.append(self._served(beam, vehicle))
            if beam.status == Status.INVALID and not vehicle.id_stream.is_alive(vehicle.slot_ns):
                self._drop(vehicle.name)
        outputs += self._links()
        return outputs if closed.tracks_ns is None else outputs + self._tracks(closed.tracks_ns)

    def _beam(self, vehicle: Vehicle) -> BeamPrediction:
        name, stamp_ns = vehicle.name, vehicle.slot_ns
        if not (cause := self._reasons.against_asking(vehicle)):
            try:
                estimate = self._scheme.predict(name, stamp_ns, stamp_ns + self._messages.horizon_ns)
                self._alarm = self._reasons.alarm(vehicle, estimate) or self._alarm
                return self._messages.valid(
                    name, stamp_ns, estimate, self._reasons.degrading(vehicle, estimate)
                )
            except SomError as error:
                cause = error.reason(ReasonCode.NO_ESTIMATE)
        return self._messages.invalid(name, stamp_ns, self._reasons.invalidating(vehicle, cause))

    def _tracks(self, stamp_ns: int) -> Outputs:
        outputs: Outputs = []
        is_sent, is_shared = self._settings.send_tracks, self._exchange.wants_tracks(stamp_ns)
        with suppress(SomError):
            if (is_sent or is_shared) and (tracks := self._scheme.tracks(stamp_ns)):
                if is_sent:
                    outputs.append((topics.TRACKS, tracks))
                if is_shared:
                    named = {name for name, each in self._schedule.vehicles.items() if each.has_own_name}
                    outputs.append((topics.POLE_TRACKS, self._exchange.offer(tracks, named)))
        return outputs

    def _served(self, beam: BeamPrediction, vehicle: Vehicle) -> tuple[str, Stamped]:
        name_pole = self._hand_over.decide if vehicle.has_own_name else self._hand_over.pass_on
        return topics.BEAM, name_pole(beam)

    def _links(self) -> Outputs:
        return [(topics.POLE_LINKS, links) for links in self._hand_over.links()]

    def _drop(self, name: str) -> None:
        self._schedule.drop(name)
        self._hand_over.forget(name)
        self._scheme.forget(name)

    def _observe(self, port: str, message: Stamped, now_ns: int) -> Reason:
        fault = self._inputs.observe(port, message)
        if feed := self._inputs.feeds.get(port):
            feed.deliver(message.stamp_ns, now_ns, fault)
        return fault

    def _against_admitting(self, name: str) -> Reason:
        try:
            check_name(name)
            check_count(len(self._schedule.vehicles) + 1, MAX_VEHICLES, "vehicles")
        except SomError as error:
            return error.reason()
        return NO_REASON

    def _out_of_step(self, port: str, name: str, stamp_ns: int, fault: Reason) -> Outputs:
        if feed := self._inputs.feeds.get(port):
            feed.refuse(fault)
        elif known := self._schedule.vehicles.get(name):
            known.note(port, fault.about(port))
        elif port == topics.POSITION:
            return self._refusal(name, stamp_ns, fault.about(port))
        return []

    def _refusal(self, name: str, stamp_ns: int, reason: Reason) -> Outputs:
        beam = self._messages.invalid(name[:MAX_NAME], stamp_ns, reason)
        return [(topics.BEAM, self._hand_over.pass_on(beam))]

    def _take_survey(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        own = topics.first_word(port) if self._surveys.sensors[port] else ""
        fault = self._clock.aside_fault(own, message.stamp_ns - now_ns)
        if fault := fault or self._surveys.offer(port, message, now_ns):
            self._refused[port] = fault.about(getattr(message, "vehicle_id", "")[:MAX_NAME]).text
        return []

    def _take_of_pole(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        try:
            if self._exchange.admit(message, self._clock.aside_fault("", message.stamp_ns - now_ns), now_ns):
                if isinstance(message, PoleLinks):
                    return [(topics.BEAM, beam) for beam in self._hand_over.hear(message)]
                if isinstance(message, PoleTracks):
                    self._scheme.share(message.pole, message)
        except SomError as error:
            self._refused[port] = str(error)
        return []
