"""The beam predictor as a stage: it feeds a scheme, and asks it for a beam as each slot closes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np
from pydantic import Field

from som_ros.beam.fixes import Fix
from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.limits import MAX_NAME, MAX_RANGE, MAX_VEHICLES, check_count
from som_ros.core.messages import (
    BeamPrediction,
    BeamReport,
    CsiFeatures,
    LidarFeatures,
    PoleLinks,
    PoleTracks,
    Stamped,
    Status,
    Tracks,
    VehiclePosition,
)
from som_ros.core.models import NetworkSettings
from som_ros.core.sensors import CameraInfo, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.graph.beam_messages import BeamMessages
from som_ros.graph.checks import check_features, check_name, check_report
from som_ros.graph.clocks import MOST_LATE, clock_offsets, latency_allowed, out_of_step
from som_ros.graph.feeds import (
    MEASUREMENTS,
    NEVER,
    SAME_TIME_NS,
    SHORTEST_SLOT_NS,
    SILENT_PERIODS,
    Feed,
    Rhythm,
    feeds_of,
)
from som_ros.graph.hand_over import HandOver
from som_ros.graph.pole_clock import PoleClock
from som_ros.graph.pole_exchange import SHARED, PoleExchange
from som_ros.graph.schemes import beam_scheme, build_scheme, meant_beam_scheme, takes_surveys
from som_ros.graph.slots import Slots, TrackSlots
from som_ros.graph.stage import Outputs, Stage
from som_ros.graph.surveys import Surveys
from som_ros.radio.direct_path import has_aliases
from som_ros.radio.jumps import JUMPING

_STOPPED_SLOTS = 2.5
_KEPT_NS = 3 * NANOSECONDS // 2
_LONGEST_NAMELESS_NS = 30 * NANOSECONDS
_AMBIGUOUS = f"the CSI's bearing is ambiguous: {JUMPING}"


class BeamSettings(NetworkSettings):
    scheme: str = Field(default="default", description="a scheme's name, or your own as module:Class")
    model: str = Field(default="", description="the scheme's model file, if not the bundled one")
    scheme_settings: str = Field(default="", description="a YAML file of your own scheme's settings")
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

    def __init__(
        self,
        site: Site,
        settings: BeamSettings,
        scheme: Callable[[Site, Path | None], BeamScheme] | None = None,
        neighbours: Collection[str] = (),
    ) -> None:
        rsu = site.need_rsu()
        self._site, self._settings, self._station = site, settings, np.array(rsu.beam_array.position)
        self._messages = BeamMessages(site, settings.horizon_ns(site), settings.max_angle_std)
        self._scheme = build_scheme(
            scheme or beam_scheme(meant_beam_scheme(settings.scheme, settings.model)),
            site,
            settings.model,
            settings.scheme_settings,
        )
        self._slot_ns, self._wait_ns = (round(s * NANOSECONDS) for s in (rsu.slot, settings.max_wait))
        self._own_ports = {port for port in self._scheme.inputs if port not in self.inputs}
        self._feeds = feeds_of(rsu, {port: self._scheme.inputs[port] for port in sorted(self._own_ports)})
        self._frames = [feed for feed in self._feeds.values() if feed.kind != "csi"]
        # The ports on which vehicles name themselves, the preferred first.
        self._namers = [*(port for port, feed in self._feeds.items() if feed.kind == "csi"), topics.POSITION]
        self._vehicles: dict[str, Slots] = {}
        self._tracks = TrackSlots(Rhythm(self._slot_ns), 0)
        self._clock = PoleClock(clock_offsets(site), self._namers, self._frames)
        self._now_ns = self._started_ns = self._named_ns = NEVER  # All three by the clock.
        self._surveys = Surveys(site)
        self._exchange, self._hand_over = PoleExchange(site, neighbours), HandOver(site, neighbours)
        self._refused: dict[str, str] = {}  # By port, why its last unusable aside was, for diagnostics.

    def is_aside(self, port: str) -> bool:
        return port in SHARED or (port in self._surveys.sensors and port not in self._own_ports)

    def estimates(self) -> dict[str, str]:
        refused = {f"{port} refused": why for port, why in self._refused.items()}
        return self._scheme.estimates() | refused | self._exchange.states(self._now_ns)

    def learned(self) -> dict[str, Any]:
        return self._scheme.learned()

    def resume(self, learned: Mapping[str, Any]) -> None:
        self._scheme.resume(learned)

    def receive(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        if isinstance(message, Transforms):  # They are for the runner, which places the mounts.
            return []
        if isinstance(message, CameraInfo):  # A scheme's own. It is stamped at will, and comes when it likes.
            self._feeds[port].fault = self._observe(port, message)
            return []
        if port in SHARED:
            return self._take_of_pole(port, message, now_ns)
        if self.is_aside(port):
            if fault := self._aside_fault(port, message, now_ns) or self._surveys.offer(
                port, message, now_ns
            ):
                self._refused[port] = f"{getattr(message, 'vehicle_id', '')[:MAX_NAME]}: {fault}"
            return []
        if self._started_ns == NEVER:
            self._started_ns = self._named_ns = now_ns
        self._now_ns = now_ns
        if feed := self._feeds.get(port):
            feed.hear(message.stamp_ns, now_ns)
        if feed and feed.kind != "csi":
            return self._take_frame(port, feed, message)
        return self._take_of_vehicle(port, message)

    def _aside_fault(self, port: str, message: Stamped, now_ns: int) -> str:
        """Another's stamps are held to the pole's own sources', or to its clock while none has been heard."""
        if self._surveys.sensors.get(port):
            return self._clock.fault(topics.first_word(port), message.stamp_ns - now_ns, MOST_LATE)
        leads_ns = [median_low(feed.leads_ns) for feed in self._frames if feed.leads_ns]
        lead_ns = max([*leads_ns, self._clock.lead_ns])
        return out_of_step(message.stamp_ns - now_ns - (0 if lead_ns == NEVER else lead_ns))

    def _take_of_pole(self, port: str, message: Stamped, now_ns: int) -> Outputs:
        try:
            if self._exchange.admit(message, self._aside_fault(port, message, now_ns), now_ns):
                if isinstance(message, PoleLinks):
                    return [(topics.BEAM, beam) for beam in self._hand_over.hear(message)]
                if isinstance(message, PoleTracks):
                    self._scheme.share(message.pole, message)
        except SomError as error:
            self._refused[port] = str(error)
        return []

    def _take_frame(self, port: str, feed: Feed, message: Stamped) -> Outputs:
        stamp_ns, lead_ns, source = message.stamp_ns, message.stamp_ns - self._now_ns, topics.first_word(port)
        if fault := self._clock.fault(source, lead_ns, latency_allowed(feed.period_ns / NANOSECONDS)):
            # Only a second message tells a slow source from one on another clock.
            feed.refuse(fault if feed.has_period else self._clock.fault(source, lead_ns, MOST_LATE))
            return []
        outputs = self._close_before(stamp_ns)
        feed.deliver(stamp_ns, self._now_ns, self._observe(port, message))
        feed.doubt = "" if feed.fault else getattr(message, "reason", "")
        self._open_for_frame(stamp_ns, is_usable=not feed.fault)
        return outputs + self._close_complete()

    def _open_for_frame(self, stamp_ns: int, *, is_usable: bool) -> None:
        """One that is invalid, or whole slots late, opens a slot in the present only if nothing else does."""
        leads_ns = [median_low(feed.leads_ns) for feed in self._frames if feed.is_alive(stamp_ns)]
        present_ns = self._now_ns + max([*leads_ns, self._clock.lead_ns])
        late_ns = max(present_ns - stamp_ns, 0) // self._slot_ns * self._slot_ns
        stamp_ns += late_ns
        slowest_ns = max([self._slot_ns, *(vehicle.naming.period_ns for vehicle in self._vehicles.values())])
        if self._now_ns - self._named_ns > 1.5 * slowest_ns:
            for name in self._scheme.unidentified()[: MAX_VEHICLES - len(self._vehicles)]:
                self._vehicle(name, stamp_ns)
        for slots in *self._vehicles.values(), self._tracks:
            allowed_ns = 0 if is_usable else slots.latency_ns(present_ns - self._now_ns)
            is_wanted = (is_usable and not late_ns) or slots.is_overdue(stamp_ns - allowed_ns)
            if is_wanted and slots.has_passed(stamp_ns, self._slot_ns):
                slots.open(stamp_ns, self._now_ns, 0 if late_ns else self._wait_ns)

    def _take_of_vehicle(self, port: str, message: Stamped) -> Outputs:
        stamp_ns, name = message.stamp_ns, getattr(message, "vehicle_id", "")
        known, feed, source = self._vehicles.get(name), self._feeds.get(port), self._source(port)
        if fault := self._clock.take(port, source, name, stamp_ns, self._now_ns):
            if feed:
                feed.refuse(fault)
            elif known:
                known.ignored = f"{source}: {fault}"
            elif port == topics.POSITION:
                return self._refusal(name, stamp_ns, f"{source}: {fault}")
            return []
        if port == topics.REPORT or (known and self._is_beside(known, port, message)):
            if known and ((fault := self._observe(port, message)) or known.ignored.startswith(f"{source}:")):
                known.ignored = fault and f"{source}: {fault}"
            if feed:
                feed.deliver(stamp_ns, self._now_ns, fault)
            return []
        try:
            check_name(name)
            check_count(len(self._vehicles) + (known is None), MAX_VEHICLES, "vehicles")
        except SomError as error:
            return self._refusal(name, stamp_ns, str(error))
        outputs = self._close_before(stamp_ns)
        fault = self._observe(port, message)
        if feed:
            feed.deliver(stamp_ns, self._now_ns, fault)
        vehicle = self._open_for_name(port, name, stamp_ns, fault)
        vehicle.is_ambiguous = isinstance(message, CsiFeatures) and not fault and has_aliases(message)
        if vehicle.ignored.startswith(f"{source}:"):
            vehicle.ignored = ""
        return outputs + self._close_complete()

    def _is_beside(self, vehicle: Slots, port: str, message: Stamped) -> bool:
        """Whether another port goes on naming the vehicle, so that this message opens no slot."""
        is_preferred = self._namers.index(port) < self._namers.index(vehicle.namer) and not _refused(message)
        return port != vehicle.namer and vehicle.is_named(message.stamp_ns) and not is_preferred

    def _open_for_name(self, port: str, name: str, stamp_ns: int, fault: str) -> Slots:
        self._named_ns, vehicle = self._now_ns, self._vehicle(name, stamp_ns)
        if port != vehicle.namer:
            vehicle.namer = port
            vehicle.naming.leads_ns.clear()
        if stamp_ns >= vehicle.naming.stamp_ns or not vehicle.naming.leads_ns:
            vehicle.naming.deliver(stamp_ns, self._now_ns, fault)
        if stamp_ns >= vehicle.slot_ns - SAME_TIME_NS:  # Or else a newer frame's slot has overtaken it.
            vehicle.open(stamp_ns, self._now_ns, self._wait_ns)
        has_frames = any(feed.is_alive(stamp_ns) for feed in self._frames)
        if not has_frames and self._tracks.has_passed(stamp_ns, self._slot_ns):
            self._tracks.open(stamp_ns, self._now_ns, self._wait_ns)
        return vehicle

    def _observe(self, port: str, message: Stamped) -> str:
        """Hand a message to the scheme, or say what is wrong with it."""
        if fault := _refused(message):
            return fault
        try:
            if port in self._feeds:
                check_features(message, self._station)
                self._scheme.sense(port if port in self._own_ports else self._feeds[port].name, message)
            elif isinstance(message, VehiclePosition):
                place = place_of(message, self._site)
                if (
                    not (np.abs(place - self._station[:2]) < MAX_RANGE).all()
                    or not 0 <= message.accuracy < 1e3
                ):
                    raise SomError(f"the position is over {MAX_RANGE:g} m away, or its accuracy is absurd")
                self._scheme.locate(message.vehicle_id, Fix(message.stamp_ns, place, message.accuracy))
            elif isinstance(message, BeamReport):
                check_report(message)
                count = len(self._messages.codebook.columns(message.beams))
                self._hand_over.report(message)
                if count >= (1 if self._scheme.takes_levels else 2):  # One alone says nothing of direction.
                    self._scheme.report(message)
        except SomError as error:
            return str(error)
        return ""

    def tick(self, now_ns: int) -> Outputs:
        self._now_ns = now_ns
        self._open_for_lost_names()
        outputs = self._close(lambda slots: (slots.deadline_ns or 0) <= now_ns)
        for name, vehicle in list(self._vehicles.items()):
            silence_ns = now_ns - vehicle.opened_ns
            slot_ns = max(self._slot_ns, min(vehicle.gaps_ns), SHORTEST_SLOT_NS)
            if silence_ns > _STOPPED_SLOTS * slot_ns and not vehicle.has_stopped:
                vehicle.has_stopped = True
                reason = "; ".join(filter(None, ["its input has stopped", vehicle.ignored]))
                last = self._messages.invalid(name, vehicle.slot_ns + silence_ns, reason)
                outputs += [self._served(last, vehicle), *self._links()]
            if vehicle.has_stopped and silence_ns > max(_KEPT_NS, SILENT_PERIODS * slot_ns):
                self._drop(name)
        self._survey(is_sending=bool(outputs))
        return outputs

    def _open_for_lost_names(self) -> None:
        """One lost sounding costs no beam, as long as frames come."""
        framed_ns = max((feed.used_ns for feed in self._frames), default=NEVER)
        for vehicle in self._vehicles.values():
            has_frame = framed_ns - vehicle.opened_ns > self._slot_ns // 2
            if has_frame and vehicle.has_lost_one(self._now_ns, self._slot_ns, self._wait_ns):
                vehicle.open(vehicle.slot_ns + self._slot_ns, self._now_ns, 0)

    def _survey(self, *, is_sending: bool) -> None:
        is_idle = not is_sending and all(slots.deadline_ns is None for slots in self._vehicles.values())
        for sensor, scan, _ in self._surveys.due(self._now_ns, is_idle=is_idle):
            with suppress(SomError):
                self._scheme.survey(sensor, scan)

    def _source(self, port: str) -> str:
        return self._feeds[port].name if port in self._feeds else port

    def _vehicle(self, name: str, stamp_ns: int) -> Slots:
        return self._vehicles.setdefault(name, Slots(Rhythm(self._slot_ns), stamp_ns))

    def _close_before(self, stamp_ns: int) -> Outputs:
        return self._close(lambda slots: slots.slot_ns < stamp_ns - SAME_TIME_NS)

    def _close_complete(self) -> Outputs:
        return self._close(lambda slots: slots.is_complete(self._frames, self._now_ns))

    def _close(self, is_ready: Callable[[Slots], bool]) -> Outputs:
        outputs: Outputs = []
        for name, vehicle in [item for item in self._vehicles.items() if item[1].deadline_ns is not None]:
            if is_ready(vehicle):
                vehicle.deadline_ns = None
                beam = self._beam(name, vehicle)
                outputs.append(self._served(beam, vehicle))
                if beam.status == Status.INVALID and not vehicle.naming.is_alive(vehicle.slot_ns):
                    self._drop(name)
        if self._tracks.deadline_ns is not None and is_ready(self._tracks):
            self._tracks.deadline_ns = None
            return outputs + self._links() + self._listed(self._tracks.slot_ns)
        return outputs + self._links()

    def _served(self, beam: BeamPrediction, vehicle: Slots) -> tuple[str, Stamped]:
        return topics.BEAM, (self._hand_over.decide if vehicle.has_own_name else self._hand_over.pass_on)(
            beam
        )

    def _links(self) -> Outputs:
        return [(topics.POLE_LINKS, links) for links in self._hand_over.links()]

    def _listed(self, stamp_ns: int) -> Outputs:
        outputs: Outputs = []
        is_sent, is_shared = self._settings.send_tracks, self._exchange.wants_tracks(stamp_ns)
        with suppress(SomError):
            if (is_sent or is_shared) and (tracks := self._scheme.tracks(stamp_ns)):
                outputs += [(topics.TRACKS, tracks)] * is_sent
                if is_shared:
                    named = {name for name, vehicle in self._vehicles.items() if vehicle.has_own_name}
                    outputs.append((topics.POLE_TRACKS, self._exchange.offer(tracks, named)))
        return outputs

    def _drop(self, name: str) -> None:
        del self._vehicles[name]
        self._hand_over.forget(name)
        self._scheme.forget(name)

    def _beam(self, name: str, vehicle: Slots) -> BeamPrediction:
        stamp_ns = vehicle.slot_ns
        try:
            if vehicle.naming.fault and vehicle.naming.is_alive(stamp_ns):
                raise SomError(f"{self._source(vehicle.namer)}: {vehicle.naming.fault}")
            if stamp_ns - max(vehicle.naming.stamp_ns, vehicle.first_ns) > _LONGEST_NAMELESS_NS:
                raise SomError("no CSI or position has identified the vehicle for 30 s")
            estimate = self._scheme.predict(name, stamp_ns, stamp_ns + self._messages.horizon_ns)
            self._alarm = estimate.alarm or _AMBIGUOUS * vehicle.is_ambiguous or self._alarm
            return self._messages.valid(name, stamp_ns, estimate, self._reasons(vehicle, estimate))
        except SomError as error:
            reasons = [str(error), *self._troubles(vehicle, with_doubts=True)]
            reasons += [_AMBIGUOUS] * vehicle.is_ambiguous
            return self._messages.invalid(name, stamp_ns, _said_once(f": {JUMPING}", "; ".join(reasons)))

    def _reasons(self, vehicle: Slots, estimate: Estimate) -> list[str]:
        reasons = [f"not seen by {', '.join(estimate.missing)}"] if estimate.missing else []
        reasons += self._troubles(vehicle, with_doubts=bool(estimate.missing))
        reasons += [vehicle.ignored, estimate.doubt, estimate.alarm, _AMBIGUOUS * vehicle.is_ambiguous]
        return list(dict.fromkeys(filter(None, reasons)))

    def _troubles(self, vehicle: Slots, *, with_doubts: bool) -> list[str]:
        """Each dead or invalid sensor. A degraded frame's reason tells why its sensor misses a vehicle."""
        namer = vehicle.namer if vehicle.naming.is_alive(vehicle.slot_ns) else ""
        troubles = (
            (feed.name, feed.trouble(self._now_ns, self._started_ns) or feed.doubt * with_doubts)
            for port, feed in self._feeds.items()
            if port != namer
        )
        return [f"{name}: {trouble}" for name, trouble in troubles if trouble]

    def _refusal(self, name: str, stamp_ns: int, reason: str) -> Outputs:
        beam = self._messages.invalid(name[:MAX_NAME], stamp_ns, reason)
        return [(topics.BEAM, self._hand_over.pass_on(beam))]


def _said_once(clause: str, text: str) -> str:
    before, first, after = text.partition(clause)
    return before + first + after.replace(clause, "")


def _refused(message: Stamped) -> str:
    """The reason of a message that could not be read, or that says that it is invalid."""
    is_invalid = isinstance(message, Unreadable) or getattr(message, "status", None) == Status.INVALID
    return (getattr(message, "reason", "") or "invalid") if is_invalid else ""
